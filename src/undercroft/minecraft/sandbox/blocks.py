"""The kinds of block, and what it takes to break them."""

import math
from typing import NamedTuple

from undercroft.minecraft.crafting import PICKAXES

WIDTH, HEIGHT = 128, 96
"""The world is an array [y, z, x]. It wraps round in x and z, so it has no edge."""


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

_SPEEDS = {"wooden": 2, "stone": 4, "iron": 6}


def yields_to(block: Block, held: str) -> bool:
    return block.tier <= (PICKAXES.index(held) + 1 if held in PICKAXES else 0)


def ticks_to_break(block: Block, held: str) -> float:
    material, _, tool = held.partition("_")
    speed = _SPEEDS[material] if tool == block.tool else 1
    return max(1, (30 if yields_to(block, held) else 100) * block.hardness / speed)
