"""A Gymnasium environment, as the pipeline sees it. Its one task has its name."""

from __future__ import annotations

import copy
import itertools
import math
import shutil
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from importlib import metadata
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

from undercroft.config.fields import Settings
from undercroft.data.schema import Arrays, numbers_in
from undercroft.data.seed_tables import is_seed
from undercroft.data.tape import MAX_HEADS
from undercroft.errors import UndercroftError, require, unknown
from undercroft.game import (
    ActionHead,
    Benchmark,
    Drawing,
    Environments,
    Formats,
    Game,
    NativeForms,
    OnlineTraining,
    Training,
    Variants,
)
from undercroft.game.parts import MinariForm, varied
from undercroft.gym import envs
from undercroft.gym.envs import Env, Observation, PlayedEnv, Recipe, explained
from undercroft.gym.spaces import PICTURE, Description, Spaces, as_space, describe

if TYPE_CHECKING:
    from undercroft.data.dataset import Dataset
    from undercroft.nn.encoder import Encoder

UNNAMED = "unnamed"
"""The name of a game whose environment is not known."""
UNLIMITED_STEPS = 108_000
"""The limit for an environment that states none. It is Atari's half hour of frames."""
_MOST_JOINT_ACTIONS = 4096
_TRIAL_STEPS = 64
_PICTURE_WIDTH = 512
_CAPTION_LINES = 4

SMALL = {
    "encoder": "spaces",
    "core": "none",
    "use_prev_action": False,
    "rnn_hidden_dim": 128,
    "batch_size": 32,
    "seq_len": 16,
    "start": "random",
    "learning_rate": 1e-3,
    "schedule": "linear",
    "update_steps": 10_000,
    "greedy": True,
    "num_heads": 32,
    "eval_episodes": 20,
    "checkpoint_every": 5000,
}
# Normalised rewards leave advantages too small to matter. With a larger alpha, CQL learns to put off the goal.
TD_SETTINGS = {
    "gamma": 0.99,
    "tau": 0.02,
    "jump_chance": 0.02,
    "normalize_rewards": False,
    "alpha": 0.1,
    "temperature": 3.0,
}
ONLINE_SETTINGS = {
    "batch_size": 32,
    "seq_len": 32,
    "learning_rate": 1e-3,
    "update_epochs": 4,
    "entropy_bonus": 0.01,
    "critic_learning_rate": 3e-3,
    "eval_every": 1000,
}


@dataclass(frozen=True)
class GymConfig(Settings):
    """The encoder of a Gymnasium environment, and the form of its actions."""

    encoder_dim: Annotated[int, Field(gt=0, le=16_384)] = 256
    """The width of the encoder's layers."""
    encoder_layers: Annotated[int, Field(gt=0, le=16)] = 2
    """Their number, after any convolutions."""
    action_set: Literal["joint"] | None = None
    """joint has one action for each combination of a MultiDiscrete or MultiBinary space, as Q-learning needs."""


