"""Reading a terminal into small integers: the cells round the hero, and hashed words and numbers."""

import numpy as np
from numba import njit

from undercroft.data.schema import Arrays
from undercroft.nethack.fields import COLUMNS, ROWS

RADIUS = 5
CELLS = (2 * RADIUS + 1) ** 2
GLYPHS = 128 * 16 + 1  # character x colour, and "off the map"
TOKENS = 4096
_TEXT_TOKENS, _STATUS_TOKENS = 56, 24

_SPACE, _HERO, _ZERO, _NINE, _COLON, _OPEN, _CLOSE, _ROUND = b" @09:[]("
_HIT_POINTS, _POWER, _ARMOUR, _LEVEL, _DEPTH, _TURN = b"PwCplT"  # the letter before each field's colon
_A, _Z = b"az"
_WHITE = 15
_MAP_TOP, _MAP_BOTTOM = 1, ROWS - 3


def read_terminals(observations: Arrays) -> Arrays:
    """`cells` are glyph numbers. `text` and `status` are bags of tokens, padded with -1."""
    chars = observations["tty_chars"]
    if chars.shape[1:] != (ROWS, COLUMNS) or observations["tty_colors"].shape != chars.shape:
        raise ValueError(f"Terminals must be {ROWS} x {COLUMNS}, not {chars.shape[1:]}.")
    cells = np.empty((len(chars), CELLS), np.int16)
    text = np.full((len(chars), _TEXT_TOKENS), -1, np.int16)
    status = np.full((len(chars), _STATUS_TOKENS), -1, np.int16)
    cursors = observations["tty_cursor"].reshape(len(chars), 2)
    _read(chars, observations["tty_colors"], cursors, cells, text, status)
    return {"cells": cells, "text": text, "status": status}


@njit(cache=True, nogil=True)
def _read(
    chars: np.ndarray,
    colors: np.ndarray,
    cursors: np.ndarray,
    cells: np.ndarray,
    text: np.ndarray,
    status: np.ndarray,
) -> None:
    for step in range(len(chars)):
        screen = chars[step]
        row, column = min(max(cursors[step, 0], 0), ROWS - 1), min(max(cursors[step, 1], 0), COLUMNS - 1)
        on_hero = _MAP_TOP <= row <= _MAP_BOTTOM and screen[row, column] == _HERO
        centre = (row, column) if on_hero else _find_hero(screen, colors[step], row, column)
        _crop(screen, colors[step], centre[0], centre[1], cells[step])

        count = _add(text[step], 0, 1, 0 if on_hero else 1 + min(row, 1))
        if not on_hero:  # what stands before the cursor says how to go on: --More--, (end), a question
            count = _add(text[step], count, 17, screen[row, max(column - 1, 0)])
            count = _add(text[step], count, 18, screen[row, max(column - 2, 0)])
            count = _add_words(text[step], count, 2, screen[row, max(column - 8, 0) : column])
        count = _add_choices(text[step], count, screen[0])
        _add_words(text[step], count, 3, screen[0])
        _read_status(screen[ROWS - 1], status[step])


@njit(cache=True, nogil=True)
def _find_hero(screen: np.ndarray, colors: np.ndarray, row: int, column: int) -> tuple[int, int]:
    for hero_row in range(_MAP_TOP, _MAP_BOTTOM + 1):
        for hero_column in range(COLUMNS):
            if screen[hero_row, hero_column] == _HERO and colors[hero_row, hero_column] == _WHITE:
                return hero_row, hero_column
    return row, column


@njit(cache=True, nogil=True)
def _crop(
    screen: np.ndarray, colors: np.ndarray, centre_row: int, centre_column: int, out: np.ndarray
) -> None:
    place = 0
    for row in range(centre_row - RADIUS, centre_row + RADIUS + 1):
        for column in range(centre_column - RADIUS, centre_column + RADIUS + 1):
            if _MAP_TOP <= row <= _MAP_BOTTOM and 0 <= column < COLUMNS:
                out[place] = (screen[row, column] & 127) * 16 + (colors[row, column] & 15)
            else:
                out[place] = GLYPHS - 1
            place += 1


@njit(cache=True, nogil=True)
def _add(bag: np.ndarray, count: int, kind: int, value: int) -> int:
    if count == len(bag):
        return count
    bag[count] = ((value * 64 + kind) * 2654435761 >> 15) % TOKENS
    return count + 1


@njit(cache=True, nogil=True)
def _add_words(bag: np.ndarray, count: int, kind: int, line: np.ndarray) -> int:
    """Each word, and each pair of words. All digits count as one, and punctuation parts words."""
    word = previous = 0
    for place in range(len(line) + 1):
        char = line[place] if place < len(line) else _SPACE
        if _ZERO <= char <= _NINE or _A <= char | 32 <= _Z:
            word = (word * 131 + (_ZERO if _ZERO <= char <= _NINE else char)) % 16777213
        elif word:
            count = _add(bag, count, kind, word)
            if previous:
                count = _add(bag, count, kind + 32, (previous * 8191 + word) % 16777213)
            word, previous = 0, word
    return count


@njit(cache=True, nogil=True)
def _add_choices(bag: np.ndarray, count: int, line: np.ndarray) -> int:
    """The letters that a prompt offers, as in "[fgh or ?*]"."""
    opened = -1
    for place in range(len(line)):
        if line[place] == _OPEN:
            opened = place
        elif opened >= 0:
            if line[place] in (_SPACE, _CLOSE):
                break
            count = _add(bag, count, 4 if place == opened + 1 else 5, line[place])
    return count


@njit(cache=True, nogil=True)
def _read_status(line: np.ndarray, bag: np.ndarray) -> None:
    """Dlvl:1 $:2 HP:17(17) Pw:33(33) AC:9 Xp:3/55 T:1784 Hungry"""
    count = 0
    for place in range(1, len(line) - 1):
        if line[place] != _COLON:
            continue
        label = line[place - 1]
        value, end = _number(line, place + 1)
        if label in (_HIT_POINTS, _POWER) and end < len(line) and line[end] == _ROUND:
            kind = 6 if label == _HIT_POINTS else 9
            fraction = value / max(_number(line, end + 1)[0], 1)
            count = _add(bag, count, kind, int(fraction * 10))
            count = _add(bag, count, kind + 1, int(fraction * 3 + 0.5))
            count = _add(bag, count, kind + 2, int(2 * np.log2(value + 1)))
        elif label in (_LEVEL, _DEPTH):
            count = _add(bag, count, 12 if label == _LEVEL else 13, min(value, 10))
        elif label == _ARMOUR:
            count = _add(bag, count, 14, value // 3)
        elif label == _TURN:  # coarsely, or the turn would tell the training games apart
            count = _add(bag, count, 15, int(np.log2(value + 1)))
            _add_words(bag, count, 16, line[end:])
            return


@njit(cache=True, nogil=True)
def _number(line: np.ndarray, start: int) -> tuple[int, int]:
    value, end = 0, start
    while end < min(len(line), start + 9) and _ZERO <= line[end] <= _NINE:
        value = value * 10 + line[end] - _ZERO
        end += 1
    return value, end
