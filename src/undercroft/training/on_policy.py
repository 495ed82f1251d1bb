"""The learner of an on-policy algorithm. It takes the gradient steps that the algorithm's `Update` asks for."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from undercroft.algorithms import OnPolicyBatch
from undercroft.algorithms.ppo import PPOUpdate
from undercroft.data.trajectory import Trajectory
from undercroft.game import OnlineTraining
from undercroft.nn.network import Outputs
from undercroft.play.actor import IS_FRESH, LOG_PROBABILITIES
from undercroft.play.players import Controls
from undercroft.runs.agent import Agent
from undercroft.runs.policy_file import under
from undercroft.training.budget import Budget
from undercroft.training.learner import Learner, Metrics
from undercroft.training.process_group import ProcessGroup
from undercroft.training.sources import as_tensors

_ADVANTAGES = "advantages"
_SENDS = "sends"
_OWN_STREAM = 3


class OnPolicyLearner(Learner):
    """It is the `RolloutLearner` of the update. Every process of a group has the whole rollout, and runs all of it."""

    def __init__(
        self, agent: Agent, group: ProcessGroup, budget: Budget, action_shares: Callable[[], Tensor] | None
    ) -> None:
        super().__init__(agent, group, action_shares)
        self.device = group.device
        self.is_recurrent = self.network.core.state_size > 0
        self.starts_trained = agent.spec.init_from is not None
        self.progress = 0.0
        self.is_last_update = False
        self._budget = budget
        self._controls = Controls(agent.game)
        self._logits = agent.logits
        self._learning_rate = 0.0
        self._memories_at_start = self._memories
        critic_inputs = self.network.head_inputs + OnlineTraining.of(agent.game).critic_width
        self.rule = (agent.algorithm.Update or PPOUpdate)(agent.algorithm.config, self, critic_inputs)
        _turn_off_dropout(self.network)

    def update(self, trajectory: Trajectory[Any], learning_rate: float) -> Metrics:
        self.progress = self._budget.used
        self.is_last_update = self._budget.is_last_update
        self._learning_rate = learning_rate
        self._memories_at_start = self._memories
        rng = np.random.default_rng([self._config.train_seed, _OWN_STREAM, self._budget.step])
        return self.rule(trajectory, rng)

    def learn(self, minibatch: Trajectory[np.ndarray]) -> Metrics:
        metrics = super().update(self._as_tensors(minibatch), self._learning_rate)
        del metrics["accuracy"]
        return metrics

    @torch.no_grad()
    def carry_state(self, minibatch: Trajectory[np.ndarray]) -> None:
        _, self._memories = self._run_networks(
            self.transfer.receive(self._as_tensors(minibatch)), self._memories
        )

    def rewind_state(self) -> None:
        self._memories = self._memories_at_start

    def batch(self, trajectory: Trajectory[Tensor], outputs: Mapping[str, Outputs]) -> OnPolicyBatch:
        batch = super().batch(trajectory, outputs)
        sizes = list(self.network.action_sizes)
        heads = self._logits(batch.outputs).split(sizes, -1)
        # Several options can send the same action, if some are masked.
        sends = batch.fields.pop(_SENDS).split(sizes, -1)
        by_head = [
            head.masked_fill(~sent, -torch.inf).logsumexp(-1) - head.logsumexp(-1)
            for head, sent in zip(heads, sends, strict=True)
        ]
        return OnPolicyBatch(
            log_probabilities=torch.stack(by_head).sum(0),
            played_log_probabilities=batch.fields.pop(LOG_PROBABILITIES),
            advantages=batch.fields.pop(_ADVANTAGES),
            progress=self.progress,
            **vars(batch),
        )

    def training_state(self) -> dict[str, Tensor]:
        state = super().training_state()
        for name, part in self.rule.state_dict().items():
            if isinstance(part, Tensor):
                state[f"critic/{name}"] = part
            else:
                state |= {f"critic/{name}/{key}": tensor for key, tensor in part.items()}
        return state

    def restore(self, weights: Mapping[str, Tensor], state: Mapping[str, Tensor]) -> None:
        super().restore(weights, state)
        stored = under("critic/", state)
        parts = {name: stored.get(name, under(f"{name}/", stored)) for name in self.rule.state_dict()}
        self.rule.load_state_dict(parts)

    def _as_tensors(self, minibatch: Trajectory[np.ndarray]) -> Trajectory[Tensor]:
        """This process's rows. The fresh steps' weights sum to 1, and so do the recorded ones'."""
        kept = (IS_FRESH, LOG_PROBABILITIES, _ADVANTAGES, *self._needs.fields)
        extras = {name: minibatch.extras[name] for name in kept}
        extras[_SENDS] = self._controls.sends(minibatch.actions.clip(0))
        fresh, weights = extras[IS_FRESH], minibatch.weights
        totals = np.where(fresh, max(1, weights[fresh].sum()), max(1, weights[~fresh].sum()))
        minibatch = replace(minibatch, weights=(weights / totals).astype(np.float32), extras=extras)
        if not self.is_recurrent:
            minibatch = self._padded(minibatch)
        return as_tensors(minibatch, self.network.encoder, self._group.rows(len(minibatch.weights)))

    def _padded(self, minibatch: Trajectory[np.ndarray]) -> Trajectory[np.ndarray]:
        """With copies of its own steps that weigh nothing, so that it divides among the processes."""
        real = rows = len(minibatch.weights)
        if "graphs" in self._config.accelerate:  # a CUDA graph is recorded anew for each shape that it meets
            rows = max(real, math.ceil(self._config.batch_steps / self._algorithm.config.minibatches))
        rows += -rows % self._group.size
        if rows == real:
            return minibatch
        padded = minibatch[np.arange(rows) % real]
        padded.weights[real:] = 0
        return padded


def _turn_off_dropout(network: nn.Module) -> None:
    """It would make the network that learns differ from the one that played."""
    network.eval()
    for module in network.modules():
        if isinstance(module, nn.RNNBase):  # cuDNN has a backward pass only in training mode
            module.train().dropout = 0
