"""The encoder that follows an observation space."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from undercroft.data.schema import Arrays
from undercroft.errors import require
from undercroft.gym.spaces import Leaf
from undercroft.nn.cpu_ops import Dense
from undercroft.nn.encoder import Encoder

_MOST_CATEGORIES = 100_000
_SMALLEST_SPREAD = 1e-8


class Numbers(nn.Module):
    """Standardised, and then compressed by DreamerV3's symlog, since play can go far outside the data."""

    mean: Tensor
    scale: Tensor

    def __init__(self, leaf: Leaf) -> None:
        super().__init__()
        self.width = math.prod(leaf.field.shape)
        self.register_buffer("mean", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))

    def forward(self, values: Tensor) -> Tensor:
        standard = (values.reshape(-1, self.width).float() - self.mean) / self.scale
        return standard.sign() * standard.abs().log1p()


class Categories(nn.Module):
    """One-hot."""

    places: Tensor
    categories: Tensor

    def __init__(self, leaf: Leaf) -> None:
        super().__init__()
        starts, sizes = (array.ravel() for array in leaf.ranges())
        self.count = len(sizes)
        self.width = int(sizes.sum())
        require(
            self.width <= _MOST_CATEGORIES,
            f"{leaf.name} has {self.width:,} categories, and this encoder takes up to {_MOST_CATEGORIES:,}.",
        )
        categories = np.concatenate(
            [start + np.arange(size) for start, size in zip(starts, sizes, strict=True)]
        )
        self.register_buffer(
            "places", torch.from_numpy(np.arange(self.count).repeat(sizes)), persistent=False
        )
        self.register_buffer("categories", torch.from_numpy(categories), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        return (values.reshape(-1, self.count).long().index_select(1, self.places) == self.categories).float()


class Image(nn.Module):
    """The convolutions of Mnih et al. (2015)."""

    mean: Tensor
    scale: Tensor

    def __init__(self, leaf: Leaf, height_axis: int) -> None:
        super().__init__()
        shape = leaf.field.shape
        self._sides = shape[height_axis : height_axis + 2]
        self._before = math.prod(shape[:height_axis])
        self._after = math.prod(shape[height_axis + 2 :])
        self.register_buffer("mean", torch.zeros(1))
        self.register_buffer("scale", torch.ones(1))
        self.layers = nn.Sequential(
            nn.Conv2d(self._before * self._after, 32, 8, stride=4),
            nn.ReLU(),
            nn.Conv2d(32, 64, 4, stride=2),
            nn.ReLU(),
            nn.Conv2d(64, 64, 3),
            nn.ReLU(),
            nn.Flatten(),
        )
        with torch.no_grad():
            self.width = self(torch.zeros(1, *shape)).shape[1]

    def forward(self, values: Tensor) -> Tensor:
        # [steps, height, width, channels] in memory, which is the quickest order for the convolutions.
        pixels = values.reshape(-1, self._before, *self._sides, self._after).permute(0, 2, 3, 1, 4).flatten(3)
        return self.layers(((pixels.float() - self.mean) / self.scale).permute(0, 3, 1, 2))


class SpaceEncoder(Encoder):
    """Each part of the observation becomes a vector. An MLP reads them side by side."""

    def __init__(self, leaves: Sequence[Leaf], width: int, depth: int) -> None:
        super().__init__()
        self.width = width
        self._names = [leaf.name for leaf in leaves]
        parts = [_part_for(leaf) for leaf in leaves]
        self.parts = nn.ModuleList(parts)
        self.layers = nn.Sequential()
        inputs = sum(part.width for part in parts)
        for _ in range(depth):
            self.layers.extend((Dense(inputs, width), nn.ReLU(inplace=True)))
            inputs = width

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        vectors = [part(features[name]) for name, part in zip(self._names, self.parts, strict=True)]
        return self.layers(vectors[0] if len(vectors) == 1 else torch.cat(vectors, -1))

    def fit(self, observations: Iterable[Arrays]) -> None:
        pairs = zip(self._names, self.parts, strict=True)
        parts = {name: part for name, part in pairs if isinstance(part, Numbers | Image)}
        moments = {name: _Moments() for name in parts}
        for span in observations if parts else ():
            for name, part in parts.items():
                moments[name].add(span[name].reshape(-1, len(part.mean)))
        for name, part in parts.items():
            spread = np.sqrt(moments[name].squares / moments[name].count)
            part.mean.copy_(torch.from_numpy(moments[name].mean))
            part.scale.copy_(torch.from_numpy(np.where(spread > _SMALLEST_SPREAD, spread, 1)))


def _part_for(leaf: Leaf) -> Numbers | Categories | Image:
    if leaf.is_discrete:
        return Categories(leaf)
    return Numbers(leaf) if leaf.height_axis is None else Image(leaf, leaf.height_axis)


class _Moments:
    """Chan's update, which keeps its precision when the mean is far larger than the spread."""

    def __init__(self) -> None:
        self.count = 0
        self.mean = np.zeros(1)
        self.squares = np.zeros(1)

    def add(self, rows: np.ndarray) -> None:
        shift = rows.mean(0, dtype=np.float64) - self.mean
        share = len(rows) / (self.count + len(rows))
        self.squares = (
            self.squares + len(rows) * rows.var(0, dtype=np.float64) + shift**2 * self.count * share
        )
        self.mean = self.mean + shift * share
        self.count += len(rows)
