"""Reading games step by step into the notebook encoder's inputs."""

import numpy as np

from undercroft.data.schema import Arrays
from undercroft.game import Field
from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook import describing
from undercroft.nethack.encoders.notebook.describing import SIDE
from undercroft.nethack.encoders.notebook.keys import read_keys
from undercroft.nethack.encoders.notebook.mirroring import mirrored
from undercroft.nethack.encoders.notebook.noting import note
from undercroft.nethack.encoders.notebook.routes import find_routes
from undercroft.nethack.fields import COLUMNS, ROWS
from undercroft.nethack.keys import KEYS
from undercroft.nn.encoder import Reader
from undercroft.system.compiling import njit

_WITHHELD_SHARE = 0.02


class NotebookReader(Reader):
    name = "notebook-4"
    state_type = b.BOOK
    fields = (
        Field("crop", "int16", (SIDE * SIDE,)),
        Field("thread", "int16", (describing.THREAD,)),
        Field("facts", "int16", (describing.FACTS,)),
        Field("directions", "int16", (8, describing.DIRECTION_FACTS)),
        Field("keys", "int16", (len(KEYS),)),
    )

    def __init__(self, mirror: bool) -> None:
        self._mirror = mirror

    def read(
        self, observations: Arrays, previous_actions: np.ndarray, states: np.ndarray, games: np.ndarray
    ) -> Arrays:
        screens = terminals(observations, previous_actions, len(games))
        out = {field.name: np.full((len(games), *field.shape), -1, field.dtype) for field in self.fields}
        _read(states, games, *screens, *out.values())
        return out

    def augment(self, batch: Arrays, variants: np.ndarray, rng: np.random.Generator) -> Arrays:
        """Withhold a few steps' situations. Turn or mirror the map, and the movement keys with it."""
        for step in map(tuple, np.argwhere(rng.random(variants.shape) < _WITHHELD_SHARE)):
            _withhold(batch["thread"][step], batch["facts"][step])
        return mirrored(batch, variants) if self._mirror else batch


def terminals(observations: Arrays, previous_actions: np.ndarray, steps: int) -> tuple[np.ndarray, ...]:
    """The characters, colours, cursors and previous actions. Compiled code checks no shapes, so this does."""
    chars, colors = observations["tty_chars"], observations["tty_colors"]
    if not chars.shape == colors.shape == (steps, ROWS, COLUMNS) or previous_actions.shape != (steps,):
        raise ValueError(f"Terminals must be {steps} of {ROWS} x {COLUMNS}, not {chars.shape}.")
    return chars, colors, observations["tty_cursor"].reshape(steps, 2), previous_actions.astype(np.int64)


@njit(cache=True, nogil=True, _nrt=False)
def _withhold(thread: np.ndarray, facts: np.ndarray) -> None:
    """Leave only the map and the kind of prompt.

    A situation that the data never had can hold an agent in a loop. Training withholds at random, so the network
    knows what recorded players do when so little is known, and that is varied enough to lead out.
    """
    for place in range(len(thread)):
        thread[place] = -1
    for place in range(len(facts)):
        if place != describing.MODE_FACT:
            facts[place] = -1


@njit(cache=True, nogil=True)
def _read(
    books: np.ndarray,
    games: np.ndarray,
    chars: np.ndarray,
    colors: np.ndarray,
    cursors: np.ndarray,
    actions: np.ndarray,
    crop: np.ndarray,
    thread: np.ndarray,
    facts: np.ndarray,
    directions: np.ndarray,
    keys: np.ndarray,
) -> None:
    flags, work = np.empty((2, b.CELLS), np.uint8), np.empty((3, b.CELLS), np.uint16)
    for step, game in enumerate(games):
        if game < 0:
            continue
        book = books[game]
        row, column = min(max(cursors[step, 0], 0), ROWS - 1), min(max(cursors[step, 1], 0), COLUMNS - 1)
        note(book, chars[step], colors[step], row, column, actions[step])
        if not book.routed:
            find_routes(book, flags, work)
        describing.crop(book, crop[step])
        describing.read_thread(book, chars[step, 0], thread[step])
        describing.read_facts(book, facts[step])
        for direction in range(8):
            describing.read_direction(book, direction, directions[step, direction])
        read_keys(book.mode, chars[step], row, column, keys[step])
        if describing.is_going_in_circles(book):
            _withhold(thread[step], facts[step])
