"""The encoder `notebook`, which came before the logbook. Trained weights depend on every number here.

It keeps a part of the logbook's notes, and makes other features of them. It knows nothing of items or earlier levels.
"""

from typing import Any

import numpy as np
from numba import literal_unroll
from torch import Tensor

from undercroft.data.schema import Arrays
from undercroft.game import Field
from undercroft.nethack.encoders.logbook import book, features, items, noting
from undercroft.nethack.encoders.logbook.encoder import Logbook, Tables
from undercroft.nethack.encoders.logbook.features import RADIUS, SIDE, band, glyph_at, log_scale
from undercroft.nethack.encoders.logbook.reader import mirrored, terminals
from undercroft.nethack.encoders.logbook.routes import (
    CELL,
    DISTANCE,
    IS_DEAD_END,
    SOLID,
    UNSEEN,
    WAYS,
    begin_search,
    offer,
    spread,
)
from undercroft.nethack.encoders.text import (
    TOKENS,
    add_status,
    add_token,
    add_words,
    compiled,
    find,
    word_before,
)
from undercroft.nethack.fields import ACTION_OF_KEY, COLUMNS, KEYS, ROWS
from undercroft.nn.cpu_ops import sum_rows
from undercroft.nn.encoder import Reader
from undercroft.system.compiling import njit

_GOALS = 8
MONSTER, UNEXPLORED, NEW_ITEM, RECENT_KILL, CLOSED_DOOR, STAIRS_DOWN, LEAST_SEARCHED, DEAD_END = range(_GOALS)

# Places in the bags.
_KEYS_IN_THREAD = 6
_STATUS_FACTS = 18
_MODE_FACT = _STATUS_FACTS
_MONSTER_FACT = _STATUS_FACTS + 1
_LOOKS_IN_DIRECTION = 2

# The kinds of token in each bag.
_WORD = 3
_LAST_KEY, _KEY_BEFORE, _LAST_TWO_KEYS, _LAST_THREE_KEYS, _OLDEST_KEYS, _IDLENESS = range(20, 26)
_FIRST_FACT, _FIRST_DISTANCE = 20, 50
_LOOK, _FOOTING, _BEND, _LAST_VISIT, _SEARCHES, _LINE_OF_SIGHT, _LOOK_AHEAD, _THREATS = range(8)
_FIRST_ROUTE = 10

_ENTRY_NAMES = 1024
_ROLES = 1 << features.ROLE_BITS
_RECENT_TURNS = 100
_KILL_AGES = np.array([0, 5, 20, 35, 45, 50, 60, 100])
_FRESH_BAND = 5
_PRAYER_AGES = np.array([0, 5, 50, 200, 400, 500, 700, 900, 1200])
_LONGEST_EXCHANGE = 40
"""Recorded players almost never need more keys within one turn."""
_WITHHELD_SHARE = 0.02


class Notebook(Logbook):
    """The logbook's network, on the notebook's features."""

    tables = Tables(TOKENS, TOKENS, TOKENS, _ENTRY_NAMES)
    table_gain = 1
    droppable = (
        ("thread", slice(_KEYS_IN_THREAD, None)),
        ("facts", slice(_MONSTER_FACT, _MONSTER_FACT + 1)),
        ("directions", slice(_LOOKS_IN_DIRECTION)),
    )

    def __init__(self, width: int = 256, dropout: float = 0.1, mirror: bool = True) -> None:
        super().__init__(width, dropout, mirror)
        self.reader = NotebookReader(mirror)
        del self.vain_try

    def _key_scores(self, fields: dict[str, Tensor]) -> Tensor:
        """Above its role, a key's code has the name of its menu entry."""
        return sum_rows(self.names, (fields["keys"][..., None] >> features.ROLE_BITS) - 1).squeeze(-1)


