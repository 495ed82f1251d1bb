"""Bringing the book up to date with the last key and the screen that followed it."""

from typing import Any

import numpy as np

from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook.monsters import names_a_pet, note_attack, recognise
from undercroft.nethack.encoders.notebook.text import find, has_at, number_after, phrase, word_before
from undercroft.nethack.fields import COLUMNS, ROWS
from undercroft.nethack.keys import ACTION_OF_KEY
from undercroft.system.compiling import njit

_SEARCH, _NORTH = (int(ACTION_OF_KEY[key]) for key in b"sk")
_BY_ANOTHER, _BY_A_PET = 1, 2
_SPACE, _BANG, _OPEN, _WEAPON, _GOLD, _HERO = b" ![)$@"
_MORE, _END, _OF = phrase("--More--"), phrase("(end)"), phrase(" of ")
_WHICH_WAY, _INSTRUCTIONS = phrase("n what direction"), phrase("For instructions")
_DEPTH, _TURN, _HIT_POINTS = phrase("Dlvl:"), phrase(" T:"), phrase("HP:")
_SATIATED, _HUNGRY, _WEAK, _FAINTING = phrase("Satiated"), phrase("Hungry"), phrase("Weak"), phrase("Faint")
_KILL = phrase("You kill")
_DESTROY = phrase("You destroy")
_IS_KILLED = phrase(" is killed")
_CORPSE = phrase(" corpse")
_ATE, _NOTHING_HERE, _NO_FOOD = phrase("finish eating"), phrase("no objects here"), phrase("anything to eat")
_MEALS, _OR, _PICKED = phrase("want to eat? ["), phrase(" or "), phrase(" - ")
_BITES, _HITS, _MISSES, _KICKS = (phrase(f" {verb}!") for verb in ("bites", "hits", "misses", "kicks"))
_UNRECOGNISED = -1
_PRAYING, _THROW = phrase("begin praying"), phrase("What do you want to throw? [")


@njit(cache=True, nogil=True, _nrt=False)
def stamp(turn: int) -> int:
    return (turn & 0x7FFF) + 1


@njit(cache=True, nogil=True, _nrt=False)
def note(book: Any, chars: np.ndarray, colors: np.ndarray, row: int, column: int, action: int) -> None:
    """`row` and `column` are the cursor's, and are on the screen. `action` is negative at a game's start."""
    moved_by_key = _note_key(book, action)
    turn, hero = book.turn, book.hero
    book.mode = _mode(chars, row, column)
    if has_at(chars[ROWS - 1], 0, _DEPTH) or book.mode == b.COMMAND:
        _note_status(book, chars[ROWS - 1])
    if book.mode == b.COMMAND and book.turn == turn and _has_left_the_hero(book, chars, row, column):
        book.mode = b.POINTING
    _note_message(book, chars[0])
    if book.mode == b.COMMAND:
        _note_map(book, chars, colors, row * b.WIDTH + column + 1)
        if book.attacked:
            note_attack(book, book.attacked == _BY_A_PET)
        book.attacked = 0
    for line in range(1 if book.mode == b.COMMAND else min(row + 1, 8)):
        place = find(chars[line], _CORPSE)
        if place >= 0:
            book.corpse = word_before(chars[line], place)
            if book.corpse == book.victims[book.hero]:
                break
    book.routed &= (book.turn, book.hero) == (turn, hero)
    book.idle = book.idle + 1 if book.turn == turn else 0
    book.thwarted = book.thwarted + 1 if moved_by_key and (book.turn, book.hero) == (turn, hero) else 0


@njit(cache=True, nogil=True, _nrt=False)
def _note_key(book: Any, action: int) -> bool:
    known = 0 <= action < len(b.DIRECTION_OF_ACTION)
    is_direction = known and book.mode in (b.COMMAND, b.DIRECTION) and b.DIRECTION_OF_ACTION[action] >= 0
    for age in range(b.HISTORY - 1, 0, -1):
        book.history[age] = book.history[age - 1]
    book.history[0] = _NORTH + 1 if is_direction else action + 1 if known else 0
    if is_direction:
        book.heading = b.DIRECTION_OF_ACTION[action] + 1
    if book.mode == b.COMMAND and action == _SEARCH:
        book.searches[book.hero] = min(book.searches[book.hero] + 1, 255)
    return is_direction


@njit(cache=True, nogil=True, _nrt=False)
def _mode(chars: np.ndarray, row: int, column: int) -> int:
    line, message = chars[row], chars[0]
    wrapped = len(_MORE) - column  # so much of it may be at the end of the line above
    if has_at(line, column - len(_MORE), _MORE) or (
        row > 0
        and wrapped > 0
        and has_at(line, 0, _MORE[wrapped:])
        and find(chars[row - 1, -9:], _MORE[:wrapped]) >= 0
    ):
        return b.MORE
    if has_at(line, column - 6, _END) or has_at(line, column - 6, _OF) or has_at(line, column - 7, _OF):
        return b.MENU if row else b.TYPING
    if (
        row == 0
        or row > b.MAP_ROWS
        or (row <= 2 and line[column] == _SPACE and max(message[-3], message[-2]) > _SPACE)
    ):
        if find(message, _WHICH_WAY) >= 0:
            return b.DIRECTION
        for place in range(COLUMNS):
            if message[place] == _OPEN:
                return b.QUESTION
        return b.TYPING
    return b.POINTING if find(message, _INSTRUCTIONS) >= 0 else b.COMMAND


