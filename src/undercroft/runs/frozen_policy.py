"""A `Policy`'s very decisions, at the cost of only those slots that have a game."""

from collections.abc import Sequence

import numpy as np
import torch

from undercroft.data.schema import Arrays
from undercroft.nn.frozen import FrozenNetwork, freeze
from undercroft.nn.network import Outputs
from undercroft.runs.choosing import Chooser
from undercroft.runs.controls import Controls
from undercroft.runs.policy import Policy


class FrozenPolicy:
    """It keeps each slot's state itself."""

    def __init__(self, policy: Policy, network: FrozenNetwork, slots: int) -> None:
        agent = policy._agent
        assert agent.network.encoder.reader is not None
        self._policy = policy
        self._network = network
        self._play = agent.logits
        self._reader = agent.network.encoder.reader
        self._chooser = Chooser(agent.game.action_sizes, policy.step)
        self._controls = Controls(agent.game)
        self.notes = np.zeros(slots, self._reader.state_type)
        self.previous_actions = np.full(slots, -1)

    @classmethod
    def of(cls, policy: Policy, slots: int) -> "FrozenPolicy | None":
        repeats = policy._agent.game.action_repeat > 1
        network = None if repeats else freeze(policy.network)
        return None if network is None else cls(policy, network, slots)

    def refresh(self) -> None:
        """After the weights have changed."""
        self._network = FrozenNetwork(self._policy.network)

    def begin(self, slot: int) -> None:
        self.notes[slot : slot + 1].view(np.uint8).fill(0)
        self.previous_actions[slot] = -1

    def decide(
        self, observations: Arrays, slots: np.ndarray, generators: Sequence[np.random.Generator]
    ) -> tuple[list[int], np.ndarray, Outputs, Arrays]:
        """From what belongs to the games in those slots: the actions, probabilities and outputs of all slots.

        Last come the features of those games.
        """
        features = self._reader.read(observations, self.previous_actions[slots], self.notes, slots)
        # The algorithm's `play` is given every slot, as by a `Policy`.
        outputs = {name: self._in_slots(values, slots) for name, values in self._network(features).items()}
        steps = {name: torch.from_numpy(values[:, None]) for name, values in outputs.items()}
        logits = self._play(steps).detach().numpy()[:, 0]
        fresh = self._chooser.probabilities(logits[slots], self._policy.temperature)
        chosen = self._chooser.choose(fresh, generators, greedy=self._policy.greedy)
        self.previous_actions[slots] = self._controls.masked(chosen)
        tensors = {name: torch.from_numpy(values) for name, values in outputs.items()}
        return self.previous_actions.tolist(), self._in_slots(fresh, slots), tensors, features

    def _in_slots(self, values: np.ndarray, slots: np.ndarray) -> np.ndarray:
        spread = np.zeros((len(self.notes), values.shape[1]), np.float32)
        spread[slots] = values
        return spread
