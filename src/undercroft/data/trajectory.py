"""The one form in which experience travels, and whatever gives it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

Array = TypeVar("Array")
Other = TypeVar("Other")


@dataclass(frozen=True)
class Trajectory(Generic[Array]):
    """Rows of consecutive steps. Each array is `[batch, time, ...]`: NumPy's at first, and torch's at the learner."""

    observations: dict[str, Array]
    """All that the network reads. Once its encoder has prepared them, they are `[batch * time, ...]`."""
    actions: Array
    """Negative where one is not known."""
    previous_actions: Array
    """Negative where there is none."""
    rewards: Array
    is_first: Array
    """A row's memory is cleared here: a game's first step, or the first after a jump."""
    is_last: Array
    is_terminal: Array
    """The game really ended here, or in the agent's own play it reached one of the game's `losing_ends`."""
    weights: Array
    """How much each step's loss counts."""
    extras: dict[str, Array] = field(default_factory=dict)
    """Labels, returns to go, and whatever else a loss has asked for."""

    def map(self, change: Callable[[Array], Other]) -> "Trajectory[Other]":
        parts: dict[str, Any] = {}
        for name, part in vars(self).items():
            is_named = isinstance(part, dict)
            parts[name] = {key: change(array) for key, array in part.items()} if is_named else change(part)
        return Trajectory(**parts)

    def __getitem__(self, index: Any) -> "Trajectory[Any]":
        """The same part of every array."""
        return self.map(lambda array: array[index])  # type: ignore[index]

    def arrays(self) -> Iterator[Array]:
        for part in vars(self).values():
            yield from part.values() if isinstance(part, dict) else (part,)


def join_rows(trajectories: Sequence[Trajectory[np.ndarray]]) -> Trajectory[np.ndarray]:
    if len(trajectories) == 1:
        return trajectories[0]
    joined: dict[str, Any] = {}
    for name, first in vars(trajectories[0]).items():
        parts = [getattr(trajectory, name) for trajectory in trajectories]
        if isinstance(first, dict):
            joined[name] = {key: np.concatenate([part[key] for part in parts]) for key in first}
        else:
            joined[name] = np.concatenate(parts)
    return Trajectory(**joined)


class Source(ABC):
    """Gives trajectories without end. A row of one goes on from the same row of the one before."""

    def __iter__(self) -> Self:
        return self

    @abstractmethod
    def __next__(self) -> Trajectory[Any]: ...

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """The position, as plain JSON values."""

    @abstractmethod
    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class SourceWrapper(Source):
    """Changes another source's trajectories. Its position is that source's, with keys of its own added."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def state_dict(self) -> dict[str, Any]:
        return self.source.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.source.load_state_dict(state)

    def close(self) -> None:
        self.source.close()


class Mixture(Source):
    """Fresh games and recorded ones in one batch, the fresh first. An extra that only they have is zero elsewhere."""

    def __init__(self, fresh: Source, recorded: Source) -> None:
        self._fresh = fresh
        self._recorded = recorded

    def __next__(self) -> Trajectory[np.ndarray]:
        fresh, recorded = next(self._fresh), next(self._recorded)
        rows = len(recorded.actions)
        zeros = {
            name: np.zeros((rows, *array.shape[1:]), array.dtype) for name, array in fresh.extras.items()
        }
        return join_rows([fresh, replace(recorded, extras=zeros | recorded.extras)])

    def state_dict(self) -> dict[str, Any]:
        return self._fresh.state_dict() | {"recorded": self._recorded.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._fresh.load_state_dict(state)
        self._recorded.load_state_dict(state["recorded"])

    def close(self) -> None:
        self._fresh.close()
        self._recorded.close()
