"""The optional parts of a game.

A game offers a part by defining any of its members, and may inherit the part to have their types checked. The code
that needs a part asks for it, as in `Drawing.of(game).draw(observation)`, and gets the defaults for the rest.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from undercroft.config.fields import Settings
from undercroft.errors import UndercroftError, require, unknown
from undercroft.game.base import Field, Game, ScriptedPlayer

if TYPE_CHECKING:
    from undercroft.data.conversion import ImportPlan
    from undercroft.data.dataset import Dataset
    from undercroft.data.replayer import Replayer
    from undercroft.data.schema import Arrays
    from undercroft.play.policy import Policy
    from undercroft.runs.agent import Agent


class Part:
    name: str
    """The game's."""

    @classmethod
    def of(cls, game: Game) -> Self:
        if isinstance(game, cls):
            return game
        part = cls()
        for name in ("name", *vars(cls)):
            if not name.startswith("_") and hasattr(game, name):
                setattr(part, name, getattr(game, name))
        return part


class Benchmark(Part):
    """How the game's tasks are scored and grouped."""

    categories: tuple[str, ...] = ()
    """The groups of tasks that a report also shows apart, in order."""

    def category(self, task: str) -> str | None:
        return None

    def reference_score(self, task: str) -> float | None:
        """The score that normalises to 100."""
        return None

    def reference_scores(self, task: str) -> tuple[float, float] | None:
        """Those that normalise to 0 and to 100, if the first need not be 0."""
        return (0, top) if (top := self.reference_score(task)) else None

    def step_limit(self, task: str) -> int | None:
        """The game's own limit on an episode's steps. A score under a lower limit is not of whole games."""
        return None

    def task_caveat(self, task: str) -> str | None:
        """What every report of the task must say."""
        return None


class Outcomes(Part):
    """What is kept of each game that is played, besides its score."""

    metrics: tuple[str, ...] = ()
    """Keys of the environment's `info`."""
    final_metrics: tuple[str, ...] = ()
    """The numbers among `final_results`, whose means an evaluation gives. A record can lack them."""
    milestones: tuple[str, ...] = ()
    """What a game can reach, in order. If there are any, `info["milestones"]` lists those reached."""
    clock: str | None = None
    """The metric that is the game's own time, if a step can leave that unchanged. PPO discounts by it."""

    def final_results(self, env: Any, result: Mapping[str, Any]) -> dict[str, Any]:
        """What a game's record gains once it has stopped in `env`, such as the `cause` of its end."""
        return {}

    def summarise(self, results: Sequence[Mapping[str, Any]]) -> dict[str, float]:
        """Measures of a whole evaluation that are not means over its games."""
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


class Drawing(Part):
    """Showing a step to a person, for `watch` and for reports."""

    drawn_from: tuple[str, ...] = ()
    """Observations that `draw` reads, and that an environment gives only if they are `shown`."""

    def illustrator(self, dataset: Dataset, index: int) -> Callable[[int], Arrays] | None:
        """For a stored game: from a step to those observations."""
        return None

    def draw(self, observation: Mapping[str, np.ndarray]) -> np.ndarray:
        """An RGB picture `[height, width, 3]`."""
        raise UndercroftError(f"The game {self.name} cannot be drawn as a picture.")

    def draw_text(self, observation: Mapping[str, np.ndarray]) -> list[str]:
        """Lines with ANSI colours."""
        raise UndercroftError(f"The game {self.name} cannot be drawn in a terminal.")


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


class Scripts(Part):
    """Players that need no training, and the quickstart that clones one."""

    teacher: Teacher | None = None

    def make_demonstrator(self, rng: np.random.Generator, env: Any) -> ScriptedPlayer:
        """A player for the game that `env` has just begun."""
        raise UndercroftError(f"The game {self.name} has no scripted demonstrator.")

    def keyboard(self) -> Mapping[bytes, int]:
        """For a person who plays in the terminal: from what a key sends to its action."""
        raise UndercroftError(f"The game {self.name} cannot be played by a person in the terminal.")

    def quickstart_sizes(self) -> QuickstartSizes:
        return QuickstartSizes()


class PublishedData(NamedTuple):
    """A task's public dataset, which is one file."""

    repository: str
    """A dataset repository of the Hugging Face Hub, or the URL of a folder of zips."""
    filename: str
    steps: int | None
    bytes: int
    local_copy: Path
    """Where the user may have the file already. It is only ever read."""


