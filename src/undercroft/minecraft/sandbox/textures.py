"""Each block's faces, painted from a few colours and noise."""

from functools import cache

import numpy as np

from undercroft.minecraft.sandbox.blocks import BLOCKS, KIND

TEXELS = 8

_STONE, _SOIL, _GRASS, _WOOD = (125, 125, 125), (134, 96, 67), (98, 160, 62), (184, 148, 90)
_GROUNDS = {
    "torch": (255, 214, 90),
    "bedrock": (52, 52, 56),
    "grass": _SOIL,
    "dirt": _SOIL,
    "log": (88, 62, 32),
    "leaves": (44, 104, 36),
    "crafting_table": _WOOD,
}
_ORES = {"coal_ore": (28, 28, 28), "iron_ore": (222, 170, 134), "diamond_ore": (84, 232, 226)}
_ROUGHNESS = {"bedrock": 0.35, "leaves": 0.2, "cobblestone": 0.22}
_LIGHT = (0.78, 1.0, 0.64, 0.56)
"""On faces that look along x, up, along z, and down."""


@cache
def face_textures() -> np.ndarray:
    """float32 [kind, face, row from the top, column, RGB], with the faces as in `_LIGHT`."""
    rng = np.random.default_rng(0)
    faces = np.empty((len(BLOCKS), 4, TEXELS, TEXELS, 3), np.float32)
    for kind, block in enumerate(BLOCKS):
        faces[kind] = _GROUNDS.get(block.name, _STONE)
        if block.name in _ORES:
            faces[kind, :, 1:-1, 1:-1][:, rng.random((TEXELS - 2,) * 2) < 0.4] = _ORES[block.name]
    sides = slice(0, 3, 2)
    faces[KIND["grass"], 1] = faces[KIND["grass"], sides, :2] = _GRASS
    faces[KIND["log"], sides, :, ::3] *= 0.72
    faces[KIND["log"], 1::2, 1:-1, 1:-1] = _WOOD
    faces[KIND["crafting_table"], :, 1::5] = faces[KIND["crafting_table"], :, :, 1::5] = (128, 52, 30)
    faces[KIND["furnace"], sides, 4:7, 2:6] = (40, 24, 20)
    for kind, block in enumerate(BLOCKS):
        faces[kind] *= 1 + _ROUGHNESS.get(block.name, 0.08) * rng.uniform(-1, 1, (TEXELS, TEXELS, 1))
    return (faces * np.array(_LIGHT, np.float32)[:, None, None, None]).clip(0, 255)


@cache
def crack_pattern() -> np.ndarray:
    """[row, column]: how far along the breaking of a block must be for that texel to darken."""
    return np.random.default_rng(1).uniform(0.2, 2.2, (TEXELS, TEXELS)).astype(np.float32)
