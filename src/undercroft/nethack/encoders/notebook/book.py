"""What is remembered of one game. All zeros is a game that has not begun."""

import numpy as np

from undercroft.nethack.fields import COLUMNS, ROWS
from undercroft.nethack.keys import KEYS

MAP_ROWS, WIDTH = ROWS - 3, COLUMNS + 2
CELLS = (MAP_ROWS + 2) * WIDTH
"""The map, with a border of one, so that every cell in it has eight neighbours."""

# Clockwise from north, so the odd ones are the diagonals.
DIRECTION_KEYS = b"kulnjbhy"
ROW_STEPS, COLUMN_STEPS = np.array([-1, -1, 0, 1, 1, 1, 0, -1]), np.array([0, 1, 1, 1, 0, -1, -1, -1])
STEPS = ROW_STEPS * WIDTH + COLUMN_STEPS
DIRECTION_OF_ACTION = np.array([DIRECTION_KEYS.find(bytes([key]).lower()) for key in KEYS])

# What the game is waiting for.
COMMAND, MORE, MENU, QUESTION, DIRECTION, TYPING, POINTING = range(1, 8)

# What a glyph, which is 16 x its character + its colour, stands for.
BORDER, BLANK, WALL, BOULDER, PEACEFUL, CLOSED_DOOR, OPEN_DOOR = range(7)
FLOOR, STAIRS_DOWN, ITEM, FOOD, MONSTER, TAME = range(7, 13)
GLYPHS = 128 * 16
PEACEFUL_GLYPH, TAME_GLYPH = GLYPHS - 2, GLYPHS - 1
"""These stand in for any monster that is known to be so. No screen has them."""


def _glyph_kinds() -> np.ndarray:
    brown, green, cyan = 3, 2, 6
    kinds = np.full((128, 16), MONSTER, np.int8)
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
        kinds[list(characters)] = kind
    kinds[list(b"-|"), brown], kinds[ord("+"), brown] = OPEN_DOOR, CLOSED_DOOR
    kinds[ord("#"), [green, cyan]], kinds[-1, -2:] = WALL, (PEACEFUL, TAME)
    return kinds.ravel()


KIND = _glyph_kinds()
HISTORY, ROUTES, MOST_MOVES = 4, 8, 24

_MAP = (CELLS,)
BOOK = np.dtype(
    [
        # The level. Turns are kept modulo 2**15, plus one, so that 0 can mean never.
        ("shown", "i2", _MAP),  # the glyphs, as last seen with nothing drawn over them
        ("glyphs", "i2", _MAP),  # the same, but for friends
        ("ground", "i2", _MAP),  # the last terrain seen in each cell
        ("items", "i2", _MAP),  # the last item
        ("visited", "u2", _MAP),
        ("killed", "u2", _MAP),
        ("victims", "i2", _MAP),  # a hash of the name of what was killed there
        ("searches", "u1", _MAP),
        ("been_beside", "u1", _MAP),
        ("looked_at", "u1", _MAP),  # stood on since its item appeared
        # What follows from those, kept until something changes.
        ("exits", "u1", _MAP),  # a bit for each direction that the terrain allows
        ("routes", "i2", (ROUTES, 3)),
        ("routed", "u1"),
        # Monsters.
        ("taken_for", "i2", (GLYPHS,)),  # what the game last said of a monster of this look, if anything
        ("departed", "i2", (MOST_MOVES, 3)),  # those that have just left a cell: cell, shown, glyph
        ("attacked", "u1"),
        # The hero.
        ("status", "u1", (COLUMNS,)),
        ("history", "i2", (HISTORY,)),  # the last actions, plus one; any direction counts as north
        *((name, "i4") for name in ("hero", "depth", "turn", "hit_points", "wound", "mode")),
        *((name, "i4") for name in ("hunger", "hunger_since", "prayed", "meals", "provisions", "missiles")),
        *((name, "i4") for name in ("heading", "thwarted", "idle", "lingering", "victim", "corpse")),
    ],
    align=True,
)
