"""The recipes that MineRL's commands reach, and the rewards for what they make."""

from collections.abc import Mapping
from typing import NamedTuple


class Recipe(NamedTuple):
    needs: Mapping[str, int]
    makes: int = 1


_TOOL_HEADS = {"wooden": "planks", "stone": "cobblestone", "iron": "iron_ingot"}

RECIPES: dict[str, dict[str, Recipe]] = {
    "craft": {
        "planks": Recipe({"log": 1}, 4),
        "stick": Recipe({"planks": 2}, 4),
        "crafting_table": Recipe({"planks": 4}),
        "torch": Recipe({"coal": 1, "stick": 1}, 4),
    },
    "nearbyCraft": {
        f"{tier}_{tool}": Recipe({head: 3, "stick": 2})
        for tier, head in _TOOL_HEADS.items()
        for tool in ("axe", "pickaxe")
    }
    | {"furnace": Recipe({"cobblestone": 8})},
    "nearbySmelt": {"iron_ingot": Recipe({"iron_ore": 1}), "coal": Recipe({"log": 1})},
}
STATIONS = {"nearbyCraft": "crafting_table", "nearbySmelt": "furnace"}
PICKAXES = ("wooden_pickaxe", "stone_pickaxe", "iron_pickaxe")

SPARE_LOGS = 3
"""Enough for the tables and sticks that are needed underground, where there is no wood."""

REWARDS = {
    "log": 1,
    "planks": 2,
    "stick": 4,
    "crafting_table": 4,
    "wooden_pickaxe": 8,
    "cobblestone": 16,
    "furnace": 32,
    "stone_pickaxe": 32,
    "iron_ore": 64,
    "iron_ingot": 128,
    "iron_pickaxe": 256,
    "diamond": 1024,
}
"""Each is paid once, when the item is first held."""


def can_make(command: str, item: str, counts: Mapping[str, int]) -> bool:
    return all(counts[name] >= needed for name, needed in RECIPES[command][item].needs.items())


def best_pickaxe(counts: Mapping[str, int]) -> str | None:
    return next((name for name in reversed(PICKAXES) if counts[name]), None)


def better_pickaxe(counts: Mapping[str, int]) -> str | None:
    """The best that the materials allow, if it beats those in the inventory."""
    for name in reversed(PICKAXES):
        if counts[name]:
            return None
        if can_make("nearbyCraft", name, counts):
            return name
    return None


def stock_to_make(counts: Mapping[str, int]) -> str | None:
    """What to craft so as to have planks, sticks and a table ready."""
    if counts["log"] and counts["planks"] < 4:
        return "planks"
    if counts["stick"] < 2 and can_make("craft", "stick", counts):
        return "stick"
    if not counts["crafting_table"] and can_make("craft", "crafting_table", counts):
        return "crafting_table"
    return None
