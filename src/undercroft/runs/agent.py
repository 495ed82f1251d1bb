"""Building the algorithm and the network that a run's spec describes."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from undercroft.algorithms import Algorithm, Core, Encoder, OnPolicyConfig
from undercroft.algorithms.loading import built_in_algorithm, defined_in
from undercroft.errors import UndercroftError, require, unknown
from undercroft.game import Game, load_game
from undercroft.nn.cores import LSTMCore
from undercroft.nn.encoder import extras_read_by
from undercroft.nn.heads import with_noise
from undercroft.nn.lru import LRUCore
from undercroft.nn.network import Network, Outputs
from undercroft.nn.probing import probing
from undercroft.runs.config import ModelConfig, TrainConfig
from undercroft.runs.controls import Controls
from undercroft.runs.documents import ModelCard
from undercroft.runs.folder import RunSpec
from undercroft.runs.online_config import OffPolicyConfig, OnlineConfig
from undercroft.runs.step_config import StepConfig
from undercroft.system.settings import NoSettings, as_json, field_names, fill, without

ROLES: dict[str, type[Any]] = {"algorithm": Algorithm, "encoder": Encoder, "core": Core}

Code = Mapping[str, Path]
"""A researcher's own files, by the role that each has."""


FEATURES = "features"
"""An on-policy agent's outputs have what its heads read, under this name, for the critic."""


class Configs(NamedTuple):
    """A run's groups of settings: their classes, or an instance of each."""

    common: Any
    algorithm: Any
    game: Any
    encoder: Any
    core: Any
    steps: Any
    online: Any
    play: Any

    @property
    def own(self) -> tuple[Any, ...]:
        """Those that a researcher's files can declare."""
        return self.algorithm, self.encoder, self.core

    @property
    def shaping(self) -> tuple[Any, ...]:
        """Those, besides `ModelConfig`, that can bear on the network."""
        return *self.own, self.game


@dataclass(frozen=True)
class Agent:
    spec: RunSpec
    code: Code
    game: Game
    config: TrainConfig
    algorithm: Algorithm
    network: Network
    game_config: Any
    steps: StepConfig
    online: OnlineConfig
    play: Any
    """The game's options, for the games that it learns from."""

    @property
    def on_policy(self) -> bool:
        return isinstance(self.algorithm.config, OnPolicyConfig)

    def logits(self, outputs: Outputs) -> Tensor:
        """What it plays by."""
        logits = self.uncorrected_logits(outputs)
        if self.network.prior_shift is not None:
            logits = logits - self.correction()
        if chance := self.steps.random_moves:
            is_move = self._is_move.to(logits.device, non_blocking=True)
            logits = with_noise(logits, self.game.action_sizes, is_move, chance)
        return logits

    def uncorrected_logits(self, outputs: Outputs) -> Tensor:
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
                self.uncorrected_logits(self.network.blank_outputs(2, steps))

    def correction(self) -> Tensor:
        """What play takes off each logit, for the favour that training gave to rare actions."""
        shift = self.network.prior_shift
        return (
            torch.zeros(self.algorithm.num_actions) if shift is None else self.steps.prior_correction * shift
        )

    @cached_property
    def _is_move(self) -> Tensor:
        return torch.from_numpy(Controls(self.game).is_move)

    def model_card(self) -> ModelCard:
        """What is saved with the weights."""
        kinds: tuple[Any, ...] = (
            ModelConfig,
            *config_kinds(self.game, self.spec.algorithm, self.code).shaping,
        )
        names = {
            field.name for kind in kinds for field in fields(kind) if not field.metadata.get("adjustable")
        }
        encoder = self.network.encoder
        return ModelCard(
            game=self.game.name,
            algorithm=self.spec.algorithm,
            settings=as_json({name: value for name, value in self.spec.settings.items() if name in names}),
            reader=encoder.reader.name if encoder.reader else None,
            extra_inputs=extras_read_by(encoder),
            action_set=self.game.action_set,
        )


