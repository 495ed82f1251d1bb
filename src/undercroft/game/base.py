"""What every game must have.

Importing a game must be light, so it imports torch and its engine inside the methods that need them.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from undercroft.errors import UndercroftError

if TYPE_CHECKING:
    import gymnasium

    from undercroft.data.conversion import ImportPlan
    from undercroft.nn.encoder import Encoder


@dataclass(frozen=True)
class Field:
    """One array that every step of a store has."""

    name: str
    dtype: str
    shape: tuple[int, ...] = ()
    codec: str = "plain"
    section: str | None = None
    """Fields that name the same section are packed together, which pays when they change together."""

    @property
    def step_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize * math.prod(self.shape)

    def empty(self, steps: int) -> np.ndarray:
        return np.empty((steps, *self.shape), self.dtype)


class ActionHead(NamedTuple):
    """One discrete choice that the agent makes at every step."""

    name: str
    options: Sequence[str]
    repeats: bool = True
    """Whether the choice lasts for all of a game's `action_repeat` steps. If not, the first option follows it."""
    masked: Sequence[str] = ()
    """Options that an agent's play replaces by the first."""
    once: Sequence[str] = ()
    """Options that the first follows, even though the head `repeats`."""


class GameInterruptedError(UndercroftError):
    """An environment raises this when its game was lost through no fault of the player's. It is played again."""


class PlayerFailedError(Exception):
    """A player raises this when it cannot go on. Its game is truncated there, with the message as the reason."""


class ScriptedPlayer(Protocol):
    """Plays one game. If it has a `close` method, that is called at the end.

    If it has `follow(observation, action)`, that is shown each step that came before it took a game over.
    """

    def act(self, observation: Mapping[str, np.ndarray]) -> Any: ...


class Game(ABC):
    """A subclass is named in the entry point group `undercroft.games`. All else that it offers is an optional part."""

    name: str
    default_task: str
    fields: tuple[Field, ...]
    """What a recording holds: the observations, then `actions`, `rewards` and `dones`."""
    observations: tuple[str, ...]
    action_heads: tuple[ActionHead, ...]
    """With one head an action is an integer; with several, a vector. Negative means "not known"."""
    presets: Mapping[str, Mapping[str, Any]]
    """By name, and `small` among them: the training settings that differ from the defaults."""

    @abstractmethod
    def task(self, name: str) -> str:
        """The standard spelling of a task's name."""

    @abstractmethod
    def episode_metadata(self, task: str, result: Mapping[str, Any]) -> dict[str, Any]:
        """What to store with a game just played."""

    @abstractmethod
    def episode_task(self, metadata: Mapping[str, Any]) -> str | None:
        """The task of a stored episode, if known."""

    @abstractmethod
    def episode_results(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """A stored episode's `score`, metrics, `milestones` and `cause`, as far as they are known."""

    @abstractmethod
    def make_encoder(self, name: str, config: Any) -> Encoder:
        """The network's first part. `config` holds the game's own training settings."""

    @abstractmethod
    def make_env(self, task: str, max_steps: int | None = None) -> gymnasium.Env[Any, Any]:
        """Its `info` always has `score` and the metrics, and on the last step `end`.

        `info["recorded"]`, if it is there, supplies or replaces fields of that step in a recording.
        """

    @abstractmethod
    def env_protocol(self, max_steps: int | None = None, tasks: Sequence[str] = ()) -> dict[str, Any]:
        """The versions and limits that a score depends on."""

    @property
    def action_sizes(self) -> tuple[int, ...]:
        return tuple(len(head.options) for head in self.action_heads)


def action_names(game: Game) -> list[str]:
    """Of every head's options, side by side."""
    several = len(game.action_heads) > 1
    return [f"{head.name}={o}" if several else o for head in game.action_heads for o in head.options]


def task_names(game: Game, names: str | Sequence[str] | None) -> tuple[str, ...]:
    """Standard names, without repeats, from a list or from text with commas."""
    listed = names if isinstance(names, list | tuple | set) else () if names is None else [names]
    return tuple(dict.fromkeys(game.task(name) for entry in listed for name in str(entry).split(",")))


class StepInfo(OrderedDict[str, Any]):
    """An ordinary mapping, with the same keys at reset and at every step. A game's last step adds `end`.

    Minari refuses a plain dict that gains a key. It keeps a subclass whole until the episode is over, and then
    stores OrderedDicts by the keys of the first.
    """

    def __repr__(self) -> str:
        return repr(dict(self))


class Family(ABC):
    """Makes the games that are not installed one by one. It is named in the entry point group `undercroft.families`."""

    named_games: Mapping[str, Callable[[], Game]]
    """Those that need no definition, and so count as installed."""

    @abstractmethod
    def make(self, choice: Any, options: Mapping[str, Any], like: Game | None) -> Game:
        """The game that a user has named. `like` is that of their data or run, which a `choice` of None means."""

    @abstractmethod
    def restore(self, name: str, definition: Mapping[str, Any]) -> Game:
        """From a file, which may be a stranger's. Nothing is run."""

    @abstractmethod
    def locate(self, source: Path) -> Path | None:
        """The data that a path which does not exist is the id of."""

    @abstractmethod
    def plan_import(self, source: Path) -> tuple[Game, ImportPlan] | None:
        """For data that says what its game is."""
