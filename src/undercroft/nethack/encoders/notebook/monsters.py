"""Telling friends from foes, which look alike on the map."""

from typing import Any

import numpy as np

from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook.text import has_at, phrase
from undercroft.system.compiling import njit

_STARTING_PETS = (16 * ord("d") + 15, 16 * ord("f") + 15)
_DOG, _CAT, _KITTEN = phrase("dog"), phrase("cat"), phrase("kitten")
LONGEST_MOVE = 2


@njit(cache=True, nogil=True, inline="always", _nrt=False)
def apart(cell: int, other: int) -> int:
    return max(abs(cell // b.WIDTH - other // b.WIDTH), abs(cell % b.WIDTH - other % b.WIDTH))


@njit(cache=True, nogil=True, _nrt=False)
def recognise(book: Any, cell: int, departures: int) -> int:
    """The glyph for a monster that has just come to `cell`: that of the nearest like it that has just left one."""
    shown, nearest = book.shown[cell], LONGEST_MOVE + 1
    glyph = book.taken_for[shown] or (b.TAME_GLYPH if shown in _STARTING_PETS else shown)
    for departure in range(departures):
        distance = apart(book.departed[departure, 0], cell)
        if book.departed[departure, 1] == shown and distance < nearest:
            glyph, nearest = book.departed[departure, 2], distance
    return glyph


@njit(cache=True, nogil=True, _nrt=False)
def names_a_pet(line: np.ndarray, end: int) -> bool:
    """Whether the word before `end` is a kind of animal that pets are."""
    return has_at(line, end - 3, _DOG) or has_at(line, end - 3, _CAT) or has_at(line, end - 6, _KITTEN)


@njit(cache=True, nogil=True, _nrt=False)
def note_attack(book: Any, by_a_pet: bool) -> None:
    """If no foe beside the hero can have done it, then what was taken for a friend is none."""
    for step in b.STEPS:
        glyph = book.glyphs[book.hero + step]
        if b.KIND[glyph] == b.MONSTER and (glyph in _STARTING_PETS or not by_a_pet):
            return
    for step in b.STEPS:
        cell = book.hero + step
        if (book.shown[cell] in _STARTING_PETS) == by_a_pet:
            book.glyphs[cell], book.routed = book.shown[cell], False
