"""Giving a new network the heads of a trained one, so that it begins by playing as that does."""

import itertools
from collections.abc import Mapping

import torch
from torch import Tensor

from undercroft.nn.network import Network
from undercroft.runs.agent import Agent

ENSEMBLE = "heads.q.heads"
_PLAYING_HEADS = ("policy", "q")
_ROUNDING = 1e-4

Weights = Mapping[str, Tensor]


def head_that_played(weights: Weights, network: Network) -> str:
    """Stored weights have no order, so it is known by the usual names, if this network goes by them too."""
    if network.playing_head not in _PLAYING_HEADS:
        return network.playing_head
    return next((head for head in _PLAYING_HEADS if _parts(weights, head)), network.playing_head)


def as_heads_of(network: Network, weights: Weights, adopts: bool) -> dict[str, Tensor]:
    """The tensors of each head that the weights can fill, under the network's names.

    A head takes the one of its own name. If it `adopts`, the head that plays takes the one that played: CQL's Q is
    its policy's logits. An ensemble gives the mean of its members, and takes a copy for each.
    """
    ours, actions = network.state_dict(), sum(network.action_sizes)
    filled = {}
    for head in network.heads:
        adopting = adopts and head == network.playing_head
        source = head_that_played(weights, network) if adopting else head
        given = {part: weights[name] for part, name in _parts(weights, source).items()}
        wanted = _parts(ours, head)
        if adopting:
            given = _resized(given, _members(weights, source, actions), _members(ours, head, actions))
        if given.keys() != wanted.keys() or any(given[p].shape != ours[wanted[p]].shape for p in wanted):
            continue
        filled |= {name: given[part] for part, name in wanted.items()}
        if head in network.gains:  # a head that was trained without the encoder's scores starts without them
            filled[f"gains.{head}"] = weights.get(f"gains.{source}", torch.zeros(1))
    return filled


def add_to_logits(agent: Agent, offset: Tensor) -> bool:
    """By a bias of a head. If none has that effect on play, nothing changes, and it returns False."""
    if not offset.any():
        return True
    network = agent.network

    def log_policy(added: Tensor | float) -> Tensor:
        return (agent.uncorrected_logits(network.blank_outputs(1, 1)) + added).log_softmax(-1)

    with torch.no_grad():
        wanted = log_policy(offset)
        for bias in network.heads.parameters():
            if bias.shape == offset.shape:
                before = bias.clone()
                bias.add_(offset)
                if torch.allclose(log_policy(0), wanted, atol=_ROUNDING):
                    return True
                bias.copy_(before)
    return False


def _parts(weights: Weights, head: str) -> dict[str, str]:
    """The names of a head's tensors, by what is left of each without the modules that wrap them all."""
    names = [name for name in weights if name.startswith(f"heads.{head}.")]
    modules = (name.split(".")[:-1] for name in names)
    levels = zip(*modules, strict=False)
    shared = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, levels)))
    return {name.split(".", shared)[-1]: name for name in names}


def _members(weights: Weights, head: str, actions: int) -> int:
    """1 for a head that is no ensemble over these actions."""
    rows = len(weights.get(f"{ENSEMBLE}.weight", ())) if head == "q" else 0
    return rows // actions if rows and rows % actions == 0 else 1


def _resized(parts: dict[str, Tensor], members: int, wanted: int) -> dict[str, Tensor]:
    if members == wanted:
        return parts
    means = {
        part: tensor.unflatten(0, (members, -1)).mean(0) for part, tensor in parts.items() if tensor.ndim
    }
    return {part: torch.cat([mean] * wanted) for part, mean in means.items()}