class NotebookReader(Reader):
    name = "notebook-4"
    state_type = np.dtype(
        [
            ("notes", book.NOTES),
            # Names, hashed: of what was killed in each cell, of the last kill, and of the corpse underfoot.
            ("victims", "i2", (book.CELLS,)),
            ("victim", "i4"),
            ("corpse", "i4"),
        ],
        align=True,
    )
    fields = (
        Field("crop", "int16", (SIDE * SIDE,)),
        Field("thread", "int16", (32,)),
        Field("facts", "int16", (50,)),
        Field("directions", "int16", (8, 16)),
        Field("keys", "int16", (len(KEYS),)),
    )

    def __init__(self, mirror: bool) -> None:
        self._mirror = mirror

    def read(
        self, observations: Arrays, previous_actions: np.ndarray, states: np.ndarray, games: np.ndarray
    ) -> Arrays:
        screens = terminals(observations, previous_actions, len(games))
        out = {field.name: np.full((len(games), *field.shape), -1, field.dtype) for field in self.fields}
        _read(states, games, *screens, *out.values())
        return out

    def augment(self, batch: Arrays, variants: np.ndarray, rng: np.random.Generator) -> Arrays:
        """Withhold a few steps' situations. Turn or mirror the map, and the movement keys with it."""
        for step in map(tuple, np.argwhere(rng.random(variants.shape) < _WITHHELD_SHARE)):
            _withhold(batch["thread"][step], batch["facts"][step])
        return mirrored(batch, variants) if self._mirror else batch


@njit(cache=True, nogil=True)
def _read(
    states: np.ndarray,
    games: np.ndarray,
    chars: np.ndarray,
    colors: np.ndarray,
    cursors: np.ndarray,
    actions: np.ndarray,
    crops: np.ndarray,
    threads: np.ndarray,
    facts: np.ndarray,
    directions: np.ndarray,
    keys: np.ndarray,
) -> None:
    flags = np.empty((2, book.CELLS), np.uint8)
    work = np.empty((3, book.CELLS), np.uint16)
    for step, game in enumerate(games):
        if game < 0:
            continue
        state = states[game]
        notes = state.notes
        row = min(max(cursors[step, 0], 0), ROWS - 1)
        column = min(max(cursors[step, 1], 0), COLUMNS - 1)
        _note(state, chars[step], colors[step], row, column, actions[step])
        if not notes.routes_are_current:
            _find_routes(notes, flags, work)
        features.read_crop(notes, crops[step])
        _read_thread(notes, chars[step, 0], threads[step])
        _read_facts(state, facts[step])
        for direction in range(8):
            _read_direction(notes, direction, directions[step, direction])
        features.read_roles(notes.mode, chars[step], row, column, keys[step])
        if notes.mode == book.MENU:
            _name_entries(chars[step], row, column, keys[step])
        if notes.keys_this_turn > _LONGEST_EXCHANGE:
            _withhold(threads[step], facts[step])


@compiled
def _note(state: Any, chars: np.ndarray, colors: np.ndarray, row: int, column: int, action: int) -> None:
    notes = state.notes
    last_turn = notes.turn
    last_place = notes.hero
    if notes.mode == book.COMMAND and action == noting.SEARCH:
        notes.searches[notes.hero] = min(notes.searches[notes.hero] + 1, 255)
    tried_to_move = noting.note_key(notes, action)
    noting.note_mode_and_status(notes, chars, row, column)
    noting.note_events(notes, chars[0])
    if noting.has_message(notes, chars[0]):
        _note_victim(state, chars[0])
    if notes.mode == book.COMMAND:
        if notes.kill_is_news:
            _place_victim(state, chars, colors)
        noting.note_map(notes, chars, colors, book.cell_at(row, column))
    # After any other key, the corpse was read while a list of what lies here hid the map.
    if notes.hero != last_place and notes.last_keys[0] == noting.NORTH + 1:
        state.corpse = 0
    for line in range(1 if notes.mode == book.COMMAND else min(row + 1, 8)):
        place = find(chars[line], items.CORPSE)
        if place >= 0:
            state.corpse = word_before(chars[line], place)
            if state.corpse == state.victims[notes.hero]:
                break
    noting.note_progress(notes, last_turn, last_place, tried_to_move)


@compiled
def _note_victim(state: Any, message: np.ndarray) -> None:
    own_kill = max(find(message, items.KILL), find(message, noting.DESTROY))
    others_kill = find(message, items.IS_KILLED)
    if own_kill >= 0:
        state.victim = items.victim_after(message, own_kill)
    elif others_kill >= 0:
        state.victim = word_before(message, others_kill)
    if max(find(message, noting.ATE), find(message, noting.NOTHING_HERE)) >= 0:
        state.corpse = 0


