"""Behavioural cloning (Michie et al., 1990): make the recorded action likely.

    loss = KL(target || pi(. | s)), summed over the action heads
    target = (1 - label_smoothing) * one_hot(a) + label_smoothing / options

Without smoothing, that is -log pi(a | s).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

import torch
from torch import Tensor, nn

from undercroft.algorithms import (
    Algorithm,
    Batch,
    Fraction,
    Losses,
    Outputs,
    Settings,
    by_head,
    pick,
)


@dataclass(frozen=True)
class BCConfig(Settings):
    label_smoothing: Fraction = 0.0
    """The share of each target that is spread evenly over its head's options."""
    class_weighting: Fraction = 0.0
    """Weigh each head's loss by the recorded option's share of the data, to the power of minus this."""


def bc_loss(
    logits: Tensor,
    actions: Tensor,
    sizes: Sequence[int],
    smoothing: float = 0.0,
    weights: Tensor | None = None,
) -> Tensor:
    # logits: [batch, time, sum(sizes)]; actions: [batch, time], or [batch, time, heads]; weights: [sum(sizes)]
    loss, first = logits.new_zeros(logits.shape[:2]), 0
    for head, taken in zip(logits.split(list(sizes), -1), by_head(actions, sizes), strict=True):
        log_policy, options = head.log_softmax(-1), head.shape[-1]
        divergence = -pick(log_policy, taken)
        if smoothing:
            spread = smoothing / options
            peak = 1 - smoothing + spread
            entropy = -peak * log(peak) - (options - 1) * spread * log(spread)
            divergence = (1 - smoothing) * divergence - spread * log_policy.sum(-1) - entropy
        loss = loss + (divergence if weights is None else divergence * weights[first + taken])
        first += options
    return loss


def class_weights(shares: Tensor, sizes: Sequence[int], power: float) -> Tensor:
    """Within each head, their mean over the data is 1. An option that the data lacks has none."""
    raw = torch.where(shares > 0, shares**-power, 0).split(list(sizes))
    return torch.cat([w / (w * share).sum() for w, share in zip(raw, shares.split(list(sizes)), strict=True)])


class BC(Algorithm):
    Config = BCConfig

    def heads(self, width: int) -> dict[str, nn.Module]:
        return {"policy": nn.Linear(width, self.num_actions)}

    def loss(self, batch: Batch) -> Losses:
        config, logits, weights = self.config, batch.outputs["policy"], None
        if config.class_weighting and batch.action_shares:
            weights = class_weights(batch.action_shares(), self.action_sizes, config.class_weighting)
            weights = weights.to(logits.device, non_blocking=True)
        return {"loss": bc_loss(logits, batch.actions, self.action_sizes, config.label_smoothing, weights)}

    def play(self, outputs: Outputs) -> Tensor:
        return outputs["policy"]
