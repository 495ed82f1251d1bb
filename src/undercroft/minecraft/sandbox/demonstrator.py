"""A scripted player of the sandbox.

It has no map and no plan: each action follows from the inventory and from the blocks on the screen, which it
knows by kind and distance. So an agent that sees one picture has what it needs to copy it. All that it
remembers is how long it has gained nothing, so as to turn away when it is stuck.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from undercroft.minecraft.actions import choose
from undercroft.minecraft.rules import (
    HELD,
    SPARE_LOGS,
    STATIONS,
    best_pickaxe,
    better_pickaxe,
    can_make,
    stock_to_make,
)
from undercroft.minecraft.sandbox import rays
from undercroft.minecraft.sandbox.blocks import KIND
from undercroft.minecraft.sandbox.world import REACH, World
from undercroft.system.compiling import njit

_AIM_DEGREES = 5
"""More than half of the 8 degrees that an agent turns by, so that a copy does not swing to and fro."""
_ARMS_LENGTH, _EASY_HEIGHT = 2.2, 1.5
_STUCK_TICKS = 220

Choices = dict[str, str]
_ATTACK, _FORWARD = {"attack": "yes"}, {"forward": "yes"}


class _Sighting(NamedTuple):
    place: int
    yaw: float
    """Degrees to turn right to face it."""
    pitch: float
    """Degrees to look down."""
    ground_distance: float


class Demonstrator:
    def __init__(self, world: World, rng: np.random.Generator) -> None:
        self._world, self._rng = world, rng
        self._carried, self._fruitless = 0, 0
        self._escape: list[Choices] = []

    def act(self, observation: Mapping[str, np.ndarray]) -> np.ndarray:
        counts = self._world.inventory.counts
        choices = self._decide(counts, HELD[observation["held"][0]])
        self._fruitless = self._fruitless + 1 if choices and counts.total() == self._carried else 0
        self._carried = counts.total()
        if self._fruitless == _STUCK_TICKS:
            turn = {"yaw": ("left", "right")[self._rng.integers(2)]}
            self._fruitless, self._escape = 0, [turn | _FORWARD] * self._rng.integers(20, 60)
        return choose(**self._escape.pop() if self._escape else choices)

    def _decide(self, counts: Mapping[str, int], held: str) -> Choices:
        pickaxe, job = best_pickaxe(counts), self._job(counts)
        if job and self._world.is_near(STATIONS[job[0]]):
            return {job[0]: job[1]}
        if item := stock_to_make(counts):
            return {"craft": item}
        if pickaxe and pickaxe != held:
            return {"equip": pickaxe}
        stocked = counts["log"] >= SPARE_LOGS or counts["cobblestone"]
        if job and counts[STATIONS[job[0]]] and stocked:
            return self._put_down(STATIONS[job[0]])
        if not pickaxe:
            return {} if counts["cobblestone"] else self._chop()  # underground without a tool, it gives up
        ore = {"stone_pickaxe": "iron_ore", "iron_pickaxe": "diamond_ore"}.get(pickaxe)
        if ore and (seen := self._nearest(ore, REACH - 0.7)):
            return self._work_at(seen)
        return self._dig()

    def _job(self, counts: Mapping[str, int]) -> tuple[str, str] | None:
        """The next thing to make at a station."""
        if pickaxe := better_pickaxe(counts):
            return "nearbyCraft", pickaxe
        if counts["iron_ore"] and counts["iron_ore"] + counts["iron_ingot"] >= 3:
            if counts["furnace"] or self._world.is_near("furnace"):
                return "nearbySmelt", "iron_ingot"
            if can_make("nearbyCraft", "furnace", counts):
                return "nearbyCraft", "furnace"
        return None

    def _put_down(self, station: str) -> Choices:
        target = self._world.target
        if target is None:
            return {"pitch": "down"}
        if target.free_cell:
            return {"place": station}
        return self._tilt_to(0, 15) or _ATTACK  # in a shaft, it cuts a niche

    def _chop(self) -> Choices:
        log = self._nearest("log", rays.VIEW_DISTANCE - 3)
        if log is None:
            return self._tilt_to(5, 10) | self._walk()
        work = self._work_at(log)
        close_enough = log.ground_distance <= _ARMS_LENGTH or (
            "attack" in work and self._world.body.step_ahead()
        )
        return work if close_enough or abs(log.yaw) > 30 else work | self._walk()

    def _dig(self) -> Choices:
        """Straight down, and then along the bedrock."""
        if self._world.body.y >= 2:
            return self._tilt_to(90, 0) | (_ATTACK if self._world.body.pitch > 80 else {})
        return self._tilt_to(45, _AIM_DEGREES) or _ATTACK | _FORWARD

    def _walk(self) -> Choices:
        target = self._world.target
        in_the_way = target is not None and target.distance < 1
        return (
            _FORWARD
            | ({"jump": "yes"} if self._world.body.step_ahead() else {})
            | (_ATTACK if in_the_way else {})
        )

    def _work_at(self, seen: _Sighting) -> Choices:
        target = self._world.target
        on_it = target is not None and target.place == seen.place
        turns = {}
        if abs(seen.yaw) > _AIM_DEGREES:
            turns["yaw"] = "right" if seen.yaw > 0 else "left"
        if abs(seen.pitch) > _AIM_DEGREES and abs(seen.yaw) < 50:
            turns["pitch"] = "down" if seen.pitch > 0 else "up"
        behind_something = not turns and seen.ground_distance <= _ARMS_LENGTH
        return turns | (_ATTACK if on_it or behind_something else {})

    def _tilt_to(self, pitch: float, slack: float) -> Choices:
        error = pitch - self._world.body.pitch
        return {} if abs(error) <= slack else {"pitch": "down" if error > 0 else "up"}

    def _nearest(self, name: str, within: float) -> _Sighting | None:
        world = self._world
        place = _handiest(world.flat, world.faces, world.lengths, world.axes, KIND[name], within)
        if place < 0:
            return None
        if world.target and world.target.name == name:
            place = world.target.place
        x, y, z = _middle_of(place, world.faces, world.lengths, world.axes)
        yaw = (math.degrees(math.atan2(x, z)) - world.body.yaw + 180) % 360 - 180
        pitch = math.degrees(math.atan2(-y, math.hypot(x, z))) - world.body.pitch
        return _Sighting(place, yaw, pitch, math.hypot(x, z))


@njit(cache=True, fastmath=True)
def _handiest(
    blocks: np.ndarray,
    faces: np.ndarray,
    lengths: np.ndarray,
    axes: tuple[rays.Vector, ...],
    kind: int,
    within: float,
) -> int:
    """The place of the visible block of that kind that is nearest, and nearest to the crosshair; or -1."""
    best, lowest = -1, 1e9
    for row in range(rays.SIDE):
        for column in range(rays.SIDE):
            if faces[row, column] >= 0 and blocks[faces[row, column] >> 2] == kind:
                ray, length = rays.pixel_ray(axes, row, column), lengths[row, column]
                distance = length * math.sqrt(ray[0] ** 2 + ray[1] ** 2 + ray[2] ** 2)
                effort = distance + 4 * max(0.0, length * ray[1] - _EASY_HEIGHT)
                cost = effort * (1 + 2 * math.hypot(row - 31.5, column - 31.5) / rays.SIDE)
                if cost < lowest and distance < within:
                    best, lowest = faces[row, column] >> 2, cost
    return best


@njit(cache=True, fastmath=True)
def _middle_of(
    place: int, faces: np.ndarray, lengths: np.ndarray, axes: tuple[rays.Vector, ...]
) -> rays.Vector:
    """From the eye to the middle of what shows of a block."""
    (x, y, z), pixels = axes[0], 1e-3  # a block may be under the crosshair, and yet between the pixels
    x, y, z = x * pixels, y * pixels, z * pixels
    for row in range(rays.SIDE):
        for column in range(rays.SIDE):
            if faces[row, column] >> 2 == place:
                ray, length = rays.pixel_ray(axes, row, column), lengths[row, column]
                x, y, z, pixels = x + length * ray[0], y + length * ray[1], z + length * ray[2], pixels + 1
    return x / pixels, y / pixels, z / pixels
