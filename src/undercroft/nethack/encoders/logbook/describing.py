"""From the logbook to bags of tokens.

A fact with few values has rows of its own in the table, after the hashed ones. So a rare and vital value, such as
fainting, never shares its row with a common one.
"""

from typing import Any

import numpy as np
from numba import literal_unroll

from undercroft.nethack.encoders.logbook import book as log
from undercroft.nethack.encoders.logbook import routes as to
from undercroft.nethack.encoders.logbook.corpses import CORPSE, DOUBTFUL, STALE, corpse_at_hand
from undercroft.nethack.encoders.logbook.items import CORPSE_NOUN, PRICED
from undercroft.nethack.encoders.logbook.monsters import is_foe
from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook import routes as r
from undercroft.nethack.encoders.notebook.describing import band, look_along, scale
from undercroft.nethack.encoders.notebook.monsters import apart
from undercroft.nethack.encoders.notebook.text import find, phrase
from undercroft.nethack.encoders.tokens import TOKENS, add_token, add_words
from undercroft.system.compiling import njit

VALUES = 32
"""A fact with rows of its own has at most so many values."""
KEYS_IN_THREAD, THREAD = 9, 36
NAMED_FACTS, COUNTED_FACTS, FACTS = 4, 37 + log.ROUTES, 70
LOOKS_IN_DIRECTION, COUNTED_IN_DIRECTION, DIRECTION_FACTS = 3, 9 + log.ROUTES, 19
"""The facts that name exactly what a thing is come first. Training drops them at random."""

THREAD_ROWS = 2 * TOKENS
FACT_ROWS = TOKENS + VALUES * COUNTED_FACTS
DIRECTION_ROWS = TOKENS + VALUES * COUNTED_IN_DIRECTION

_WORD, _CONDITION, _PILED_NOUN, _PILED_NAME = 0, 28, 29, 30  # kinds of hashed token
_TURN = phrase(" T:")
_PRAYER_AGES = np.array([0, 5, 50, 200, 400, 501, 700, 900, 1200])
_EXPERIENCE_LEVELS, _DEPTHS = np.array([8, 10]), np.array([2, 3, 5, 8])
_FIRST_SAFE_TURN = 300
_NEVER_PRAYED, _TOO_EARLY = 14, 15
_HUNGER_STATES = 5


@njit(cache=True, nogil=True, inline="always", _nrt=False)
def _counted(fact: int, value: int) -> int:
    return TOKENS + VALUES * fact + min(max(value, 0), VALUES - 1)


@njit(cache=True, nogil=True, _nrt=False)
def read_thread(book: Any, message: np.ndarray, bag: np.ndarray) -> None:
    """The last keys and commands, and the message, whose words have the table's first half to themselves."""
    keys, commands = book.history, book.commands
    threads = (
        keys[0] + 128 * book.mode,
        keys[0] + 128 * keys[1],
        keys[0] + 128 * keys[1] + 128**2 * keys[2],
        keys[2] + 128 * keys[3],
        commands[0] + 128 * book.mode,
        commands[0] + 128 * commands[1],
        commands[0] + 128 * commands[1] + 128**2 * commands[2],
        commands[0] + 128 * book.deed,
        book.mode + 8 * min(scale(book.idle), 8),
    )
    for kind in range(KEYS_IN_THREAD):
        add_token(bag, kind, kind, threads[kind])
        bag[kind] += TOKENS
    # Talk of a corpse mostly comes before a meal. Of an old one it is in other words, which lend it no such force.
    freshness = corpse_at_hand(book)[1]
    is_of_carrion = STALE <= freshness <= DOUBTFUL and find(message, CORPSE) >= 0
    add_words(bag, KEYS_IN_THREAD, _WORD + freshness * is_of_carrion, message)


@njit(cache=True, nogil=True, _nrt=False)
def read_facts(book: Any, has_inventory: bool, bag: np.ndarray) -> None:
    count = _read_names(book, bag)
    facts = _of_the_hero(book, has_inventory) + _of_the_place(book) + _of_danger(book, has_inventory)
    for fact in range(len(facts)):
        bag[count + fact] = _counted(fact, facts[fact])
    count += len(facts)
    for sort in range(log.ROUTES):
        bag[count + sort] = _counted(len(facts) + sort, min(scale(book.routes[sort, r.DISTANCE]), 12))
    count += log.ROUTES
    count = add_words(bag, count, _CONDITION, book.status[max(find(book.status, _TURN), 0) + len(_TURN) :])
    for item in book.pile[: book.piled]:
        if item[log.NOUN] != CORPSE_NOUN:  # that is known by its age first
            count = add_token(bag, count, _PILED_NOUN, item[log.NOUN])
            count = add_token(bag, count, _PILED_NAME, item[log.NOUN] * 32_768 + item[log.QUALIFIER])


