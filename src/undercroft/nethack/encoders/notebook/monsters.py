"""Telling friends from foes, which look alike on the map."""

from typing import Any

import numpy as np
from numba import njit

from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook.text import find, phrase
from undercroft.nethack.encoders.tokens import read_number
from undercroft.nethack.fields import COLUMNS

_STARTING_PETS = (16 * ord("d") + 15, 16 * ord("f") + 15)
_PLACE, _TAME, _PEACEFUL = phrase("<"), phrase("  tame "), phrase("  peaceful ")
_LONGEST_MOVE = 2


@njit(cache=True, nogil=True, _nrt=False)
def recognise(book: Any, cell: int, departures: int) -> int:
    """The glyph for a monster that has just come to `cell`: that of the nearest like it that has just left one."""
    shown, nearest = book.shown[cell], _LONGEST_MOVE + 1
    glyph = book.taken_for[shown] or (b.TAME_GLYPH if shown in _STARTING_PETS else shown)
    for departure in range(departures):
        origin = book.departed[departure, 0]
        distance = max(abs(origin // b.WIDTH - cell // b.WIDTH), abs(origin % b.WIDTH - cell % b.WIDTH))
        if book.departed[departure, 1] == shown and distance < nearest:
            glyph, nearest = book.departed[departure, 2], distance
    return glyph


@njit(cache=True, nogil=True, _nrt=False)
def note_listing(book: Any, chars: np.ndarray) -> None:
    """The game's own list of the monsters in view has lines such as "<48,9>  d  tame large dog"."""
    for row in range(1, len(chars)):
        line = chars[row]
        start = find(line[:4], _PLACE)
        if start < 0:
            return
        x, comma = read_number(line, start + 1)
        y = read_number(line, comma + 1)[0]
        cell = (y + 1) * b.WIDTH + x
        if (
            0 < x <= COLUMNS
            and y < b.MAP_ROWS
            and cell != book.hero
            and b.KIND[book.shown[cell]] == b.MONSTER
        ):
            shown = book.shown[cell]
            glyph = (
                b.TAME_GLYPH
                if find(line, _TAME) > 0
                else b.PEACEFUL_GLYPH
                if find(line, _PEACEFUL) > 0
                else shown
            )
            book.glyphs[cell], book.taken_for[shown], book.routed = glyph, glyph, False


@njit(cache=True, nogil=True, _nrt=False)
def note_attack(book: Any) -> None:
    """If only friends are beside the hero, then one of them is none."""
    for step in b.STEPS:
        if b.KIND[book.glyphs[book.hero + step]] == b.MONSTER:
            return
    for step in b.STEPS:
        book.glyphs[book.hero + step], book.routed = book.shown[book.hero + step], False
