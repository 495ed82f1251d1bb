"""Reading games step by step into the logbook's features, and augmenting those for training."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

import numpy as np

from undercroft.data.schema import Arrays
from undercroft.game import Field
from undercroft.nethack.encoders.logbook import book, features, items, noting, routes
from undercroft.nethack.encoders.logbook.features import SIDE
from undercroft.nethack.fields import COLUMNS, INVENTORY, KEYS, ROWS
from undercroft.nn.encoder import Reader
from undercroft.system.compiling import njit

NAMES = {True: "logbook-1", False: "logbook-tty-1"}
"""By whether it reads the inventory."""

_WITHOUT_TRIES = (1 << features.TRIES_SHIFT) - 1
_SYMMETRIES = 8
_VALUES = features.VALUES


class LogbookReader(Reader):
    """Keeps each game's notes, and gives the `Logbook` its features."""

    state_type = book.NOTES
    fields = (
        Field("crop", "int16", (SIDE * SIDE,)),
        Field("thread", "int16", (features.THREAD_PLACES,)),
        Field("facts", "int16", (features.FACT_PLACES,)),
        Field("directions", "int16", (8, features.DIRECTION_PLACES)),
        Field("keys", "int16", (len(KEYS),)),
        Field("choices", "int16", (features.CHOICES, features.CHOICE_PLACES)),
    )
    feature_names: Mapping[str, Mapping[str, str]] = MappingProxyType(features.FEATURES)
    """For each field: the names of its features, in order, each with what it means."""

    def __init__(self, mirror: bool, inventory: bool) -> None:
        self.name = NAMES[inventory]
        self.extra_observations = INVENTORY if inventory else ()
        self._mirror = mirror

    def read(
        self, observations: Arrays, previous_actions: np.ndarray, states: np.ndarray, games: np.ndarray
    ) -> Arrays:
        return self._reading(observations, previous_actions, states, games)()

    def bind(
        self, observations: Arrays, previous_actions: np.ndarray, states: np.ndarray
    ) -> Callable[[], Arrays]:
        if type(self).read is not LogbookReader.read:
            return super().bind(observations, previous_actions, states)
        return self._reading(observations, previous_actions, states, np.arange(len(states)))

    def _reading(
        self, observations: Arrays, previous_actions: np.ndarray, states: np.ndarray, games: np.ndarray
    ) -> Callable[[], Arrays]:
        """Arrays that are contiguous and of their fields' types are not copied."""
        steps = len(games)
        out = {field.name: np.empty((steps, *field.shape), np.int16) for field in self.fields}
        screens = terminals(observations, previous_actions, steps)
        arguments = (states, games, *screens, *self._inventories(observations, steps), *out.values())

        def read() -> Arrays:
            _read(*arguments)
            return out

        return read

    def _inventories(self, observations: Arrays, steps: int) -> list[np.ndarray]:
        if not self.extra_observations:
            no_items = np.empty((steps, 0), np.uint8)
            return [np.empty((steps, 0, 0), np.uint8), no_items, no_items]
        names, letters, classes = [np.ascontiguousarray(observations[name], np.uint8) for name in INVENTORY]
        if not (
            names.ndim == 3 and names.shape[:2] == letters.shape == classes.shape and len(names) == steps
        ):
            raise ValueError(f"Inventories must be {steps}, as NLE gives them, not {names.shape}.")
        return [names, letters, classes]

    def augment(self, batch: Arrays, variants: np.ndarray, rng: np.random.Generator) -> Arrays:
        """Hide the vain tries of the recorded key, so that a teacher in a loop never teaches staying in one."""
        codes, actions = batch["keys"], batch["actions"]
        rows, steps = np.nonzero((actions >= 0) & (actions < len(KEYS)))
        codes[rows, steps, actions[rows, steps]] &= _WITHOUT_TRIES
        if not self._mirror:
            return batch
        codes[..., book.DIRECTION_ACTIONS] &= _WITHOUT_TRIES  # they would belong to other directions
        return mirrored(batch, variants)