@njit(cache=True, nogil=True, _nrt=False)
def _has_left_the_hero(book: Any, chars: np.ndarray, row: int, column: int) -> bool:
    """Whether the cursor has moved, while the hero is still shown where it was."""
    hero_row, hero_column = book.hero // b.WIDTH, book.hero % b.WIDTH - 1
    if not book.hero or (row, column) == (hero_row, hero_column) or chars[row, column] == _HERO:
        return False
    return chars[hero_row, hero_column] == _HERO


@njit(cache=True, nogil=True, _nrt=False)
def _note_status(book: Any, line: np.ndarray) -> None:
    turn = number_after(line, _TURN, -1)
    if turn < 0:  # a menu covers it
        return
    for place in range(COLUMNS):
        book.status[place] = line[place]
    hit_points, depth = number_after(line, _HIT_POINTS, 0), number_after(line, _DEPTH, 0)
    if turn != book.turn or hit_points != book.hit_points:
        book.wound = max(0, book.hit_points - hit_points)
    book.turn, book.hit_points = turn, hit_points
    hunger = 0
    for level, word in enumerate((_SATIATED, _HUNGRY, _WEAK, _FAINTING)):
        if find(line, word) >= 0:
            hunger = level + 1
    if hunger != book.hunger:
        book.hunger, book.hunger_since = hunger, turn
    if depth != book.depth:
        book.depth = depth
        for cell in range(b.CELLS):
            book.shown[cell] = book.glyphs[cell] = book.ground[cell] = 0
            book.items[cell] = book.visited[cell] = book.killed[cell] = 0
            book.searches[cell] = book.been_beside[cell] = book.looked_at[cell] = 0


@njit(cache=True, nogil=True, _nrt=False)
def _note_message(book: Any, line: np.ndarray) -> None:
    if line[0] == _SPACE or book.mode in (b.MENU, b.TYPING, b.POINTING):
        return
    kill = max(find(line, _KILL), find(line, _DESTROY))
    others_kill = find(line, _IS_KILLED)
    meals = find(line, _MEALS)
    while 0 <= kill < COLUMNS and line[kill] != _BANG:
        kill += 1
    if max(kill, others_kill) >= 0:
        book.victim = word_before(line, kill if kill >= 0 else others_kill)
    if find(line, _ATE) >= 0 or find(line, _NOTHING_HERE) >= 0:
        book.killed[book.hero] = book.corpse = 0
    for verb in (_BITES, _HITS, _MISSES, _KICKS):
        place = find(line, verb)
        if place >= 0:
            book.attacked = max(book.attacked, _BY_A_PET if names_a_pet(line, place) else _BY_ANOTHER)
    if find(line, _PRAYING) >= 0:
        book.prayed = book.turn
    # The inventory is never on the screen, so this is what the last prompts offered, and what came since.
    if meals >= 0:
        book.meals, book.provisions = 1 + min(4, max(0, find(line, _OR) - meals - len(_MEALS))), 0
    elif find(line, _NO_FOOD) >= 0:
        book.meals, book.provisions = 1, 0
    elif has_at(line, 1, _PICKED) and b.KIND[book.items[book.hero]] == b.FOOD:
        book.provisions = min(book.provisions + 1, 3)
    elif has_at(line, 1, _PICKED) and book.items[book.hero] // 16 == _WEAPON:
        book.missiles = min(book.missiles + 1, 4)
    elif has_at(line, 0, _THROW):
        book.missiles = min(max(0, find(line, _OR) - len(_THROW) - 1 - (line[len(_THROW)] == _GOLD)), 4)


@njit(cache=True, nogil=True, _nrt=False)
def _note_cell(book: Any, cell: int, glyph: int) -> None:
    kind, before = b.KIND[glyph], b.KIND[book.shown[cell]]
    book.shown[cell] = glyph
    book.glyphs[cell] = _UNRECOGNISED if kind == b.MONSTER else glyph
    book.routed = False
    covered_by_missile = before == b.MONSTER and kind in (b.ITEM, b.BOULDER)
    if book.victim and cell != book.hero and (kind == b.FOOD or covered_by_missile):
        book.killed[cell], book.victims[cell], book.looked_at[cell] = stamp(book.turn), book.victim, False
    if kind in (b.ITEM, b.FOOD):
        book.looked_at[cell] &= glyph == book.items[cell] or cell == book.hero
        book.items[cell] = glyph
    elif b.WALL <= kind <= b.STAIRS_DOWN and kind != b.BOULDER:
        book.ground[cell], book.items[cell], book.killed[cell] = glyph, 0, 0


@njit(cache=True, nogil=True, _nrt=False)
def _note_map(book: Any, chars: np.ndarray, colors: np.ndarray, hero: int) -> None:
    departures, changes = 0, 0
    for row in range(1, b.MAP_ROWS + 1):
        for column in range(COLUMNS):
            cell = row * b.WIDTH + column + 1
            glyph = chars[row, column] % 127 * 16 + (colors[row, column] & 15)
            before = book.shown[cell]
            if glyph != before:
                if b.KIND[before] == b.MONSTER and departures < b.MOST_MOVES:
                    gone, departures = book.departed[departures], departures + 1
                    gone[0], gone[1], gone[2] = cell, before, book.glyphs[cell]
                _note_cell(book, cell, glyph)
                changes += 1
    for cell in range(b.CELLS if changes else 0):
        if book.glyphs[cell] == _UNRECOGNISED:
            book.glyphs[cell] = recognise(book, cell, departures)
    book.glyphs[hero] = book.shown[hero]
    if hero != book.hero:
        book.lingering = 0
        if book.history[0] == _NORTH + 1:  # else it was read while a list of what lies here hid the map
            book.corpse = 0
    book.hero, book.victim, book.lingering = hero, 0, book.lingering + 1
    book.visited[hero], book.looked_at[hero] = stamp(book.turn), True
    for step in b.STEPS:
        book.been_beside[hero + step] = True
