"""The arrays of a NetHack store, and the 121 keys of the NetHack Challenge that its actions number."""

import numpy as np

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


# As key codes. A test holds them equal to NLE's.
KEYS = (
    b"kljhunbyKLJHUNBY<>.\r#\xbf\xe1\xc1a\x18@CZ\xe3c\xc3\xe4dDeE\xe5\x1bFf\xe6;ViI\xe9\xea\x04\\`:\xec\xed"
    b'mM\xefoO\x0fp,\xf0Pq\xf1Qr\x12R\xd2\xf2gGSs*"[$=+(^)!\xf3xTA\x14t\xd4_\xf4X\xf5\xf6vW&/w\xf7z+- \'"'
    b"0123456789$"
)

UNKNOWN_ACTION = -1

# Three keys are listed twice. Katakomba's files use the later index, so it is written last here.
ACTION_OF_KEY = np.full(256, UNKNOWN_ACTION, np.int16)
for _action, _key in enumerate(KEYS):
    ACTION_OF_KEY[_key] = _action

_SPECIAL_NAMES = {13: "enter", 27: "escape", 32: "space"}


def terminal_keys() -> dict[bytes, int]:
    """What a terminal sends for each action. Alt is NetHack's meta key, and the arrows move."""
    keys = {bytes([key] if key < 128 else [27, key - 128]): int(ACTION_OF_KEY[key]) for key in KEYS}
    for arrow, move in zip(b"ABCD", b"kjlh", strict=True):
        keys[b"\x1b[%c" % arrow] = keys[b"\x1bO%c" % arrow] = keys[bytes([move])]
    return keys | {b"\n": keys[b"\r"]}


def key_name(key: int) -> str:
    if key in _SPECIAL_NAMES:
        return _SPECIAL_NAMES[key]
    if key < 32:
        return f"ctrl-{chr(key + 96)}"
    return f"meta-{chr(key - 128)}" if key >= 128 else chr(key)
