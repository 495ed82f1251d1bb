"""What is remembered of one game, and the terms in which it is written."""

import numpy as np

from undercroft.nethack.encoders.text import compiled, inlined
from undercroft.nethack.fields import COLUMNS, KEYS, ROWS

# The map is one flat array of cells. It has a border, so that every cell on the screen has eight neighbours.
MAP_ROWS = ROWS - 3
WIDTH = COLUMNS + 2
CELLS = (MAP_ROWS + 2) * WIDTH

# Directions go clockwise from north, so the odd ones are the diagonals.
DIRECTION_KEYS = b"kulnjbhy"
ROW_STEPS = np.array([-1, -1, 0, 1, 1, 1, 0, -1])
COLUMN_STEPS = np.array([0, 1, 1, 1, 0, -1, -1, -1])
STEPS = ROW_STEPS * WIDTH + COLUMN_STEPS
DIRECTION_ACTIONS = np.array([KEYS.index(key) for key in DIRECTION_KEYS])
DIRECTION_OF_ACTION = np.array([DIRECTION_KEYS.find(bytes([key]).lower()) for key in KEYS])

# The mode: what the game is waiting for.
COMMAND, MORE, MENU, QUESTION, DIRECTION, TYPING, POINTING = range(1, 8)

GLYPHS = 128 * 16
_GREEN, _BROWN, _BLUE, _CYAN, _GREY, _NO_COLOUR, _WHITE = 2, 3, 4, 6, 7, 8, 15


def _glyph(character: str, colour: int) -> int:
    return 16 * ord(character) + colour


UP_GLYPH = _glyph("<", _GREY)
DOWN_GLYPH = _glyph(">", _GREY)
GUARD_GLYPH = _glyph("@", _BLUE)
STARTING_PETS = (_glyph("d", _WHITE), _glyph("f", _WHITE))
# These stand in for what is known of a cell and not shown in it.
STATUE_GLYPH = _glyph("(", _NO_COLOUR)
TRAP_GLYPH = _glyph("^", _NO_COLOUR)
PEACEFUL_GLYPH = GLYPHS - 2
TAME_GLYPH = GLYPHS - 1

# The kinds of glyph. From CLOSED_DOOR on, a route can enter the cell.
BORDER, BLANK, WALL, BOULDER, PEACEFUL, CLOSED_DOOR, OPEN_DOOR = range(7)
FLOOR, STAIRS_DOWN, ITEM, FOOD, MONSTER, TAME = range(7, 13)


def _glyph_kinds() -> np.ndarray:
    kinds = np.full(GLYPHS, MONSTER, np.int8)
    for characters, kind in (
        (b"\0", BORDER),
        (b" ", BLANK),
        (b"-|}", WALL),
        (b"`0", BOULDER),
        (b".#<_{^\\", FLOOR),
        (b">", STAIRS_DOWN),
        (b'$)[!?/="(*+', ITEM),
        (b"%", FOOD),
    ):
        kinds.reshape(128, 16)[list(characters)] = kind
    kinds[[_glyph("-", _BROWN), _glyph("|", _BROWN)]] = OPEN_DOOR
    kinds[_glyph("+", _BROWN)] = CLOSED_DOOR
    kinds[[_glyph("#", _GREEN), _glyph("#", _CYAN)]] = WALL  # trees and iron bars
    kinds[PEACEFUL_GLYPH] = PEACEFUL
    kinds[TAME_GLYPH] = TAME
    return kinds


KIND = _glyph_kinds()

IS_PASSIVE = np.zeros(GLYPHS, np.uint8)
"""Monsters that do harm only when they are hit: the floating eye, gas spore, blue jelly, brown mold and acid blob."""
for _look in (("e", _BLUE), ("e", _GREY), ("j", _BLUE), ("F", _BROWN), ("b", _GREEN)):
    IS_PASSIVE[_glyph(*_look)] = True

NO_WRITING, ELBERETH, VAULT_SIGN, OTHER_WRITING = range(4)
FELL, CAME_DOWN, CAME_UP = range(3)
NO_STRANGER, MAYBE_THE_PET, MAYBE_A_LOST_PET, STRANGER = range(4)

# What is known of an item. Words are hashed.
ITEM_FACTS = 5
NOUN, QUALIFIER, STATE, WEIGHT, CLASS = range(ITEM_FACTS)

GOALS = (
    *("foe", "passive_monster", "friend", "unexplored", "new_item", "recent_kill"),
    *("closed_door", "stairs_down", "stairs_up", "dead_end", "search_spot", "trap"),
)
"""The sorts of thing that routes lead to."""

LAST_KEYS = 4
LAST_COMMANDS = 3
LEVELS = 8
LETTERS = 128
MOST_MOVES = 24
MOST_MONSTERS = 32
MOST_PILED = 4
MOST_KILLS = 16
MOST_TRIES = 256

