"""Whether a store holds what its game should. Its checksums say only that it is as it was written."""

import numpy as np

from undercroft.data.dataset import Dataset
from undercroft.data.store import Store
from undercroft.errors import DamagedError, UndercroftError
from undercroft.game import Game, load_game


def checked_game(store: Store | Dataset) -> Game:
    game = load_game(store.game)
    require_fields(store, game)
    return game


def require_fields(store: Store | Dataset, game: Game) -> None:
    for field in game.fields:
        found = store.fields.get(field.name)
        if found is None or (found.dtype, found.shape) != (field.dtype, field.shape):
            raise UndercroftError(f"{store.path} has no {field.name} of {field.dtype} {field.shape}.")


def require_actions(actions: np.ndarray, game: Game, source: object) -> None:
    """A negative one is merely unknown."""
    if (actions >= game.action_sizes).any():
        raise DamagedError(f"{source} has actions that {game.name} does not have.")
