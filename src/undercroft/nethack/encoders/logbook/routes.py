"""The whole map in a few numbers: how far the nearest goal of each sort is, and which first steps lead to it.

The search is breadth first. Its inner loops index with unsigned numbers, which spares a test for negative ones.
"""

from typing import Any

import numpy as np

from undercroft.nethack.encoders.logbook import book
from undercroft.nethack.encoders.text import compiled, inlined

FOE, PASSIVE, FRIEND, UNEXPLORED, NEW_ITEM, RECENT_KILL = range(6)
CLOSED_DOOR, STAIRS_DOWN, STAIRS_UP, DEAD_END, SEARCH_SPOT, TRAP = range(6, len(book.GOALS))

DISTANCE, WAYS, CELL = range(3)
"""A route has its length, or -1 if there is none; a bit for each direction that begins it; and its end."""

_OPEN, _DOOR, UNSEEN, SOLID = 1, 2, 4, 8  # a cell's flags
_TRAP, _UP = b"^<"
_RECENT_TURNS = 50
# Where to search is a trade of the way there against the searches made, and a dead end is worth a dozen of those.
_STEP_COST = 2
_DEAD_END_SEARCHES = 11

_FIRST, _LAST = book.WIDTH + 1, book.CELLS - book.WIDTH - 1
_LOWEST_BIT = np.array([(bits & -bits).bit_length() - 1 for bits in range(256)])
IS_DEAD_END = np.array([(bits & 0b01010101).bit_count() <= 1 for bits in range(256)])


@compiled
def find_routes(notes: Any, flags: np.ndarray, work: np.ndarray) -> None:
    """Routes go round traps and passive monsters. `flags` and `work` are as for `begin_search`."""
    routes = notes.routes
    around = flags[1]
    depths, ways, queue = work[0], work[1], work[2]
    queued = begin_search(notes, flags, work)
    done = 0
    least_cost = 1 << 30
    while done < queued:
        cell = queue[np.uint16(done)]
        done += 1
        glyph = np.uint16(notes.glyphs[cell])
        distance = np.int64(depths[cell]) - 1
        obstacle = _obstacle(notes, cell, glyph) if distance else -1
        if obstacle >= 0:
            offer(routes, obstacle, distance, ways[cell], cell)
            continue
        queued = spread(notes, cell, work, queued)
        _offer_contents(notes, cell, distance, ways[cell])
        if around[cell] & UNSEEN:
            offer(routes, UNEXPLORED, distance, ways[cell], cell)
        if around[cell] & SOLID:
            searches = np.int64(notes.searches[cell])
            is_dead_end = IS_DEAD_END[notes.exits[cell]]
            if is_dead_end and searches <= _DEAD_END_SEARCHES:
                offer(routes, DEAD_END, distance, ways[cell], cell)
            cost = searches**2 + _STEP_COST * distance - is_dead_end * _DEAD_END_SEARCHES**2
            if cost < least_cost:
                least_cost = cost
                routes[SEARCH_SPOT, DISTANCE] = -1
            if cost == least_cost:
                offer(routes, SEARCH_SPOT, distance, ways[cell], cell)
    _route_to_a_friend(notes, depths, ways)


@inlined
def _obstacle(notes: Any, cell: int, glyph: Any) -> int:
    """The sort of route that ends at this cell, or -1 if routes go through it."""
    if book.IS_PASSIVE[glyph]:
        return PASSIVE
    if is_shunned(notes, cell) and book.KIND[glyph] != book.MONSTER:
        return TRAP
    return CLOSED_DOOR if book.KIND[glyph] == book.CLOSED_DOOR else -1


@inlined
def _offer_contents(notes: Any, cell: int, distance: int, ways: int) -> None:
    kind = book.KIND[np.uint16(notes.glyphs[cell])]
    if kind == book.MONSTER and distance:
        offer(notes.routes, FOE, distance, ways, cell)
    if not notes.looked_at[cell]:
        if kind in (book.ITEM, book.FOOD):
            offer(notes.routes, NEW_ITEM, distance, ways, cell)
        if notes.killed[cell] and book.age(notes.turn, notes.killed[cell]) < _RECENT_TURNS:
            offer(notes.routes, RECENT_KILL, distance, ways, cell)
    if book.KIND[np.uint16(notes.ground[cell])] == book.STAIRS_DOWN:
        offer(notes.routes, STAIRS_DOWN, distance, ways, cell)
    elif notes.ground[cell] // 16 == _UP:
        offer(notes.routes, STAIRS_UP, distance, ways, cell)


