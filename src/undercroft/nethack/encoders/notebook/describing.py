"""From the book and the screen to the network's inputs: a crop, and bags of tokens."""

from typing import Any

import numpy as np
from numba import literal_unroll

from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook import routes as r
from undercroft.nethack.encoders.tokens import add_status, add_token, add_words
from undercroft.nethack.fields import COLUMNS
from undercroft.system.compiling import njit

RADIUS = 3
SIDE = 2 * RADIUS + 1
THREAD, KEYS_IN_THREAD, STATUS_FACTS, FACTS, DIRECTION_FACTS = 32, 6, 18, 50, 16
MODE_FACT, MONSTER_FACT = STATUS_FACTS, STATUS_FACTS + 1
LOOKS_IN_DIRECTION = 2
"""A direction's first facts say exactly what stands there, and its others only what kind of thing."""

# The kinds of token in each bag. A kind is hashed with its value, so trained weights depend on these numbers.
_WORD = 3
_LAST_KEY, _KEY_BEFORE, _LAST_TWO_KEYS, _LAST_THREE_KEYS, _OLDEST_KEYS, _IDLENESS = range(20, 26)
_FIRST_FACT, _FIRST_DISTANCE = 20, 50
_LOOK, _FOOTING, _BEND, _LAST_VISIT, _SEARCHES, _LINE_OF_SIGHT, _LOOK_AHEAD, _THREATS = range(8)
_FIRST_ROUTE = 10

_SIGHT, _LONGEST_EXCHANGE = 8, 40
_SCALES = 1 + (2 * np.log2(1 + np.arange(4096))).astype(np.int8)
_KILL_AGES = np.array([0, 5, 20, 35, 45, 50, 60, 100])
_FRESH_BAND = 5
_PRAYER_AGES = np.array([0, 5, 50, 200, 400, 500, 700, 900, 1200])


@njit(cache=True, nogil=True, _nrt=False)
def scale(value: int) -> int:
    """0 for a negative number, and then two steps to each doubling."""
    return 0 if value < 0 else _SCALES[min(value, len(_SCALES) - 1)]


@njit(cache=True, nogil=True, _nrt=False)
def band(value: int, edges: np.ndarray) -> int:
    band = 0
    while band < len(edges) and value >= edges[band]:
        band += 1
    return band


@njit(cache=True, nogil=True, _nrt=False)
def glyph_at(book: Any, down: int, across: int) -> int:
    row, column = book.hero // b.WIDTH + down, book.hero % b.WIDTH + across
    return book.glyphs[row * b.WIDTH + column] if 0 < row <= b.MAP_ROWS and 0 < column <= COLUMNS else 0


@njit(cache=True, nogil=True, _nrt=False)
def look_along(book: Any, direction: int) -> tuple[int, int]:
    """How many steps away the first wall or monster in that direction is, as far as one can throw, and its glyph."""
    down, across = b.ROW_STEPS[direction], b.COLUMN_STEPS[direction]
    steps = 1
    while steps < _SIGHT and b.OPEN_DOOR <= b.KIND[glyph_at(book, steps * down, steps * across)] < b.MONSTER:
        steps += 1
    return steps, glyph_at(book, steps * down, steps * across)


