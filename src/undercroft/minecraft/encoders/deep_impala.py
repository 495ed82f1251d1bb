"""The Deep Impala of Amiranashvili et al. (2020): eight FixUp blocks, and the inventory in steps."""

import itertools

import numpy as np
import torch
from torch import Tensor, nn

from undercroft.minecraft.crafting import PICKAXES
from undercroft.minecraft.names import HELD, ITEMS
from undercroft.nn.encoder import Encoder

_CHANNELS = (32, 64, 64)
_BLOCKS = 8
_LAST_SIDE = 8
_INVENTORY_WIDTH = 128
_USUAL_COUNTS = {"dirt": 5, "cobblestone": 100, "stone": 15}
"""These are numbers, in units of what people carry."""
_MOST_COUNTED = {
    "coal": 16,
    "cobblestone": 16,
    "crafting_table": 3,
    "furnace": 3,
    "iron_ingot": 8,
    "iron_ore": 8,
    "iron_pickaxe": 3,
    "log": 32,
    "planks": 64,
    "stick": 32,
    "stone_pickaxe": 4,
    "torch": 16,
    "wooden_pickaxe": 4,
}
"""These have a 1 for each that is carried."""
_FEATURES = 1 + len(PICKAXES) + len(_USUAL_COUNTS) + sum(_MOST_COUNTED.values())


def inventory_features(inventory: np.ndarray, held: np.ndarray) -> np.ndarray:
    # inventory: [steps, 18]; held: [steps, (type, damage, maxDamage)]
    pickaxes = held[:, :1] == np.array([HELD.index(name) for name in PICKAXES])
    counts = {name: inventory[:, [number]] for number, name in enumerate(ITEMS)}
    parts = [~pickaxes.any(-1, keepdims=True), pickaxes]
    parts += [np.minimum(counts[name] / usual, 5 * usual) for name, usual in _USUAL_COUNTS.items()]
    parts += [counts[name] > np.arange(most) for name, most in _MOST_COUNTED.items()]
    return np.concatenate(parts, -1, dtype=np.float32)


class _FixUpBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.second = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.biases = nn.ParameterList(torch.zeros(channels) for _ in range(4))
        self.gain = nn.Parameter(torch.ones(channels))
        with torch.no_grad():
            self.first.weight *= _BLOCKS**-0.5
            self.second.weight.zero_()

    def forward(self, signal: Tensor) -> Tensor:
        before, after_first, before_second, after = (bias[:, None, None] for bias in self.biases)
        signal = signal.relu()
        hidden = (self.first(signal + before) + after_first).relu()
        return signal + self.second(hidden + before_second) * self.gain[:, None, None] + after


class DeepImpala(Encoder):
    """A `scale` of 2 is their Double Deep Impala."""

    width = 1024

    def __init__(self, scale: int = 1) -> None:
        super().__init__()
        widths = [scale * channels for channels in _CHANNELS]
        self.layers = nn.Sequential()
        for inputs, channels in itertools.pairwise((3, *widths)):
            self.layers.extend([nn.Conv2d(inputs, channels, 3, padding=1), nn.MaxPool2d(3, 2, 1)])
            self.layers.extend([_FixUpBlock(channels), _FixUpBlock(channels)])
        self.layers.extend([_FixUpBlock(widths[-1]), _FixUpBlock(widths[-1]), nn.ReLU()])
        self.picture = nn.Linear(widths[-1] * _LAST_SIDE**2, self.width)
        self.inventory = nn.Linear(_FEATURES, scale * _INVENTORY_WIDTH)
        self.joint = nn.Linear(self.width + scale * _INVENTORY_WIDTH, self.width)

    def prepare(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        carried = inventory_features(observations["inventory"], observations["held"])
        return {"pov": observations["pov"], "inventory": carried}

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        seen = self.layers(features["pov"].permute(0, 3, 1, 2) / 255).permute(0, 2, 3, 1).flatten(1)
        both = torch.cat((self.picture(seen), self.inventory(features["inventory"])), -1)
        return self.joint(both.relu()).relu()