@compiled
def _route_to_a_friend(notes: Any, depths: np.ndarray, ways: np.ndarray) -> None:
    """It ends beside the peaceful monster, whose cell it gives."""
    for cell in notes.monsters[: notes.monster_count]:
        if notes.glyphs[cell] != book.PEACEFUL_GLYPH:
            continue
        for step in book.STEPS:
            distance = np.int64(depths[cell + step]) - 1
            if distance >= 0:
                if distance < notes.routes[FRIEND, DISTANCE]:
                    notes.routes[FRIEND, DISTANCE] = -1
                offer(notes.routes, FRIEND, distance, ways[cell + step], cell)


@compiled
def is_shunned(notes: Any, cell: int) -> bool:
    return notes.ground[cell] // 16 == _TRAP or notes.forbidden[cell] > 0


@inlined
def offer(routes: np.ndarray, goal: int, distance: int, ways: int, cell: int) -> None:
    """Cells come nearest first, so the first that is offered ends the route."""
    if routes[goal, DISTANCE] < 0:
        routes[goal, DISTANCE], routes[goal, WAYS], routes[goal, CELL] = distance, ways, cell
    elif routes[goal, DISTANCE] == distance:
        routes[goal, WAYS] |= ways


@compiled
def begin_search(notes: Any, flags: np.ndarray, work: np.ndarray) -> int:
    """Queue the hero's cell. Returns how many cells are queued.

    `flags` is uint8 [2, CELLS]: each cell's own, and its neighbours' together.
    `work` is uint16 [3, CELLS]: each cell's depth, the ways to it, and the queue.
    """
    for route in notes.routes:
        route[DISTANCE], route[WAYS], route[CELL] = -1, 0, 0
    notes.routes_are_current = True
    _survey(notes, flags[0], flags[1])
    depths, ways, queue = work[0], work[1], work[2]
    for cell in range(book.CELLS):
        depths[cell] = ways[cell] = 0
    depths[notes.hero] = 1
    queue[0] = notes.hero
    return int(notes.hero > 0)


@inlined
def spread(notes: Any, cell: int, work: np.ndarray, queued: int) -> int:
    """Queue the neighbours that have not been reached. Returns how many cells have been queued in all."""
    depths, ways, queue = work[0], work[1], work[2]
    depth = np.int64(depths[cell])
    way = ways[cell]
    exits = np.int64(notes.exits[cell])
    while exits:
        direction = _LOWEST_BIT[np.uint8(exits)]
        exits &= exits - 1
        target = np.uint16(cell + book.STEPS[np.uint8(direction)])
        is_new = depths[target] == 0
        queue[np.uint16(queued)] = target
        queued += is_new
        depths[target] += is_new * (depth + 1)
        ways[target] |= (depths[target] == depth + 1) * (way if depth > 1 else 1 << direction)
    return queued


@compiled
def _survey(notes: Any, own: np.ndarray, around: np.ndarray) -> None:
    """Fill in the notes' `exits`, and the flags of each cell and of its neighbours together."""
    exits = notes.exits
    for cell in range(book.CELLS):
        kind = book.KIND[np.uint16(notes.glyphs[cell])]
        ground = book.KIND[np.uint16(notes.ground[cell])]
        own[cell] = (
            _OPEN * ((kind >= book.CLOSED_DOOR) | ((kind == book.BLANK) & (notes.visited[cell] > 0)))
            | _DOOR * ((ground == book.CLOSED_DOOR) | (ground == book.OPEN_DOOR))
            | UNSEEN * ((kind == book.BLANK) & (notes.been_beside[cell] == 0))
            | SOLID * (kind <= book.WALL)
        )
        exits[cell] = around[cell] = 0
    for direction in range(8):
        here, there = own[_FIRST:_LAST], own[_FIRST + book.STEPS[direction] : _LAST + book.STEPS[direction]]
        ways, beside = exits[_FIRST:_LAST], around[_FIRST:_LAST]
        bit = np.uint8(1 << direction)
        barrier = np.uint8(_DOOR * (direction & 1))  # no door is passed diagonally
        for cell in range(_LAST - _FIRST):
            ways[cell] |= (
                bit if (there[cell] & _OPEN != 0) & ((here[cell] | there[cell]) & barrier == 0) else 0
            )
            beside[cell] |= there[cell]
