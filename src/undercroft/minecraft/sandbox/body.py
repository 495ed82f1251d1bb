"""The player's body: walking, jumping and falling. It fills one column of two cells."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from undercroft.minecraft.sandbox.blocks import HEIGHT, TORCH, WIDTH
from undercroft.minecraft.sandbox.rays import Vector

_EYE, _TALL, _ELBOW_ROOM = 1.62, 1.8, 0.3
# In blocks and ticks: 4.3 blocks a second, and a jump of 1.25 blocks.
_WALK, _SPRINT, _SNEAK = 0.215, 1.3, 0.3
_JUMP, _GRAVITY, _DRAG, _FASTEST_FALL = 0.42, 0.08, 0.98, 0.99


class Body:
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
