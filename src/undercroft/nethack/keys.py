"""The 121 actions of the NetHack Challenge, as key codes. A test holds them equal to NLE's."""

import numpy as np

# The 121 actions of the NetHack Challenge, as key codes. A test holds them equal to NLE's.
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


def key_name(key: int) -> str:
    if key in _SPECIAL_NAMES:
        return _SPECIAL_NAMES[key]
    if key < 32:
        return f"ctrl-{chr(key + 96)}"
    return f"meta-{chr(key - 128)}" if key >= 128 else chr(key)
