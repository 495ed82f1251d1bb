"""What a change of screen tells of the key that made it, as tokens for the labeller.

Trained labellers depend on these tokens. A change here needs a new version of the labeller's file.
"""

import re
from typing import NamedTuple

import numpy as np

from undercroft.data.schema import Arrays
from undercroft.nethack.encoders.logbook import book
from undercroft.nethack.encoders.logbook.noting import mode_of
from undercroft.nethack.encoders.text import add_token, add_words, compiled, has_at, number_after, phrase
from undercroft.nethack.fields import ACTION_OF_KEY, COLUMNS, KEYS, ROWS, UNKNOWN_ACTION
from undercroft.system.compiling import njit

WORD_PLACES, FACT_PLACES, DIRECTION_PLACES = 32, 20, 10
KEY_FLAGS = 8
(
    _TYPED,
    _OFFERED,
    _OFFERED_FIRST,
    _OFFERED_ALONE,
    _IN_THE_MENU,
    _TICKED,
    _BEGINS_THE_MESSAGE,
    _BEGINS_A_LATER_MESSAGE,
) = (1 << bit for bit in range(KEY_FLAGS))

_SPACE, _HERO, _OPEN, _CLOSE, _DASH, _PLUS = b" @[]-+"
_TURN, _DEPTH, _COUNT, _NAMES_AN_ITEM = phrase(" T:"), phrase("Dlvl:"), phrase("Count:"), phrase(" - ")
_HIT_POINTS, _POWER, _ARMOUR, _GOLD = phrase("HP:"), phrase("Pw:"), phrase("AC:"), phrase("$:")
_STAGGERS = re.compile(rb"Conf|Cnf|Stun|Stn")
_MOVES = dict(zip(zip(book.ROW_STEPS, book.COLUMN_STEPS, strict=True), book.DIRECTION_ACTIONS, strict=True))
_UNKNOWN = 999
_LOOK_AHEAD = 4
_RAY_CELLS = 8


class Clues(NamedTuple):
    """A row for each step. The bags of tokens are padded with -1."""

    words: np.ndarray
    """`[steps, places]`: the message on the screen before the key."""
    facts: np.ndarray
    """`[steps, places]`: what the key changed."""
    directions: np.ndarray
    """`[steps, 8, places]`: what it changed in each direction from the hero."""
    key_flags: np.ndarray
    """`[steps, keys]`: a bit for each way in which the screens name that key."""
    is_several_keys: np.ndarray
    """`[steps]`: whether the change is plainly a run, a journey or a count; or no next screen shows it."""


def modes_of(screens: Arrays) -> np.ndarray:
    """What the game waited for at each step, by the logbook's numbers."""
    return _modes(screens["tty_chars"], _cursors(screens))


def read_clues(screens: Arrays, shows_turns: bool = True) -> Clues:
    """For consecutive steps of one game. Many people play without the turn on their status line."""
    chars, colors, cursors = screens["tty_chars"], screens["tty_colors"], _cursors(screens)
    steps = len(chars)
    clues = Clues(
        np.full((steps, WORD_PLACES), -1, np.int16),
        np.full((steps, FACT_PLACES), -1, np.int16),
        np.full((steps, 8, DIRECTION_PLACES), -1, np.int16),
        np.zeros((steps, len(KEYS)), np.uint8),
        np.ones(steps, bool),
    )
    _read(chars, colors, cursors, _modes(chars, cursors), shows_turns, *clues)
    return clues


def plain_moves(screens: Arrays) -> np.ndarray:
    """The action of each step at which a hero who is in control walked to the next cell, and otherwise -1."""
    chars, cursors = screens["tty_chars"], _cursors(screens)
    on_the_hero = chars[np.arange(len(chars)), cursors[:, 0], cursors[:, 1]] == _HERO
    on_the_hero &= _modes(chars, cursors) == book.COMMAND
    moves = np.full(len(chars), UNKNOWN_ACTION)
    for step in np.flatnonzero(on_the_hero[:-1] & on_the_hero[1:]):
        before, after = chars[step], chars[step + 1]
        place, next_place = cursors[step].tolist(), cursors[step + 1].tolist()
        action = _MOVES.get((next_place[0] - place[0], next_place[1] - place[1]))
        if action is None or after[place[0], place[1]] == _HERO or _STAGGERS.search(before[-1].tobytes()):
            continue
        if _change(before, after, _DEPTH) in (0, _UNKNOWN) and _change(before, after, _TURN) in (
            0,
            1,
            _UNKNOWN,
        ):
            moves[step] = action
    return moves


def _cursors(screens: Arrays) -> np.ndarray:
    return screens["tty_cursor"].astype(np.int64).clip(0, (ROWS - 1, COLUMNS - 1))