class Definition(BaseModel):
    """All that is stored of the game. Reading data, training offline and reporting need no environment."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    family: Literal["gym"] = "gym"
    recipe: Recipe
    observation_space: Description
    action_space: Description
    reference_scores: tuple[float, float] | None = None
    """Those that normalise to 0 and to 100."""

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        observation_space: Any,
        action_space: Any,
        scores: tuple[float, float] | None = None,
    ) -> Definition:
        for space in (observation_space, action_space):
            require(isinstance(space, gymnasium.Space), f"{space!r} is not a Gymnasium space.")
        return cls(
            recipe=recipe,
            observation_space=describe(observation_space),
            action_space=describe(action_space),
            reference_scores=scores,
        )


class GymGame(
    Game, Benchmark, Drawing, Environments, Formats, NativeForms, OnlineTraining, Training, Variants
):
    Config = GymConfig
    network_settings = ("encoder_dim", "encoder_layers", "action_set")
    presets = {"small": SMALL}  # noqa: RUF012
    online_settings = ONLINE_SETTINGS
    losing_ends = ()
    action_sets = ("joint",)
    drawn_from: tuple[str, ...] = (PICTURE,)
    repeats_by_chance = True

    def __init__(self, name: str, defined: Definition) -> None:
        self.name = self.default_task = name
        self.defined = defined
        self.definition = defined.model_dump(mode="json")
        self.recipe = defined.recipe
        self.spaces = Spaces(name, defined.observation_space, defined.action_space)
        self.fields = self.spaces.fields
        self.observations = tuple(leaf.name for leaf in self.spaces.leaves)
        self.action_heads = self.spaces.heads
        self.signature = self.spaces.signature
        changes = self.recipe.changes() | {"limit": str(self.recipe.step_limit)}
        self.variant = ", ".join(f"{kind} {text}" for kind, text in changes.items())
        self.trusts_code = self.recipe.has_consent()
        self.td_settings = {
            "small": TD_SETTINGS | ({"action_set": "joint"} if len(self.action_heads) > 1 else {})
        }
        if text := ", ".join(self.spaces.text):
            self.notice = f"The agent does not see the text of {name}: {text}."
        self._findings: dict[str, Any] = {}
        """What takes an environment to find out. Copies of the game share it."""
        spec = gymnasium.registry.get(self.recipe.id or "")
        self._pickled_spec = None
        if spec and (callable(spec.entry_point) or not self.recipe.module):  # no worker may register it
            with suppress(Exception):
                if str(spec.entry_point).startswith("__main__:"):
                    spec = replace(spec, entry_point=cast(Any, load_env_creator(str(spec.entry_point))))
                self._pickled_spec = cloudpickle.dumps(spec)

    def __repr__(self) -> str:
        return f"{self.name} ({self.variant})"

    def task(self, name: str) -> str:
        if name != self.name:
            raise unknown("task", name, [self.name])
        return name

    def tasks_to_play(self, asked: Sequence[str], trained: Sequence[str]) -> Sequence[str]:
        return [self.name]

    def episode_task(self, metadata: Mapping[str, Any]) -> str | None:
        return self.name

    def episode_metadata(self, task: str, result: Mapping[str, Any]) -> dict[str, Any]:
        return {"score": result["score"]}

    def episode_results(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        return dict(numbers_in(metadata, {"score": "score"}))

    def reference_scores(self, task: str) -> tuple[float, float] | None:
        return self.defined.reference_scores

    def step_limit(self, task: str) -> int:
        return self.recipe.step_limit or UNLIMITED_STEPS

    def make_encoder(self, name: str, config: Any) -> Encoder:
        from undercroft.gym.encoder import SpaceEncoder

        if name != "spaces":
            raise unknown("encoder", name, ["spaces"])
        return SpaceEncoder(self.spaces.leaves, config.encoder_dim, config.encoder_layers)

    # The environment

    def make_env(self, task: str, max_steps: int | None = None) -> PlayedEnv:
        renders = PICTURE in self.shown
        env = self._make_native(renders)
        return PlayedEnv(
            env, self.spaces, self._limit(max_steps), joint=bool(self.action_set), renders=renders
        )

    def env_protocol(self, max_steps: int | None = None, tasks: Sequence[str] = ()) -> dict[str, Any]:
        if "environment" not in self._findings:
            with closing(self._make_native(renders=False)) as env:
                spaces = Spaces(self.name, describe(env.observation_space), describe(env.action_space))
                require(
                    spaces.signature == self.signature,
                    f"{self.name} has other spaces here than it was stored with: {env.observation_space} and "
                    f"{env.action_space}. If it was wrapped, make it in a file, by --game FILE.py.",
                )
                self._findings["environment"] = _package_of(env)
        limit = self._limit(max_steps)
        return {"environment": self._findings["environment"], **self.recipe.changes(), "max_steps": limit}

    def replayer(self) -> None:
        """A tape of an environment that its seed does not fix could never be read, so that is tried first."""
        require(len(self.spaces.sizes) <= MAX_HEADS, f"A tape's actions have at most {MAX_HEADS} parts.")
        if "is_fixed" not in self._findings:
            with closing(varied(self, shown=(), action_set=None).make_env(self.name)) as env:
                first, _, again = (_trial(env, seed, self.spaces.sizes) for seed in (0, 1, 0))
            self._findings["is_fixed"] = first == again
        require(
            self._findings["is_fixed"], f"A seed does not fix a game of {self.name}, so it cannot be taped."
        )

    def _limit(self, max_steps: int | None) -> int:
        own = self.step_limit(self.name)
        return min(own, max_steps or own)

    def _make_native(self, renders: bool) -> Env:
        recipe = self.recipe
        require(
            bool(recipe.id or recipe.code),
            "The data does not say what its environment is. Name one by --game.",
        )
        if not self.trusts_code:
            place = recipe.code.runnable() if recipe.code else recipe.doubtful()[0]
            raise UndercroftError(
                f"{self.name} is made by code that has not been run here, in {place}. Read it, and then name it by "
                "--game, or add --trust-code."
            )
        with explained(f"Making {self.name}"):
            registered = cloudpickle.loads(self._pickled_spec) if self._pickled_spec else None
            return envs.make_env(recipe, registered, renders=renders)

    # Its own forms of observations and actions

    def as_fields(self, observation: Any) -> Mapping[str, Any]:
        return self.spaces.as_fields(observation)

    def check_observations(self, fields: Arrays) -> None:
        self.spaces.check(fields)

    def native_observation(self, observation: Mapping[str, np.ndarray]) -> Any:
        assert isinstance(observation, Observation)
        return copy.deepcopy(observation.native)

    def native_actions(self, actions: np.ndarray) -> np.ndarray:
        by_head = np.stack(np.unravel_index(actions, self.spaces.sizes), -1) if self.action_set else actions
        return self.spaces.native_actions(by_head)

    def stored_actions(self, native: np.ndarray) -> np.ndarray:
        return self.spaces.stored_actions(native)

    def with_action_set(self, name: str) -> Game:
        if name not in self.action_sets:
            raise unknown("action set", name, self.action_sets)
        if len(self.action_heads) == 1:
            return self
        count = math.prod(self.spaces.sizes)
        require(
            count <= _MOST_JOINT_ACTIONS,
            f"{self.name} has {count:,} combinations of actions, and one head can have {_MOST_JOINT_ACTIONS:,}. "
            "Use bc or ppo, which choose each part separately.",
        )
        options = tuple(map(",".join, itertools.product(*(head.options for head in self.action_heads))))
        return varied(self, action_set=name, action_heads=(ActionHead("action", options),))

    def as_learned(self, dataset: Dataset, config: Any) -> Arrays:
        if not self.action_set:
            return {}
        actions = np.concatenate([episode["actions"] for episode in dataset])
        joint = np.ravel_multi_index(tuple(actions.T), self.spaces.sizes, mode="clip")
        return {"actions": np.where(actions.min(1) < 0, -1, joint)}

    def minari_form(self) -> MinariForm | None:
        paths = {}
        for leaf in self.spaces.leaves:
            space, steps = self.defined.observation_space, ["observations"]
            for key in leaf.path:  # text is left out, so the places in a tuple can move
                before = space["spaces"][:key] if isinstance(key, int) else None
                steps.append(
                    str(key) if before is None else f"_index_{sum(p['type'] != 'Text' for p in before)}"
                )
                space = space["spaces"][key]
            paths[leaf.name] = "/".join(steps)
        scores = dict(
            zip(("ref_min_score", "ref_max_score"), self.defined.reference_scores or (), strict=False)
        )
        observation_space, action_space = map(
            as_space, (self.defined.observation_space, self.defined.action_space)
        )
        return MinariForm(observation_space, action_space, self.recipe.as_spec(), paths, scores)

    # Pictures

    def illustrator(self, dataset: Dataset, index: int) -> Callable[[int], Arrays] | None:
        try:
            return _Illustrator(self, dataset, index)
        except UndercroftError as error:
            if self._own_image() is None:
                raise UndercroftError(f"A stored game is drawn by playing it again. {error}") from error
            return None

    def draw(self, observation: Mapping[str, np.ndarray]) -> np.ndarray:
        name = PICTURE if PICTURE in observation else self._own_image()
        if name is None:
            raise UndercroftError(f"{self.name} cannot be drawn, as it has no render mode rgb_array.")
        picture = observation[name]
        picture = np.dstack([picture] * 3) if picture.ndim == 2 else picture[..., :3]
        times = math.ceil(_PICTURE_WIDTH / picture.shape[1])  # so that the captions fit
        return picture.repeat(times, 0).repeat(times, 1)

    def draw_text(self, observation: Mapping[str, np.ndarray]) -> list[str]:
        """Two pixels to a character."""
        columns, rows = shutil.get_terminal_size()
        image = Image.fromarray(self.draw(observation))
        image.thumbnail((columns, 2 * max(4, rows - _CAPTION_LINES)), Image.Resampling.BOX)
        pixels = np.asarray(image)[: image.height // 2 * 2]
        pairs = np.concatenate((pixels[0::2], pixels[1::2]), -1).tolist()
        return [
            "".join("\x1b[38;2;{};{};{};48;2;{};{};{}m▀".format(*p) for p in row) + "\x1b[0m" for row in pairs
        ]

    def _own_image(self) -> str | None:
        for leaf in self.spaces.leaves:
            if leaf.height_axis == 0 and leaf.field.dtype == "uint8" and leaf.field.shape[2:] in ((), (3,)):
                return leaf.name
        return None


def _package_of(env: Env) -> str:
    package = type(env.unwrapped).__module__.partition(".")[0]
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return type(env.unwrapped).__name__


def _trial(env: Env, seed: int, sizes: Sequence[int]) -> list[Any]:
    """What some random actions bring."""
    rng = np.random.default_rng(0)
    observation, _ = env.reset(seed=seed)
    seen: list[Any] = [[array.tobytes() for array in observation.values()]]
    for _ in range(_TRIAL_STEPS):
        observation, reward, terminated, truncated, _ = env.step(rng.integers(sizes).squeeze())
        seen += [[array.tobytes() for array in observation.values()], reward]
        if terminated or truncated:
            break
    return seen


class _Illustrator:
    """Plays a stored game again, to render the steps that are asked for."""

    def __init__(self, game: GymGame, dataset: Dataset, index: int) -> None:
        self._seed = dataset.metadata(index).get("seed")
        require(is_seed(self._seed), "This one has no seed.")
        self._names = game.observations
        self._read = lambda step: dataset.read(index, step, step + 1, self._names)
        self._actions = dataset[index]["actions"]
        native = game._make_native(renders=True)
        weakref.finalize(self, native.close)
        require(native.render_mode == "rgb_array", f"{game.name} has no render mode rgb_array.")
        self._env = PlayedEnv(native, game.spaces, len(self._actions), joint=False, renders=False)
        self._step = len(self._actions)
        self(0)

    def __call__(self, step: int) -> Arrays:
        if step < self._step:
            self._observation, _ = self._env.reset(seed=self._seed)
            self._step = 0
        for action in self._actions[self._step : step]:
            self._observation, *_ = self._env.step(action)
        self._step = step
        recorded = self._read(step)
        is_same = all(
            np.allclose(recorded[name][0], self._observation[name], atol=1e-4) for name in self._names
        )
        require(is_same, f"The replay departs from the recording by step {step:,}.")
        return {PICTURE: envs.render(self._env.env)}
