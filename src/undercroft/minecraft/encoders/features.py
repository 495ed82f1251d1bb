"""The 172 direct features: the held item's wear and type, and how many there are of each item."""

import numpy as np

from undercroft.minecraft.names import HELD, ITEMS

_COUNTS = 9
"""0 to 7, and 8 or more."""
FEATURES = 1 + len(HELD) + _COUNTS * len(ITEMS)


def direct_features(inventory: np.ndarray, held: np.ndarray) -> np.ndarray:
    # inventory: [steps, 18]; held: [steps, (type, damage, maxDamage)]
    wear = held[:, 1:2] / np.maximum(1, held[:, 2:])
    counts = np.minimum(inventory, _COUNTS - 1)[..., None] == np.arange(_COUNTS)
    parts = (wear, held[:, :1] == np.arange(len(HELD)), counts.reshape(len(inventory), -1))
    return np.concatenate(parts, -1, dtype=np.float32)


def prepare(observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        "pov": observations["pov"],
        "direct": direct_features(observations["inventory"], observations["held"]),
    }