@njit(cache=True)
def _modes(chars: np.ndarray, cursors: np.ndarray) -> np.ndarray:
    modes = np.empty(len(chars), np.int64)
    for step in range(len(chars)):
        modes[step] = mode_of(chars[step], cursors[step, 0], cursors[step, 1])
    return modes


@njit(cache=True)
def _read(
    chars: np.ndarray,
    colors: np.ndarray,
    cursors: np.ndarray,
    modes: np.ndarray,
    shows_turns: bool,
    words: np.ndarray,
    facts: np.ndarray,
    directions: np.ndarray,
    key_flags: np.ndarray,
    is_several_keys: np.ndarray,
) -> None:
    steps = len(chars)
    is_on_the_map = (modes == book.COMMAND) | (modes == book.POINTING)
    last_on_the_map = -1
    for step in range(steps):
        add_words(words[step], 0, 0, chars[step, 0])
        if is_on_the_map[step]:
            last_on_the_map = step
        if step == steps - 1:
            break
        before, after = chars[step], chars[step + 1]
        _read_facts(before, after, cursors[step : step + 2], modes[step : step + 2], shows_turns, facts[step])
        _read_key_flags(
            chars[step : step + _LOOK_AHEAD], cursors[step : step + 2], modes[step], key_flags[step]
        )
        is_counting = has_at(before[0], 0, _COUNT) or has_at(after[0], 0, _COUNT)
        is_several_keys[step] = is_counting or _hero_jumps(before, after, cursors[step], cursors[step + 1])
        if last_on_the_map < 0:
            continue
        # A prompt or a --More-- takes the cursor off the map, so the hero is where it last was and next is.
        later = step + 1
        while later < min(step + _LOOK_AHEAD, steps - 1) and not is_on_the_map[later]:
            later += 1
        views = np.array([step, step + 1, later])
        for direction in range(8):
            place, next_place = cursors[last_on_the_map], cursors[later]
            _read_direction(chars, colors, views, place, next_place, direction, directions[step, direction])


@compiled
def _hero_jumps(before: np.ndarray, after: np.ndarray, place: np.ndarray, next_place: np.ndarray) -> bool:
    is_hero = before[place[0], place[1]] == _HERO and after[next_place[0], next_place[1]] == _HERO
    is_far = max(abs(next_place[0] - place[0]), abs(next_place[1] - place[1])) > 1
    # The cursor can also jump to someone else who looks like the hero.
    has_left = after[place[0], place[1]] != _HERO
    return is_hero and is_far and has_left and _change(before, after, _DEPTH) in (0, _UNKNOWN)


@compiled
def _change(before: np.ndarray, after: np.ndarray, label: np.ndarray) -> int:
    """Of a number on the status line."""
    first, second = number_after(before[ROWS - 1], label, -1), number_after(after[ROWS - 1], label, -1)
    return _UNKNOWN if min(first, second) < 0 else min(second - first, _UNKNOWN - 1)


@compiled
def _size(number: int) -> int:
    """0, 1 and 2 are themselves, and each doubling is one more. It keeps the sign."""
    size = abs(number) if abs(number) <= 2 else 2 + int(np.log2(abs(number) - 1))
    return 16 + (size if number >= 0 else -size)


@compiled
def _cells_changed(before: np.ndarray, after: np.ndarray, first_row: int, stop_row: int) -> int:
    changed = 0
    for row in range(first_row, stop_row):
        for column in range(COLUMNS):
            changed += before[row, column] != after[row, column]
    return changed


@compiled
def _read_facts(
    before: np.ndarray,
    after: np.ndarray,
    cursors: np.ndarray,
    modes: np.ndarray,
    shows_turns: bool,
    bag: np.ndarray,
) -> None:
    rows_moved, columns_moved = cursors[1, 0] - cursors[0, 0], cursors[1, 1] - cursors[0, 1]
    distance = _size(max(abs(rows_moved), abs(columns_moved)))
    turns = _size(_change(before, after, _TURN) if shows_turns else _UNKNOWN)
    both_modes = 8 * modes[0] + modes[1]
    message = (
        4 * (before[0, 0] == _SPACE) + 2 * (after[0, 0] == _SPACE) + (_cells_changed(before, after, 0, 1) > 0)
    )
    facts = (
        modes[0],
        modes[1],
        both_modes,
        64 * distance + both_modes,
        turns,
        32 * turns + distance,
        64 * message + both_modes,
        _size(columns_moved) if rows_moved == 0 and modes[0] == book.TYPING else 0,
        cursors[1, 0] if modes[1] in (book.MENU, book.MORE) else 0,
        _size(_cells_changed(before, after, 1, ROWS - 2)),
        min(_cells_changed(before, after, ROWS - 2, ROWS), 1),
        _size(_change(before, after, _DEPTH)),
        _size(_change(before, after, _HIT_POINTS)),
        _size(_change(before, after, _POWER)),
        _size(_change(before, after, _ARMOUR)),
        _size(_change(before, after, _GOLD)),
        np.int64(before[cursors[0, 0], cursors[0, 1]]),
        np.int64(after[cursors[1, 0], cursors[1, 1]]),
    )
    count = 0
    for kind in range(len(facts)):
        count = add_token(bag, count, kind, facts[kind])