@compiled
def _place_victim(state: Any, chars: np.ndarray, colors: np.ndarray) -> None:
    notes = state.notes
    for row in range(1, book.MAP_ROWS + 1):
        for column in range(COLUMNS):
            cell = book.cell_at(row, column)
            glyph = book.glyph_of(chars[row, column], colors[row, column])
            if glyph != notes.shown[cell] and noting.shows_a_kill(notes, cell, glyph):
                state.victims[cell] = state.victim


@compiled
def _name_entries(chars: np.ndarray, row: int, column: int, codes: np.ndarray) -> None:
    left = features.menu_edge(chars, row, column)
    for line in chars[:row]:
        action = ACTION_OF_KEY[line[left]]
        if action >= 0 and codes[action] % _ROLES == features.ENTRY and features.is_entry(line, left):
            codes[action] = features.ENTRY + _ROLES * (1 + word_before(line, COLUMNS) % _ENTRY_NAMES)


@compiled
def _find_routes(notes: Any, flags: np.ndarray, work: np.ndarray) -> None:
    """Give each of the notes' `routes` a DISTANCE or -1, a bit for each of the WAYS that begin it, and a CELL."""
    routes, around, depths, ways, queue = notes.routes, flags[1], work[0], work[1], work[2]
    queued = begin_search(notes, flags, work)
    done = 0
    fewest = fewest_at_dead_end = 256
    while done < queued:
        cell = queue[np.uint16(done)]
        done += 1
        kind, depth, way = book.KIND[np.uint16(notes.glyphs[cell])], np.int64(depths[cell]), ways[cell]
        if kind == book.CLOSED_DOOR:
            offer(routes, CLOSED_DOOR, depth - 1, way, cell)
            continue
        queued = spread(notes, cell, work, queued)
        if kind == book.MONSTER and depth > 1:
            offer(routes, MONSTER, depth - 1, way, cell)
        if around[cell] & UNSEEN:
            offer(routes, UNEXPLORED, depth - 1, way, cell)
        if kind in (book.ITEM, book.FOOD) and not notes.looked_at[cell]:
            offer(routes, NEW_ITEM, depth - 1, way, cell)
        if (
            notes.killed[cell]
            and not notes.looked_at[cell]
            and book.age(notes.turn, notes.killed[cell]) < _RECENT_TURNS
        ):
            offer(routes, RECENT_KILL, depth - 1, way, cell)
        if book.KIND[np.uint16(notes.ground[cell])] == book.STAIRS_DOWN:
            offer(routes, STAIRS_DOWN, depth - 1, way, cell)
        searches = notes.searches[cell] if around[cell] & SOLID else 256
        if searches < fewest:
            fewest, routes[LEAST_SEARCHED, DISTANCE] = searches, -1
        if searches == fewest:
            offer(routes, LEAST_SEARCHED, depth - 1, way, cell)
        if IS_DEAD_END[notes.exits[cell]] and searches <= fewest_at_dead_end:
            if searches < fewest_at_dead_end:
                fewest_at_dead_end, routes[DEAD_END, DISTANCE] = searches, -1
            offer(routes, DEAD_END, depth - 1, way, cell)


@compiled
def _read_thread(notes: Any, message: np.ndarray, bag: np.ndarray) -> None:
    """The last few keys, and the message."""
    last, second, third, fourth = (
        notes.last_keys[0],
        notes.last_keys[1],
        notes.last_keys[2],
        notes.last_keys[3],
    )
    add_token(bag, 0, _LAST_KEY, last + 128 * notes.mode)
    add_token(bag, 1, _KEY_BEFORE, second)
    add_token(bag, 2, _LAST_TWO_KEYS, last + 128 * second)
    add_token(bag, 3, _LAST_THREE_KEYS, last + 128 * second + 128**2 * third)
    add_token(bag, 4, _OLDEST_KEYS, third + 128 * fourth)
    add_token(bag, 5, _IDLENESS, notes.mode + 8 * min(log_scale(notes.keys_this_turn), 10))
    add_words(bag, _KEYS_IN_THREAD, _WORD, message)