class Catalogue(Part):
    """The data, agents and results that come with the game, or can be downloaded for it."""

    builtin_folder: Path | None = None
    """It may have `tapes/` for `builtin`, `agents/` and `sets/` for `builtin:NAME`, and `baselines.json`."""

    def published_data(self) -> dict[str, PublishedData]:
        return {}

    def preset_data(self, preset: str) -> tuple[str, ...]:
        """The tasks whose published data is learned from when none is named. If none, the default task."""
        return ()


class MinariForm(NamedTuple):
    observation_space: Any
    action_space: Any
    env_spec: Any
    paths: Mapping[str, str]
    """Where each observation lies in an episode's HDF5 group."""
    metadata: Mapping[str, Any]


class Formats(Part):
    """The game's own kinds of recording."""

    def plan_import(self, source: Path, tasks: Sequence[str]) -> ImportPlan | None:
        """How to import the games of `tasks` (all, if none is named), or None for another game's files."""
        return None

    def require_import_tools(self) -> None:
        """Raise if an import would fail for want of a package. It is asked before a long download."""

    def exporters(self) -> dict[str, Callable[[Dataset, Path], None]]:
        """Writers by the names of their formats. Each is given a path that does not exist yet."""
        return {}

    def bot_writers(self) -> dict[str, Callable[[Path, bool], None]]:
        """By the name of a competition: what makes a bot of the folder that an exported policy is in.

        Each is given that file, and whether its code is trusted.
        """
        return {}

    def minari_form(self) -> MinariForm | None:
        """What an export to Minari has, if that is not a dict of the observations."""
        return None


class NativeForms(Part):
    """For a game whose users know its observations and actions in other forms than fields and numbered options."""

    def as_fields(self, observation: Any) -> Mapping[str, Any]:
        """Of one observation in either form, or of a stack of them."""
        return observation

    def check_observations(self, fields: Arrays) -> None:
        """Raise if a value is one that the game cannot show."""

    def native_observation(self, observation: Mapping[str, np.ndarray]) -> Any:
        """For a user's script, which may write in it."""
        return {name: np.array(array) for name, array in observation.items()}

    def native_actions(self, actions: np.ndarray) -> np.ndarray:
        return actions

    def stored_actions(self, native: np.ndarray) -> np.ndarray:
        return native


class Variants(Part):
    """For a game that a `Family` makes, and that its name therefore does not fix."""

    definition: Mapping[str, Any] | None = None
    """The JSON that stores, tapes and runs keep, from which its `family` makes it again."""
    signature: str = ""
    """Equal for games that can use each other's data and agents."""
    variant: str = ""
    """Equal for games of one name that have the same rules."""
    notice: str = ""
    """What a user must be told as training begins."""
    trusts_code: bool = False
    """Whether code that came with the definition may be run."""
    repeats_by_chance: bool = False
    """Whether two episodes without seeds can be the same, so that neither is a double."""


class PlayLimits(NamedTuple):
    num_envs: int = 32
    """The most games that one worker plays at once."""
    workers: int = 8
    """The most workers, unless the user asks for more. Each holds torch and a network."""
    hang_seconds: float = 120.0


class Environments(Part):
    """The ways in which the game's environments can differ. `make_env` reads them from a copy of the game."""

    PlayConfig: type[Any] = Settings
    """A frozen dataclass of the options of `eval` and `record` that only this game has."""
    play: Any = None
    """Their values."""
    extra_fields: tuple[Field, ...] = ()
    """What a recording can hold besides `fields`, if it is asked to."""
    shown: tuple[str, ...] = ()
    """Those of them that the environment is to give."""
    action_repeat: int = 1
    """An agent chooses once in this many steps. Recordings have every step."""
    observe_every: int = 1
    """The player may look only once in this many steps, so the others need not be drawn."""
    action_sets: tuple[str, ...] = ()
    """The names of other forms of the actions, which a setting `action_set` of the game's own can choose."""
    action_set: str | None = None
    """Which of them the heads and the repeat describe, if any."""

    def with_action_set(self, name: str) -> Game:
        """The game whose heads and environments have that form of the actions. Stores always have the usual one."""
        raise UndercroftError(f"{self.name} has only one form of its actions.")

    def tasks_to_play(self, asked: Sequence[str], trained: Sequence[str]) -> Sequence[str]:
        return asked or trained

    def play_limits(self) -> PlayLimits:
        return PlayLimits()

    def replayer(self) -> Replayer | None:
        """What plays its tapes, if stepping an environment will not do. It raises if a seed does not fix a game."""
        return None


