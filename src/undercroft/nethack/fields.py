"""The arrays of a NetHack store."""

from undercroft.game import Field

ROWS, COLUMNS = 24, 80
MAX_RECORDED_STEPS = 5_000_000
"""Five times the steps at which a game is aborted."""

OBSERVATIONS = ("tty_chars", "tty_colors", "tty_cursor")
INVENTORY = ("inv_strs", "inv_letters", "inv_oclasses")
KATAKOMBA_FIELDS = (
    Field("tty_chars", "uint8", (ROWS, COLUMNS), "rows", section="screen"),
    Field("tty_colors", "int8", (ROWS, COLUMNS), "rows", section="screen"),
    Field("tty_cursor", "int16", (2,)),
    Field("actions", "int16"),
    Field("rewards", "int32"),
    Field("dones", "bool"),
)
SCORES = Field("scores", "int32")
STRATEGIES = Field("strategies", "int32")
NO_STRATEGY = -1

_MAP = (21, 79)
_INVENTORY_SLOTS = 55
BLSTATS = Field("blstats", "int64", (27,))
EXTRA_OBSERVATIONS = (
    Field("inv_strs", "uint8", (_INVENTORY_SLOTS, COLUMNS), "rows"),
    Field("inv_letters", "uint8", (_INVENTORY_SLOTS,)),
    Field("inv_oclasses", "uint8", (_INVENTORY_SLOTS,)),
    Field("inv_glyphs", "int16", (_INVENTORY_SLOTS,)),
    BLSTATS,
    Field("glyphs", "int16", _MAP, "rows"),
    Field("message", "uint8", (256,)),
)
"""Each is a section of its own, so that a reader unpacks only those that it asks for."""
