"""The kinds of block: what it takes to break each, and how its faces are painted."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from undercroft.minecraft.rules import PICKAXES

WIDTH, HEIGHT = 128, 96
"""The world is an array [y, z, x]. It wraps round in x and z, so it has no edge."""

_SPEEDS = {"wooden": 2, "stone": 4, "iron": 6}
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


class Block(NamedTuple):
    name: str
    hardness: float
    drop: str | None
    tool: str | None = None
    """The kind of tool that breaks it faster."""
    tier: int = 0
    """The least pickaxe that gets its drop, counting the wooden one as 1."""


# Those that can be walked and seen through come first.
BLOCKS = (
    Block("air", math.inf, None),
    Block("torch", 0, "torch"),
    Block("bedrock", math.inf, None),
    Block("grass", 0.6, "dirt"),
    Block("dirt", 0.5, "dirt"),
    Block("log", 2, "log", "axe"),
    Block("leaves", 0.2, None),
    Block("crafting_table", 2.5, "crafting_table", "axe"),
    Block("stone", 1.5, "cobblestone", "pickaxe", 1),
    Block("cobblestone", 2, "cobblestone", "pickaxe", 1),
    Block("furnace", 3.5, "furnace", "pickaxe", 1),
    Block("coal_ore", 3, "coal", "pickaxe", 1),
    Block("iron_ore", 3, "iron_ore", "pickaxe", 2),
    Block("diamond_ore", 3, "diamond", "pickaxe", 3),
)
KIND = {block.name: number for number, block in enumerate(BLOCKS)}
AIR, TORCH = KIND["air"], KIND["torch"]


def yields_to(block: Block, held: str) -> bool:
    return block.tier <= (PICKAXES.index(held) + 1 if held in PICKAXES else 0)


def ticks_to_break(block: Block, held: str) -> float:
    material, _, tool = held.partition("_")
    speed = _SPEEDS[material] if tool == block.tool else 1
    return max(1, (30 if yields_to(block, held) else 100) * block.hardness / speed)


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
