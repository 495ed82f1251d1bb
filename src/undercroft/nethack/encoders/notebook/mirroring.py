"""Turning and mirroring a reader's view of the map, and the movement keys with it."""

import numpy as np

from undercroft.data.schema import Arrays
from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook.describing import SIDE
from undercroft.nethack.encoders.notebook.keys import DIRECTION_ACTIONS, DIRECTIONS
from undercroft.nethack.keys import KEYS
from undercroft.system.compiling import njit

_SYMMETRIES = 8


def mirrored(batch: Arrays, variants: np.ndarray) -> Arrays:
    turned = {name: np.empty_like(batch[name]) for name in ("crop", "directions")}
    symmetries = variants % _SYMMETRIES
    _turn(batch["crop"], batch["directions"], symmetries, turned["crop"], turned["directions"])
    actions = batch["actions"]
    steered = (
        (batch["keys"][..., DIRECTION_ACTIONS[0]] == DIRECTIONS) & (actions >= 0) & (actions < len(KEYS))
    )
    return batch | turned | {"actions": np.where(steered, _ACTIONS[symmetries, actions * steered], actions)}


def _symmetries() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each: where each cell of a crop comes from, where each direction does, and what each action becomes."""
    places = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
    cells = np.array([np.rot90(grid, turns) for grid in (places, places.T) for turns in range(4)])
    neighbours = (SIDE // 2 + b.ROW_STEPS, SIDE // 2 + b.COLUMN_STEPS)
    sources = np.array([[places[neighbours].tolist().index(n) for n in grid[neighbours]] for grid in cells])
    actions = np.tile(np.arange(len(KEYS), dtype=np.int16), (_SYMMETRIES, 1))
    for keys in (b.DIRECTION_KEYS, b.DIRECTION_KEYS.upper()):
        numbers = np.array([KEYS.index(key) for key in keys])
        actions[np.arange(_SYMMETRIES)[:, None], numbers[sources]] = numbers
    return cells.reshape(_SYMMETRIES, -1), sources, actions


_CELLS, _DIRECTIONS, _ACTIONS = _symmetries()


@njit(cache=True, nogil=True)
def _turn(
    crop: np.ndarray,
    directions: np.ndarray,
    symmetries: np.ndarray,
    new_crop: np.ndarray,
    new_directions: np.ndarray,
) -> None:
    for row, step in np.ndindex(symmetries.shape):
        symmetry = symmetries[row, step]
        for place in range(SIDE * SIDE):
            new_crop[row, step, place] = crop[row, step, _CELLS[symmetry, place]]
        for direction, place in np.ndindex(directions.shape[2:]):
            new_directions[row, step, direction, place] = directions[
                row, step, _DIRECTIONS[symmetry, direction], place
            ]
