"""MineRL's vocabulary, recipes, rewards and tasks.

The lists are in their 2019 orders, which is how a store numbers things. The sandbox is a task of its own, so that
no score of it is taken for MineRL's.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from undercroft.errors import unknown

BUTTONS = ("forward", "left", "back", "right", "jump", "sneak", "sprint", "attack")
TOOLS = ("wooden_axe", "wooden_pickaxe", "stone_axe", "stone_pickaxe", "iron_axe", "iron_pickaxe")
COMMANDS = {
    "craft": ("none", "torch", "stick", "planks", "crafting_table"),
    "equip": ("none", "air", *TOOLS),
    "nearbyCraft": ("none", *TOOLS, "furnace"),
    "nearbySmelt": ("none", "iron_ingot", "coal"),
    "place": ("none", "dirt", "stone", "cobblestone", "crafting_table", "furnace", "torch"),
}
HELD = (*COMMANDS["equip"], "other")
_MATERIALS = "coal cobblestone crafting_table dirt furnace iron_ingot iron_ore log planks stick stone torch"
ITEMS = tuple(sorted((*_MATERIALS.split(), *TOOLS)))

POV_SHAPE = (64, 64, 3)
TICKS_A_SECOND = 20
MAX_COUNT, MAX_DAMAGE = 2304, 1562

_TOOL_HEADS = {"wooden": "planks", "stone": "cobblestone", "iron": "iron_ingot"}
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
SANDBOX = "sandbox"
TREECHOP_LOGS = 64


def held_number(name: str) -> int:
    """An empty hand is `none` in the published data and `air` in MineRL 0.4.4. Here it is always `none`."""
    return 0 if name == "air" else HELD.index(name if name in HELD else "other")


class Recipe(NamedTuple):
    needs: Mapping[str, int]
    makes: int = 1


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


class Task(NamedTuple):
    env_id: str
    max_steps: int
    goal: str
    """What a won game ends with."""
    download_gigabytes: float | None = None


TASKS = {
    "obtain-diamond": Task("MineRLObtainDiamond-v0", 18_000, "diamond", 3.65),
    "obtain-iron-pickaxe": Task("MineRLObtainIronPickaxe-v0", 6_000, "iron_pickaxe", 2.8),
    "treechop": Task("MineRLTreechop-v0", 8_000, "64_logs", 1.5),
    SANDBOX: Task("MineRLObtainDiamond-v0", 18_000, "diamond"),
}


def task_name(name: str) -> str:
    """`MineRLObtainDiamond-v0`, `ObtainDiamond` and `obtain_diamond` are all `obtain-diamond`."""
    letters = re.sub(r"^minerl|-v0$|[-_ ]", "", name.strip().lower())
    for task in TASKS:
        if letters == task.replace("-", ""):
            return task
    raise unknown("Minecraft task", name, TASKS)