@compiled
def _read_facts(state: Any, bag: np.ndarray) -> None:
    notes = state.notes
    add_status(notes.status, bag[:_STATUS_FACTS])
    hero, hunger, routes = notes.hero, notes.hunger, notes.routes
    since_prayer = band(notes.turn - notes.prayed_at, _PRAYER_AGES) if notes.prayed_at else 15
    kill_age = band(book.age(notes.turn, notes.killed[hero]), _KILL_AGES)
    victim = state.victims[hero] if kill_age else 0
    corpse = 0 if not state.corpse else 1 + (state.corpse == victim)
    beside, near = 0, 0
    for place in range(SIDE * SIDE):
        down, across = place // SIDE - RADIUS, place % SIDE - RADIUS
        if (down or across) and book.KIND[glyph_at(notes, down, across)] == book.MONSTER:
            beside, near = beside + (max(abs(down), abs(across)) == 1), near + 1
    freshness = 3 * (0 < kill_age <= _FRESH_BAND) + corpse
    facts = (
        notes.mode,
        notes.glyphs[routes[MONSTER, CELL]],
        notes.mode + 8 * freshness,
        notes.mode + 8 * freshness + 64 * hunger,
        min(notes.blocked_moves, 3),
        min(log_scale(notes.steps_in_place), 12),
        min(notes.hit_points, 12),
        log_scale(notes.damage),
        since_prayer,
        hunger + 8 * since_prayer,
        hunger + 8 * min(log_scale(notes.turn - notes.hunger_since), 16),
        hunger + 8 * notes.meals_offered + 64 * notes.food_picked_up,
        kill_age,
        kill_age + 16 * corpse,
        victim if corpse != 1 else 0,
        state.corpse,
        notes.missiles_offered,
        notes.ground[hero],
        notes.items[hero],
        min(notes.searches[hero], 12),
        min(beside, 3) + 4 * min(near, 4),
        notes.glyphs[routes[NEW_ITEM, CELL]],
    )
    count = _STATUS_FACTS
    for value in literal_unroll(facts):
        count = add_token(bag, count, _FIRST_FACT + count - _STATUS_FACTS, np.int64(value))
    for sort in range(_GOALS):
        count = add_token(bag, count, _FIRST_DISTANCE + sort, min(log_scale(routes[sort, DISTANCE]), 12))


@compiled
def _read_direction(notes: Any, direction: int, bag: np.ndarray) -> None:
    """Nothing here tells which direction it is, so what is learned of one holds for all."""
    if not notes.hero:
        return
    cell, down, across = (
        notes.hero + book.STEPS[direction],
        book.ROW_STEPS[direction],
        book.COLUMN_STEPS[direction],
    )
    routes = notes.routes
    far, ahead = features.look_along(notes, direction)
    threats = 0
    for other in range(8):
        place = (down + book.ROW_STEPS[other], across + book.COLUMN_STEPS[other])
        threats += place != (0, 0) and book.KIND[glyph_at(notes, place[0], place[1])] == book.MONSTER
    extra_searches: Any = np.int64(notes.searches[cell]) - np.int64(notes.searches[notes.hero])
    count = add_token(bag, 0, _LOOK, notes.glyphs[cell])
    count = add_token(bag, count, _LOOK_AHEAD, ahead if book.KIND[ahead] >= book.MONSTER else 0)
    count = add_token(
        bag,
        count,
        _FOOTING,
        book.KIND[notes.glyphs[cell]] * 4 + 2 * (notes.exits[notes.hero] >> direction & 1) + direction % 2,
    )
    count = add_token(bag, count, _BEND, features.bend(notes, direction))
    count = add_token(bag, count, _LAST_VISIT, log_scale(book.age(notes.turn, notes.visited[cell])))
    count = add_token(bag, count, _SEARCHES, 3 + min(max(extra_searches, -3), 3) + 8 * notes.looked_at[cell])
    count = add_token(bag, count, _LINE_OF_SIGHT, book.KIND[ahead] + 16 * far)
    count = add_token(bag, count, _THREATS, min(threats, 3))
    for sort in range(_GOALS):
        if routes[sort, WAYS] >> direction & 1:
            count = add_token(bag, count, _FIRST_ROUTE + sort, min(log_scale(routes[sort, DISTANCE]), 10))


@compiled
def _withhold(thread: np.ndarray, facts: np.ndarray) -> None:
    """Leave only the map and the kind of prompt.

    A situation that the data never had can hold an agent in a loop. Training withholds at random, so the network
    knows what recorded players do when so little is known, and that is varied enough to lead out.
    """
    for place in range(len(thread)):
        thread[place] = -1
    for place in range(len(facts)):
        if place != _MODE_FACT:
            facts[place] = -1
