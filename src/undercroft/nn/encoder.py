"""What a game, or a researcher, supplies to turn observations into vectors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from undercroft.data.schema import Arrays
from undercroft.game import Field


class Reader(ABC):
    """Turns each observation into an encoder's inputs, in the light of the game so far. It has no weights."""

    name: str
    """What it has read of a dataset is cached under this, so a reader that changes needs a new name."""
    state_type: np.dtype[Any]
    """What it remembers of one game. A game begins with all zeros."""
    fields: tuple[Field, ...]
    """What it gives for each step."""
    extra_observations: Sequence[str] = ()
    """Those of the game's `extra_fields` that it reads, besides the observations."""

    @abstractmethod
    def read(
        self, observations: Arrays, previous_actions: np.ndarray, states: np.ndarray, games: np.ndarray
    ) -> Arrays:
        """Take `[steps, ...]` in order. Step i belongs to, and changes, `states[games[i]]`; -1 skips it."""

    def bind(
        self, observations: Arrays, previous_actions: np.ndarray, states: np.ndarray
    ) -> Callable[[], Arrays]:
        """For play: each call reads what these arrays then hold, a row for each game. It may reuse what it returns."""
        return partial(self.read, observations, previous_actions, states, np.arange(len(states)))

    def augment(self, batch: Arrays, variants: np.ndarray, rng: np.random.Generator) -> Arrays:
        """As `Game.augment`, which an encoder with a reader goes without. It may write in `batch`."""
        return batch


class Encoder(nn.Module):
    """Encodes each observation by itself. Memory and the previous action are added after it.

    One of your own may have a `Config`, as an algorithm has. Its constructor is given whichever of `config`, `game`
    and `game_config` it requires.
    """

    width: int
    """The size of the vector that `forward` gives for an observation."""
    scores_actions: bool = False
    """If so, `forward` gives a score for each action after those `width` numbers. A learned multiple of the
    scores is added to every head that has an output for each action."""
    extra_inputs: Sequence[str] = ()
    """Fields that `prepare` is given besides the observations: stored ones, or derived ones such as `returns_to_go`."""
    reader: Reader | None = None
    """If there is one, `prepare` is given its fields in place of the observations."""

    def prepare(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Turn `[steps, ...]` observations into the arrays that `forward` takes.

        In training this runs in the background, so it is the place for work that needs no weights.
        """
        return observations

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        """`[steps, width]`, from what `prepare` returned."""
        raise NotImplementedError

    def initialize(self) -> None:
        """Fill in anything that is saved with the weights. Called for a new run, never for a loaded one."""

    def fit(self, observations: Iterable[Arrays]) -> None:
        """For a new run: measure what it must know of its inputs, such as their means, and keep that in buffers.

        Each item is some steps of the training games or, with no data, of random play. None is read unless asked for.
        """

    def initialize_heads(self, heads: nn.ModuleDict, action_sizes: Sequence[int]) -> None:
        """Called after `initialize`, for a design that also says how the heads should start."""

    def unpenalized(self) -> Collection[nn.Parameter]:
        """Weights that the setting `l2` leaves out."""
        return ()


def extras_read_by(encoder: Encoder) -> list[str]:
    """All that it, or its reader, must be given besides the observations."""
    return list(
        dict.fromkeys((*encoder.extra_inputs, *(encoder.reader.extra_observations if encoder.reader else ())))
    )
