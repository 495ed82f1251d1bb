"""Minecraft's networks: two small ones for the CPU, and those of the two papers."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from undercroft.minecraft.rules import HELD, ITEMS, PICKAXES
from undercroft.nn.encoder import Encoder

_COUNTS = 9
"""0 to 7, and 8 or more."""
FEATURES = 1 + len(HELD) + _COUNTS * len(ITEMS)

HIDDEN = 256
_MIDDLE = slice(24, 40)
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
_CHANNELS, _BLOCKS_A_STAGE, _LAST_SIDE, _HIDDEN = (3, 16, 32, 32), 2, 7, 256
_TRUNCATED_DEVIATION = 0.8796
"""That of a unit normal cut off at plus and minus 2."""
_DEEP_CHANNELS = (32, 64, 64)
_BLOCKS = 8
_DEEP_LAST_SIDE = 8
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


def direct_features(inventory: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The held item's wear and type, and how many there are of each item: 172 numbers."""
    # inventory: [steps, 18]; held: [steps, (type, damage, maxDamage)]
    wear = held[:, 1:2] / np.maximum(1, held[:, 2:])
    counts = np.minimum(inventory, _COUNTS - 1)[..., None] == np.arange(_COUNTS)
    parts = (wear, held[:, :1] == np.arange(len(HELD)), counts.reshape(len(inventory), -1))
    return np.concatenate(parts, -1, dtype=np.float32)


def _with_direct_features(observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        "pov": observations["pov"],
        "direct": direct_features(observations["inventory"], observations["held"]),
    }


def _stack(*layers: tuple[int, int, int, int, int]) -> nn.Sequential:
    return nn.Sequential(*(part for layer in layers for part in (nn.Conv2d(*layer), nn.ReLU(inplace=True))))