class Training(Part):
    """What the game adds to training."""

    Config: type[Any] = Settings
    """A frozen dataclass of training settings that only this game has."""
    network_settings: tuple[str, ...] = ()
    """Those of them that shape the network, and so come with the weights that a run starts from."""
    preset_encoders: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    """The forms of the presets' encoder, the fullest first, each with the `extra_fields` that it reads.
    A preset has the first that the data can feed."""
    td_settings: Mapping[str, Mapping[str, Any]] = MappingProxyType({})
    """By preset: the defaults of an algorithm that learns values from the next step."""
    AgentConfig: type[Any] = Settings
    """A frozen dataclass of the settings of the two types below. Its adjustable fields are settings of play."""

    def agent_type(self) -> type[Agent] | None:
        """A subclass that weighs the steps, or changes the logits, in its own way."""
        return None

    def policy_type(self) -> type[Policy] | None:
        """A subclass that plays in its own way."""
        return None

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


class OnlineTraining(Part):
    """What the game adds to learning from play."""

    online_settings: Mapping[str, Any] = MappingProxyType({})
    """The defaults of an on-policy algorithm, such as PPO."""
    losing_ends: tuple[str, ...] = ("death",)
    """The ends that are the player's own fault. They are terminal, and cost `death_penalty`."""
    critic_observations: tuple[str, ...] = ()
    """What `critic_inputs` reads. A player need not be able to see them."""
    critic_width: int = 0
    """How many numbers it makes of them."""

    def critic_inputs(self, observations: Arrays) -> np.ndarray:
        """`[..., critic_width]`, each of about the size of 1. A critic reads them beside the policy's features."""
        raise NotImplementedError

    def rashness(self, observations: Arrays) -> np.ndarray | float:
        """How far the player has run ahead of its strength, by `critic_observations`. Shaping can penalise a rise."""
        return 0.0


def normalized(score: float, references: Sequence[float] | None) -> float | None:
    return 100 * (score - references[0]) / (references[1] - references[0]) if references else None


def varied(game: Game, **changes: Any) -> Game:
    """A copy of the game, with other values for some members of `Environments`."""
    game = copy.copy(game)
    vars(game).update(changes)
    return game


def showing(game: Game, names: Iterable[str]) -> Game:
    """The game whose environments give these observations too."""
    usual = {field.name for field in game.fields}
    wanted = dict.fromkeys((*Environments.of(game).shown, *names))
    return varied(game, shown=tuple(name for name in wanted if name not in usual))


def with_actions(game: Game, action_set: str | None) -> Game:
    return Environments.of(game).with_action_set(action_set) if action_set else game


def extra_names(game: Game) -> list[str]:
    return [field.name for field in Environments.of(game).extra_fields]


def recorded_fields(game: Game, extras: Iterable[str] = ()) -> tuple[Field, ...]:
    """`fields`, and those of `extra_fields` that are named."""
    offered = Environments.of(game).extra_fields
    names = {name for listed in extras for name in listed.split(",")} - set(game.observations)
    for name in sorted(names.difference(extra_names(game))):
        require(bool(offered), f"{game.name} has no further observations, such as {name}.")
        raise unknown("observation", name, extra_names(game))
    return (*game.fields, *(field for field in offered if field.name in names))


def builtin_files(game: Game, pattern: str) -> list[Path]:
    folder = Catalogue.of(game).builtin_folder
    return sorted(folder.glob(pattern)) if folder else []


def default_data(game: Game, preset: str) -> tuple[str, ...]:
    return Catalogue.of(game).preset_data(preset) or (game.default_task,)


def lowered_limit(
    game: Game, protocol: Mapping[str, Any], episodes: Iterable[Mapping[str, Any]]
) -> int | None:
    """The protocol's limit on steps, if it is below the game's own."""
    limit = protocol.get("max_steps")
    if not isinstance(limit, int):
        return None
    own_limits = [Benchmark.of(game).step_limit(task) for task in {episode["task"] for episode in episodes}]
    return limit if any(own is None or limit < own for own in own_limits) else None
