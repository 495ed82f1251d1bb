"""Random ensemble mixture (Agarwal et al., 2020): Q-learning on a random mixture of many Q heads.

    Q = sum over k of mixture[k] * Q_k, with one mixture drawn for each batch
    loss = (Q(s, a) - r - gamma * max Q_target(s', .))^2

Nothing ties it to the recorded actions. It plays by the mean of its heads.
"""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from undercroft.algorithms import (
    Algorithm,
    Fraction,
    Losses,
    Outputs,
    TDBatch,
    TDConfig,
    adjustable,
    pick,
)


@dataclass(frozen=True)
class REMConfig(TDConfig):
    num_heads: Annotated[int, Field(gt=0, le=2000)] = 200
    """The number of Q heads."""
    epsilon: Fraction = adjustable(0.01)
    """In sampled play, the chance of a random action. Greedy play takes none."""


class Ensemble(nn.Module):
    """Linear heads. Mixing their weights gives what mixing their outputs would, at the cost of one head."""

    def __init__(self, width: int, actions: int, heads: int) -> None:
        super().__init__()
        self.heads, self.count = nn.Linear(width, heads * actions), heads

    def forward(self, features: Tensor, mixture: Tensor | None = None) -> Tensor:
        # features: [batch, time, width]; mixture: [heads], by default even
        if mixture is None:
            mixture = features.new_full((self.count,), 1 / self.count)
        weight = (mixture @ self.heads.weight.view(self.count, -1)).view(-1, features.shape[-1])
        return nn.functional.linear(features, weight, mixture @ self.heads.bias.view(self.count, -1))


def rem_loss(batch: TDBatch, mixture: Tensor) -> Losses:
    q = pick(batch.heads["q"](batch.outputs["features"], mixture), batch.actions)
    next_q = batch.target_heads["q"](batch.next_target_outputs["features"], mixture)
    td_error = batch.td_error(q, next_q.amax(-1))
    return {"loss": td_error**2, "td_error": td_error.abs(), "q": q}


class REM(Algorithm):
    Config = REMConfig

    def heads(self, width: int) -> dict[str, nn.Module]:
        return {"q": Ensemble(width, self.num_actions, self.config.num_heads), "features": nn.Identity()}

    def loss(self, batch: TDBatch) -> Losses:
        draw = torch.rand(self.config.num_heads, device=batch.actions.device)
        return rem_loss(batch, draw / draw.sum())

    def play(self, outputs: Outputs) -> Tensor:
        best = nn.functional.one_hot(outputs["q"].argmax(-1), self.num_actions)
        return ((1 - self.config.epsilon) * best + self.config.epsilon / self.num_actions).log()