_MAP = (CELLS,)
NOTES = np.dtype(
    [
        # The map. Turns are kept as `stamp` gives them.
        ("shown", "i2", _MAP),  # the glyphs, as last seen with nothing drawn over them
        ("glyphs", "i2", _MAP),  # the same, with stand-ins for friends and statues
        ("ground", "i2", _MAP),  # the last terrain seen in each cell
        ("items", "i2", _MAP),  # the last item
        ("visited", "u2", _MAP),
        ("searches", "u1", _MAP),
        ("been_beside", "u1", _MAP),
        ("looked_at", "u1", _MAP),  # stood on since its item appeared
        ("forbidden", "u1", _MAP),  # what may be the way into a vault
        # Routes, which are kept until something changes.
        ("exits", "u1", _MAP),  # a bit for each direction that the terrain allows
        ("routes", "i2", (len(GOALS), 3)),
        ("routes_are_current", "u1"),
        # Levels.
        ("depth", "i4"),
        ("settled_depth", "i4"),  # of the last map that was shown
        ("deepest", "i4"),
        ("arrival", "i4"),  # FELL, CAME_DOWN or CAME_UP
        ("arrived_at", "i4"),
        ("has_altar", "i4"),
        ("left_from", "i2", (LEVELS, 2)),  # the depth and the cell of the stairs
        ("left_marks", "u1", (LEVELS, CELLS)),
        ("left_searches", "u1", (LEVELS, CELLS)),
        # Monsters.
        ("monsters", "i2", (MOST_MONSTERS,)),  # their cells
        ("monster_looks", "i2", (MOST_MONSTERS,)),
        ("monster_count", "i4"),
        ("taken_for", "i2", (GLYPHS,)),  # what the game last said of a monster of this look, if anything
        ("statues", "i2", _MAP),  # the glyph that was shown in each cell that has one
        ("departed", "i2", (MOST_MOVES, 3)),  # those that have just left a cell: cell, shown, glyph
        ("attacker", "u1"),
        ("strangers", "i4"),  # what has appeared since the game last listed the monsters
        ("pet", "i4"),  # its glyph
        ("pet_seen", "i4"),
        # Kills and corpses.
        ("kills", "i4", (MOST_KILLS, 2)),  # the name and the turn
        ("kill_count", "i4"),
        ("killed", "u2", _MAP),  # when remains appeared, just after a kill
        ("died", "u2", _MAP),  # when something was last killed while a monster stood there
        ("corpses_seen", "u2", _MAP),  # a bit for each name
        ("corpses_before", "u2", _MAP),  # the same, before that death
        ("offered_corpse", "i2"),
        # Underfoot.
        ("pile", "i2", (MOST_PILED, ITEM_FACTS)),
        ("pile_size", "i4"),
        ("corpses", "i2", (MOST_PILED,)),  # their names
        ("corpse_count", "i4"),
        ("writing", "i4"),
        ("pickups", "i4"),
        # What a message has said, until the map shows of which cell it spoke.
        *((name, "u1") for name in ("kill_is_news", "pile_is_news", "writing_is_news", "trap_is_news")),
        # The inventory.
        ("pack", "i2", (LETTERS, ITEM_FACTS)),
        ("pack_digest", "i4"),
        *((name, "i4") for name in ("carried", "load", "wielded")),
        *((name, "i4") for name in ("foods", "cures", "missiles", "wands", "bags")),
        # In its place, from the terminal: what the last prompts offered, and what was picked up since.
        *((name, "i4") for name in ("meals_offered", "food_picked_up", "missiles_offered")),
        # The hero.
        ("hero", "i4"),  # the cell
        ("status", "u1", (COLUMNS,)),  # the bottom line
        *((name, "i4") for name in ("turn", "hit_points", "max_hit_points", "damage", "armour_class")),
        *((name, "i4") for name in ("experience_level", "rank", "gold", "capacity", "hunger")),
        *((name, "i4") for name in ("hunger_since", "prayed_at", "enhanced_at", "feverish")),
        ("is_wedged", "i4"),  # carrying too much to squeeze through diagonally
        # Keys. Each is an action plus one, and any direction counts as north.
        ("mode", "i4"),
        ("last_keys", "i2", (LAST_KEYS,)),
        ("last_commands", "i2", (LAST_COMMANDS,)),  # without the answers to prompts
        ("last_deed", "i4"),  # the last command that took time or moved the hero
        ("heading", "i4"),  # the last direction, plus one
        *((name, "i4") for name in ("blocked_moves", "keys_this_turn", "steps_in_place")),
        ("situation", "i4"),  # a hash of the place and the prompt
        ("tries", "i4", (MOST_TRIES, 2)),  # this turn's keys: the situation and the action
        ("try_count", "i4"),
    ],
    align=True,
)
"""All zeros is a game that has not begun."""


@compiled
def stamp(turn: int) -> int:
    """A turn in 16 bits, in which 0 means never."""
    return (turn & 0x7FFF) + 1


@compiled
def age(turn: int, stamped: int) -> int:
    """In turns; -1 for never."""
    return (stamp(turn) - stamped) & 0x7FFF if stamped else -1


@compiled
def apart(cell: int, other: int) -> int:
    """In moves, if nothing were in the way."""
    return max(abs(cell // WIDTH - other // WIDTH), abs(cell % WIDTH - other % WIDTH))


@inlined
def cell_at(row: int, column: int) -> int:
    """Of a place on the screen."""
    return row * WIDTH + column + 1


@inlined
def glyph_of(character: int, colour: int) -> int:
    return character % 127 * 16 + (colour & 15)


@compiled
def is_foe(glyph: int) -> bool:
    """A monster that comes to attack."""
    return KIND[glyph] == MONSTER and not IS_PASSIVE[glyph]
