"""Building the algorithm and the network that a run's spec describes."""

from dataclasses import dataclass

from undercroft.algorithms import Algorithm
from undercroft.algorithms.loading import load_algorithm
from undercroft.game import Game, load_game
from undercroft.nn.cores import make_core
from undercroft.nn.network import Network
from undercroft.runs.config import TrainConfig
from undercroft.runs.folder import RunSpec
from undercroft.system.settings import fill


@dataclass(frozen=True)
class Agent:
    game: Game
    config: TrainConfig
    algorithm: Algorithm
    network: Network


def build_agent(spec: RunSpec) -> Agent:
    game, config = load_game(spec.game), fill(TrainConfig, spec.settings)
    kind = load_algorithm(spec.algorithm)
    algorithm = kind(fill(kind.Config, spec.settings), game.action_sizes)
    network = Network(
        game.make_encoder(config.encoder, fill(game.Config, spec.settings)),
        lambda inputs: make_core(
            config.core, inputs, config.rnn_hidden_dim, config.rnn_layers, config.rnn_dropout
        ),
        algorithm.heads,
        game.action_sizes,
        use_prev_action=config.use_prev_action,
        trunk_dim=config.trunk_dim,
    )
    return Agent(game, config, algorithm, network)
