"""Proximal policy optimisation (Schulman et al., 2017), with two anchors against forgetting (Wolczyk et al., 2024).

    ratio = pi(a | s) / pi_played(a | s)

    at a fresh step:    loss = -min(ratio * A, clip(ratio, 1 - clip_ratio, 1 + clip_ratio) * A)
                               + kickstarting * KL(pi_start || pi) - entropy_bonus * H(pi)
    at a recorded step: loss = -cloning * log pi(a | s)

Workers play a rollout, `[games, steps]`, and `PPOUpdate` does the rest: it shapes the rewards, gets advantages from
the critic, and takes a gradient step on each minibatch. Rows of recorded games, if there are any, follow the fresh
ones. A rollout's `extras` are:

    is_fresh                   whether a step is of the agent's own play
    played_log_probabilities   of each action, by the network that played it
    critic_inputs              the features that the policy had, and what the game shows to a critic alone
    elapsed                    how far the step moved the game's clock
    is_lost, rashness          whether it lost the game; how rash the player was before it
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from undercroft.algorithms import (
    Algorithm,
    Fraction,
    Losses,
    Needs,
    NonNegative,
    OnPolicyBatch,
    OnPolicyConfig,
    Optimizer,
    Outputs,
    Positive,
    RolloutLearner,
    Trajectory,
)

Rollout = Trajectory[np.ndarray]

CRITIC_WIDTH = 128
CRITIC_STEPS = 8
"""Gradient steps for each rollout."""
SCALE_DECAY = 0.95
CERTAIN_ONE_IN = 8


@dataclass(frozen=True)
class PPOConfig(OnPolicyConfig):
    clip_ratio: Positive = 0.2
    """How far an action's probability may move from what it was in play, as a share of that."""
    entropy_bonus: NonNegative = 0.0
    """The weight of the policy's entropy."""
    kickstarting: NonNegative = 0.05
    """With --init, the weight of the KL divergence from the starting policy, as the run begins."""
    kickstarting_end: Fraction = 1 / 3
    """The share of that weight that is left as the run ends. It falls in a straight line."""
    cloning: NonNegative = 0.1
    """With --data, the weight of the cloning loss on its games."""


def idle_streaks(rollout: Rollout) -> np.ndarray:
    """At each step, for how many steps of this rollout the game's clock has now stood still."""
    steps = np.arange(rollout.rewards.shape[1])
    last_moved = np.where(rollout.is_first, steps - 1, -1)
    last_moved = np.where(rollout.extras["elapsed"] > 0, steps, last_moved)
    return steps - np.maximum.accumulate(last_moved, axis=1)


def shaped_rewards(rollout: Rollout, config: OnPolicyConfig) -> np.ndarray:
    """Only learning sees them. Every score is the game's own."""
    extras = rollout.extras
    rewards = np.sign(rollout.rewards) * np.abs(rollout.rewards) ** config.reward_power
    rewards -= config.death_penalty * extras["is_lost"]
    # A stall is lost only long after it began. Unless it costs more and more meanwhile, it looks safer than playing.
    rewards -= config.idle_penalty * idle_streaks(rollout)
    rise_in_rashness = np.diff(extras["rashness"]).clip(0) * ~rollout.is_last[:, :-1]
    rewards[:, :-1] -= config.rashness_penalty * rise_in_rashness
    return rewards


def has_target(rollout: Rollout) -> np.ndarray:
    """Not where the next state is unseen: at a truncation, and at the rollout's end. Those steps only bootstrap."""
    known = ~rollout.is_last
    known[:, -1] = False
    return known | rollout.is_terminal


def generalised_advantages(
    rollout: Rollout, values: np.ndarray, discounts: np.ndarray, gae_lambda: float | np.ndarray
) -> np.ndarray:
    """Schulman et al. (2016). Every array is `[games, steps]`."""
    known = has_target(rollout)
    onward = discounts * (known & ~rollout.is_terminal)
    errors = (rollout.rewards + onward * np.roll(values, -1, 1) - values) * known
    traces = gae_lambda * onward
    advantages = np.empty_like(values)
    later = 0
    for step in reversed(range(values.shape[1])):
        later = advantages[:, step] = errors[:, step] + traces[:, step] * later
    return advantages