@njit(cache=True, nogil=True, _nrt=False)
def crop(book: Any, out: np.ndarray) -> None:
    for place in range(SIDE * SIDE):
        out[place] = glyph_at(book, place // SIDE - RADIUS, place % SIDE - RADIUS)


@njit(cache=True, nogil=True, _nrt=False)
def is_going_in_circles(book: Any) -> bool:
    """Whether more keys have gone by within one turn than recorded players almost ever need."""
    return book.idle > _LONGEST_EXCHANGE


@njit(cache=True, nogil=True, _nrt=False)
def read_thread(book: Any, message: np.ndarray, bag: np.ndarray) -> None:
    """The last few keys, and the message."""
    last, second, third, fourth = book.history[0], book.history[1], book.history[2], book.history[3]
    add_token(bag, 0, _LAST_KEY, last + 128 * book.mode)
    add_token(bag, 1, _KEY_BEFORE, second)
    add_token(bag, 2, _LAST_TWO_KEYS, last + 128 * second)
    add_token(bag, 3, _LAST_THREE_KEYS, last + 128 * second + 128**2 * third)
    add_token(bag, 4, _OLDEST_KEYS, third + 128 * fourth)
    add_token(bag, 5, _IDLENESS, book.mode + 8 * min(scale(book.idle), 10))
    add_words(bag, KEYS_IN_THREAD, _WORD, message)


@njit(cache=True, nogil=True, _nrt=False)
def read_facts(book: Any, bag: np.ndarray) -> None:
    add_status(book.status, bag[:STATUS_FACTS])
    hero, hunger, routes = book.hero, book.hunger, book.routes
    since_prayer = band(book.turn - book.prayed, _PRAYER_AGES) if book.prayed else 15
    kill_age = band(r.age(book, book.killed[hero]), _KILL_AGES)
    victim = book.victims[hero] if kill_age else 0
    corpse = 0 if not book.corpse else 1 + (book.corpse == victim)
    beside, near = 0, 0
    for place in range(SIDE * SIDE):
        down, across = place // SIDE - RADIUS, place % SIDE - RADIUS
        if (down or across) and b.KIND[glyph_at(book, down, across)] == b.MONSTER:
            beside, near = beside + (max(abs(down), abs(across)) == 1), near + 1
    freshness = 3 * (0 < kill_age <= _FRESH_BAND) + corpse
    facts = (
        book.mode,
        book.glyphs[routes[r.MONSTER, r.CELL]],
        book.mode + 8 * freshness,
        book.mode + 8 * freshness + 64 * hunger,
        min(book.thwarted, 3),
        min(scale(book.lingering), 12),
        min(book.hit_points, 12),
        scale(book.wound),
        since_prayer,
        hunger + 8 * since_prayer,
        hunger + 8 * min(scale(book.turn - book.hunger_since), 16),
        hunger + 8 * book.meals + 64 * book.provisions,
        kill_age,
        kill_age + 16 * corpse,
        victim if corpse != 1 else 0,
        book.corpse,
        book.missiles,
        book.ground[hero],
        book.items[hero],
        min(book.searches[hero], 12),
        min(beside, 3) + 4 * min(near, 4),
        book.glyphs[routes[r.NEW_ITEM, r.CELL]],
    )
    count = STATUS_FACTS
    for value in literal_unroll(facts):
        count = add_token(bag, count, _FIRST_FACT + count - STATUS_FACTS, np.int64(value))
    for sort in range(b.ROUTES):
        count = add_token(bag, count, _FIRST_DISTANCE + sort, min(scale(routes[sort, r.DISTANCE]), 12))


@njit(cache=True, nogil=True, _nrt=False)
def read_direction(book: Any, direction: int, bag: np.ndarray) -> None:
    """Nothing here tells which direction it is, so what is learned of one holds for all."""
    if not book.hero:
        return
    cell, down, across = book.hero + b.STEPS[direction], b.ROW_STEPS[direction], b.COLUMN_STEPS[direction]
    bend, routes = (direction - book.heading + 1) % 8, book.routes
    far, ahead = look_along(book, direction)
    threats = 0
    for other in range(8):
        place = (down + b.ROW_STEPS[other], across + b.COLUMN_STEPS[other])
        threats += place != (0, 0) and b.KIND[glyph_at(book, place[0], place[1])] == b.MONSTER
    extra_searches: Any = np.int64(book.searches[cell]) - np.int64(book.searches[book.hero])
    count = add_token(bag, 0, _LOOK, book.glyphs[cell])
    count = add_token(bag, count, _LOOK_AHEAD, ahead if b.KIND[ahead] >= b.MONSTER else 0)
    count = add_token(
        bag,
        count,
        _FOOTING,
        b.KIND[book.glyphs[cell]] * 4 + 2 * (book.exits[book.hero] >> direction & 1) + direction % 2,
    )
    count = add_token(
        bag, count, _BEND, min(bend, 8 - bend) + 8 * min(book.thwarted, 2) if book.heading else 7
    )
    count = add_token(bag, count, _LAST_VISIT, scale(r.age(book, book.visited[cell])))
    count = add_token(bag, count, _SEARCHES, 3 + min(max(extra_searches, -3), 3) + 8 * book.looked_at[cell])
    count = add_token(bag, count, _LINE_OF_SIGHT, b.KIND[ahead] + 16 * far)
    count = add_token(bag, count, _THREATS, min(threats, 3))
    for sort in range(b.ROUTES):
        if routes[sort, r.WAYS] >> direction & 1:
            count = add_token(bag, count, _FIRST_ROUTE + sort, min(scale(routes[sort, r.DISTANCE]), 10))
