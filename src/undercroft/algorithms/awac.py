"""Advantage-weighted actor-critic (Nair et al., 2020): evaluate the policy, and clone what beats it.

TD loss     = (Q(s, a) - r - gamma * Q_target(s', a'))^2, with a' drawn from pi_target(s')
A           = Q(s, a) - the mean of Q(s, .) under pi
policy loss = -min(exp(temperature * A), max_weight) * log pi(a | s)
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from undercroft.algorithms import (
    Algorithm,
    Losses,
    NonNegative,
    Outputs,
    Positive,
    TDBatch,
    TDConfig,
    pick,
)


@dataclass(frozen=True)
class AWACConfig(TDConfig):
    temperature: NonNegative = 1.0
    """Multiplies the advantage. 0 is plain cloning."""
    max_weight: Positive = 100.0
    """The most that one step's cloning loss may weigh."""


def awac_loss(batch: TDBatch, next_actions: Tensor, config: AWACConfig) -> Losses:
    # [batch, time, actions].
    every_q = batch.outputs["q"]
    log_policy = batch.outputs["policy"].log_softmax(-1)
    q = pick(every_q, batch.actions)
    td_error = batch.td_error(q, pick(batch.next_target_outputs["q"], next_actions))

    advantage = (q - (log_policy.exp() * every_q).sum(-1)).detach()
    weight = (config.temperature * advantage).clamp(max=math.log(config.max_weight)).exp()
    policy_loss = -weight * pick(log_policy, batch.actions)
    return {"loss": td_error**2 + policy_loss, "policy_loss": policy_loss, "td_error": td_error.abs(), "q": q}


class AWAC(Algorithm):
    Config = AWACConfig

    def heads(self, width: int) -> dict[str, nn.Module]:
        return {"policy": nn.Linear(width, self.num_actions), "q": nn.Linear(width, self.num_actions)}

    def loss(self, batch: TDBatch) -> Losses:
        logits = batch.next_target_outputs["policy"]
        gumbel_noise = -torch.empty_like(logits).exponential_().log()  # its argmax samples the softmax
        return awac_loss(batch, (logits + gumbel_noise).argmax(-1), self.config)

    def play(self, outputs: Outputs) -> Tensor:
        return outputs["policy"]
