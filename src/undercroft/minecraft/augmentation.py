"""Changing each batch's pictures at random."""

from typing import NamedTuple

import numpy as np

from undercroft.data.schema import Arrays
from undercroft.minecraft.actions import HEAD
from undercroft.minecraft.config import MinecraftConfig
from undercroft.minecraft.joint_actions import MIRROR_IMAGES


class _Strength(NamedTuple):
    """For pixels from 0 to 1."""

    noise: float
    contrast: float
    brightness: float


_STRENGTHS = {"weak": _Strength(0.005, 0.02, 0.02), "strong": _Strength(0.02, 0.1, 0.1)}


def augment(batch: Arrays, variants: np.ndarray, rng: np.random.Generator, config: MinecraftConfig) -> Arrays:
    """The pictures keep their range of 0 to 255, but not their rounding, which would swallow weak noise."""
    pov, actions = batch["pov"], batch["actions"]  # [batch, time, 64, 64, 3], [batch, time, heads or none]
    if config.flip:
        flipped, pov, actions = variants % 2 == 1, pov.copy(), actions.copy()
        pov[flipped] = pov[flipped].take(np.arange(pov.shape[3])[::-1], 2)
        if actions.ndim == flipped.ndim:
            actions = np.where(flipped & (actions >= 0), MIRROR_IMAGES[actions], actions)
        else:
            yaw = actions[..., HEAD["yaw"]]
            yaw[flipped & (yaw > 0)] ^= 3  # left is 1 and right is 2
    if config.noise or config.contrast or config.brightness:
        strength, pov, pictures = _STRENGTHS[config.augmentation], pov.astype(np.float32), pov.shape[:2]
        if config.noise:
            pov += 255 * strength.noise * rng.standard_normal(pov.shape, np.float32)
        if config.contrast:
            pov *= 1 + _spread(rng, strength.contrast, (*pictures, 1, 1, 1))
        if config.brightness:
            pov += np.tile(_spread(rng, 255 * strength.brightness, (*pictures, 1, 1, 3)), (pov.shape[3], 1))
        pov.clip(0, 255, out=pov)
    return batch | {"pov": pov, "actions": actions}


def _spread(rng: np.random.Generator, most: float, shape: tuple[int, ...]) -> np.ndarray:
    return rng.uniform(-most, most, shape).astype(np.float32)
