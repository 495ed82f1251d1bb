"""One update of an on-policy algorithm: a whole rollout, in minibatches."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from undercroft.algorithms import OnPolicyBatch, OnPolicyConfig
from undercroft.data.trajectory import Trajectory
from undercroft.nn.network import Outputs
from undercroft.rollout.actor import IS_FRESH, LOG_PROBABILITIES
from undercroft.runs.agent import Agent
from undercroft.runs.controls import Controls
from undercroft.runs.tensor_files import under
from undercroft.training.budget import Budget
from undercroft.training.critic import Critic, has_target
from undercroft.training.learner import Learner, Metrics
from undercroft.training.process_group import ProcessGroup
from undercroft.training.transforms import as_tensors

_ADVANTAGES, _SENDS = "advantages", "sends"
_CERTAIN_ONE_IN = 8
_OWN_STREAM = 3


class OnPolicyLearner(Learner):
    """A network with a memory takes the rollout in slices of time, and carries its memory on as it does offline.
    One with none takes its steps in any order.
    """

    def __init__(
        self, agent: Agent, group: ProcessGroup, budget: Budget, action_shares: Callable[[], Tensor] | None
    ) -> None:
        super().__init__(agent, group, action_shares)
        self._settings: OnPolicyConfig = agent.algorithm.config
        self._budget = budget
        self._controls = Controls(agent.game)
        self._logits = agent.logits
        self._warmup = self._settings.critic_warmup if agent.spec.init_from else 0
        self._critic = Critic(
            agent.network.head_inputs + agent.game.critic_width, self._settings, group.device
        )
        _turn_off_dropout(self.network)

    def update(self, trajectory: Trajectory[Any], learning_rate: float) -> Metrics:
        rng = np.random.default_rng([self._config.train_seed, _OWN_STREAM, self._budget.step])
        rollout, of_critic = self._assessed(trajectory, rng)
        learning = self._budget.used >= self._warmup
        remembers = self.network.core.state_size > 0
        measured = []
        at_start = self._memories
        for _ in range(self._settings.passes if learning else int(remembers)):
            self._memories = at_start
            for minibatch in self._by_time(rollout) if remembers else self._by_step(rollout, rng):
                if learning:
                    measured.append(super().update(minibatch, learning_rate))
                else:
                    with torch.no_grad():
                        _, self._memories = self._run_networks(
                            self.transfer.receive(minibatch), self._memories
                        )
        means = {name: torch.stack([m[name] for m in measured]).mean() for name in next(iter(measured), ())}
        means.pop("accuracy", None)
        return means | {name: torch.tensor(value) for name, value in of_critic.items()}

    def batch(self, trajectory: Trajectory[Tensor], outputs: Mapping[str, Outputs]) -> OnPolicyBatch:
        batch = super().batch(trajectory, outputs)
        logits = self._logits(batch.outputs)
        heads = logits.split(list(self.network.action_sizes), -1)
        # Several options can send the same action, if some are masked.
        sends = batch.fields.pop(_SENDS).split(list(self.network.action_sizes), -1)
        by_head = [
            head.masked_fill(~sent, -torch.inf).logsumexp(-1) - head.logsumexp(-1)
            for head, sent in zip(heads, sends, strict=True)
        ]
        return OnPolicyBatch(
            log_probabilities=torch.stack(by_head).sum(0),
            played_log_probabilities=batch.fields.pop(LOG_PROBABILITIES),
            advantages=batch.fields.pop(_ADVANTAGES),
            progress=self._budget.used,
            **vars(batch),
        )

    def training_state(self) -> dict[str, Tensor]:
        critic = {f"critic/{name}": tensor for name, tensor in self._critic.state_dict().items()}
        return super().training_state() | critic

    def restore(self, weights: Mapping[str, Tensor], state: Mapping[str, Tensor]) -> None:
        super().restore(weights, state)
        self._critic.load_state_dict(under("critic/", state))

    def _assessed(
        self, rollout: Trajectory[np.ndarray], rng: np.random.Generator
    ) -> tuple[Trajectory[np.ndarray], dict[str, float]]:
        """With its advantages, and with no weight on a fresh step that has none."""
        games = rollout.extras[IS_FRESH][:, 0].sum()
        fresh = rollout.map(lambda array: array[:games])
        advantages, weights = np.zeros_like(rollout.weights), rollout.weights.copy()
        advantages[:games], metrics = self._critic.assess(fresh, rng)
        weights[:games] *= has_target(fresh)
        kept = (IS_FRESH, LOG_PROBABILITIES, *self._needs.fields)
        extras = {name: rollout.extras[name] for name in kept} | {_ADVANTAGES: advantages}
        return replace(rollout, weights=weights, extras=extras), metrics

    def _by_time(self, rollout: Trajectory[np.ndarray]) -> Iterator[Trajectory[Tensor]]:
        for steps in np.array_split(np.arange(self._config.seq_len), self._settings.minibatches):
            if len(steps):
                yield self._prepared(rollout.map(lambda array, steps=steps: array[:, steps]), self._rows)  # type: ignore[misc]

    def _by_step(
        self, rollout: Trajectory[np.ndarray], rng: np.random.Generator
    ) -> Iterator[Trajectory[Tensor]]:
        steps = rollout.map(lambda array: array.reshape(-1, 1, *array.shape[2:]))
        # A step whose action was all but certain has all but no gradient.
        certain = steps.extras[IS_FRESH] & (
            np.exp(steps.extras[LOG_PROBABILITIES]) > self._settings.certainty
        )
        drawn = _CERTAIN_ONE_IN * (rng.integers(_CERTAIN_ONE_IN, size=certain.shape) == 0)
        steps = replace(steps, weights=np.where(certain, drawn * steps.weights, steps.weights))
        order = rng.permutation(np.flatnonzero(steps.weights))
        largest = math.ceil(len(steps.weights) / self._settings.minibatches)
        largest -= largest % self._group.size
        for places in np.array_split(order, self._settings.minibatches):
            places = places[: len(places) - len(places) % self._group.size]
            if len(places):
                minibatch = steps.map(lambda array, places=places: array[places])  # type: ignore[misc]
                if "graphs" in self._config.accelerate:
                    minibatch = _padded(minibatch, largest)
                yield self._prepared(minibatch, self._group.rows(len(minibatch.weights)))

    def _prepared(self, minibatch: Trajectory[np.ndarray], rows: slice) -> Trajectory[Tensor]:
        """The fresh steps' weights sum to 1, and so do the recorded ones'."""
        fresh, weights = minibatch.extras[IS_FRESH], minibatch.weights
        totals = np.where(fresh, max(1, weights[fresh].sum()), max(1, weights[~fresh].sum()))
        extras = minibatch.extras | {_SENDS: self._controls.sends(minibatch.actions.clip(0))}
        minibatch = replace(minibatch, weights=(weights / totals).astype(np.float32), extras=extras)
        return as_tensors(minibatch, self.network.encoder, rows)


def _padded(minibatch: Trajectory[np.ndarray], rows: int) -> Trajectory[np.ndarray]:
    """With copies of its own steps that weigh nothing. A CUDA graph is recorded anew for each shape that it meets."""
    real = len(minibatch.weights)
    padded = minibatch.map(lambda array: array[np.arange(rows) % real])
    padded.weights[real:] = 0
    return padded


def _turn_off_dropout(network: nn.Module) -> None:
    """It would make the network that learns differ from the one that played."""
    network.eval()
    for module in network.modules():
        if isinstance(module, nn.RNNBase):  # cuDNN has a backward pass only in training mode
            module.train().dropout = 0
