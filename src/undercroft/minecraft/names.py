"""MineRL's vocabulary. The lists are in their 2019 orders, which is how a store numbers things."""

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


def held_number(name: str) -> int:
    """An empty hand is `none` in the published data and `air` in MineRL 0.4.4. Here it is always `none`."""
    return 0 if name == "air" else HELD.index(name if name in HELD else "other")
