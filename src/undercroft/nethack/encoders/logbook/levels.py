"""Leaving a level, and taking up its notes again on coming back by the same stairs."""

from typing import Any

from undercroft.nethack.encoders.logbook import book as log
from undercroft.nethack.encoders.notebook import book as b
from undercroft.system.compiling import njit

_LOOKED_AT, _BEEN_BESIDE, _FORBIDDEN = 1, 2, 4


@njit(cache=True, nogil=True, _nrt=False)
def put_away(book: Any) -> None:
    slot = book.depth % log.LEVELS
    book.left_from[slot, 0], book.left_from[slot, 1] = book.depth, book.hero
    for cell in range(b.CELLS):
        book.left_searches[slot, cell] = book.searches[cell]
        book.left_marks[slot, cell] = (
            _LOOKED_AT * book.looked_at[cell]
            | _BEEN_BESIDE * book.been_beside[cell]
            | _FORBIDDEN * book.forbidden[cell]
        )


@njit(cache=True, nogil=True, _nrt=False)
def arrive(book: Any, arrival: int) -> None:
    """The notebook has cleared its own notes, and has read the new map."""
    book.settled_depth = book.depth
    book.deepest = max(book.deepest, book.depth)
    book.arrival = arrival
    book.arrived_at = book.turn
    book.monster_count = book.has_altar = 0
    book.routed = False
    if arrival != log.FELL:
        book.ground[book.hero] = log.UP_GLYPH if arrival == log.CAME_DOWN else log.DOWN_GLYPH
    slot = book.depth % log.LEVELS
    # Two branches of the dungeon have levels of one depth, so the depth alone does not tell.
    is_back = book.left_from[slot, 0] == book.depth and book.left_from[slot, 1] == book.hero
    for cell in range(b.CELLS):
        marks = book.left_marks[slot, cell] if is_back else 0
        book.looked_at[cell] |= marks & _LOOKED_AT > 0
        book.been_beside[cell] |= marks & _BEEN_BESIDE > 0
        book.forbidden[cell] = marks & _FORBIDDEN > 0
        book.searches[cell] = book.left_searches[slot, cell] if is_back else 0
        book.statues[cell] = book.died[cell] = book.corpses_seen[cell] = book.corpses_before[cell] = 0