def is_certain(rollout: Rollout, config: OnPolicyConfig) -> np.ndarray:
    return rollout.extras["is_fresh"] & (
        np.exp(rollout.extras["played_log_probabilities"]) > config.certainty
    )


def slices_of_time(rollout: Rollout, count: int) -> Iterator[Rollout]:
    """Minibatches for a recurrent network, which must take the steps in order."""
    for steps in np.array_split(np.arange(rollout.weights.shape[1]), count):
        if len(steps):
            yield rollout[:, steps]


def shuffled_steps(rollout: Rollout, config: OnPolicyConfig, rng: np.random.Generator) -> Iterator[Rollout]:
    """Minibatches for a feed-forward network, `[steps, 1]`. A near-certain action has almost no gradient."""
    steps = rollout.map(lambda array: array.reshape(-1, 1, *array.shape[2:]))
    certain = is_certain(steps, config)
    subsample = CERTAIN_ONE_IN * (rng.integers(CERTAIN_ONE_IN, size=certain.shape) == 0)
    steps = replace(steps, weights=np.where(certain, subsample * steps.weights, steps.weights))
    for places in np.array_split(rng.permutation(np.flatnonzero(steps.weights)), config.minibatches):
        if len(places):
            yield steps[places]


class PPOUpdate:
    """The critic shares no weights with the policy, so its loss never disturbs a clone."""

    def __init__(self, config: OnPolicyConfig, learner: RolloutLearner, critic_inputs: int) -> None:
        self.config = config
        self.learner = learner
        value = nn.Linear(CRITIC_WIDTH, 1)
        nn.init.zeros_(value.weight)
        nn.init.zeros_(value.bias)
        self.critic = nn.Sequential(
            nn.Linear(critic_inputs, CRITIC_WIDTH),
            nn.ReLU(),
            nn.Linear(CRITIC_WIDTH, CRITIC_WIDTH),
            nn.ReLU(),
            value,
            nn.Flatten(-2),
        ).to(learner.device)
        self.optimizer = Optimizer(self.critic, clip_grad_norm=1, fused=learner.device.type == "cpu")
        # Decaying sums, of the mean squared advantage and of the number of rollouts.
        self.squares = torch.zeros(2, dtype=torch.float64)

    def shape(self, rollout: Rollout) -> np.ndarray:
        """The rewards to learn from. They are then divided by the running size of the returns."""
        return shaped_rewards(rollout, self.config)

    def __call__(self, rollout: Rollout, rng: np.random.Generator) -> dict[str, Tensor]:
        """Learn from one rollout. Returns what to log."""
        config, learner = self.config, self.learner
        games = rollout.extras["is_fresh"][:, 0].sum()
        advantages = np.zeros_like(rollout.weights)
        advantages[:games], logged = self.fit_critic(rollout[:games], rng)
        weights = rollout.weights.copy()
        weights[:games] *= has_target(rollout[:games])
        extras = {name: array for name, array in rollout.extras.items() if name != "critic_inputs"}
        rollout = replace(rollout, weights=weights, extras=extras | {"advantages": advantages})

        # An untrained critic's advantages would undo a clone. But even the shortest run changes the policy.
        if learner.starts_trained and learner.progress < config.critic_warmup and not learner.is_last_update:
            if learner.is_recurrent:
                learner.carry_state(rollout)
            return logged

        steps = []
        for _ in range(config.update_epochs):
            if learner.is_recurrent:
                learner.rewind_state()
                steps += [learner.learn(part) for part in slices_of_time(rollout, config.minibatches)]
            else:
                steps += [learner.learn(part) for part in shuffled_steps(rollout, config, rng)]
        names = steps[0] if steps else ()
        return {name: torch.stack([step[name] for step in steps]).mean() for name in names} | logged

    def fit_critic(self, rollout: Rollout, rng: np.random.Generator) -> tuple[np.ndarray, dict[str, Tensor]]:
        """Returns the scaled advantages by the critic as it was, and what to log."""
        device = self.learner.device
        inputs = torch.from_numpy(rollout.extras["critic_inputs"]).to(device)  # [games, steps, width]
        with torch.no_grad():
            values = self.critic(inputs).cpu().numpy()
        discounts = self.config.gamma ** rollout.extras["elapsed"]
        # Blame passes undiminished through steps that left no choice, such as the messages of a slow death.
        is_forced = np.roll(is_certain(rollout, self.config), -1, 1)
        lambdas = np.where(is_forced, 1, self.config.gae_lambda).astype(np.float32)
        advantages = generalised_advantages(rollout, values, discounts, lambdas)

        inputs = inputs.flatten(0, 1)
        returns = torch.from_numpy(values + advantages).flatten().to(device)
        order = torch.from_numpy(rng.permutation(np.flatnonzero(has_target(rollout)))).to(device)
        for part in order.tensor_split(CRITIC_STEPS):
            if len(part):
                value_loss = (self.critic(inputs[part]) - returns[part]).square().mean()
                self.optimizer.minimise(value_loss, self.config.critic_learning_rate)

        # One rollout's own spread would shrink the advantages just when something rare had happened.
        square = float(np.square(advantages).mean())
        self.squares = SCALE_DECAY * self.squares + torch.tensor([square, 1])
        scale = max(1e-8, (self.squares[0] / self.squares[1]).sqrt().item())
        return advantages / scale, {"value": torch.tensor(values.mean()), "value_loss": torch.tensor(square)}

    def state_dict(self) -> dict[str, Mapping[str, Tensor] | Tensor]:
        """What a checkpoint keeps."""
        return {
            "weights": self.critic.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "squares": self.squares,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.critic.load_state_dict(state["weights"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.squares = state["squares"]


def log_softmax_by_head(logits: Tensor, sizes: Sequence[int]) -> Tensor:
    return torch.cat([head.log_softmax(-1) for head in logits.split(list(sizes), -1)], -1)


def ppo_loss(batch: OnPolicyBatch, config: PPOConfig, sizes: Sequence[int]) -> Losses:
    fresh = batch.is_fresh  # [batch, time]
    ratio = torch.where(fresh, batch.log_probabilities - batch.played_log_probabilities, 0).exp()
    clipped = ratio.clamp(1 - config.clip_ratio, 1 + config.clip_ratio)
    policy_loss = -torch.minimum(ratio * batch.advantages, clipped * batch.advantages)

    # [batch, time, options]. The heads are independent, so their entropies and divergences add up.
    log_policy = log_softmax_by_head(batch.outputs["policy"], sizes)
    entropy = -(log_policy.exp() * log_policy).sum(-1)
    loss = policy_loss - config.entropy_bonus * entropy
    logged = {"policy_loss": policy_loss, "entropy": entropy, "clipped": (ratio != clipped).float()}

    if batch.starting_outputs:
        log_start = log_softmax_by_head(batch.starting_outputs["policy"], sizes)
        logged["kl_from_start"] = (log_start.exp() * (log_start - log_policy)).sum(-1)
        weight = config.kickstarting * (1 - batch.progress * (1 - config.kickstarting_end))
        loss = loss + weight * logged["kl_from_start"]

    cloning_loss = torch.where(fresh, 0, -batch.log_probabilities)
    logged = {name: values * fresh for name, values in logged.items()}
    return {"loss": loss * fresh + config.cloning * cloning_loss, "cloning_loss": cloning_loss, **logged}


class PPO(Algorithm):
    Config = PPOConfig
    Update = PPOUpdate

    @property
    def needs(self) -> Needs:
        return Needs(starting_network=self.config.kickstarting > 0)

    def heads(self, width: int) -> dict[str, nn.Module]:
        return {"policy": nn.Linear(width, self.num_actions)}

    def loss(self, batch: OnPolicyBatch) -> Losses:
        return ppo_loss(batch, self.config, self.action_sizes)

    def play(self, outputs: Outputs) -> Tensor:
        return outputs["policy"]
