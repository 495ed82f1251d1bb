"""Actions made of one or more discrete choices, whose logits lie side by side in one vector.

With one head an action is an integer; with several, its last axis has one for each head.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def by_head(actions: Tensor, sizes: Sequence[int]) -> tuple[Tensor, ...]:
    return (actions,) if len(sizes) == 1 else actions.unbind(-1)


def pick(values: Tensor, actions: Tensor) -> Tensor:
    """The value of each action taken. [..., options], [...] -> [...]"""
    return values.gather(-1, actions[..., None]).squeeze(-1)


def one_hot(actions: Tensor, sizes: Sequence[int]) -> Tensor:
    """[..., sum(sizes)], all zero for a negative action."""
    heads = zip(by_head(actions, sizes), sizes, strict=True)
    return torch.cat(
        [head[..., None] == torch.arange(n, device=head.device) for head, n in heads], -1
    ).float()


def with_noise(logits: Tensor, sizes: Sequence[int], options: Tensor, chance: float) -> Tensor:
    """With that chance, each head that has any of the `options` takes one of them at random. options: [sum(sizes)]

    One that the logits rule out stays so.
    """
    mixed = []
    for head, allowed in zip(logits.split(list(sizes), -1), options.split(list(sizes)), strict=True):
        allowed = allowed & (head > -torch.inf)
        count = allowed.sum(-1, keepdim=True)
        share = chance * (count > 0)
        noise = share * allowed / count.clamp(min=1)
        mixed.append(torch.logaddexp(head.log_softmax(-1) + torch.log1p(-share), noise.log()))
    return torch.cat(mixed, -1)


def accuracy(logits: Tensor, actions: Tensor, sizes: Sequence[int]) -> Tensor:
    """For each step, the share of heads whose likeliest option is the one taken."""
    heads = zip(logits.split(list(sizes), -1), by_head(actions, sizes), strict=True)
    return torch.stack([head.argmax(-1) == taken for head, taken in heads]).float().mean(0)
