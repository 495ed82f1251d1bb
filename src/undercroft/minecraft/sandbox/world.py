"""One game's world: how a seed makes its woods and ores, and the rules that take it from tick to tick."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from undercroft.minecraft.rules import POV_SHAPE, RECIPES, STATIONS
from undercroft.minecraft.sandbox import rays
from undercroft.minecraft.sandbox.blocks import (
    AIR,
    BLOCKS,
    HEIGHT,
    KIND,
    WIDTH,
    crack_pattern,
    face_textures,
    ticks_to_break,
    yields_to,
)
from undercroft.minecraft.sandbox.player import Body, Inventory

_MEAN_GROUND, _SOIL = 64, 3
_TREE_SPACING = 4
_VEINS = {"coal_ore": (20, 64, 12), "iron_ore": (20, 64, 8), "diamond_ore": (1, 16, 6)}
"""Veins to each 16 x 16 columns, the height that they stay below, and the most blocks in one."""

REACH, _STATION_REACH = 4.5, 5.0


def make_world(rng: np.random.Generator) -> tuple[np.ndarray, tuple[float, float, float]]:
    """The blocks, and a place to stand as (x, y, z)."""
    ground = np.rint(_MEAN_GROUND + 1.5 * _smooth_noise(rng, 48) + 0.4 * _smooth_noise(rng, 16)).astype(
        np.int8
    )
    depth = ground - np.arange(HEIGHT, dtype=np.int8)[:, None, None]
    layers = np.array([AIR, KIND["grass"], *[KIND["dirt"]] * (_SOIL - 1), KIND["stone"]], np.uint8)
    blocks = layers[(depth + 1).clip(0, _SOIL + 1)]
    blocks[0] = KIND["bedrock"]
    for ore, (veins, below, size) in _VEINS.items():
        _add_veins(blocks, rng, KIND[ore], veins * (WIDTH // 16) ** 2, below, size)
    _add_trees(blocks, rng, ground.astype(int))
    z, x = rng.choice(np.argwhere((blocks != AIR).sum(0) == ground + 1))  # under open sky
    return blocks, (x + 0.5, ground[z, x] + 1.0, z + 0.5)


def _smooth_noise(rng: np.random.Generator, wavelength: float) -> np.ndarray:
    """[z, x], of unit variance. It is made of whole waves, so it wraps as the world does."""
    frequency = np.hypot(np.fft.fftfreq(WIDTH)[:, None], np.fft.rfftfreq(WIDTH))
    spectrum = np.fft.rfft2(rng.standard_normal((WIDTH, WIDTH))) * np.exp(-((frequency * wavelength) ** 2))
    noise = np.fft.irfft2(spectrum)
    return (noise - noise.mean()) / noise.std()


def _add_veins(
    blocks: np.ndarray, rng: np.random.Generator, ore: int, veins: int, below: int, size: int
) -> None:
    corners = rng.integers((1, 0, 0), (below - 1, WIDTH, WIDTH), (veins, 1, 3))
    cells = corners + rng.integers((2, 2, 3), size=(veins, size, 3))
    y, z, x = cells.reshape(-1, 3).T % WIDTH
    blocks[y, z, x] = np.where(blocks[y, z, x] == KIND["stone"], ore, blocks[y, z, x])


def _add_trees(blocks: np.ndarray, rng: np.random.Generator, ground: np.ndarray) -> None:
    woodedness = _smooth_noise(rng, 40)[::_TREE_SPACING, ::_TREE_SPACING]
    plots = np.argwhere(rng.random(woodedness.shape) < 0.2 + 0.12 * woodedness)
    z, x = (plots * _TREE_SPACING + rng.integers(_TREE_SPACING - 1, size=plots.shape)).T
    top = ground[z, x] + rng.integers(5, 7, len(plots))
    for rise, radius in ((-1, 2), (0, 2), (1, 1)):
        for dz, dx in np.argwhere(np.ones((2 * radius + 1,) * 2)) - radius:
            if min(abs(dz), abs(dx)) < radius:
                blocks[top + rise, (z + dz) % WIDTH, (x + dx) % WIDTH] = KIND["leaves"]
    for rise in range(1, 7):
        blocks[np.minimum(ground[z, x] + rise, top), z, x] = KIND["log"]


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
