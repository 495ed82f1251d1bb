"""Building the algorithm and the network that a run's spec describes."""

import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from undercroft.algorithms import Algorithm, Core, Encoder, OnPolicyConfig, TDConfig
from undercroft.config.fields import Settings, adjustable_names, as_json, field_names, fill
from undercroft.config.settings import ModelConfig, OffPolicyConfig, OnlineConfig, TrainConfig
from undercroft.data.trajectory import Source
from undercroft.errors import UndercroftError, require, unknown
from undercroft.game import Environments, Game, Training
from undercroft.game.parts import with_actions
from undercroft.game.registry import game_in, load_game
from undercroft.nn.cores import LRUCore, LSTMCore
from undercroft.nn.encoder import extras_read_by
from undercroft.nn.network import Network, Outputs, probing
from undercroft.runs.documents import ModelCard, RunSpec, game_of_agent
from undercroft.system.own_modules import run_file

ROLES: dict[str, type[Any]] = {"algorithm": Algorithm, "encoder": Encoder, "core": Core}

Code = Mapping[str, Path]
"""A researcher's own files, by the role that each has."""

FEATURES = "features"
"""An on-policy agent's outputs have what its heads read, under this name, for the critic."""


class Groups(NamedTuple):
    """A run's groups of settings: their classes, or an instance of each."""

    common: Any
    algorithm: Any
    encoder: Any
    core: Any
    game: Any
    agent: Any
    online: Any
    play: Any

    @property
    def own(self) -> tuple[Any, ...]:
        """Those that a researcher's files can declare."""
        return self.algorithm, self.encoder, self.core


def setting_groups(game: Game, algorithm: str, code: Code, agent_of: str | None = None) -> Groups:
    """The classes. `agent_of` names the game whose type of agent it is, if that is another."""
    own = [algorithm_class(algorithm, code).Config]
    for role in ("encoder", "core"):
        declared = _config_of(_required(code[role], ROLES[role])) if role in code else Settings
        own.append(Settings if declared in own else declared)  # parts may share one
    require(all(map(is_dataclass, own)), f"The Config of {algorithm} must be a dataclass.")
    on_policy = issubclass(own[0], OnPolicyConfig)
    return Groups(
        common=TrainConfig,
        algorithm=own[0],
        encoder=own[1],
        core=own[2],
        game=Training.of(game).Config,
        agent=Training.of(load_game(agent_of) if agent_of else game).AgentConfig,
        online=OnlineConfig if on_policy else OffPolicyConfig,
        play=Environments.of(game).PlayConfig if on_policy else Settings,
    )


def filled(kinds: Groups, settings: Mapping[str, Any]) -> Groups:
    """A stored run's own file may have a setting whose name we have taken since. The value is then the file's."""
    theirs = {name for kind in kinds.own for name in field_names(kind)}
    ours = {name: value for name, value in settings.items() if name not in theirs}
    return Groups._make(fill(kind, settings if kind in kinds.own else ours) for kind in kinds)


class Agent:
    """A game may offer a subclass. The last five methods are there for it."""

    def __init__(self, spec: RunSpec, code: Code) -> None:
        self.spec = spec
        self.code = code
        game = game_in(spec)
        self.groups = filled(setting_groups(game, spec.algorithm, code, spec.agent_of), spec.settings)
        self.config: TrainConfig = self.groups.common
        self.online: OnlineConfig = self.groups.online
        self.game = with_actions(game, getattr(self.groups.game, "action_set", None))
        self.algorithm = algorithm_class(spec.algorithm, code)(self.groups.algorithm, self.game.action_sizes)
        if spec.dataset.get("has_own_n_step") and self.algorithm.td_config:
            self.algorithm._td_of_old_run = fill(TDConfig, spec.settings | {"n_step": 1})
        self.on_policy = isinstance(self.algorithm.config, OnPolicyConfig)
        self.network = Network(
            self._make_encoder(),
            self._make_core,
            self._make_heads,
            self.game.action_sizes,
            use_prev_action=self.config.use_prev_action,
            trunk_dim=self.config.trunk_dim,
        )

    def algorithm_logits(self, outputs: Outputs) -> Tensor:
        """What the algorithm's `play` returns, checked: `[batch, time, actions]`."""
        wanted = (*next(iter(outputs.values())).shape[:2], self.algorithm.num_actions)
        logits: object = self.algorithm.play(outputs)
        if isinstance(logits, Tensor) and logits.shape == wanted and logits.is_floating_point():
            return logits
        given = (
            f"{logits.dtype} {list(logits.shape)}" if isinstance(logits, Tensor) else type(logits).__name__
        )
        raise UndercroftError(
            f"{type(self.algorithm).__name__}'s `play` returned {given}. It must return a tensor of floats with "
            f"a logit for each action at each step: [batch, time, actions], which here is {list(wanted)}."
        )

    def require_logits(self) -> None:
        """Better before training than after it. The shapes are those of a batch, and of a step of play."""
        with probing(self.network):
            for steps in (3, 1):
                self.algorithm_logits(self.network.blank_outputs(2, steps))

    def model_card(self) -> ModelCard:
        """What is saved with the weights."""
        kinds = (ModelConfig, *map(type, (*self.groups.own, self.groups.game)))
        names = {name for kind in kinds for name in field_names(kind)} - set(adjustable_names(*kinds))
        encoder = self.network.encoder
        return ModelCard(
            game=self.game.name,
            algorithm=self.spec.algorithm,
            settings={name: value for name, value in self.spec.settings.items() if name in names},
            reader=encoder.reader.name if encoder.reader else None,
            extra_inputs=extras_read_by(encoder),
            action_set=Environments.of(self.game).action_set,
        )

    def _make_encoder(self) -> Encoder:
        if "encoder" in self.code:
            return self._make_own("encoder")
        return self.game.make_encoder(self.config.encoder, self.groups.game)

    def _make_core(self, inputs: int) -> Core:
        config = self.config
        if "core" in self.code:
            return self._make_own("core", inputs=inputs)
        if config.core == "none":
            return Core(inputs)
        require(config.core in ("lstm", "lru"), f"The code of the core {config.core} is missing.")
        kind = LSTMCore if config.core == "lstm" else LRUCore
        return kind(inputs, config.rnn_hidden_dim, config.rnn_layers, config.rnn_dropout)

    def _make_heads(self, width: int) -> Mapping[str, nn.Module]:
        for_critic = {FEATURES: nn.Identity()} if self.on_policy else {}
        return {**self.algorithm.heads(width), **for_critic}

    def _make_own(self, role: str, **offered: Any) -> Any:
        kind = _required(self.code[role], ROLES[role])
        offered |= {"game": self.game, "game_config": self.groups.game}
        offered["config"] = fill(_config_of(kind), self.spec.settings)
        wanted = _required_arguments(kind)
        strange = ", ".join(name for name in wanted if name not in offered)
        require(not strange, f"{kind.__name__} takes {strange}. It can be given: {', '.join(offered)}.")
        return kind(**{name: offered[name] for name in wanted})

    def logits(self, outputs: Outputs) -> Tensor:
        """What it plays by."""
        return self.algorithm_logits(outputs)

    @classmethod
    def logit_offset(cls, spec: RunSpec, weights: Mapping[str, Tensor]) -> Tensor:
        """The constant that play takes off the logits of such weights. A run that starts from them allows for it."""
        return torch.zeros(())

    def step_weights(self, actions: Sequence[np.ndarray]) -> list[np.ndarray] | None:
        """How many times each step of each recorded game counts, if not all count once."""
        return None

    def fit_to_data(
        self, actions: Sequence[np.ndarray], chances: Sequence[np.ndarray], weights: Sequence[np.ndarray]
    ) -> None:
        """Before training, if it weighs the steps. `chances` are those of each step's being drawn without that."""

    def wrap_source(self, source: Source, action_shares: Callable[[], Tensor]) -> Source:
        """The last change to a batch of training, which by now is tensors on the CPU."""
        return source


