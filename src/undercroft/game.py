"""All that the pipeline knows about a game.

A game is a subclass of `Game`, named in the entry point group `undercroft.games`. Importing it must be
light: the methods under "On demand" import torch, or the game itself, only when they are called.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from undercroft.data.replayer import Replayer
from undercroft.data.schema import Field
from undercroft.errors import UndercroftError, require, unknown
from undercroft.system.settings import NoSettings

if TYPE_CHECKING:
    import gymnasium
    import numpy as np

    from undercroft.data.dataset import Dataset
    from undercroft.data.importing import ImportPlan
    from undercroft.data.schema import Arrays
    from undercroft.nn.encoder import Encoder

__all__ = [
    "ActionHead",
    "Field",
    "Game",
    "GameInterruptedError",
    "PlayLimits",
    "PlayerFailedError",
    "QuickstartSizes",
    "ScriptedPlayer",
]

DEFAULT_GAME = "nethack"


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


class QuickstartSizes(NamedTuple):
    """Small enough for `quickstart` to finish in minutes on two cores."""

    demonstrations: int = 100
    demonstration_steps: int | None = None
    minutes: float = 1.5
    episodes: int = 32
    max_steps: int = 4000
    taped_games: int = 100
    """If there are built-in tapes, so many of their games are cloned, as far as `max_steps`."""
    whole_games: bool = False
    """Whether there is time to score whole games. If not, they are truncated at `max_steps`."""


class PlayLimits(NamedTuple):
    seats: int = 32
    """The most games that one worker plays at once."""
    workers: int = 8
    """The most workers, unless the user asks for more. Each holds torch and a network."""
    hang_seconds: float = 120.0


class GameInterruptedError(Exception):
    """An environment raises this when its game was lost through no fault of the player's. It is played again."""


class PlayerFailedError(Exception):
    """A player raises this when it cannot go on. Its game ends there, as `cut`, with the message as the reason."""


class PublishedData(NamedTuple):
    """A task's public dataset, which is one file."""

    repository: str
    """A dataset repository of the Hugging Face Hub, or the URL of a folder of zips."""
    filename: str
    steps: int | None
    bytes: int
    local_copy: Path
    """Where the user may have the file already. It is only ever read."""


class ScriptedPlayer(Protocol):
    """Plays one game. If it has a `close` method, that is called at the end."""

    def act(self, observation: Mapping[str, np.ndarray]) -> Any: ...


class Teacher(NamedTuple):
    """A strong player that is not ours, and that `eval`, `record` and `watch` know by its name."""

    name: str
    observations: tuple[str, ...]
    """All that it looks at, which may be more than an agent does."""
    version: Callable[[], str]
    """It raises if the player is not installed."""
    make_player: Callable[[], ScriptedPlayer]
    hang_seconds: float
    """How long a worker may be silent while it plays."""


