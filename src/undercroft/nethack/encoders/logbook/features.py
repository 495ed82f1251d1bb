"""The logbook's features: a table of their names, and then how each is worked out from the notes.

A feature is an integer, which picks a row of an embedding table. A *hashed* feature may have any value, and may share
its row with another. A *counted* one has values from 0 to 31, each with a row of its own after the hashed rows. So a
rare and vital value, such as fainting, never shares its row with a common one.

To add a feature, name it at the end of its group, and set it in that group's function. Trained weights depend on the
order of the names and on every value, so the reader then needs a new name.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from undercroft.nethack.encoders.logbook import book, items, routes
from undercroft.nethack.encoders.logbook.noting import TURN
from undercroft.nethack.encoders.text import TOKENS, add_token, add_words, compiled, find, inlined, phrase
from undercroft.nethack.fields import ACTION_OF_KEY, COLUMNS, KEYS

_RECENT_KEYS = {  # hashed
    "last_key": "With the mode, which is what the game is waiting for",
    "last_two_keys": "Any direction counts as the same key",
    "last_three_keys": "As one value",
    "older_keys": "The third and fourth last",
    "last_command": "With the mode. Commands are the keys that answer no prompt",
    "last_two_commands": "As one value",
    "last_three_commands": "As one value",
    "last_deed": "The last command that took time or moved the hero, with the last command",
    "keys_this_turn": "With the mode",
}
_NAMES = {  # hashed
    "foe": "The glyph of the nearest",
    "passive_monster": "The glyph of the nearest",
    "new_item": "The glyph of the nearest item that the hero has not stood on",
    "wielded": "Its noun",
    "friend": "The glyph of the nearest peaceful monster, and whether the hero has gold",
    "corpse": "The name of the corpse at hand, unless it is stale",
    "ground": "The glyph of the terrain under the hero",
    "item": "The glyph of the item under the hero, unless there is a corpse",
    "rank": "The last word of the hero's title, which tells the role",
}
_FACTS = {  # counted
    # The hero
    "mode": "What the game is waiting for",
    "experience_level": "As on the status line",
    "depth": "As on the status line",
    "standing": "The experience level beside the depth, both roughly",
    "armour_class": "Halved",
    "since_prayer": "In bands of turns",
    "hunger_and_patience": "Patience is how likely a prayer is to be heard",
    "fever_and_patience": "Fever is lycanthropy",
    "hunger_and_duration": "How long the hero has been this hungry",
    "hunger_and_food": "How much food is carried",
    "spare_capacity": "How much more weight the hero can carry",
    "items_carried": "In fours",
    "wands_and_bags": "How many wands are carried, and whether any bag",
    "blocked_moves": "Moves in a row that went nowhere",
    # The place
    "freshness_and_altar": "Of the corpse at hand, and whether an altar was found on this level",
    "freshness_and_mode": "Of the corpse at hand",
    "freshness_and_hunger": "Of the corpse at hand",
    "pile": "Its size, the attempts to pick it up, and whether any of it is light enough",
    "pile_is_priced": "Whether something underfoot is for sale",
    "on_stairs_down": "With the standing",
    "on_stairs_up": "With the standing",
    "writing": "None, Elbereth, a vault's sign, or other",
    "steps_in_place": "Since the hero last moved",
    "searches_here": "Turns spent searching in this cell",
    "arrival": "How the hero came to this level, and how far it is above the deepest",
    "time_on_level": "In turns",
    # Danger
    "hit_points": "Exactly, while they are few",
    "hit_points_roughly": "On a log scale",
    "hit_points_in_tenths": "Of the most",
    "damage": "Hit points just lost",
    "peril_and_patience": "Peril is how near the hero is to death",
    "peril_and_cures": "Whether a potion of healing is carried",
    "foes_near": "Beside the hero, and within three moves",
    "melee": "Foes beside the hero, hit points in quarters, and whether Elbereth is underfoot",
    "line_of_fire": "How far a monster is in a straight line, and how many missiles are carried",
    "strangers": "Whether a monster has appeared since the game last listed them, with the mode",
    "since_enhancing": "Turns since the hero last tried to enhance a skill",
    **{f"distance_to_{goal}": "By the shortest route" for goal in book.GOALS},
}
_LOOKS = {  # hashed, for each direction
    "neighbour": "The glyph in the next cell",
    "monster_ahead": "The glyph of the monster in that line",
    "foe_and_gap": "The glyph of a foe nearby, and how far it is from the next cell",
}
_FOOTING = {  # counted, for each direction
    "terrain": "The next cell's kind, and whether it can be entered",
    "barred": "Whether the step is impossible or harmful, or would attack a foe",
    "hazards": "A diagonal, a tight squeeze, a trap or a vault, a passive monster",
    "bend": "The angle to the last direction taken, with the blocked moves",
    "since_visit": "Turns since the hero stood there",
    "searches": "Compared with here, and whether the hero has seen what lies there",
    "line_of_sight": "What a missile would hit, and how far away",
    "threats": "Foes one move and two moves from the next cell",
    "gap_to_foe": "From here, and from the next cell",
}
_CHOICE = {  # hashed with the command that asked, for each item that a prompt or menu offers
    "noun": "Such as potion",
    "name": "The noun and its qualifier, such as healing",
    "state": "Worn, wielded, cursed, safe or priced, and whether it is light enough",
    "item_class": "NLE's number for it, if the inventory is read",
}

FEATURES = {
    "crop": {"glyphs": "The 7 x 7 cells round the hero"},
    "thread": _RECENT_KEYS | {"message_words": "Each word of the message, and each pair of words"},
    "facts": _NAMES
    | _FACTS
    | {"conditions": "The words at the end of the status line", "pile_names": "Of each item underfoot"},
    "directions": _LOOKS
    | _FOOTING
    | {f"leads_to_{goal}": "Only if a shortest route begins this way" for goal in book.GOALS},
    "keys": {
        "role": "A direction, a letter that the prompt offers, or a menu's entry",
        "choice": "Which of the `choices` it names",
        "vain_tries": "How often it was pressed in this situation with no time passing, beyond three",
    },
    "choices": _CHOICE,
}
"""For each of the reader's fields: each feature's name, and what it means.

