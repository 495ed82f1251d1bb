"""The player's body, and what it carries."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from undercroft.minecraft.rules import MAX_COUNT, RECIPES, TOOLS, can_make
from undercroft.minecraft.sandbox.blocks import HEIGHT, TORCH, WIDTH
from undercroft.minecraft.sandbox.rays import Vector

_EYE, _TALL, _ELBOW_ROOM = 1.62, 1.8, 0.3
# In blocks and ticks: 4.3 blocks a second, and a jump of 1.25 blocks.
_WALK, _SPRINT, _SNEAK = 0.215, 1.3, 0.3
_JUMP, _GRAVITY, _DRAG, _FASTEST_FALL = 0.42, 0.08, 0.98, 0.99

_DURABILITY = {"wooden": 59, "stone": 131, "iron": 250}
_SMELTING_TICKS = 200


class Body:
    """It walks, jumps and falls, and fills one column of two cells."""

    def __init__(self, blocks: np.ndarray, feet: Vector, yaw: float, pitch: float) -> None:
        self._blocks = blocks
        self.x, self.y, self.z = map(float, feet)
        self.yaw, self.pitch = yaw, pitch
        self._rise, self._standing = 0.0, True

    @property
    def eye(self) -> Vector:
        return self.x, self.y + _EYE, self.z

    def move(self, action: Mapping[str, Any]) -> None:
        self.pitch = min(90.0, max(-90.0, self.pitch + float(action["camera"][0])))
        self.yaw = (self.yaw + float(action["camera"][1])) % 360
        self._fall(bool(action["jump"]))
        ahead = int(action["forward"]) - int(action["back"])
        aside = int(action["right"]) - int(action["left"])
        pace = _SNEAK if action["sneak"] else _SPRINT if action["sprint"] and ahead > 0 else 1
        stride = _WALK * pace * bool(ahead or aside)
        heading = math.radians(self.yaw) + math.atan2(aside, ahead)
        self.x = self._slide(self.x, stride * math.sin(heading), 1, 0)
        self.z = self._slide(self.z, stride * math.cos(heading), 0, 1)

    def fills(self, y: int, z: int, x: int) -> bool:
        return (x, z) == (int(self.x), int(self.z)) and int(self.y) <= y <= int(self.y + _TALL)

    def step_ahead(self) -> bool:
        """Whether something at the feet is about to be walked into."""
        ahead_x, ahead_z = math.sin(math.radians(self.yaw)), math.cos(math.radians(self.yaw))
        return any(self._solid(self.x + n * ahead_x, self.y, self.z + n * ahead_z) for n in (0.5, 1.0))

    def _solid(self, x: float, y: float, z: float) -> bool:
        return y >= HEIGHT or self._blocks.item(int(y), math.floor(z) % WIDTH, math.floor(x) % WIDTH) > TORCH

    def _fall(self, jump: bool) -> None:
        if jump and self._standing:
            self._rise = _JUMP
        y, self._standing = self.y + self._rise, False
        if self._rise <= 0 and self._solid(self.x, y - 1e-6, self.z):
            y, self._rise, self._standing = math.floor(y - 1e-6) + 1.0, 0.0, True
        elif self._rise > 0 and self._solid(self.x, y + _TALL, self.z):
            y, self._rise = math.floor(y + _TALL) - _TALL - 1e-6, 0.0
        self.y, self._rise = y, max(-_FASTEST_FALL, (self._rise - _GRAVITY) * _DRAG)

    def _slide(self, position: float, stride: float, dx: int, dz: int) -> float:
        """The position along one axis, kept clear of the walls on both sides."""
        cell, position = math.floor(position), position + stride
        side = -1 if position - cell < _ELBOW_ROOM else 1 if position - cell > 1 - _ELBOW_ROOM else 0
        heights = (self.y, self.y + 1, self.y + _TALL)
        if side and any(self._solid(self.x + side * dx, y, self.z + side * dz) for y in heights):
            return cell + 0.5 + side * (0.5 - _ELBOW_ROOM)
        return position % WIDTH % WIDTH  # the first can round a tiny negative number up to WIDTH


_BURNING_TICKS = {"coal": 1600, "stick": 100, "wooden_axe": 200, "wooden_pickaxe": 200}
_BURNING_TICKS |= dict.fromkeys(("log", "planks", "crafting_table"), 300)


@dataclass
class _Stack:
    item: str = "air"
    count: int = 0
    damage: int = 0


class Inventory:
    """Slot 0 is the hand, and the order of the slots decides what a furnace burns."""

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