def terminals(observations: Arrays, previous_actions: np.ndarray, steps: int) -> tuple[np.ndarray, ...]:
    """The characters, colours, cursors and previous actions. Compiled code checks no shapes, so this does."""
    chars, colors = observations["tty_chars"], observations["tty_colors"]
    if not chars.shape == colors.shape == (steps, ROWS, COLUMNS) or previous_actions.shape != (steps,):
        raise ValueError(f"Terminals must be {steps} of {ROWS} x {COLUMNS}, not {chars.shape}.")
    cursors = observations["tty_cursor"].reshape(steps, 2)
    return (
        chars,
        colors,
        np.ascontiguousarray(cursors, np.int16),
        np.ascontiguousarray(previous_actions, np.int64),
    )


@njit(cache=True, nogil=True)
def _read(
    states: np.ndarray,
    games: np.ndarray,
    chars: np.ndarray,
    colors: np.ndarray,
    cursors: np.ndarray,
    actions: np.ndarray,
    item_names: np.ndarray,
    item_letters: np.ndarray,
    item_classes: np.ndarray,
    crops: np.ndarray,
    threads: np.ndarray,
    facts: np.ndarray,
    directions: np.ndarray,
    keys: np.ndarray,
    choices: np.ndarray,
) -> None:
    flags = np.empty((2, book.CELLS), np.uint8)
    work = np.empty((3, book.CELLS), np.uint16)
    values = np.zeros(1, _VALUES)[0]
    for array in (crops, threads, facts, keys):
        array.fill(-1)
    directions.fill(-1)
    choices.fill(-1)
    has_inventory = item_letters.shape[1] > 0
    for step, game in enumerate(games):
        if game < 0:
            continue
        notes = states[game]
        screen = chars[step]
        row = min(max(cursors[step, 0], 0), ROWS - 1)
        column = min(max(cursors[step, 1], 0), COLUMNS - 1)

        noting.note(notes, screen, colors[step], row, column, actions[step])
        if has_inventory:
            items.note_inventory(notes, item_names[step], item_letters[step], item_classes[step])
        elif notes.mode in (book.COMMAND, book.MORE):
            items.note_picked_up(notes, screen[0])
        if not notes.routes_are_current:
            noting.list_monsters(notes, work[0])
            routes.find_routes(notes, flags, work)

        features.read_crop(notes, crops[step])
        features.read_thread(notes, screen[0], values, threads[step])
        features.read_facts(notes, has_inventory, values, facts[step])
        for direction in range(8):
            features.read_direction(notes, direction, values, directions[step, direction])
        features.read_roles(notes.mode, screen, row, column, keys[step])
        features.read_choices(notes, screen, row, column, values, keys[step], choices[step])
        features.read_vain_tries(notes, keys[step])


def mirrored(batch: Arrays, variants: np.ndarray) -> Arrays:
    """Turn or mirror each step's view of the map, and the movement keys with it."""
    symmetries = variants % _SYMMETRIES
    turned = {name: np.empty_like(batch[name]) for name in ("crop", "directions")}
    _turn(batch["crop"], batch["directions"], symmetries, turned["crop"], turned["directions"])
    actions = batch["actions"]
    takes_a_direction = batch["keys"][..., book.DIRECTION_ACTIONS[0]] == features.FIRST_DIRECTION
    steered = takes_a_direction & (actions >= 0) & (actions < len(KEYS))
    return batch | turned | {"actions": np.where(steered, _ACTIONS[symmetries, actions * steered], actions)}


def _symmetries() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each: where each cell of a crop comes from, where each direction does, and what each action becomes."""
    places = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
    cells = np.array([np.rot90(grid, turns) for grid in (places, places.T) for turns in range(4)])
    neighbours = (SIDE // 2 + book.ROW_STEPS, SIDE // 2 + book.COLUMN_STEPS)
    sources = np.array([[places[neighbours].tolist().index(n) for n in grid[neighbours]] for grid in cells])
    actions = np.tile(np.arange(len(KEYS), dtype=np.int16), (_SYMMETRIES, 1))
    for keys in (book.DIRECTION_KEYS, book.DIRECTION_KEYS.upper()):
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
