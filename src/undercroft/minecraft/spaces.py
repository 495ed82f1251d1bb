"""The observation and action spaces of MineRLObtainDiamond-v0, in gymnasium's terms."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from undercroft.minecraft.names import BUTTONS, COMMANDS, HELD, ITEMS, MAX_COUNT, MAX_DAMAGE, POV_SHAPE


class Enum(spaces.Space[str]):
    """A choice among names. As in MineRL 0.4.4, they are sorted, and a number is not one of them."""

    def __init__(self, values: Iterable[str]) -> None:
        super().__init__(())
        self.values = tuple(sorted(values))

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        return self.values[self.np_random.integers(len(self.values))]

    def contains(self, x: Any) -> bool:
        return isinstance(x, str) and x in self.values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Enum) and self.values == other.values

    def __repr__(self) -> str:
        return f"Enum({', '.join(self.values)})"


def observation_space() -> spaces.Dict:
    def count(low: int, high: int) -> spaces.Box:
        return spaces.Box(low, high, (), np.int64)

    hand = {"type": Enum(HELD), "damage": count(-1, MAX_DAMAGE), "maxDamage": count(-1, MAX_DAMAGE)}
    return spaces.Dict(
        {
            "pov": spaces.Box(0, 255, POV_SHAPE, np.uint8),
            "inventory": spaces.Dict({item: count(0, MAX_COUNT) for item in ITEMS}),
            "equipped_items": spaces.Dict({"mainhand": spaces.Dict(hand)}),
        }
    )


def action_space() -> spaces.Dict:
    parts: dict[str, spaces.Space[Any]] = {name: spaces.Discrete(2) for name in BUTTONS}
    parts |= {name: Enum(options) for name, options in COMMANDS.items()}
    return spaces.Dict(parts | {"camera": spaces.Box(-180, 180, (2,), np.float32)})
