"""Whatever chooses the actions in a worker: a network for many games at once, or a script for one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from undercroft.evaluation.rare_actions import RareActionTally
from undercroft.game import Game, ScriptedPlayer
from undercroft.runs.controls import Controls

Observation = Mapping[str, np.ndarray]

NETWORK_SEATS = 32
"""The batch is always this wide, so a game's arithmetic does not depend on what is played beside it."""


def player_rng(game_seed: int) -> np.random.Generator:
    return np.random.default_rng([game_seed, 1])


class Players(Protocol):
    def begin(self, seat: int, rng: np.random.Generator, env: Any) -> None: ...

    def act(self, observations: Mapping[int, Observation]) -> Mapping[int, Any] | Sequence[Any] | np.ndarray:
        """An action for each seat in play, looked up by seat."""

    def notes(self, seat: int) -> dict[str, Any]:
        """What to add to the record of the game that has just ended there."""


class NetworkPlayers:
    def __init__(self, game: Game, **policy_arguments: Any) -> None:
        from undercroft.runs.policy import load_policy  # scripted play does without torch

        self._game, self._tally = game, RareActionTally(game, NETWORK_SEATS)
        self._policy = load_policy(**policy_arguments)
        self._state = self._policy.initial_state(NETWORK_SEATS)
        self._generators = [np.random.default_rng(0)] * NETWORK_SEATS
        self._batch = {
            field.name: np.zeros((NETWORK_SEATS, *field.shape), field.dtype)
            for field in game.fields
            if field.name in game.observations
        }

    def begin(self, seat: int, rng: np.random.Generator, env: Any) -> None:
        self._state = self._state.reset([seat])
        self._generators[seat] = rng
        self._tally.clear(seat)

    def act(self, observations: Mapping[int, Observation]) -> np.ndarray:
        for name, array in self._batch.items():
            for seat, observation in observations.items():
                array[seat] = observation[name]
        playing, waits = np.zeros(NETWORK_SEATS, bool), self._state.waits
        playing[list(observations)] = True
        # So that an empty seat never makes the network run.
        waits = np.where(playing, waits, self._game.action_repeat)
        actions, self._state = self._policy.act_batch(
            self._batch, replace(self._state, waits=waits), self._generators, in_place=True
        )
        if not waits.all() and (feasible := self._game.feasible_rare_actions(self._batch)) is not None:
            assert self._state.probabilities is not None
            self._tally.add(self._state.probabilities, feasible & (waits == 0)[:, None])
        return actions

    def notes(self, seat: int) -> dict[str, Any]:
        return {"rare_actions": counts} if (counts := self._tally.of(seat)) else {}

    def probabilities(self, seat: int) -> np.ndarray | None:
        """Those behind that seat's last action."""
        return None if self._state.probabilities is None else self._state.probabilities[seat].copy()


class ScriptedPlayers:
    def __init__(self, game: Game, script: str) -> None:
        self._game, self._make = game, SCRIPTS[script]
        self._players: dict[int, ScriptedPlayer] = {}

    def begin(self, seat: int, rng: np.random.Generator, env: Any) -> None:
        self._players[seat] = self._make(self._game, rng, env)

    def act(self, observations: Mapping[int, Observation]) -> dict[int, Any]:
        return {seat: self._players[seat].act(observation) for seat, observation in observations.items()}

    def notes(self, seat: int) -> dict[str, Any]:
        return {}


class _RandomPlayer:
    """It has an agent's controls, with their repeats and masks."""

    def __init__(self, game: Game, rng: np.random.Generator, env: Any) -> None:
        sizes = game.action_sizes
        self._sizes, self._rng = sizes[0] if len(sizes) == 1 else sizes, rng
        self._controls, self._repeat, self._steps = Controls(game), game.action_repeat, 0

    def act(self, observation: Observation) -> Any:
        self._steps += 1
        if (self._steps - 1) % self._repeat:
            return self._controls.held(self._action)
        self._action: np.ndarray = self._controls.masked(self._rng.integers(self._sizes))
        return self._action


SCRIPTS: dict[str, Callable[[Game, np.random.Generator, Any], ScriptedPlayer]] = {
    "random": _RandomPlayer,
    "demonstrator": lambda game, rng, env: game.make_demonstrator(rng, env),
}
