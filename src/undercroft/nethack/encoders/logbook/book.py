"""What is remembered of one game, besides the notebook's notes. All zeros is a game that has not begun."""

import numpy as np

from undercroft.nethack.encoders.notebook import book as b

ROUTES = 12
COMMANDS = 3
LEVELS = 8
MOST_MONSTERS = 32
MOST_PILED = 4
MOST_KILLS = 16
MOST_TRIES = 256
LETTERS = 128

NOUN, QUALIFIER, STATE, WEIGHT, CLASS = range(5)
ITEM_FACTS = 5
"""What is known of an item. Words are hashed."""

NO_WRITING, ELBERETH, VAULT_SIGN, OTHER_WRITING = range(4)
FELL, CAME_DOWN, CAME_UP = range(3)
NO_STRANGER, MAYBE_THE_PET, MAYBE_A_LOST_PET, STRANGER = range(4)


def glyph_of(character: str, colour: int) -> int:
    return 16 * ord(character) + colour


_GREEN, _BROWN, _BLUE, _GREY, _NO_COLOUR = 2, 3, 4, 7, 8
STATUE_GLYPH = glyph_of("(", _NO_COLOUR)
"""It stands in for a statue, which the terminal shows as a monster."""
TRAP_GLYPH = glyph_of("^", _NO_COLOUR)
UP_GLYPH = glyph_of("<", _GREY)
DOWN_GLYPH = glyph_of(">", _GREY)
GUARD_GLYPH = glyph_of("@", _BLUE)

IS_PASSIVE = np.zeros(b.GLYPHS, np.uint8)
"""Monsters that do harm only when they are hit: the floating eye, gas spore, blue jelly, brown mold and acid blob."""
for _look in (("e", _BLUE), ("e", _GREY), ("j", _BLUE), ("F", _BROWN), ("b", _GREEN)):
    IS_PASSIVE[glyph_of(*_look)] = True

_MAP = (b.CELLS,)
_NUMBERS = (
    *("max_hit_points", "experience_level", "armour_class", "gold", "capacity", "rank", "feverish"),
    *("settled_depth", "deepest", "arrival", "arrived_at"),
    *("monster_count", "strangers", "enhanced", "deed", "situation", "try_count"),
    *("piled", "pile_is_news", "writing", "writing_is_news", "trap_is_news", "pickups"),
    *("pack_digest", "carried", "load", "foods", "cures", "darts", "wands", "bags", "wielded"),
    *("corpse_count", "kill_count", "offered", "pet", "pet_seen", "has_altar", "is_wedged"),
)
BOOK = np.dtype(
    [
        *((name, b.BOOK[name]) for name in b.BOOK.names or () if name != "routes"),
        ("routes", "i2", (ROUTES, 3)),
        # The level.
        ("statues", "i2", _MAP),  # the glyph that was shown in each cell that has one
        ("died", "u2", _MAP),  # when something was last killed while a monster stood there
        ("corpses_seen", "u2", _MAP),  # a bit for each name
        ("corpses_before", "u2", _MAP),  # the same, as it was then
        ("forbidden", "u1", _MAP),  # what may be the way into a vault
        ("monsters", "i2", (MOST_MONSTERS,)),  # their cells
        ("monster_looks", "i2", (MOST_MONSTERS,)),
        # Levels that were left by their stairs.
        ("left_from", "i2", (LEVELS, 2)),  # the depth and the cell
        ("left_marks", "u1", (LEVELS, b.CELLS)),
        ("left_searches", "u1", (LEVELS, b.CELLS)),
        # Items.
        ("pile", "i2", (MOST_PILED, ITEM_FACTS)),
        ("corpses", "i2", (MOST_PILED,)),  # the names of those underfoot
        ("kills", "i4", (MOST_KILLS, 2)),  # the name and the turn
        ("pack", "i2", (LETTERS, ITEM_FACTS)),
        # Keys.
        ("commands", "i2", (COMMANDS,)),  # as `history`, without the answers to prompts
        ("tries", "i4", (MOST_TRIES, 2)),  # this turn's keys: the situation and the action
        *((name, "i4") for name in _NUMBERS),
    ],
    align=True,
)