In a bag, each feature has one place, in this order. Only the words, `pile_names` and `leads_to_...` vary in number,
and share the places that are left.
"""

# The size of each field, and of its embedding table.
RADIUS = 3
SIDE = 2 * RADIUS + 1
_VALUES = 32
THREAD_PLACES = len(_RECENT_KEYS) + 27
THREAD_ROWS = 2 * TOKENS
FACT_PLACES = len(_NAMES) + len(_FACTS) + 12
FACT_ROWS = TOKENS + _VALUES * len(_FACTS)
DIRECTION_PLACES = len(_LOOKS) + len(_FOOTING) + 7
DIRECTION_ROWS = TOKENS + _VALUES * (len(_FOOTING) + len(book.GOALS))
CHOICE_PLACES = len(_CHOICE)
CHOICES = 23
"""They are numbered from 1. A full page of a menu has no more."""

DROPPABLE = (
    ("thread", slice(len(_RECENT_KEYS), None)),
    ("facts", slice(list(_NAMES).index("friend"))),
    ("directions", slice(len(_LOOKS))),
)
"""The places that say exactly what a thing is. Training drops them at random."""

# From the lowest bits up, a key's code has its role, its choice and its vain tries.
ROLE_BITS = 4
CHOICE_BITS = 5
TRIES_SHIFT = ROLE_BITS + CHOICE_BITS
OFFERED, FIRST_OFFERED, LAST_OFFERED, ENTRY, CHOSEN_ENTRY = range(1, 6)
FIRST_DIRECTION = 8
"""The roles from this on are the eight directions."""


def _record_of(names: Collection[str]) -> np.dtype[Any]:
    """An integer for each name. The field `all` is the same integers, as an array."""
    fields = {name: ("i8", 8 * place) for place, name in enumerate(names)}
    return np.dtype(fields | {"all": (f"({len(names)},)i8", 0)})  # type: ignore[call-overload]


VALUES = np.dtype(
    [
        ("recent_keys", _record_of(_RECENT_KEYS)),
        ("names", _record_of(_NAMES)),
        ("facts", _record_of(_FACTS)),
        ("looks", _record_of(_LOOKS)),
        ("footing", _record_of(_FOOTING)),
        ("choice", _record_of(_CHOICE)),
        ("item", "i2", (book.ITEM_FACTS,)),  # a menu's entry, while it is described
    ],
    align=True,
)
"""One step's features by name, before they are turned into tokens."""


