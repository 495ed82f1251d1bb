"""As the notebook's routes, to more sorts of thing, and round traps and monsters that are best left alone."""

from typing import Any

import numpy as np

from undercroft.nethack.encoders.logbook import book as log
from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook import routes as r
from undercroft.system.compiling import njit

FOE, PASSIVE, FRIEND, UNEXPLORED, NEW_ITEM, RECENT_KILL = range(6)
CLOSED_DOOR, STAIRS_DOWN, STAIRS_UP, DEAD_END, SEARCH_SPOT, TRAP = range(6, log.ROUTES)

_TRAP, _UP = ord("^"), ord("<")
_RECENT_TURNS = 50
# Where to search is a trade of the way there against the searches made, and a dead end is worth a dozen of those.
_STEP_COST, _DEAD_END_SEARCHES = 2, 11


@njit(cache=True, nogil=True, inline="always", _nrt=False)
def is_shunned(book: Any, cell: int) -> bool:
    return book.ground[cell] // 16 == _TRAP or book.forbidden[cell] > 0


@njit(cache=True, nogil=True, _nrt=False)
def find_routes(book: Any, flags: np.ndarray, work: np.ndarray) -> None:
    routes, around, depths, ways, queue = book.routes, flags[1], work[0], work[1], work[2]
    queued = r.begin_search(book, flags, work)
    done = 0
    least_cost = 1 << 30
    while done < queued:
        cell = queue[np.uint16(done)]
        done += 1
        glyph = np.uint16(book.glyphs[cell])
        distance = np.int64(depths[cell]) - 1
        obstacle = _obstacle(book, cell, glyph) if distance else -1
        if obstacle >= 0:
            r.offer(routes, obstacle, distance, ways[cell], cell)
            continue
        queued = r.spread(book, cell, work, queued)
        _offer_contents(book, cell, distance, ways[cell])
        if around[cell] & r.UNSEEN:
            r.offer(routes, UNEXPLORED, distance, ways[cell], cell)
        if around[cell] & r.SOLID:
            searches = np.int64(book.searches[cell])
            is_dead_end = r.IS_DEAD_END[book.exits[cell]]
            if is_dead_end and searches <= _DEAD_END_SEARCHES:
                r.offer(routes, DEAD_END, distance, ways[cell], cell)
            cost = searches**2 + _STEP_COST * distance - is_dead_end * _DEAD_END_SEARCHES**2
            if cost < least_cost:
                least_cost = cost
                routes[SEARCH_SPOT, r.DISTANCE] = -1
            if cost == least_cost:
                r.offer(routes, SEARCH_SPOT, distance, ways[cell], cell)
    _route_to_a_friend(book, depths, ways)


@njit(cache=True, nogil=True, inline="always", _nrt=False)
def _obstacle(book: Any, cell: int, glyph: Any) -> int:
    """The sort of route that ends at this cell, or -1 if routes go through it."""
    if log.IS_PASSIVE[glyph]:
        return PASSIVE
    if is_shunned(book, cell) and b.KIND[glyph] != b.MONSTER:
        return TRAP
    return CLOSED_DOOR if b.KIND[glyph] == b.CLOSED_DOOR else -1


@njit(cache=True, nogil=True, inline="always", _nrt=False)
def _offer_contents(book: Any, cell: int, distance: int, ways: int) -> None:
    kind = b.KIND[np.uint16(book.glyphs[cell])]
    if kind == b.MONSTER and distance:
        r.offer(book.routes, FOE, distance, ways, cell)
    if not book.looked_at[cell]:
        if kind in (b.ITEM, b.FOOD):
            r.offer(book.routes, NEW_ITEM, distance, ways, cell)
        if book.killed[cell] and r.age(book, book.killed[cell]) < _RECENT_TURNS:
            r.offer(book.routes, RECENT_KILL, distance, ways, cell)
    if b.KIND[np.uint16(book.ground[cell])] == b.STAIRS_DOWN:
        r.offer(book.routes, STAIRS_DOWN, distance, ways, cell)
    elif book.ground[cell] // 16 == _UP:
        r.offer(book.routes, STAIRS_UP, distance, ways, cell)


@njit(cache=True, nogil=True, _nrt=False)
def _route_to_a_friend(book: Any, depths: np.ndarray, ways: np.ndarray) -> None:
    """It ends beside the peaceful monster, whose cell it gives."""
    for cell in book.monsters[: book.monster_count]:
        for step in b.STEPS[: 8 * (book.glyphs[cell] == b.PEACEFUL_GLYPH)]:
            distance = np.int64(depths[cell + step]) - 1
            if distance >= 0:
                if distance < book.routes[FRIEND, r.DISTANCE]:
                    book.routes[FRIEND, r.DISTANCE] = -1
                r.offer(book.routes, FRIEND, distance, ways[cell + step], cell)
