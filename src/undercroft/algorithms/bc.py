"""Behavioural cloning (Michie et al., 1990): make the recorded action likely.

loss = -log pi(a | s), summed over the action heads
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from undercroft.algorithms import Algorithm, Batch, Losses, Outputs, pick
from undercroft.nn.heads import by_head


def bc_loss(logits: Tensor, actions: Tensor, sizes: Sequence[int]) -> Tensor:
    # logits: [batch, time, sum(sizes)]; actions: [batch, time], or [batch, time, heads]
    heads = zip(logits.split(list(sizes), -1), by_head(actions, sizes), strict=True)
    return -torch.stack([pick(head.log_softmax(-1), taken) for head, taken in heads]).sum(0)


class BC(Algorithm):
    def heads(self, width: int) -> dict[str, nn.Module]:
        return {"policy": nn.Linear(width, self.num_actions)}

    def loss(self, batch: Batch) -> Losses:
        return {"loss": bc_loss(batch.outputs["policy"], batch.actions, self.action_sizes)}

    def play(self, outputs: Outputs) -> Tensor:
        return outputs["policy"]