@compiled
def _add_hashed(bag: np.ndarray, values: np.ndarray) -> int:
    """These begin a bag. Returns how many there are."""
    for place in range(len(values)):
        add_token(bag, place, place, values[place])
    return len(values)


@compiled
def _add_counted(bag: np.ndarray, count: int, values: np.ndarray) -> int:
    for number in range(len(values)):
        bag[count + number] = _counted(number, values[number])
    return count + len(values)


@compiled
def _counted(number: int, value: int) -> int:
    return TOKENS + _VALUES * number + min(max(value, 0), _VALUES - 1)


_LOG_SCALE = 1 + (2 * np.log2(1 + np.arange(4096))).astype(np.int8)


@compiled
def log_scale(value: int) -> int:
    """0 for a negative number, and then two steps to each doubling."""
    return 0 if value < 0 else _LOG_SCALE[min(value, len(_LOG_SCALE) - 1)]


@compiled
def band(value: int, edges: np.ndarray) -> int:
    """How many of the edges it has reached."""
    reached = 0
    while reached < len(edges) and value >= edges[reached]:
        reached += 1
    return reached


# The field `crop`

_THROWING_RANGE = 8


@compiled
def read_crop(notes: Any, crop: np.ndarray) -> None:
    for place in range(SIDE * SIDE):
        crop[place] = glyph_at(notes, place // SIDE - RADIUS, place % SIDE - RADIUS)


@compiled
def glyph_at(notes: Any, down: int, across: int) -> int:
    """So far from the hero."""
    row = notes.hero // book.WIDTH + down
    column = notes.hero % book.WIDTH + across
    is_on_map = 0 < row <= book.MAP_ROWS and 0 < column <= COLUMNS
    return notes.glyphs[row * book.WIDTH + column] if is_on_map else 0


@compiled
def look_along(notes: Any, direction: int) -> tuple[int, int]:
    """How many steps away the first wall or monster in that direction is, as far as one can throw, and its glyph."""
    for steps in range(1, _THROWING_RANGE + 1):
        glyph = glyph_at(notes, steps * book.ROW_STEPS[direction], steps * book.COLUMN_STEPS[direction])
        if not book.OPEN_DOOR <= book.KIND[glyph] < book.MONSTER:
            break
    return steps, glyph


# The field `thread`

_WORD, _CONDITION, _PILED_NOUN, _PILED_NAME = 0, 28, 29, 30  # kinds of hashed token


@compiled
def read_thread(notes: Any, message: np.ndarray, values: Any, bag: np.ndarray) -> None:
    keys = notes.last_keys
    commands = notes.last_commands
    recent = values.recent_keys
    recent.last_key = keys[0] + 128 * notes.mode
    recent.last_two_keys = keys[0] + 128 * keys[1]
    recent.last_three_keys = keys[0] + 128 * keys[1] + 128**2 * keys[2]
    recent.older_keys = keys[2] + 128 * keys[3]
    recent.last_command = commands[0] + 128 * notes.mode
    recent.last_two_commands = commands[0] + 128 * commands[1]
    recent.last_three_commands = commands[0] + 128 * commands[1] + 128**2 * commands[2]
    recent.last_deed = commands[0] + 128 * notes.last_deed
    recent.keys_this_turn = notes.mode + 8 * min(log_scale(notes.keys_this_turn), 8)
    count = _add_hashed(bag, recent.all)
    for place in range(count):
        bag[place] += TOKENS  # the words have the table's first half to themselves
    # Talk of a corpse mostly comes before a meal. Of an old one it is in other words, which lend it no such force.
    freshness = items.corpse_at_hand(notes)[1]
    is_of_carrion = items.STALE <= freshness <= items.DOUBTFUL and find(message, items.CORPSE) >= 0
    add_words(bag, count, _WORD + freshness * is_of_carrion, message)


# The field `facts`

_FIRST_DISTANCE = list(_FACTS).index(f"distance_to_{book.GOALS[0]}")
_PRAYER_AGES = np.array([0, 5, 50, 200, 400, 501, 700, 900, 1200])
_EXPERIENCE_LEVELS = np.array([8, 10])
_DEPTHS = np.array([2, 3, 5, 8])
_FIRST_SAFE_TURN = 300
_NEVER_PRAYED, _TOO_EARLY = 14, 15
_HUNGER_STATES = 5


@compiled
def read_facts(notes: Any, has_inventory: bool, values: Any, bag: np.ndarray) -> None:
    _describe_names(notes, values.names)
    _describe_hero(notes, has_inventory, values.facts)
    _describe_place(notes, values.facts)
    _describe_danger(notes, has_inventory, values.facts)
    for goal in range(len(book.GOALS)):
        values.facts.all[_FIRST_DISTANCE + goal] = min(log_scale(notes.routes[goal, routes.DISTANCE]), 12)
    count = _add_hashed(bag, values.names.all)
    count = _add_counted(bag, count, values.facts.all)
    count = add_words(bag, count, _CONDITION, notes.status[max(find(notes.status, TURN), 0) + len(TURN) :])
    for item in notes.pile[: notes.pile_size]:
        if item[book.NOUN] != items.CORPSE_NOUN:  # that is known by its age first
            count = add_token(bag, count, _PILED_NOUN, item[book.NOUN])
            count = add_token(bag, count, _PILED_NAME, item[book.NOUN] * 32_768 + item[book.QUALIFIER])


@compiled
def _describe_names(notes: Any, names: Any) -> None:
    nearest = notes.routes[:, routes.CELL]
    corpse, freshness = items.corpse_at_hand(notes)
    names.foe = notes.glyphs[nearest[routes.FOE]]
    names.passive_monster = notes.glyphs[nearest[routes.PASSIVE]]
    names.new_item = notes.glyphs[nearest[routes.NEW_ITEM]]
    names.wielded = notes.wielded
    names.friend = 2 * notes.shown[nearest[routes.FRIEND]] + (notes.gold > 0)
    names.corpse = corpse if freshness > items.STALE else 0
    names.ground = notes.ground[notes.hero]
    names.item = 0 if corpse else notes.items[notes.hero]
    names.rank = notes.rank


@compiled
def _describe_hero(notes: Any, has_inventory: bool, facts: Any) -> None:
    hunger = notes.hunger
    hunger_duration = min(log_scale(notes.turn - notes.hunger_since) // 3, 5)
    food_by_prompts = min(notes.meals_offered, 2) + 3 * (notes.food_picked_up > 0)
    food = min(notes.foods, 2) if has_inventory else food_by_prompts
    facts.mode = notes.mode
    facts.experience_level = notes.experience_level
    facts.depth = notes.depth
    facts.standing = _standing(notes)
    facts.armour_class = notes.armour_class // 2
    facts.since_prayer = _since_prayer(notes)
    facts.hunger_and_patience = hunger + _HUNGER_STATES * _patience(notes)
    facts.fever_and_patience = notes.feverish + 2 * _patience(notes)
    facts.hunger_and_duration = hunger + _HUNGER_STATES * hunger_duration
    facts.hunger_and_food = hunger + _HUNGER_STATES * food
    facts.spare_capacity = (notes.capacity - notes.load + 80) // 40 if has_inventory else 0
    facts.items_carried = notes.carried // 4
    facts.wands_and_bags = min(notes.wands, 2) + 3 * (notes.bags > 0)
    facts.blocked_moves = min(notes.blocked_moves, 3)


@compiled
def _describe_place(notes: Any, facts: Any) -> None:
    freshness = items.corpse_at_hand(notes)[1]
    any_fits = any_priced = False
    for item in notes.pile[: notes.pile_size]:
        any_fits |= item[book.WEIGHT] <= notes.capacity - notes.load
        any_priced |= item[book.STATE] & items.PRICED > 0
    distances = notes.routes[:, routes.DISTANCE]
    facts.freshness_and_altar = freshness + 8 * notes.has_altar
    facts.freshness_and_mode = min(freshness, 3) + 4 * notes.mode
    facts.freshness_and_hunger = min(freshness, 3) + 4 * notes.hunger
    facts.pile = min(notes.pile_size, 3) + 4 * min(notes.pickups, 3) + 16 * any_fits
    facts.pile_is_priced = any_priced
    facts.on_stairs_down = 1 + _standing(notes) if distances[routes.STAIRS_DOWN] == 0 else 0
    facts.on_stairs_up = 1 + _standing(notes) if distances[routes.STAIRS_UP] == 0 else 0
    facts.writing = notes.writing
    facts.steps_in_place = min(log_scale(notes.steps_in_place), 12)
    facts.searches_here = min(log_scale(notes.searches[notes.hero]), 12)
    facts.arrival = min(notes.deepest - notes.depth, 3) + 4 * notes.arrival
    facts.time_on_level = log_scale(notes.turn - notes.arrived_at) // 2


@compiled
def _describe_danger(notes: Any, has_inventory: bool, facts: Any) -> None:
    hit_points = max(notes.hit_points, 1)
    most = max(notes.max_hit_points, 1)
    peril = (hit_points < 8 or 3 * hit_points < most) + (hit_points < 6 or 5 * hit_points < most)
    peril += hit_points < 6 or 6 * hit_points < most
    beside = near = 0
    for cell in notes.monsters[: notes.monster_count]:
        if book.is_foe(notes.glyphs[cell]):
            beside += book.apart(cell, notes.hero) == 1
            near += book.apart(cell, notes.hero) <= 3
    in_line = 0
    for direction in range(8):
        far, ahead = look_along(notes, direction)
        if book.KIND[ahead] == book.MONSTER:
            in_line = min(in_line or far, far)
    facts.hit_points = hit_points
    facts.hit_points_roughly = log_scale(hit_points)
    facts.hit_points_in_tenths = 10 * hit_points // most
    facts.damage = log_scale(notes.damage)
    facts.peril_and_patience = peril + 4 * _patience(notes)
    facts.peril_and_cures = peril + 4 * (notes.cures > 0)
    facts.foes_near = min(beside, 3) + 4 * min(near, 4)
    facts.melee = min(beside, 2) + 3 * (4 * hit_points // most) + 15 * (notes.writing == book.ELBERETH)
    facts.line_of_fire = in_line + 9 * min(notes.missiles if has_inventory else notes.missiles_offered, 2)
    facts.strangers = notes.strangers + 4 * notes.mode
    facts.since_enhancing = min(log_scale(notes.turn - notes.enhanced_at), 12)


@compiled
def _since_prayer(notes: Any) -> int:
    if notes.prayed_at:
        return band(notes.turn - notes.prayed_at, _PRAYER_AGES)
    return _NEVER_PRAYED if notes.turn > _FIRST_SAFE_TURN else _TOO_EARLY


@compiled
def _patience(notes: Any) -> int:
    """How likely the hero's god is to listen, from 0 to 3."""
    if not notes.prayed_at:
        return 3 if notes.turn > _FIRST_SAFE_TURN else 0
    waited = notes.turn - notes.prayed_at
    return (waited > 400) + (waited > 500) + (waited > 800)


@compiled
def _standing(notes: Any) -> int:
    """The hero's strength beside the depth, from 0 to 14."""
    return band(notes.experience_level, _EXPERIENCE_LEVELS) + 3 * band(notes.depth, _DEPTHS)


# The field `directions`. No feature tells which direction it is of, so what is learned of one holds for all.

_NO_HEADING = 7


@compiled
def read_direction(notes: Any, direction: int, values: Any, bag: np.ndarray) -> None:
    if not notes.hero:
        return
    _describe_step(notes, direction, values.footing)
    _describe_monsters(notes, direction, values.looks, values.footing)
    count = _add_hashed(bag, values.looks.all)
    count = _add_counted(bag, count, values.footing.all)
    for goal in range(len(book.GOALS)):
        if notes.routes[goal, routes.WAYS] >> direction & 1 and count < len(bag):
            distance = min(log_scale(notes.routes[goal, routes.DISTANCE]), 10)
            is_stairs = goal in (routes.STAIRS_DOWN, routes.STAIRS_UP)
            bag[count] = _counted(len(values.footing.all) + goal, _standing(notes) if is_stairs else distance)
            count += 1


@compiled
def _describe_step(notes: Any, direction: int, footing: Any) -> None:
    cell = notes.hero + book.STEPS[direction]
    glyph = notes.glyphs[cell]
    exits = notes.exits[notes.hero]
    is_open = exits >> direction & 1
    is_diagonal = direction % 2
    is_tight = is_diagonal and not exits & (1 << direction - 1 | 1 << (direction + 1) % 8)
    is_shunned = routes.is_shunned(notes, cell)
    is_risky = book.IS_PASSIVE[glyph] > 0 or (is_shunned and book.KIND[glyph] != book.CLOSED_DOOR)
    is_barred = not is_open or is_risky or (is_tight and notes.is_wedged > 0)
    extra_searches: Any = np.int64(notes.searches[cell]) - np.int64(notes.searches[notes.hero])
    footing.terrain = 2 * book.KIND[glyph] + is_open
    footing.barred = 2 if book.is_foe(glyph) else is_barred
    footing.hazards = is_diagonal + 2 * is_tight + 4 * is_shunned + 8 * book.IS_PASSIVE[glyph]
    footing.bend = bend(notes, direction)
    footing.since_visit = log_scale(book.age(notes.turn, notes.visited[cell]))
    footing.searches = 3 + min(max(extra_searches // 3, -3), 3) + 8 * notes.looked_at[cell]


@compiled
def bend(notes: Any, direction: int) -> int:
    if not notes.heading:
        return _NO_HEADING
    eighths = (direction - notes.heading + 1) % 8
    return min(eighths, 8 - eighths) + 8 * min(notes.blocked_moves, 2)


@compiled
def _describe_monsters(notes: Any, direction: int, looks: Any, footing: Any) -> None:
    cell = notes.hero + book.STEPS[direction]
    far, ahead = look_along(notes, direction)
    kind = book.KIND[ahead]
    target = book.IS_PASSIVE[ahead] + (kind == book.MONSTER) + 3 * (kind in (book.TAME, book.PEACEFUL))
    beside = at_two = 0
    for monster in notes.monsters[: notes.monster_count]:
        if book.is_foe(notes.glyphs[monster]):
            beside += book.apart(monster, cell) == 1
            at_two += book.apart(monster, cell) == 2
    foe = notes.routes[routes.FOE, routes.CELL]
    gap_here = min(book.apart(foe, notes.hero), 5) if foe else 0
    gap_there = min(book.apart(foe, cell), 4) if foe else 0
    looks.neighbour = notes.glyphs[cell]
    looks.monster_ahead = ahead if kind >= book.MONSTER else 0
    looks.foe_and_gap = 5 * notes.glyphs[foe] + gap_there if gap_here < 5 else 0
    footing.line_of_sight = target + 4 * (far - 1)
    footing.threats = min(beside, 3) + 4 * min(at_two, 3)
    footing.gap_to_foe = gap_there + 5 * gap_here


# The fields `keys` and `choices`. An item's letter differs from game to game, so a key is judged by what it stands for.

_SPACE, _DASH, _PLUS, _ROUND, _OPEN, _CLOSE, _GOLD = b" -+([]$"
_KEYS = np.frombuffer(KEYS, np.uint8)
_ANY_ITEM = phrase("*]")
_NO_LETTER = np.uint8(0)
_FREE_TRIES = 3
_MOST_TRIES = 63


@compiled
def read_roles(mode: int, chars: np.ndarray, row: int, column: int, codes: np.ndarray) -> None:
    for action in range(len(codes)):
        codes[action] = 0
    if mode in (book.COMMAND, book.DIRECTION):
        for direction in range(8):
            codes[book.DIRECTION_ACTIONS[direction]] = FIRST_DIRECTION + direction
    elif mode == book.QUESTION:
        _read_offer(chars[0], codes)
    elif mode == book.MENU:
        left = menu_edge(chars, row, column)
        for above in range(row):
            line = chars[above]
            if is_entry(line, left):
                _give_role(codes, line[left], CHOSEN_ENTRY if line[left + 2] == _PLUS else ENTRY)


@inlined
def _give_role(codes: np.ndarray, key: int, role: int) -> None:
    if ACTION_OF_KEY[key] >= 0:
        codes[ACTION_OF_KEY[key]] = role


@compiled
def _read_offer(line: np.ndarray, codes: np.ndarray) -> None:
    """As in "[$f-imt or ?*]" and "[ynq]"."""
    place = first = last = 0
    while place < COLUMNS and line[place] != _OPEN:
        place += 1
    place += 3 if place + 2 < COLUMNS and line[place + 1] == _DASH and line[place + 2] == _SPACE else 1
    while place < COLUMNS - 1 and line[place] not in (_SPACE, _CLOSE):
        is_range = line[place] == _DASH and last > 0
        for key in range(last if is_range else line[place], line[place + is_range] + 1):
            if key != _GOLD:
                _give_role(codes, key, OFFERED)
                first, last = first or key, key
        place += 1 + is_range
    _give_role(codes, last, LAST_OFFERED)
    _give_role(codes, first, FIRST_OFFERED)


@compiled
def menu_edge(chars: np.ndarray, row: int, column: int) -> int:
    """The column of its letters, which is where the "(end)" before the cursor begins."""
    while column > 0 and chars[row, column] != _ROUND:
        column -= 1
    return column


@compiled
def is_entry(line: np.ndarray, left: int) -> bool:
    return left < COLUMNS - 4 and line[left + 1] == _SPACE and line[left + 2] in (_DASH, _PLUS)


@compiled
def read_choices(
    notes: Any, chars: np.ndarray, row: int, column: int, values: Any, codes: np.ndarray, bags: np.ndarray
) -> None:
    """Describe the item that each key with a role stands for, and add that choice's number to the key's code."""
    count = 0
    if notes.mode == book.QUESTION and find(chars[0], _ANY_ITEM) >= 0:
        for action, letter in enumerate(_KEYS):
            if codes[action] and count < CHOICES:
                _read_choice(notes, notes.pack[letter % book.LETTERS], letter, values.choice, bags[count])
                count += 1
                codes[action] |= count << ROLE_BITS
    elif notes.mode == book.MENU:
        left = menu_edge(chars, row, column)
        for above in range(min(row, CHOICES)):
            line = chars[above]
            action = ACTION_OF_KEY[line[left]]
            if action >= 0 and codes[action] == ENTRY and is_entry(line, left):
                item = values.item[:]
                items.read_item(line[left + 4 :], item)
                _read_choice(notes, item, _NO_LETTER, values.choice, bags[count])
                count += 1
                codes[action] |= count << ROLE_BITS


@compiled
def _read_choice(notes: Any, item: np.ndarray, letter: int, choice: Any, bag: np.ndarray) -> None:
    fits = item[book.WEIGHT] <= notes.capacity - notes.load
    choice.noun = item[book.NOUN] or letter  # what the hero began with is never named on the terminal
    choice.name = (choice.noun * 31 + item[book.QUALIFIER]) % 65_521
    choice.state = item[book.STATE] + 32 * fits
    choice.item_class = item[book.CLASS]
    # Each is joined to the command that asked: what is good to eat is not good to throw.
    is_watched = notes.shown[notes.routes[routes.FRIEND, routes.CELL]] == book.GUARD_GLYPH
    command = 4 * notes.last_commands[0] + 2 * notes.has_altar + is_watched
    for place in range(len(bag)):
        add_token(bag, place, place, command + 512 * choice.all[place])


@compiled
def read_vain_tries(notes: Any, codes: np.ndarray) -> None:
    """A key was pressed in vain if the game came back to the same situation, and no time passed."""
    if notes.try_count <= _FREE_TRIES:
        return
    for tried in notes.tries[: notes.try_count]:
        situation, action = tried[0], tried[1]
        if (
            situation == notes.situation
            and action < len(codes)
            and codes[action] >> TRIES_SHIFT < _MOST_TRIES
        ):
            codes[action] += 1 << TRIES_SHIFT
    for action in range(len(codes)):
        codes[action] -= min(codes[action] >> TRIES_SHIFT, _FREE_TRIES) << TRIES_SHIFT