@njit(cache=True, nogil=True, _nrt=False)
def _read_names(book: Any, bag: np.ndarray) -> int:
    cells = book.routes[:, r.CELL]
    corpse, freshness = corpse_at_hand(book)
    names = (
        book.glyphs[cells[to.FOE]],
        book.glyphs[cells[to.PASSIVE]],
        book.glyphs[cells[to.NEW_ITEM]],
        book.wielded,
        2 * book.shown[cells[to.FRIEND]] + (book.gold > 0),
        corpse if freshness > STALE else 0,
        book.ground[book.hero],
        book.items[book.hero] if not corpse else 0,
        book.rank,
    )
    count = 0
    for name in literal_unroll(names):
        count = add_token(bag, count, count, np.int64(name))
    return count


@njit(cache=True, nogil=True, _nrt=False)
def _since_prayer(book: Any) -> int:
    if book.prayed:
        return band(book.turn - book.prayed, _PRAYER_AGES)
    return _NEVER_PRAYED if book.turn > _FIRST_SAFE_TURN else _TOO_EARLY


@njit(cache=True, nogil=True, _nrt=False)
def _patience(book: Any) -> int:
    """How likely the hero's god is to listen, from 0 to 3."""
    waited = book.turn - book.prayed if book.prayed else 1000 * (book.turn > _FIRST_SAFE_TURN)
    return (waited > 400) + (waited > 500) + (waited > 800)


@njit(cache=True, nogil=True, _nrt=False)
def _standing(book: Any) -> int:
    """The hero's strength beside the depth, from 0 to 14."""
    return band(book.experience_level, _EXPERIENCE_LEVELS) + 3 * band(book.depth, _DEPTHS)


