"""What the player carries. Slot 0 is the hand, and the order of the slots decides what a furnace burns."""

from collections import Counter
from dataclasses import dataclass

from undercroft.minecraft.crafting import RECIPES, can_make
from undercroft.minecraft.names import MAX_COUNT, TOOLS

_DURABILITY = {"wooden": 59, "stone": 131, "iron": 250}
_SMELTING_TICKS = 200
_BURNING_TICKS = {"coal": 1600, "stick": 100, "wooden_axe": 200, "wooden_pickaxe": 200}
_BURNING_TICKS |= dict.fromkeys(("log", "planks", "crafting_table"), 300)


@dataclass
class _Stack:
    item: str = "air"
    count: int = 0
    damage: int = 0


class Inventory:
    def __init__(self) -> None:
        self._slots = [_Stack()]
        self.counts: Counter[str] = Counter()

    @property
    def held(self) -> str:
        return self._slots[0].item

    def hand(self) -> tuple[str, int, int]:
        """The held item's type, damage and maxDamage, as MineRL gives them."""
        if self.held in TOOLS:
            return self.held, self._slots[0].damage, _DURABILITY[self.held.partition("_")[0]]
        return "air" if self.held == "air" else "other", 0, 0

    def add(self, item: str, count: int = 1) -> None:
        if count := min(count, MAX_COUNT - self.counts[item]):
            stack = self._slots[self._slot_of(item if self.counts[item] and item not in TOOLS else "air")]
            stack.item, stack.count = item, stack.count + count
            self.counts[item] += count

    def remove(self, item: str, count: int = 1) -> None:
        slot = self._slot_of(item)
        self._slots[slot].count -= count
        self.counts[item] -= count
        if not self._slots[slot].count:
            self._slots[slot] = _Stack()

    def equip(self, item: str) -> None:
        if item == "air" or self.counts[item]:
            slot = self._slot_of(item)
            self._slots[0], self._slots[slot] = self._slots[slot], self._slots[0]

    def wear_tool(self) -> None:
        _, damage, most = self.hand()
        if most and damage == most:
            self.remove(self.held)
        elif most:
            self._slots[0].damage += 1

    def make(self, command: str, item: str) -> None:
        """One recipe, or nothing if its materials, or the fuel for it, are lacking."""
        if not can_make(command, item, self.counts):
            return
        recipe = RECIPES[command][item]
        left = self.counts - Counter(recipe.needs)
        if (
            command == "nearbySmelt"
            and sum(_BURNING_TICKS.get(n, 0) * left[n] for n in left) < _SMELTING_TICKS
        ):
            return
        for name, count in recipe.needs.items():
            self.remove(name, count)
        burnt = 0
        while command == "nearbySmelt" and burnt < _SMELTING_TICKS:
            fuel = next(stack.item for stack in self._slots if stack.item in _BURNING_TICKS)
            self.remove(fuel)
            burnt += _BURNING_TICKS[fuel]
        self.add(item, recipe.makes)

    def _slot_of(self, item: str) -> int:
        if self._slots[-1].count:
            self._slots.append(_Stack())
        return next(slot for slot, stack in enumerate(self._slots) if stack.item == item)
