"""One game's state, and the rules that take it from tick to tick."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from undercroft.minecraft.crafting import RECIPES, STATIONS
from undercroft.minecraft.names import POV_SHAPE
from undercroft.minecraft.sandbox import rays
from undercroft.minecraft.sandbox.blocks import AIR, BLOCKS, HEIGHT, KIND, WIDTH, ticks_to_break, yields_to
from undercroft.minecraft.sandbox.body import Body
from undercroft.minecraft.sandbox.inventory import Inventory
from undercroft.minecraft.sandbox.textures import crack_pattern, face_textures

REACH, _STATION_REACH = 4.5, 5.0

Cell = tuple[int, int, int]
"""(y, z, x)"""


class Target(NamedTuple):
    """The block under the crosshair."""

    place: int
    name: str
    distance: float
    free_cell: Cell | None
    """Where a block placed against it would go, if there is room."""


class World:
    def __init__(self, blocks: np.ndarray, feet: rays.Vector, yaw: float = 0.0, pitch: float = 0.0) -> None:
        self.blocks, self.flat = blocks, blocks.reshape(-1)
        self.body, self.inventory = Body(blocks, feet, yaw, pitch), Inventory()
        self._ceiling = int(np.flatnonzero(blocks.any((1, 2)))[-1]) + 1
        self._stations: dict[Cell, str] = {}
        self._breaking, self._progress = -1, 0.0
        self.faces, self.lengths = np.empty(POV_SHAPE[:2], np.int32), np.empty(POV_SHAPE[:2], np.float32)
        """What each pixel of the last picture shows, as `rays.survey` gives it."""
        self._surveyed_from: object = None
        self._aim()

    def tick(self, action: Mapping[str, Any]) -> None:
        """Commands act on what the player saw, so they come before the move. Impossible ones do nothing."""
        for command in RECIPES:
            if action[command] != "none" and (command not in STATIONS or self.is_near(STATIONS[command])):
                self.inventory.make(command, action[command])
        if action["equip"] != "none":
            self.inventory.equip(action["equip"])
        if self.inventory.counts[action["place"]] and self.target and self.target.free_cell:
            self.inventory.remove(action["place"])
            self._set(self.target.free_cell, KIND[action["place"]])
        self.body.move(action)
        self._aim()
        self._mine(self.target if action["attack"] else None)

    def is_near(self, station: str) -> bool:
        """Whether a station that the player placed is within reach and in the field of view."""
        eye_x, eye_y, eye_z = self.body.eye
        for (y, z, x), name in self._stations.items():
            offset = (_shortest(x + 0.5 - eye_x), y + 0.5 - eye_y, _shortest(z + 0.5 - eye_z))
            if name == station and math.hypot(*offset) <= _STATION_REACH:
                ahead, right, up = np.dot(self.axes, offset)
                if max(abs(right), abs(up)) <= ahead + 0.5:  # a part of the block is enough
                    return True
        return False

    def picture(self) -> np.ndarray:
        eye, picture = self.body.eye, np.empty(POV_SHAPE, np.uint8)
        if self._surveyed_from != (eye, self.axes):
            rays.survey(self.flat, eye, self.axes, self._ceiling, self.faces, self.lengths)
            self._surveyed_from = (eye, self.axes)
        outlined = self.target.place if self.target else -1
        looks = (face_textures(), crack_pattern(), outlined, self._progress)
        rays.paint(self.flat, eye, self.axes, self.faces, self.lengths, *looks, picture)
        return picture

    def _aim(self) -> None:
        self.axes = rays.view_axes(self.body.yaw, self.body.pitch)
        place, axis, distance = rays.cast(self.flat, self.body.eye, self.axes[0], REACH, self._ceiling)
        self.target: Target | None = None
        if place >= 0:
            y, z, x = _cell(place)
            back = -1 if self.axes[0][axis] > 0 else 1
            cell = (
                y + back * (axis == 1),
                (z + back * (axis == 2)) % WIDTH,
                (x + back * (axis == 0)) % WIDTH,
            )
            free = cell[0] < HEIGHT and self.blocks[cell] == AIR and not self.body.fills(*cell)
            self.target = Target(place, BLOCKS[self.flat[place]].name, distance, cell if free else None)

    def _mine(self, target: Target | None) -> None:
        if target is None or target.place != self._breaking:
            self._breaking, self._progress = target.place if target else -1, 0.0
        if target is None:
            return
        block, held = BLOCKS[KIND[target.name]], self.inventory.held
        self._progress += 1 / ticks_to_break(block, held)
        if self._progress > 1 - 1e-9:
            self._set(_cell(target.place), AIR)
            self.inventory.wear_tool()
            if block.drop and yields_to(block, held):
                self.inventory.add(block.drop)
            self._breaking, self._progress = -1, 0.0
            self._aim()

    def _set(self, cell: Cell, kind: int) -> None:
        self.blocks[cell], self._surveyed_from = kind, None
        self._ceiling = max(self._ceiling, cell[0] + 1)
        self._stations.pop(cell, None)
        if BLOCKS[kind].name in STATIONS.values():
            self._stations[cell] = BLOCKS[kind].name


def _cell(place: int) -> Cell:
    return place // WIDTH**2, place // WIDTH % WIDTH, place % WIDTH


def _shortest(offset: float) -> float:
    return (offset + WIDTH / 2) % WIDTH - WIDTH / 2