@njit(cache=True, nogil=True, _nrt=False)
def _of_the_hero(book: Any, has_inventory: bool) -> tuple[Any, ...]:
    hunger = np.int64(book.hunger)
    spare = book.capacity - book.load
    # Without the inventory, food is what the last prompt offered and what came since.
    foods = min(book.foods, 2) if has_inventory else min(book.meals, 2) + 3 * (book.provisions > 0)
    return (
        np.int64(book.mode),
        np.int64(book.experience_level),
        np.int64(book.depth),
        _standing(book),
        book.armour_class // 2,
        _since_prayer(book),
        hunger + _HUNGER_STATES * _patience(book),
        book.feverish + 2 * _patience(book),
        hunger + _HUNGER_STATES * min(scale(book.turn - book.hunger_since) // 3, 5),
        hunger + _HUNGER_STATES * foods,
        (spare + 80) // 40 if has_inventory else 0,
        book.carried // 4,
        min(book.wands, 2) + 3 * (book.bags > 0),
        min(book.thwarted, 3),
    )


@njit(cache=True, nogil=True, _nrt=False)
def _of_the_place(book: Any) -> tuple[Any, ...]:
    hero = book.hero
    freshness = corpse_at_hand(book)[1]
    fitting = priced = 0
    for item in book.pile[: book.piled]:
        fitting += item[log.WEIGHT] <= book.capacity - book.load
        priced |= item[log.STATE] & PRICED > 0
    return (
        freshness + 8 * book.has_altar,
        min(freshness, 3) + 4 * book.mode,
        min(freshness, 3) + 4 * book.hunger,
        min(book.piled, 3) + 4 * min(book.pickups, 3) + 16 * (fitting > 0),
        np.int64(priced),
        1 + _standing(book) if book.routes[to.STAIRS_DOWN, r.DISTANCE] == 0 else 0,
        1 + _standing(book) if book.routes[to.STAIRS_UP, r.DISTANCE] == 0 else 0,
        np.int64(book.writing),
        min(scale(book.lingering), 12),
        min(scale(book.searches[hero]), 12),
        min(book.deepest - book.depth, 3) + 4 * book.arrival,
        scale(book.turn - book.arrived_at) // 2,
    )


@njit(cache=True, nogil=True, _nrt=False)
def _of_danger(book: Any, has_inventory: bool) -> tuple[Any, ...]:
    hit_points = max(book.hit_points, 1)
    most = max(book.max_hit_points, 1)
    peril = (hit_points < 8 or 3 * hit_points < most) + (hit_points < 6 or 5 * hit_points < most)
    peril += hit_points < 6 or 6 * hit_points < most
    beside = near = 0
    for cell in book.monsters[: book.monster_count]:
        if is_foe(book.glyphs[cell]):
            beside += apart(cell, book.hero) == 1
            near += apart(cell, book.hero) <= 3
    in_line = 0
    for direction in range(8):
        far, ahead = look_along(book, direction)
        if b.KIND[ahead] == b.MONSTER:
            in_line = min(in_line or far, far)
    missiles = min(book.darts if has_inventory else book.missiles, 2)
    return (
        np.int64(hit_points),
        scale(hit_points),
        10 * hit_points // most,
        scale(book.wound),
        peril + 4 * _patience(book),
        peril + 4 * (book.cures > 0),
        min(beside, 3) + 4 * min(near, 4),
        min(beside, 2) + 3 * (4 * hit_points // most) + 15 * (book.writing == log.ELBERETH),
        in_line + 9 * missiles,
        book.strangers + 4 * book.mode,
        min(scale(book.turn - book.enhanced), 12),
    )


@njit(cache=True, nogil=True, _nrt=False)
def read_direction(book: Any, direction: int, bag: np.ndarray) -> None:
    """Nothing here tells which direction it is, so what is learned of one holds for all."""
    if not book.hero:
        return
    cell = book.hero + b.STEPS[direction]
    glyph = book.glyphs[cell]
    far, ahead = look_along(book, direction)
    beside = at_two = 0
    for foe in book.monsters[: book.monster_count]:
        if is_foe(book.glyphs[foe]):
            beside += apart(foe, cell) == 1
            at_two += apart(foe, cell) == 2
    nearest = book.routes[to.FOE, r.CELL]
    gap_now = min(apart(nearest, book.hero), 5) if nearest else 0
    gap_there = min(apart(nearest, cell), 4) if nearest else 0
    count = add_token(bag, 0, 0, glyph)
    count = add_token(bag, count, 1, ahead if b.KIND[ahead] >= b.MONSTER else 0)
    count = add_token(bag, count, 2, 5 * book.glyphs[nearest] + gap_there if gap_now < 5 else 0)
    bend = (direction - book.heading + 1) % 8
    extra_searches: Any = np.int64(book.searches[cell]) - np.int64(book.searches[book.hero])
    is_diagonal = direction % 2
    is_tight = is_diagonal and not (book.exits[book.hero] & (1 << direction - 1 | 1 << (direction + 1) % 8))
    target = (
        log.IS_PASSIVE[ahead] + (b.KIND[ahead] == b.MONSTER) + 3 * (b.KIND[ahead] in (b.TAME, b.PEACEFUL))
    )
    is_open = book.exits[book.hero] >> direction & 1
    is_shunned = to.is_shunned(book, cell)
    is_risky = log.IS_PASSIVE[glyph] > 0 or (is_shunned and b.KIND[glyph] != b.CLOSED_DOOR)
    is_barred = not is_foe(glyph) and (not is_open or is_risky or (is_tight and book.is_wedged > 0))
    facts = (
        2 * b.KIND[glyph] + is_open,
        is_barred + 2 * is_foe(glyph),
        is_diagonal + 2 * is_tight + 4 * is_shunned + 8 * log.IS_PASSIVE[glyph],
        min(bend, 8 - bend) + 8 * min(book.thwarted, 2) if book.heading else 7,
        scale(r.age(book, book.visited[cell])),
        3 + min(max(extra_searches // 3, -3), 3) + 8 * book.looked_at[cell],
        target + 4 * (far - 1),
        min(beside, 3) + 4 * min(at_two, 3),
        gap_there + 5 * gap_now,
    )
    fact = 0
    for value in literal_unroll(facts):
        bag[count + fact] = _counted(fact, np.int64(value))
        fact += 1
    count += fact
    for sort in range(log.ROUTES):
        if book.routes[sort, r.WAYS] >> direction & 1 and count < len(bag):
            distance = min(scale(book.routes[sort, r.DISTANCE]), 10)
            is_stairs = sort in (to.STAIRS_DOWN, to.STAIRS_UP)
            bag[count] = _counted(fact + sort, _standing(book) if is_stairs else distance)
            count += 1