class Game(ABC):
    name: str
    fields: tuple[Field, ...]
    """What a recording holds: the observations, then `actions`, `rewards` and `dones`."""
    observations: tuple[str, ...]
    extra_fields: tuple[Field, ...] = ()
    """What a recording can hold besides, if it is asked to."""
    shown: tuple[str, ...] = ()
    """Those observations that the environment is to give beyond `observations`. See `showing`."""
    teacher: Teacher | None = None
    action_heads: tuple[ActionHead, ...]
    """With one head an action is an integer; with several, a vector. Negative means "not known"."""
    action_repeat: int = 1
    """An agent chooses once in this many steps. Recordings have every step."""
    cue: str | None = None
    """An observation whose change makes an agent with the setting `react` choose at once, in the middle of a repeat."""
    action_sets: tuple[str, ...] = ()
    """The names of other forms of the actions. See `with_actions`."""
    action_set: str | None = None
    """Which of them the heads and the repeat describe, if any."""
    presets: Mapping[str, Mapping[str, Any]]
    """By name, and `small` among them: the training settings that differ from the defaults."""
    preset_encoders: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    """Encoders that stand in for one another in a preset, the best first, each with the `extra_fields` that it reads.
    A new run takes the first that its data can feed, and a run that has begun keeps the one that it has."""
    default_task: str
    categories: tuple[str, ...] = ()
    """The groups of tasks that a report also shows apart, in order."""
    Config: type[Any] = NoSettings
    """A frozen dataclass of training settings that only this game has."""
    network_settings: tuple[str, ...] = ()
    """Those of them that shape an encoder, and so come with the weights that a run starts from."""
    metrics: tuple[str, ...] = ()
    """Keys of the environment's `info`, besides `score` and `end`, to keep for each game played."""
    final_metrics: tuple[str, ...] = ()
    """The numbers among `final_results`, whose means an evaluation gives. A record can lack them."""
    clock: str | None = None
    """The metric that is the game's own time, if a step can leave that unchanged."""
    losing_ends: tuple[str, ...] = ("death",)
    """The ends that are the player's own fault. In online training they are terminal, and cost `death_penalty`."""
    critic_observations: tuple[str, ...] = ()
    """What `critic_inputs` reads. A player need not be able to see them."""
    critic_width: int = 0
    """How many numbers it makes of them."""
    online_settings: Mapping[str, Any] = MappingProxyType({})
    """What replaces any preset's settings for an algorithm, such as PPO, that learns from its own play."""
    td_settings: Mapping[str, Any] = MappingProxyType({})
    """The same for one that learns values from the next step, unless the preset has an `action_set` of its own."""
    milestones: tuple[str, ...] = ()
    """What a game can reach, in order. If there are any, `info["milestones"]` lists those reached."""
    PlayConfig: type[Any] = NoSettings
    """A frozen dataclass of the options of `eval` and `record` that only this game has."""

    def __init__(self) -> None:
        self.play, self.observe_every = self.PlayConfig(), 1

    def for_play(self, play: Any, observe_every: int = 1) -> Game:
        """The game with those options. Its player may look only once in `observe_every` steps, and on a `cue`."""
        game = copy.copy(self)
        game.play, game.observe_every = play, observe_every
        return game

    def showing(self, names: Iterable[str]) -> Game:
        """The game whose environments give these observations too."""
        game = copy.copy(self)
        usual = {field.name for field in self.fields}
        game.shown = tuple(name for name in dict.fromkeys((*self.shown, *names)) if name not in usual)
        return game

    def with_actions(self, name: str | None) -> Game:
        """The game whose heads and environments have that form of the actions. Stores always have the usual one."""
        require(not name, f"{self.name} has only one form of its actions. Leave out action_set.")
        return self

    def recorded_fields(self, extras: Iterable[str] = ()) -> tuple[Field, ...]:
        """`fields`, and those of `extra_fields` that are named."""
        names = {name for listed in extras for name in listed.split(",")} - set(self.observations)
        for name in sorted(names - {field.name for field in self.extra_fields}):
            require(bool(self.extra_fields), f"{self.name} has no further observations, such as {name}.")
            raise unknown("observation", name, (field.name for field in self.extra_fields))
        return (*self.fields, *(field for field in self.extra_fields if field.name in names))

    @abstractmethod
    def task(self, name: str) -> str:
        """The standard spelling of a task's name."""

    def reference_score(self, task: str) -> float | None:
        """The score that normalises to 100."""
        return None

    def step_limit(self, task: str) -> int | None:
        """The game's own limit on an episode's steps. A score under a lower limit is not of whole games."""
        return None

    def category(self, task: str) -> str | None:
        return None

    def task_caveat(self, task: str) -> str | None:
        """What every report of the task must say."""
        return None

    @abstractmethod
    def episode_task(self, metadata: Mapping[str, Any]) -> str | None:
        """The task of a stored episode, if known."""

    @abstractmethod
    def episode_results(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """A stored episode's `score`, `metrics`, `milestones` and `cause`, as far as they are known."""

    @abstractmethod
    def episode_metadata(self, task: str, result: Mapping[str, Any]) -> dict[str, Any]:
        """What to store with a game just played: the inverse of the two methods above."""

    def final_results(self, env: Any, result: Mapping[str, Any]) -> dict[str, Any]:
        """What a game's record gains once it has stopped in `env`, such as the `cause` of its end."""
        return {}

    def cause_parts(self, cause: str) -> Sequence[str]:
        """What is worth counting apart in a cause, such as a killer and the state that the player was in."""
        return [cause]

    def count_behaviour(self, actions: np.ndarray) -> dict[str, int]:
        """How often one game's actions `[steps, ...]` did each thing that tells of how it was played."""
        return {}

    def read_clock(self, observations: Mapping[str, np.ndarray]) -> np.ndarray | None:
        """The `clock` at each of some recorded steps. It is negative where they do not show it."""
        return None

    def preset_settings(self, preset: str, encoder: str) -> Mapping[str, Any]:
        """The preset as it is for that encoder."""
        return self.presets[preset]

    def published_data(self) -> dict[str, PublishedData]:
        return {}

    def builtin_tapes(self) -> Path | None:
        """The folder of the tapes that `builtin` names."""
        return None

    def builtin_agents(self) -> Path | None:
        """The folder of the exported policies that `builtin:NAME` names."""
        return None

    def builtin_baselines(self) -> Path | None:
        """The file of results that `report --baselines` draws on."""
        return None

    @property
    def default_data(self) -> tuple[str, ...]:
        """The tasks whose published data is learned from when none is named."""
        return (self.default_task,)

    def preset_data(self, preset: str) -> tuple[str, ...]:
        return self.default_data

    def tasks_to_play(self, asked: Sequence[str], trained: Sequence[str]) -> Sequence[str]:
        return asked or trained

    def play_limits(self) -> PlayLimits:
        return PlayLimits()

    # On demand

    def plan_import(self, source: Path, tasks: Sequence[str]) -> ImportPlan | None:
        """How to import the games of `tasks` (all, if none is named), or None for another game's files."""
        return None

    def require_import_tools(self) -> None:
        """Raise if an import would fail for want of a package. It is asked before a long download."""
        return

    def exporters(self) -> dict[str, Callable[[Dataset, Path], None]]:
        """Writers for the game's own formats, by name. Each is given a path that does not exist yet."""
        return {}

    @abstractmethod
    def make_encoder(self, name: str, config: Any) -> Encoder: ...

    def as_learned(self, dataset: Dataset, config: Any) -> Arrays:
        """What training reads in place of some stored fields, each for all the steps, game after game."""
        return {}

    def step_chances(self, recorded: np.ndarray, config: Any) -> np.ndarray:
        """For each of `[steps, ...]` recorded actions, the chance that training uses its step."""
        return (recorded >= 0).reshape(len(recorded), -1).min(-1)

    def augment(self, batch: Arrays, variants: np.ndarray, rng: np.random.Generator, config: Any) -> Arrays:
        """A training batch `[batch, time, ...]`, changed at random.

        `variants` are random integers `[batch, time]` that change only where a row's memory is cleared.
        """
        return batch

    def critic_inputs(self, observations: Arrays) -> np.ndarray:
        """`[..., critic_width]`, each of about the size of 1. A critic reads them beside the policy's features."""
        raise NotImplementedError

    def rashness(self, observations: Arrays) -> np.ndarray | float:
        """How far the player has run ahead of its strength, by `critic_observations`. Shaping can penalise a rise."""
        return 0.0

    def feasible_rare_actions(self, observations: Mapping[str, np.ndarray]) -> np.ndarray | None:
        """[games, options]: where an agent's probability is worth keeping for the report."""
        return None

    @abstractmethod
    def make_env(self, task: str, max_steps: int | None = None) -> gymnasium.Env[Any, Any]:
        """Its `info` always has `score` and the `metrics`, and on the last step `end`.

        `info["recorded"]`, if it is there, supplies or replaces fields of that step in a recording.
        """

    @abstractmethod
    def env_protocol(self, max_steps: int | None = None, tasks: Sequence[str] = ()) -> dict[str, Any]:
        """The versions and limits that a score depends on."""

    def replayer(self) -> Replayer:
        """What plays its tapes. It raises if a seed does not fix a game."""
        return Replayer(self.make_env)

    def make_demonstrator(self, rng: np.random.Generator, env: Any) -> ScriptedPlayer:
        """A player for the game that `env` has just begun."""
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

    @property
    def action_names(self) -> list[str]:
        """Of every head's options, side by side."""
        several = len(self.action_heads) > 1
        return [f"{head.name}={o}" if several else o for head in self.action_heads for o in head.options]

    def tasks(self, names: str | Sequence[str] | None) -> tuple[str, ...]:
        """Standard names, without repeats, from a list or from text with commas."""
        listed = names if isinstance(names, list | tuple | set) else () if names is None else [names]
        return tuple(dict.fromkeys(self.task(name) for entry in listed for name in str(entry).split(",")))


@cache
def game_names() -> tuple[str, ...]:
    return tuple(sorted(entry_points(group="undercroft.games").names))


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


def game_of_tasks(names: str | Sequence[str] | None) -> Game:
    """The game that the first of them belongs to, or else the default game, whose error will say so."""
    first = names if isinstance(names, str) else next(iter(names), "") if isinstance(names, Iterable) else ""
    return (game_of_task(str(first).split(",")[0]) if first else None) or load_game(DEFAULT_GAME)
