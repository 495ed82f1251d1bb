"""Who is on the map: friends, foes and statues, which look alike, and strangers that have not been told apart."""

from typing import Any

import numpy as np

from undercroft.nethack.encoders.logbook import book as log
from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook.monsters import LONGEST_MOVE, apart
from undercroft.nethack.encoders.notebook.text import find, phrase
from undercroft.nethack.encoders.tokens import read_number
from undercroft.nethack.fields import COLUMNS
from undercroft.system.compiling import njit

_PLACE, _TAME, _PEACEFUL = phrase("<"), phrase("  tame "), phrase("  peaceful ")
_FIRST_LISTED_ROW = 2
_LOST_AFTER = 400


@njit(cache=True, nogil=True, _nrt=False)
def note_listing(book: Any, chars: np.ndarray) -> None:
    """The game's list of the monsters in view has lines such as "<48,9>  d  tame large dog". It leaves statues out."""
    for cell in book.monsters[: book.monster_count]:
        book.statues[cell] = book.shown[cell]
    for line in chars[_FIRST_LISTED_ROW:]:
        start = find(line[:4], _PLACE)
        if start < 0:
            break
        x, comma = read_number(line, start + 1)
        y = read_number(line, comma + 1)[0]
        cell = (y + 1) * b.WIDTH + x
        if x > COLUMNS or y >= b.MAP_ROWS or cell == book.hero or b.KIND[book.shown[cell]] != b.MONSTER:
            continue
        glyph = book.shown[cell]
        if find(line, _TAME) > 0:
            glyph = b.TAME_GLYPH
        elif find(line, _PEACEFUL) > 0:
            glyph = b.PEACEFUL_GLYPH
        take_for(book, cell, glyph)
    book.strangers = log.NO_STRANGER


@njit(cache=True, nogil=True, _nrt=False)
def take_for(book: Any, cell: int, glyph: int) -> None:
    if b.KIND[book.shown[cell]] == b.MONSTER:
        book.glyphs[cell] = book.taken_for[book.shown[cell]] = glyph
        book.statues[cell] = 0
        if glyph == b.TAME_GLYPH:
            book.pet = book.shown[cell]
        book.routed = False


@njit(cache=True, nogil=True, _nrt=False)
def take_census(book: Any, work: np.ndarray) -> None:
    """List the monsters' cells. One that cannot have come from the last list is a stranger."""
    count = 0
    for cell in range(b.CELLS):
        shown = book.shown[cell]
        if b.KIND[np.uint16(shown)] != b.MONSTER or cell == book.hero:
            continue
        if book.statues[cell] == shown:
            book.glyphs[cell] = log.STATUE_GLYPH
        elif count < log.MOST_MONSTERS:
            work[count] = cell
            count += 1
            if not _was_near(book, cell):
                book.strangers = max(book.strangers, _strangeness(book, shown))
    book.monster_count = count
    for number in range(count):
        book.monsters[number] = work[number]
        book.monster_looks[number] = book.shown[work[number]]
        if book.glyphs[work[number]] == b.TAME_GLYPH and book.shown[work[number]] == book.pet:
            book.pet_seen = book.turn


@njit(cache=True, nogil=True, _nrt=False)
def _strangeness(book: Any, look: int) -> int:
    if look != book.pet:
        return log.STRANGER
    for cell in book.monsters[: book.monster_count]:
        if book.shown[cell] == look and book.glyphs[cell] == b.TAME_GLYPH:
            return log.STRANGER
    return log.MAYBE_THE_PET if book.turn - book.pet_seen < _LOST_AFTER else log.MAYBE_A_LOST_PET


@njit(cache=True, nogil=True, _nrt=False)
def _was_near(book: Any, cell: int) -> bool:
    number = 0
    while number < book.monster_count and (
        book.monster_looks[number] != book.shown[cell] or apart(book.monsters[number], cell) > LONGEST_MOVE
    ):
        number += 1
    return number < book.monster_count


@njit(cache=True, nogil=True, inline="always", _nrt=False)
def is_foe(glyph: int) -> bool:
    """One that comes to attack."""
    return b.KIND[glyph] == b.MONSTER and not log.IS_PASSIVE[glyph]