class Glance(Encoder):
    """A network for the CPU: a coarse look at the whole picture, and a sharp one round the crosshair."""

    width = HIDDEN + FEATURES

    def __init__(self) -> None:
        super().__init__()
        # (inputs, channels, kernel, stride, padding)
        self.whole = _stack((3, 32, 4, 4, 0), (32, 48, 3, 2, 1), (48, 64, 3, 2, 1))
        self.middle = _stack((3, 32, 2, 2, 0), (32, 32, 3, 2, 1))
        self.picture = nn.Sequential(nn.Linear((64 + 32) * 4 * 4, HIDDEN), nn.LayerNorm(HIDDEN), nn.ReLU())
        self.joint = nn.Sequential(nn.Linear(self.width, HIDDEN), nn.LayerNorm(HIDDEN), nn.ReLU())

    def prepare(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return _with_direct_features(observations)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        pov = features["pov"].to(torch.float32, copy=True).sub_(100).div_(40).permute(0, 3, 1, 2)
        views = (self.whole(pov), self.middle(pov[..., _MIDDLE, _MIDDLE]))
        seen = self.picture(torch.cat([view.permute(0, 2, 3, 1).flatten(1) for view in views], -1))
        direct = 3 * features["direct"]  # or the picture's 256 numbers drown the few that say what to craft
        return torch.cat((self.joint(torch.cat((seen, direct), -1)), direct), -1)


class Gist(Glance):
    """`glance`, told no more of the inventory than the recipes turn on.

    A tool's wear and a pile of dirt tell how far into a game a recording is. They are hidden so that a clone cannot
    learn what comes next from those in place of the picture.
    """

    width = HIDDEN + len(HELD) + len(_ITEM)

    def prepare(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        held = observations["held"][:, :1] == np.arange(len(HELD))
        enough = observations["inventory"][:, _ITEM] >= _AT_LEAST
        return {"pov": observations["pov"], "direct": np.concatenate((held, enough), -1, dtype=np.float32)}


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, signal: Tensor) -> Tensor:
        return self.second(self.first(signal.relu()).relu_()).add_(signal)


class Impala(Encoder):
    """The paper's network: IMPALA's residual stack with FixUp, and the direct features joined twice."""

    width = _HIDDEN + FEATURES

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.Sequential()
        for inputs, channels in itertools.pairwise(_CHANNELS):
            blocks = (_Residual(channels) for _ in range(_BLOCKS_A_STAGE))
            self.stages.append(
                nn.Sequential(nn.Conv2d(inputs, channels, 3, padding=1), nn.MaxPool2d(3, 2), *blocks)
            )
        self.picture = nn.Linear(_CHANNELS[-1] * _LAST_SIDE**2, _HIDDEN)
        self.joint = nn.Linear(self.width, _HIDDEN)

    def prepare(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return _with_direct_features(observations)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        # pov: [steps, 64, 64, 3], from 0 to 255. The channels stay last in memory, where convolutions are fastest.
        seen = self.stages(features["pov"].permute(0, 3, 1, 2) / 255).relu().permute(0, 2, 3, 1).flatten(1)
        hidden = self.joint(torch.cat((self.picture(seen).relu(), features["direct"]), -1)).relu()
        return torch.cat((hidden, features["direct"]), -1)

    def initialize(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                _glorot(layer, [len(layer.weight)])
        blocks = [module for module in self.modules() if isinstance(module, _Residual)]
        # FixUp: each block starts as the identity, and learns at a rate that suits the depth.
        for block in blocks:
            deviation = (len(blocks) ** -0.5 / block.first.weight[0].numel()) ** 0.5 / _TRUNCATED_DEVIATION
            nn.init.trunc_normal_(block.first.weight, 0, deviation, -2 * deviation, 2 * deviation)
            nn.init.zeros_(block.second.weight)

    def initialize_heads(self, heads: nn.ModuleDict, action_sizes: Sequence[int]) -> None:
        for head in heads.values():
            layers = [layer for layer in head.modules() if isinstance(layer, nn.Linear)]
            if layers and layers[-1].out_features == sum(action_sizes):
                _glorot(layers[-1], list(action_sizes))

    def unpenalized(self) -> Collection[nn.Parameter]:
        return [self.picture.weight]  # type: ignore[list-item]


@torch.no_grad()
def _glorot(layer: nn.Conv2d | nn.Linear, parts: list[int]) -> None:
    """As Keras starts a layer; or several, whose outputs lie side by side."""
    for weight in layer.weight.split(parts):
        nn.init.xavier_uniform_(weight)
    if layer.bias is not None:
        layer.bias.zero_()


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
    """The Deep Impala of Amiranashvili et al. (2020): eight FixUp blocks, and the inventory in steps.

    A `scale` of 2 is their Double Deep Impala.
    """

    width = 1024

    def __init__(self, scale: int = 1) -> None:
        super().__init__()
        widths = [scale * channels for channels in _DEEP_CHANNELS]
        self.layers = nn.Sequential()
        for inputs, channels in itertools.pairwise((3, *widths)):
            self.layers.extend([nn.Conv2d(inputs, channels, 3, padding=1), nn.MaxPool2d(3, 2, 1)])
            self.layers.extend([_FixUpBlock(channels), _FixUpBlock(channels)])
        self.layers.extend([_FixUpBlock(widths[-1]), _FixUpBlock(widths[-1]), nn.ReLU()])
        self.picture = nn.Linear(widths[-1] * _DEEP_LAST_SIDE**2, self.width)
        self.inventory = nn.Linear(_FEATURES, scale * _INVENTORY_WIDTH)
        self.joint = nn.Linear(self.width + scale * _INVENTORY_WIDTH, self.width)

    def prepare(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        carried = inventory_features(observations["inventory"], observations["held"])
        return {"pov": observations["pov"], "inventory": carried}

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        seen = self.layers(features["pov"].permute(0, 3, 1, 2) / 255).permute(0, 2, 3, 1).flatten(1)
        both = torch.cat((self.picture(seen), self.inventory(features["inventory"])), -1)
        return self.joint(both.relu()).relu()
