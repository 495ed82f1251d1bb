"""Starting from another policy's weights, so that the new agent begins by playing as that one does."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from undercroft.errors import UndercroftError
from undercroft.nn.network import Network
from undercroft.runs.agent import Agent, agent_type
from undercroft.runs.lineage import experiment_name, lineage_of
from undercroft.runs.saved import open_saved
from undercroft.system.progress import say

_SHAPING = ("encoder", "trunk_dim", "core", "rnn_hidden_dim", "rnn_layers", "use_prev_action")
_BODY = ("encoder.", "trunk.", "core.")
_HEADS = ("heads.", "gains.")
ENSEMBLE = "heads.q.heads"
_PLAYING_HEADS = ("policy", "q")
_ROUNDING = 1e-4

Weights = Mapping[str, Tensor]


class StartingPolicy:
    """Making one loads a run's or a file's weights into the agent. Heads that it lacks stay new.

    `data` is the store of the new run, which the old one may have learned from too.
    """

    def __init__(self, source: Path, agent: Agent, data: Path | None) -> None:
        self._agent = agent
        with open_saved(source) as saved:
            self._saved = saved
            self._weights = saved.weights()
            self.lineage = lineage_of(saved, data)
        if not self.lineage.is_known:
            say(f"The games that {source} learned from cannot be found, so some may be held out here.")
        self._heads = as_heads_of(agent.network, self._weights)
        self._load()

    def keep_its_play(self) -> dict[str, Any]:
        """Make the agent play as it did, where a head can. Returns the record of where the weights came from."""
        agent, saved, weights = self._agent, self._saved, self._weights
        network = agent.network
        playing = network.playing_head
        same_head = any(name.startswith(f"heads.{playing}.") for name in self._heads)
        same_form = (f"{ENSEMBLE}.weight" in weights) == (f"{ENSEMBLE}.weight" in network.state_dict())
        loses_scores = (
            f"gains.{head_that_played(weights, network)}" in weights and playing not in network.gains
        )
        # Each takes a constant of its own off the logits in play. The head makes up the difference.
        ours = agent.logit_offset(agent.spec, network.state_dict())
        theirs = agent_type(saved.spec).logit_offset(saved.spec, weights)
        same_play = same_head and add_to_logits(agent, ours - theirs) and same_form and not loses_scores
        if not same_play:
            say(
                f"{agent.spec.algorithm} chooses its actions in another way, "
                "so it does not begin by playing as that does."
            )
        return {
            "path": str(saved.source),
            "step": saved.step,
            "digest": saved.digest,
            "weights": saved.weights_digest,
            "same_play": same_play,
            "experiment": experiment_name(saved.code_folder, saved.spec),
            "lineage": self.lineage.to_json(),
        }

    def _load(self) -> None:
        saved, spec, network = self._saved, self._agent.spec, self._agent.network
        ours, theirs = (
            {name: tensor for name, tensor in weights.items() if name.startswith((*_BODY, *_HEADS))}
            for weights in (network.state_dict(), self._weights)
        )
        fitting = {name: t for name, t in theirs.items() if name in ours and ours[name].shape == t.shape}
        fitting |= self._heads
        unfilled = ours.keys() - fitting.keys()
        if any(name.startswith(_BODY) for name in unfilled | (theirs.keys() - fitting.keys())):
            had = saved.spec.settings
            differing = [f"{name} {had[name]}" for name in _SHAPING if had[name] != spec.settings[name]]
            raise UndercroftError(
                f"The network of {saved.source} does not fit this one: "
                f"it has {', '.join(differing) or 'other layers'}. Leave out the settings that change its shape."
            )
        network.load_state_dict(fitting, strict=False)
        new_heads = sorted({name.split(".")[1] for name in unfilled})
        ending = f", with new heads: {', '.join(new_heads)}." if new_heads else "."
        say(f"Starting from {saved.source} at update {saved.step}{ending}")


def head_that_played(weights: Weights, network: Network) -> str:
    """Stored weights have no order, so it is known by the usual names, if this network goes by them too."""
    if network.playing_head not in _PLAYING_HEADS:
        return network.playing_head
    return next((head for head in _PLAYING_HEADS if _parts(weights, head)), network.playing_head)


def as_heads_of(network: Network, weights: Weights) -> dict[str, Tensor]:
    """The tensors of each head that the weights can fill, under the network's names.

    A head takes the one of its own name. The head that plays takes the one that played: CQL's Q is
    its policy's logits. An ensemble gives the mean of its members, and takes a copy for each.
    """
    ours, actions = network.state_dict(), sum(network.action_sizes)
    filled: dict[str, Tensor] = {}
    for head in network.heads:
        adopting = head == network.playing_head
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
        return (agent.algorithm_logits(network.blank_outputs(1, 1)) + added).log_softmax(-1)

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
