"""The arrays of a NetHack store."""

from undercroft.data.schema import Field

ROWS, COLUMNS = 24, 80
MAX_RECORDED_STEPS = 5_000_000
"""Five times the steps at which a game is aborted."""

OBSERVATIONS = ("tty_chars", "tty_colors", "tty_cursor")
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
