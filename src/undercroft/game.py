"""All that the pipeline knows about a game.

A game is a subclass of `Game`, named in the entry point group `undercroft.games`. Importing it must be
light: the methods under "On demand" import torch, or the game itself, only when they are called.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from undercroft.errors import UndercroftError, unknown
from undercroft.system.settings import NoSettings

if TYPE_CHECKING:
    import gymnasium
    import numpy as np

    from undercroft.data.dataset import Dataset
    from undercroft.data.importing import ImportPlan
    from undercroft.data.schema import Field
    from undercroft.nn.encoder import Encoder

DEFAULT_GAME = "nethack"


class ActionHead(NamedTuple):
    """One discrete choice that the agent makes at every step."""

    name: str
    options: Sequence[str]


class QuickstartSizes(NamedTuple):
    """Small enough for `quickstart` to finish in minutes on two cores."""

    demonstrations: int = 100
    minutes: float = 1.5
    episodes: int = 32
    max_steps: int = 4000


class PublishedData(NamedTuple):
    """A task's public dataset: one file in a dataset repository of the Hugging Face Hub."""

    repository: str
    filename: str
    steps: int
    bytes: int
    local_copy: Path
    """Where the user may have the file already. It is only ever read."""


class ScriptedPlayer(Protocol):
    """Plays one game."""

    def act(self, observation: Mapping[str, np.ndarray]) -> Any: ...


class Game(ABC):
    name: str
    fields: tuple[Field, ...]
    """What a recording holds: the observations, then `actions`, `rewards` and `dones`."""
    observations: tuple[str, ...]
    action_heads: tuple[ActionHead, ...]
    """With one head an action is an integer; with several, a vector. Negative means "not known"."""
    default_task: str
    categories: tuple[str, ...] = ()
    """The groups of tasks that a report also shows apart, in order."""
    Config: type[Any] = NoSettings
    """A frozen dataclass of training settings that only this game has."""
    metrics: tuple[str, ...] = ()
    """Keys of the environment's `info`, besides `score` and `end`, to keep for each game played."""

    @abstractmethod
    def task(self, name: str) -> str:
        """The standard spelling of a task's name."""

    def reference_score(self, task: str) -> float | None:
        """The score that normalises to 100."""
        return None

    def category(self, task: str) -> str | None:
        return None

    @abstractmethod
    def episode_task(self, metadata: Mapping[str, Any]) -> str | None:
        """The task of a stored episode, if known."""

    @abstractmethod
    def episode_results(self, metadata: Mapping[str, Any]) -> dict[str, float]:
        """A stored episode's `score` and `metrics`, as far as they are known."""

    @abstractmethod
    def episode_metadata(self, task: str, result: Mapping[str, Any]) -> dict[str, Any]:
        """What to store with a game just played: the inverse of the two methods above."""

    def published_data(self) -> dict[str, PublishedData]:
        return {}

    # On demand

    def plan_import(self, source: Path, tasks: Sequence[str]) -> ImportPlan | None:
        """How to import the games of `tasks` (all, if none is named), or None for another game's files."""
        return None

    def exporters(self) -> dict[str, Callable[[Dataset, Path], None]]:
        """Writers for the game's own formats, by name. Each is given a path that does not exist yet."""
        return {}

    @abstractmethod
    def preset(self, name: str, algorithm: str) -> dict[str, Any]:
        """Training settings that differ from the defaults."""

    @abstractmethod
    def make_encoder(self, name: str, config: Any) -> Encoder: ...

    @abstractmethod
    def make_env(self, task: str, max_steps: int | None = None) -> gymnasium.Env[Any, Any]:
        """Its `info` always has `score` and the `metrics`, and on the last step `end`."""

    @abstractmethod
    def env_protocol(self, max_steps: int | None = None) -> dict[str, Any]:
        """The versions and limits that a score depends on."""

    def make_demonstrator(self, rng: np.random.Generator) -> ScriptedPlayer:
        raise UndercroftError(f"The game {self.name} has no scripted demonstrator.")

    def draw(self, observation: Mapping[str, np.ndarray]) -> np.ndarray:
        """An RGB picture `[height, width, 3]`, for films."""
        raise UndercroftError(f"The game {self.name} cannot be drawn as a picture.")

    def draw_text(self, observation: Mapping[str, np.ndarray]) -> list[str]:
        """Lines with ANSI colours, for the terminal."""
        raise UndercroftError(f"The game {self.name} cannot be drawn in a terminal.")

    def quickstart_sizes(self) -> QuickstartSizes:
        return QuickstartSizes()

    @property
    def action_sizes(self) -> tuple[int, ...]:
        return tuple(len(head.options) for head in self.action_heads)

    def tasks(self, names: str | Sequence[str] | None) -> tuple[str, ...]:
        """Standard names, without repeats, from a list or from text with commas."""
        listed = names if isinstance(names, list | tuple | set) else () if names is None else [names]
        return tuple(dict.fromkeys(self.task(name) for entry in listed for name in str(entry).split(",")))


def game_names() -> list[str]:
    return sorted(entry_points(group="undercroft.games").names)


@cache
def load_game(name: str) -> Game:
    for entry in entry_points(group="undercroft.games", name=name):
        return entry.load()()
    raise unknown("game", name, game_names())


@cache
def game_of_task(task: str) -> Game | None:
    for game in map(load_game, game_names()):
        with suppress(UndercroftError):
            game.task(task)
            return game
    return None