def agent_type(spec: RunSpec) -> type[Agent]:
    return Training.of(game_of_agent(spec)).agent_type() or Agent


def build_agent(spec: RunSpec, code: Code | None = None) -> Agent:
    return agent_type(spec)(spec, code or {})


def with_play_settings(spec: RunSpec, code: Code, settings: Mapping[str, Any]) -> RunSpec:
    """The spec with other values, checked, for some of those in its `playing`."""
    if not settings:
        return spec
    for name in settings:
        if name not in spec.playing:
            require(name not in spec.settings, f"{name} cannot change after training.")
            raise unknown("setting of play", name, (*spec.playing, "greedy", "sample_temperature"))
    kinds = setting_groups(game_in(spec), spec.algorithm, code, spec.agent_of)
    values = values_of(filled(kinds, {**spec.settings, **settings}))
    changed = {name: values[name] for name in settings}
    return replace(spec, settings=spec.settings | changed, playing=spec.playing | changed)


def values_of(groups: Groups) -> dict[str, Any]:
    """Flat, as JSON. Those of a researcher's own files come last, and so prevail."""
    return as_json({name: value for group in (*groups, *groups.own) for name, value in vars(group).items()})


def algorithm_class(name: str, code: Code) -> type[Algorithm]:
    return _required(code["algorithm"], Algorithm) if "algorithm" in code else built_in_algorithm(name)


def _config_of(kind: type[Any]) -> type[Any]:
    return getattr(kind, "Config", Settings) if "config" in _required_arguments(kind) else Settings


def _required_arguments(kind: type[Any]) -> list[str]:
    parameters = inspect.signature(kind).parameters.values()
    return [
        p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def _required(path: Path, base: type[Any]) -> type[Any]:
    if (kind := defined_in(path, base)) is None:
        raise UndercroftError(f"{path} defines no subclass of undercroft.algorithms.{base.__name__}.")
    return kind


OFFLINE = ("bc", "fbc", "cql", "iql", "awac", "rem")
BUILT_IN = (*OFFLINE, "ppo")


def built_in_algorithm(name: str) -> type[Algorithm]:
    if name not in BUILT_IN:
        raise unknown("algorithm", name, BUILT_IN)
    return getattr(importlib.import_module(f"undercroft.algorithms.{name}"), name.upper())


def defined_in(path: Path, base: type[Any]) -> type[Any] | None:
    """The subclass of `base` that the file defines, if any. This runs the file."""
    module = run_file(path)
    found = {
        kind
        for kind in vars(module).values()
        if inspect.isclass(kind) and issubclass(kind, base) and kind.__module__ == module.__name__
    }
    leaves = [
        kind for kind in found if not any(other is not kind and issubclass(other, kind) for other in found)
    ]
    names = ", ".join(sorted(kind.__name__ for kind in leaves))
    require(len(leaves) <= 1, f"{path} defines more than one {base.__name__} ({names}). Keep one to a file.")
    for kind in leaves:
        missing = ", ".join(sorted(getattr(kind, "__abstractmethods__", ())))
        require(not missing, f"{kind.__name__} in {path} has yet to define: {missing}.")
    return leaves[0] if leaves else None
