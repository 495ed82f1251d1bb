"""What a head is, found by running it. Its Python type says nothing, since any module can wrap another."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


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
    """A head with no weights only passes features on, even if there are as many of them as actions."""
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
