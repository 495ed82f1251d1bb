"""Whatever chooses the actions in a worker: a network for many games at once, or a script for one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from undercroft.game import Game, ScriptedPlayer, load_game

Observation = Mapping[str, np.ndarray]

NETWORK_SEATS = 16
"""The batch is always this wide, so a game's arithmetic does not depend on what is played beside it."""


def player_rng(game_seed: int) -> np.random.Generator:
    return np.random.default_rng([game_seed, 1])


class Players(Protocol):
    def begin(self, seat: int, rng: np.random.Generator) -> None: ...

    def act(self, observations: Mapping[int, Observation]) -> Mapping[int, Any] | Sequence[Any] | np.ndarray:
        """An action for each seat in play, looked up by seat."""


class NetworkPlayers:
    def __init__(self, game: str, **policy_arguments: Any) -> None:
        from undercroft.runs.policy import load_policy  # scripted play does without torch

        rules = load_game(game)
        self._policy = load_policy(**policy_arguments)
        self._state = self._policy.initial_state(NETWORK_SEATS)
        self._generators = [np.random.default_rng(0)] * NETWORK_SEATS
        self._batch = {
            field.name: np.zeros((NETWORK_SEATS, *field.shape), field.dtype)
            for field in rules.fields
            if field.name in rules.observations
        }

    def begin(self, seat: int, rng: np.random.Generator) -> None:
        self._state = self._state.reset([seat])
        self._generators[seat] = rng

    def act(self, observations: Mapping[int, Observation]) -> np.ndarray:
        for name, array in self._batch.items():
            for seat, observation in observations.items():
                array[seat] = observation[name]
        actions, self._state = self._policy.act_batch(self._batch, self._state, self._generators)
        return actions

    def probabilities(self, seat: int) -> np.ndarray | None:
        """Those behind that seat's last action."""
        return None if self._state.probabilities is None else self._state.probabilities[seat].copy()


class ScriptedPlayers:
    def __init__(self, game: str, script: str) -> None:
        self._game, self._make = load_game(game), SCRIPTS[script]
        self._players: dict[int, ScriptedPlayer] = {}

    def begin(self, seat: int, rng: np.random.Generator) -> None:
        self._players[seat] = self._make(self._game, rng)

    def act(self, observations: Mapping[int, Observation]) -> dict[int, Any]:
        return {seat: self._players[seat].act(observation) for seat, observation in observations.items()}


class _RandomPlayer:
    def __init__(self, game: Game, rng: np.random.Generator) -> None:
        sizes = game.action_sizes
        self._sizes, self._rng = sizes[0] if len(sizes) == 1 else sizes, rng

    def act(self, observation: Observation) -> Any:
        return self._rng.integers(self._sizes)


SCRIPTS: dict[str, Callable[[Game, np.random.Generator], ScriptedPlayer]] = {
    "random": _RandomPlayer,
    "demonstrator": lambda game, rng: game.make_demonstrator(rng),
}
