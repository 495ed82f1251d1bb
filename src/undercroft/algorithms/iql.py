"""Implicit Q-learning (Kostrikov et al., 2021): values from recorded actions alone, then weighted cloning.

A = min(Q1_target, Q2_target)(s, a) - V(s)

value loss  = |expectile_tau - [A < 0]| * A^2
TD loss     = the mean over both Qs of (Q(s, a) - r - gamma * V(s'))^2
policy loss = -min(exp(temperature * A), max_weight) * log pi(a | s)
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from undercroft.algorithms import (
    Algorithm,
    Fraction,
    Losses,
    NonNegative,
    Outputs,
    Positive,
    TDBatch,
    TDConfig,
    pick,
)


@dataclass(frozen=True)
class IQLConfig(TDConfig):
    expectile_tau: Fraction = 0.8
    """Which expectile of Q the value learns: 0.5 is the mean, and near 1 the best recorded action."""
    temperature: NonNegative = 1.0
    """Multiplies the advantage. 0 is plain cloning."""
    max_weight: Positive = 100.0
    """The most that one step's cloning loss may weigh."""


def iql_loss(batch: TDBatch, config: IQLConfig) -> Losses:
    value, next_value = batch.outputs["value"][..., 0], batch.next_outputs["value"][..., 0]  # [batch, time]
    q1, q2 = (pick(batch.outputs[name], batch.actions) for name in ("q1", "q2"))
    target_q = pick(torch.minimum(batch.target_outputs["q1"], batch.target_outputs["q2"]), batch.actions)

    advantage = target_q - value
    value_loss = torch.where(advantage < 0, 1 - config.expectile_tau, config.expectile_tau) * advantage**2

    td_errors = torch.stack([batch.td_error(q, next_value) for q in (q1, q2)])

    weight = (config.temperature * advantage.detach()).clamp(max=math.log(config.max_weight)).exp()
    policy_loss = -weight * pick(batch.outputs["policy"].log_softmax(-1), batch.actions)
    return {
        "loss": value_loss + (td_errors**2).mean(0) + policy_loss,
        "value_loss": value_loss,
        "policy_loss": policy_loss,
        "td_error": td_errors.abs().mean(0),
        "q": (q1 + q2) / 2,
        "value": value,
    }


class IQL(Algorithm):
    Config = IQLConfig

    def heads(self, width: int) -> dict[str, nn.Module]:
        sizes = {"policy": self.num_actions, "value": 1, "q1": self.num_actions, "q2": self.num_actions}
        return {name: nn.Linear(width, size) for name, size in sizes.items()}

    def loss(self, batch: TDBatch) -> Losses:
        return iql_loss(batch, self.config)

    def play(self, outputs: Outputs) -> Tensor:
        return outputs["policy"]