@compiled
def _glyph_at(chars: np.ndarray, colors: np.ndarray, step: int, row: int, column: int) -> int:
    if not (1 <= row <= book.MAP_ROWS and 0 <= column < COLUMNS):
        return 0
    return book.glyph_of(chars[step, row, column], colors[step, row, column])


@compiled
def _read_direction(
    chars: np.ndarray,
    colors: np.ndarray,
    views: np.ndarray,
    place: np.ndarray,
    next_place: np.ndarray,
    direction: int,
    bag: np.ndarray,
) -> None:
    """`views` are the steps before the key, after it, and at which the cursor is next on the map."""
    row_step, column_step = book.ROW_STEPS[direction], book.COLUMN_STEPS[direction]
    row, column = place[0] + row_step, place[1] + column_step
    before = _glyph_at(chars, colors, views[0], row, column)
    after = _glyph_at(chars, colors, views[1], row, column)
    later = _glyph_at(chars, colors, views[2], row, column)
    cursor_went = monster_at = change_at = 0
    for distance in range(_RAY_CELLS, 0, -1):
        row, column = place[0] + distance * row_step, place[1] + distance * column_step
        seen = _glyph_at(chars, colors, views[0], row, column)
        if next_place[0] == row and next_place[1] == column:
            cursor_went = distance
        if book.KIND[seen] == book.MONSTER:
            monster_at = distance
        if seen != _glyph_at(chars, colors, views[2], row, column):
            change_at = distance
    facts = (
        np.int64(direction % 2),
        np.int64(before),
        np.int64(after),
        np.int64(16 * book.KIND[before] + book.KIND[after]),
        np.int64(16 * book.KIND[before] + book.KIND[later]),
        np.int64(2 * (before != after) + (before != later)),
        np.int64(8 * cursor_went + views[2] - views[0]),
        np.int64(16 * monster_at + change_at),
        np.int64(monster_at),
    )
    count = 0
    for kind in range(len(facts)):
        count = add_token(bag, count, kind, facts[kind])


@compiled
def _flag(flags: np.ndarray, key: int, flag: int) -> None:
    if ACTION_OF_KEY[key] >= 0:
        flags[ACTION_OF_KEY[key]] |= flag


@compiled
def _read_key_flags(screens: np.ndarray, cursors: np.ndarray, mode: int, flags: np.ndarray) -> None:
    before, after = screens[0], screens[1]
    row, column = cursors[0, 0], cursors[0, 1]
    if mode != book.COMMAND and cursors[1, 0] == row and cursors[1, 1] == column + 1:
        _flag(flags, after[row, column], _TYPED)
    if mode == book.QUESTION:
        _flag_offers(before[0], flags)
    for later in range(1, len(screens)):
        if has_at(screens[later, 0], 1, _NAMES_AN_ITEM):
            _flag(flags, screens[later, 0, 0], _BEGINS_THE_MESSAGE if later == 1 else _BEGINS_A_LATER_MESSAGE)
    for entry in range(row if mode == book.MENU else 0):
        for place in range(max(0, column - 10), min(column, COLUMNS - 4)):  # entries begin above "(end)"
            line = before[entry]
            is_spaced = line[place] != _SPACE and line[place + 1] == line[place + 3] == _SPACE
            if is_spaced and line[place + 2] in (_DASH, _PLUS):
                is_ticked = after[entry, place] == line[place] and after[entry, place + 2] != line[place + 2]
                _flag(flags, line[place], _IN_THE_MENU | _TICKED * is_ticked)
                break


@compiled
def _flag_offers(line: np.ndarray, flags: np.ndarray) -> None:
    """The letters of "[fgh or ?*]"."""
    first = 0
    while first < COLUMNS and line[first] != _OPEN:
        first += 1
    first = stop = first + 1
    while stop < COLUMNS and line[stop] not in (_SPACE, _CLOSE):
        stop += 1
    for place in range(first, stop):
        flag = _OFFERED | _OFFERED_FIRST * (place == first) | _OFFERED_ALONE * (stop == first + 1)
        _flag(flags, line[place], flag)
