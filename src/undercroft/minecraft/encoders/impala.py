"""The paper's network: IMPALA's residual stack with FixUp, and the direct features joined twice."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from undercroft.minecraft.encoders import features
from undercroft.nn.encoder import Encoder

_CHANNELS, _BLOCKS_A_STAGE, _LAST_SIDE, _HIDDEN = (3, 16, 32, 32), 2, 7, 256
_TRUNCATED_DEVIATION = 0.8796
"""That of a unit normal cut off at plus and minus 2."""


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, signal: Tensor) -> Tensor:
        return self.second(self.first(signal.relu()).relu_()).add_(signal)


class Impala(Encoder):
    width = _HIDDEN + features.FEATURES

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
        return features.prepare(observations)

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
