"""A network for the CPU: a coarse look at the whole picture, and a sharp one round the crosshair."""

import numpy as np
import torch
from torch import Tensor, nn

from undercroft.minecraft.encoders import features
from undercroft.nn.encoder import Encoder

HIDDEN = 256
_MIDDLE = slice(24, 40)


def _stack(*layers: tuple[int, int, int, int, int]) -> nn.Sequential:
    return nn.Sequential(*(part for layer in layers for part in (nn.Conv2d(*layer), nn.ReLU(inplace=True))))


class Glance(Encoder):
    width = HIDDEN + features.FEATURES

    def __init__(self) -> None:
        super().__init__()
        # (inputs, channels, kernel, stride, padding)
        self.whole = _stack((3, 32, 4, 4, 0), (32, 48, 3, 2, 1), (48, 64, 3, 2, 1))
        self.middle = _stack((3, 32, 2, 2, 0), (32, 32, 3, 2, 1))
        self.picture = nn.Sequential(nn.Linear((64 + 32) * 4 * 4, HIDDEN), nn.LayerNorm(HIDDEN), nn.ReLU())
        self.joint = nn.Sequential(nn.Linear(self.width, HIDDEN), nn.LayerNorm(HIDDEN), nn.ReLU())

    def prepare(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return features.prepare(observations)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        pov = features["pov"].to(torch.float32, copy=True).sub_(100).div_(40).permute(0, 3, 1, 2)
        views = (self.whole(pov), self.middle(pov[..., _MIDDLE, _MIDDLE]))
        seen = self.picture(torch.cat([view.permute(0, 2, 3, 1).flatten(1) for view in views], -1))
        direct = 3 * features["direct"]  # or the picture's 256 numbers drown the few that say what to craft
        return torch.cat((self.joint(torch.cat((seen, direct), -1)), direct), -1)
