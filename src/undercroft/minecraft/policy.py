"""How an agent plays Minecraft: it may react to its inventory, and it notes how near it came to each rare action."""

from dataclasses import replace
from typing import Any

import numpy as np

from undercroft.data.schema import Arrays
from undercroft.game import Environments
from undercroft.game.base import action_names
from undercroft.minecraft import actions, joint_actions
from undercroft.minecraft.rules import ITEMS
from undercroft.play.policy import Generators, Observations, Policy, PolicyState
from undercroft.runs.documents import RARE_ACTION_BINS


class MinecraftPolicy(Policy):
    def initial_state(self, games: int = 1) -> PolicyState:
        options = sum(self.network.action_sizes)
        extras = {
            "inventory": np.zeros((games, len(ITEMS)), np.int64),
            "histograms": np.zeros((games, options, RARE_ACTION_BINS), np.int64),
        }
        return replace(super().initial_state(games), extras=extras)

    def _step(
        self,
        observations: Observations,
        state: PolicyState,
        generators: Generators | None,
        scores: np.ndarray | None,
    ) -> tuple[np.ndarray, Arrays, PolicyState]:
        seen = self._typed(observations)
        choosing = state.waits == 0
        reacting = ~choosing & (seen["inventory"] != state.extras["inventory"]).any(-1)
        chosen, outputs, after = super()._step(observations, state, generators, scores)
        after.extras["inventory"][:] = seen["inventory"]
        if choosing.any():
            self._tally(after, seen, choosing)
        if self._agent.groups.agent.react and reacting.any():
            # A network with no memory has not run if no game was choosing.
            fresh = outputs or self._outputs(self._read_step(observations, state, scores), state)[0]
            logits = self._numpy_logits(fresh)
            probabilities = np.zeros_like(logits) if after.probabilities is None else after.probabilities
            # It draws nothing, so a game's random numbers follow from its length alone.
            chosen[reacting], probabilities[reacting] = self._choose(logits[reacting], (), greedy=True)
            after = replace(after, probabilities=probabilities)
        return chosen, outputs, after

    def _tally(self, state: PolicyState, seen: Observations, choosing: np.ndarray) -> None:
        """The probability of each command, whenever the materials for it were there."""
        feasible = actions.feasible(seen["inventory"], seen["held"]) & choosing[:, None]
        if Environments.of(self._agent.game).action_set:
            feasible = feasible[:, joint_actions.TEN_HEADS_OPTIONS]
        assert state.probabilities is not None
        bins = np.minimum(state.probabilities[feasible] * RARE_ACTION_BINS, RARE_ACTION_BINS - 1).astype(int)
        state.extras["histograms"][*np.nonzero(feasible), bins] += 1

    def _read_along(
        self,
        state: PolicyState,
        game: int,
        observations: Observations,
        previous: np.ndarray,
        scores: np.ndarray,
    ) -> Arrays:
        state.extras["inventory"][game] = observations["inventory"][-1]
        return super()._read_along(state, game, observations, previous, scores)

    def _summary(self, state: PolicyState, game: int) -> dict[str, Any]:
        rows = zip(action_names(self._agent.game), state.extras["histograms"][game], strict=True)
        counts = {name: row.tolist() for name, row in rows if row.any()}
        return {"rare_actions": counts} if counts else {}
