"""Building the algorithm and the network that a run's spec describes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from undercroft.algorithms import Algorithm, Encoder
from undercroft.algorithms.loading import built_in_algorithm, defined_in
from undercroft.errors import UndercroftError
from undercroft.game import Game, load_game
from undercroft.nn.cores import Core, LSTMCore
from undercroft.nn.lru import LRUCore
from undercroft.nn.network import Network
from undercroft.runs.config import TrainConfig
from undercroft.runs.folder import RunSpec
from undercroft.system.settings import fill

Code = Mapping[str, Path]
"""A researcher's own files, by what they supply: `algorithm` or `encoder`."""


@dataclass(frozen=True)
class Agent:
    game: Game
    config: TrainConfig
    algorithm: Algorithm
    network: Network
    game_config: Any


def build_agent(spec: RunSpec, code: Code | None = None) -> Agent:
    code = code or {}
    game, config = load_game(spec.game), fill(TrainConfig, spec.settings)
    game_config = fill(game.Config, spec.settings)
    kind = algorithm_class(spec.algorithm, code)
    algorithm = kind(fill(kind.Config, spec.settings), game.action_sizes)
    if "encoder" in code:
        encoder = _required(code["encoder"], Encoder)()
    else:
        encoder = game.make_encoder(config.encoder, game_config)
    network = Network(
        encoder,
        partial(_make_core, config),
        algorithm.heads,
        game.action_sizes,
        use_prev_action=config.use_prev_action,
        trunk_dim=config.trunk_dim,
    )
    return Agent(game, config, algorithm, network, game_config)


def algorithm_class(name: str, code: Code) -> type[Algorithm]:
    return _required(code["algorithm"], Algorithm) if "algorithm" in code else built_in_algorithm(name)


def _make_core(config: TrainConfig, inputs: int) -> Core:
    if config.core == "none":
        return Core(inputs)
    kind = LSTMCore if config.core == "lstm" else LRUCore
    return kind(inputs, config.rnn_hidden_dim, config.rnn_layers, config.rnn_dropout)


def _required(path: Path, base: type[Any]) -> type[Any]:
    if (kind := defined_in(path, base)) is None:
        raise UndercroftError(f"{path} defines no subclass of undercroft.algorithms.{base.__name__}.")
    return kind
