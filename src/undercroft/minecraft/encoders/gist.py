"""`glance`, told no more of the inventory than the recipes turn on.

A tool's wear and a pile of dirt tell how far into a game a recording is. They are hidden so that a clone cannot
learn what comes next from those in place of the picture.
"""

import numpy as np

from undercroft.minecraft.encoders.glance import HIDDEN, Glance
from undercroft.minecraft.names import HELD, ITEMS

_COUNTS_THAT_MATTER = {
    "log": (1, 2, 3),
    "planks": (1, 2, 3, 4),
    "stick": (1, 2),
    "cobblestone": (1, 3, 8),
    "iron_ore": (1, 2, 3),
    "iron_ingot": (1, 2, 3),
}
_ITEM, _AT_LEAST = np.array(
    [(number, count) for number, item in enumerate(ITEMS) for count in _COUNTS_THAT_MATTER.get(item, (1,))]
).T


class Gist(Glance):
    width = HIDDEN + len(HELD) + len(_ITEM)

    def prepare(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        held = observations["held"][:, :1] == np.arange(len(HELD))
        enough = observations["inventory"][:, _ITEM] >= _AT_LEAST
        return {"pov": observations["pov"], "direct": np.concatenate((held, enough), -1, dtype=np.float32)}