def build_agent(spec: RunSpec, code: Code | None = None) -> Agent:
    code = code or {}
    kinds = config_kinds(load_game(spec.game), spec.algorithm, code)
    config = fill(TrainConfig, spec.settings)
    game_config = fill(kinds.game, spec.settings)
    steps = fill(kinds.steps, spec.settings)
    game = load_game(spec.game).with_actions(steps.action_set)
    require(bool(game.cue) or not steps.react, f"{game.name} has no cue to react to. Leave out react.")
    kind = algorithm_class(spec.algorithm, code)
    algorithm = kind(fill(kind.Config, spec.settings), game.action_sizes)

    def make_own(role: str, **offered: Any) -> Any:
        kind = _required(code[role], ROLES[role])
        offered |= {"game": game, "game_config": game_config}
        offered["config"] = fill(_config_of(kind), spec.settings)
        wanted = _required_arguments(kind)
        strange = ", ".join(name for name in wanted if name not in offered)
        require(not strange, f"{kind.__name__} takes {strange}. It can be given: {', '.join(offered)}.")
        return kind(**{name: offered[name] for name in wanted})

    def make_core(inputs: int) -> Core:
        return make_own("core", inputs=inputs) if "core" in code else _built_in_core(config, inputs)

    def make_heads(width: int) -> Mapping[str, nn.Module]:
        for_critic = {FEATURES: nn.Identity()} if is_on_policy(kind.Config) else {}
        return {**algorithm.heads(width), **for_critic}

    network = Network(
        make_own("encoder") if "encoder" in code else game.make_encoder(config.encoder, game_config),
        make_core,
        make_heads,
        game.action_sizes,
        use_prev_action=config.use_prev_action,
        trunk_dim=config.trunk_dim,
        shifts_prior=steps.rare_share > 0,
    )
    online = OnlineConfig() if kinds.online is NoSettings else fill(kinds.online, spec.settings)
    play = game.play if kinds.play is NoSettings else fill(kinds.play, spec.settings)
    return Agent(spec, code, game, config, algorithm, network, game_config, steps, online, play)


def with_play_settings(spec: RunSpec, code: Code, settings: Mapping[str, Any]) -> RunSpec:
    """The spec with other values, checked, for some of those in its `playing`."""
    if not settings:
        return spec
    for name in settings:
        if name not in spec.playing:
            require(name not in spec.settings, f"{name} cannot change after training.")
            raise unknown("setting of play", name, (*spec.playing, "greedy", "sample_temperature"))
    kinds = config_kinds(load_game(spec.game), spec.algorithm, code)
    filled = {
        name: value
        for kind in kinds
        for name, value in vars(fill(kind, {**spec.settings, **settings})).items()
    }
    changed = as_json({name: filled[name] for name in settings})
    return replace(spec, settings=spec.settings | changed, playing=spec.playing | changed)


def algorithm_class(name: str, code: Code) -> type[Algorithm]:
    return _required(code["algorithm"], Algorithm) if "algorithm" in code else built_in_algorithm(name)


def is_on_policy(config_kind: Any) -> bool:
    return inspect.isclass(config_kind) and issubclass(config_kind, OnPolicyConfig)


def config_kinds(game: Game, algorithm: str, code: Code) -> Configs:
    kinds: list[type[Any]] = [TrainConfig, algorithm_class(algorithm, code).Config, game.Config]
    for role in ("encoder", "core"):
        declared = _config_of(_required(code[role], ROLES[role])) if role in code else NoSettings
        kinds.append(NoSettings if declared in kinds else declared)  # parts may share one
    # A file may be older than some of our settings, and have its own of the same name. Ours then give way.
    own = _names_in(kinds[1], *kinds[3:])
    kinds[2] = without(game.Config, own & {f.name for f in fields(game.Config) if f.metadata.get("added")})
    taken = _names_in(*kinds)
    kinds.append(without(StepConfig, taken))
    if is_on_policy(kinds[1]):
        return Configs._make((*kinds, OnlineConfig, game.PlayConfig))
    online = NoSettings if taken & _names_in(OffPolicyConfig) else OffPolicyConfig
    return Configs._make((*kinds, online, NoSettings))


def _names_in(*kinds: type[Any]) -> set[str]:
    return {name for kind in kinds if is_dataclass(kind) for name in field_names(kind)}


def _config_of(kind: type[Any]) -> type[Any]:
    return getattr(kind, "Config", NoSettings) if "config" in _required_arguments(kind) else NoSettings


def _required_arguments(kind: type[Any]) -> list[str]:
    parameters = inspect.signature(kind).parameters.values()
    return [
        p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def _built_in_core(config: ModelConfig, inputs: int) -> Core:
    if config.core == "none":
        return Core(inputs)
    require(config.core in ("lstm", "lru"), f"The code of the core {config.core} is missing.")
    kind = LSTMCore if config.core == "lstm" else LRUCore
    return kind(inputs, config.rnn_hidden_dim, config.rnn_layers, config.rnn_dropout)


def _required(path: Path, base: type[Any]) -> type[Any]:
    if (kind := defined_in(path, base)) is None:
        raise UndercroftError(f"{path} defines no subclass of undercroft.algorithms.{base.__name__}.")
    return kind
