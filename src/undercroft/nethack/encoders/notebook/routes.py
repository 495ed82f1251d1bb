"""The whole map in a few numbers: how far the nearest thing of each sort is, and which ways lead to it."""

from typing import Any

import numpy as np

from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook.noting import stamp
from undercroft.system.compiling import njit

MONSTER, UNEXPLORED, NEW_ITEM, RECENT_KILL, CLOSED_DOOR, STAIRS_DOWN, LEAST_SEARCHED, DEAD_END = range(8)
DISTANCE, WAYS, CELL = range(3)

_RECENT_TURNS = 100
_OPEN, _DOOR, UNSEEN, SOLID = 1, 2, 4, 8
_FIRST, _LAST = b.WIDTH + 1, b.CELLS - b.WIDTH - 1
_LOWEST_BIT = np.array([(bits & -bits).bit_length() - 1 for bits in range(256)])
IS_DEAD_END = np.array([(bits & 0b01010101).bit_count() <= 1 for bits in range(256)])


@njit(cache=True, nogil=True, _nrt=False)
def age(book: Any, stamped: int) -> int:
    """In turns; -1 for never."""
    return (stamp(book.turn) - stamped) & 0x7FFF if stamped else -1


@njit(cache=True, nogil=True, _nrt=False)
def _survey(book: Any, own: np.ndarray, around: np.ndarray) -> None:
    """Fill in the book's `exits`, and the flags of each cell and of its neighbours together."""
    exits = book.exits
    for cell in range(b.CELLS):
        kind, ground = b.KIND[np.uint16(book.glyphs[cell])], b.KIND[np.uint16(book.ground[cell])]
        own[cell] = (
            _OPEN * ((kind >= b.CLOSED_DOOR) | ((kind == b.BLANK) & (book.visited[cell] > 0)))
            | _DOOR * ((ground == b.CLOSED_DOOR) | (ground == b.OPEN_DOOR))
            | UNSEEN * ((kind == b.BLANK) & (book.been_beside[cell] == 0))
            | SOLID * (kind <= b.WALL)
        )
        exits[cell] = around[cell] = 0
    for direction in range(8):
        here, there = own[_FIRST:_LAST], own[_FIRST + b.STEPS[direction] : _LAST + b.STEPS[direction]]
        ways, beside = exits[_FIRST:_LAST], around[_FIRST:_LAST]
        # No door is passed diagonally.
        bit = np.uint8(1 << direction)
        barrier = np.uint8(_DOOR * (direction & 1))
        for cell in range(_LAST - _FIRST):
            ways[cell] |= (
                bit if (there[cell] & _OPEN != 0) & ((here[cell] | there[cell]) & barrier == 0) else 0
            )
            beside[cell] |= there[cell]


@njit(cache=True, nogil=True, inline="always", _nrt=False)
def offer(routes: np.ndarray, sort: int, distance: int, ways: int, cell: int) -> None:
    if routes[sort, DISTANCE] < 0:
        routes[sort, DISTANCE], routes[sort, WAYS], routes[sort, CELL] = distance, ways, cell
    elif routes[sort, DISTANCE] == distance:
        routes[sort, WAYS] |= ways


@njit(cache=True, nogil=True, _nrt=False)
def begin_search(book: Any, flags: np.ndarray, work: np.ndarray) -> int:
    """Breadth first, from the hero. Returns how many cells are queued.

    `flags` is uint8 [2, CELLS]. `work` is uint16 [3, CELLS]: each cell's depth, the ways to it, and the queue.
    """
    for route in book.routes:
        route[DISTANCE], route[WAYS], route[CELL] = -1, 0, 0
    book.routed = True
    _survey(book, flags[0], flags[1])
    depths, ways, queue = work[0], work[1], work[2]
    for cell in range(b.CELLS):
        depths[cell] = ways[cell] = 0
    depths[book.hero] = 1
    queue[0] = book.hero
    return int(book.hero > 0)


@njit(cache=True, nogil=True, inline="always", _nrt=False)
def spread(book: Any, cell: int, work: np.ndarray, queued: int) -> int:
    """Queue the neighbours that have not been reached. Returns how many cells have been queued in all."""
    depths, ways, queue = work[0], work[1], work[2]
    depth = np.int64(depths[cell])
    way = ways[cell]
    exits = np.int64(book.exits[cell])
    while exits:
        direction = _LOWEST_BIT[np.uint8(exits)]
        exits &= exits - 1
        target = np.uint16(cell + b.STEPS[np.uint8(direction)])
        is_new = depths[target] == 0
        queue[np.uint16(queued)] = target
        queued += is_new
        depths[target] += is_new * (depth + 1)
        ways[target] |= (depths[target] == depth + 1) * (way if depth > 1 else 1 << direction)
    return queued


@njit(cache=True, nogil=True, _nrt=False)
def find_routes(book: Any, flags: np.ndarray, work: np.ndarray) -> None:
    """Give each of the book's `routes` a DISTANCE or -1, a bit for each of the WAYS that begin it, and a CELL."""
    routes, around, depths, ways, queue = book.routes, flags[1], work[0], work[1], work[2]
    queued = begin_search(book, flags, work)
    done = 0
    fewest = fewest_at_dead_end = 256
    while done < queued:
        cell = queue[np.uint16(done)]
        done += 1
        kind, depth, way = b.KIND[np.uint16(book.glyphs[cell])], np.int64(depths[cell]), ways[cell]
        if kind == b.CLOSED_DOOR:
            offer(routes, CLOSED_DOOR, depth - 1, way, cell)
            continue
        queued = spread(book, cell, work, queued)
        if kind == b.MONSTER and depth > 1:
            offer(routes, MONSTER, depth - 1, way, cell)
        if around[cell] & UNSEEN:
            offer(routes, UNEXPLORED, depth - 1, way, cell)
        if kind in (b.ITEM, b.FOOD) and not book.looked_at[cell]:
            offer(routes, NEW_ITEM, depth - 1, way, cell)
        if book.killed[cell] and not book.looked_at[cell] and age(book, book.killed[cell]) < _RECENT_TURNS:
            offer(routes, RECENT_KILL, depth - 1, way, cell)
        if b.KIND[np.uint16(book.ground[cell])] == b.STAIRS_DOWN:
            offer(routes, STAIRS_DOWN, depth - 1, way, cell)
        searches = book.searches[cell] if around[cell] & SOLID else 256
        if searches < fewest:
            fewest, routes[LEAST_SEARCHED, DISTANCE] = searches, -1
        if searches == fewest:
            offer(routes, LEAST_SEARCHED, depth - 1, way, cell)
        if IS_DEAD_END[book.exits[cell]] and searches <= fewest_at_dead_end:
            if searches < fewest_at_dead_end:
                fewest_at_dead_end, routes[DEAD_END, DISTANCE] = searches, -1
            offer(routes, DEAD_END, depth - 1, way, cell)
