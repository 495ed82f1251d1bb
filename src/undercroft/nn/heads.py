"""A network's heads, and the actions that they choose. The logits of several choices lie side by side in one vector.

With one head an action is an integer; with several, its last axis has one for each head.
"""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn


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


def accuracy(logits: Tensor, actions: Tensor, sizes: Sequence[int]) -> Tensor:
    """For each step, the share of heads whose likeliest option is the one taken."""
    heads = zip(logits.split(list(sizes), -1), by_head(actions, sizes), strict=True)
    return torch.stack([head.argmax(-1) == taken for head, taken in heads]).float().mean(0)


@contextmanager
def probing(module: nn.Module) -> Iterator[None]:
    """Running the module in this block changes neither its statistics nor torch's generator."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            yield
    finally:
        for part, training in modes.items():
            part.training = training


def has_output_per_action(head: nn.Module, width: int, actions: int) -> bool:
    """Found by running it, since any module can wrap another.

    A head with no weights only passes features on, even if there are as many of them as actions.
    """
    if not list(head.parameters()):
        return False
    with probing(head):
        output = head(torch.zeros(1, 1, width))
    return isinstance(output, Tensor) and output.shape == (1, 1, actions)


def takes_more_than_features(head: nn.Module) -> bool:
    """If so, it is for a loss to call, as REM's calls its ensemble with a mixture."""
    arguments = inspect.signature(head.forward).parameters.values()
    named = [each for each in arguments if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return len(named) > 1
