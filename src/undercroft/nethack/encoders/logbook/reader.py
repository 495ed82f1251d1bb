"""Reading games step by step into the logbook encoder's inputs."""

import numpy as np

from undercroft.data.schema import Arrays
from undercroft.game import Field
from undercroft.nethack.encoders.logbook import book as log
from undercroft.nethack.encoders.logbook import describing, keys
from undercroft.nethack.encoders.logbook.items import note_inventory, note_picked_up
from undercroft.nethack.encoders.logbook.monsters import take_census
from undercroft.nethack.encoders.logbook.noting import note
from undercroft.nethack.encoders.logbook.routes import find_routes
from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook.describing import SIDE, crop
from undercroft.nethack.encoders.notebook.keys import DIRECTION_ACTIONS
from undercroft.nethack.encoders.notebook.mirroring import mirrored
from undercroft.nethack.encoders.notebook.reader import terminals
from undercroft.nethack.fields import COLUMNS, INVENTORY, ROWS
from undercroft.nethack.keys import KEYS
from undercroft.nn.encoder import Reader
from undercroft.system.compiling import njit

NAMES = {True: "logbook-1", False: "logbook-tty-1"}
"""By whether it reads the inventory."""
_WITHOUT_TRIES = (1 << keys.TRIES_SHIFT) - 1


class LogbookReader(Reader):
    state_type = log.BOOK
    fields = (
        Field("crop", "int16", (SIDE * SIDE,)),
        Field("thread", "int16", (describing.THREAD,)),
        Field("facts", "int16", (describing.FACTS,)),
        Field("directions", "int16", (8, describing.DIRECTION_FACTS)),
        Field("keys", "int16", (len(KEYS),)),
        Field("choices", "int16", (keys.CHOICES, keys.CHOICE_FACTS)),
    )

    def __init__(self, mirror: bool, inventory: bool) -> None:
        self.name = NAMES[inventory]
        self.extra_observations = INVENTORY if inventory else ()
        self._mirror = mirror

    def read(
        self, observations: Arrays, previous_actions: np.ndarray, states: np.ndarray, games: np.ndarray
    ) -> Arrays:
        steps = len(games)
        screens = terminals(observations, previous_actions, steps)
        out = {field.name: np.full((steps, *field.shape), -1, field.dtype) for field in self.fields}
        _read(states, games, *screens, *self._inventories(observations, steps), *out.values())
        return out

    def _inventories(self, observations: Arrays, steps: int) -> list[np.ndarray]:
        if not self.extra_observations:
            return [np.empty((steps, 0, 0), np.uint8), *np.empty((2, steps, 0), np.uint8)]
        names, letters, classes = (np.ascontiguousarray(observations[name], np.uint8) for name in INVENTORY)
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
        codes[..., DIRECTION_ACTIONS] &= _WITHOUT_TRIES  # they would belong to other directions
        return mirrored(batch, variants)


@njit(cache=True, nogil=True)
def _read(
    books: np.ndarray,
    games: np.ndarray,
    chars: np.ndarray,
    colors: np.ndarray,
    cursors: np.ndarray,
    actions: np.ndarray,
    item_names: np.ndarray,
    item_letters: np.ndarray,
    item_classes: np.ndarray,
    crops: np.ndarray,
    thread: np.ndarray,
    facts: np.ndarray,
    directions: np.ndarray,
    codes: np.ndarray,
    choices: np.ndarray,
) -> None:
    flags = np.empty((2, b.CELLS), np.uint8)
    work = np.empty((3, b.CELLS), np.uint16)
    item = np.empty(log.ITEM_FACTS, np.int16)
    has_inventory = item_letters.shape[1] > 0
    for step, game in enumerate(games):
        if game < 0:
            continue
        book = books[game]
        row = min(max(cursors[step, 0], 0), ROWS - 1)
        column = min(max(cursors[step, 1], 0), COLUMNS - 1)
        note(book, chars[step], colors[step], row, column, actions[step])
        if has_inventory:
            note_inventory(book, item_names[step], item_letters[step], item_classes[step])
        elif book.mode in (b.COMMAND, b.MORE):
            note_picked_up(book, chars[step, 0])
        if not book.routed:
            take_census(book, work[0])
            find_routes(book, flags, work)
        crop(book, crops[step])
        describing.read_thread(book, chars[step, 0], thread[step])
        describing.read_facts(book, has_inventory, facts[step])
        for direction in range(8):
            describing.read_direction(book, direction, directions[step, direction])
        keys.read_keys(book, chars[step], row, column, codes[step], choices[step], item)
