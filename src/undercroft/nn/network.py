"""The one network shape: encoder, previous action, core, heads.

The logits of several choices lie side by side in one vector. With one choice an action is an integer; with several,
its last axis has one for each.
"""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from undercroft.nn.cores import Core
from undercroft.nn.cpu_ops import Dense
from undercroft.nn.encoder import Encoder

Outputs = dict[str, Tensor]
"""Each head's output, `[batch, time, ...]`."""


class Inputs(NamedTuple):
    features: dict[str, Tensor]
    """What the encoder's `prepare` made of the `batch * time` observations."""
    previous_actions: Tensor
    """[batch, time]; negative where there is none."""
    is_first: Tensor
    """[batch, time]. It may be on the CPU, and is for a core that `branches_on_firsts`."""


class Network(nn.Module):
    def __init__(
        self,
        encoder: Encoder,
        make_core: Callable[[int], Core],
        make_heads: Callable[[int], Mapping[str, nn.Module]],
        action_sizes: Sequence[int],
        *,
        use_prev_action: bool,
        trunk_dim: int,
    ) -> None:
        super().__init__()
        self.encoder, self.action_sizes, self.use_prev_action = encoder, tuple(action_sizes), use_prev_action
        width = encoder.width + use_prev_action * sum(action_sizes)
        self.trunk = None
        if trunk_dim:
            self.trunk = nn.Sequential(Dense(width, trunk_dim), nn.LayerNorm(trunk_dim), nn.ReLU())
        self.core = make_core(trunk_dim or width)
        # The heads also read the trunk. With no core that is a copy, which an encoder that scores actions spares.
        self._skips = bool(trunk_dim and (self.core.state_size or not encoder.scores_actions))
        self.head_inputs = self.core.width + trunk_dim * self._skips
        self.heads = nn.ModuleDict(make_heads(self.head_inputs))
        self.scorable_heads = [
            name
            for name, head in self.heads.items()
            if encoder.scores_actions and has_output_per_action(head, self.head_inputs, sum(action_sizes))
        ]
        # A loss that calls a head itself would train it without the scores that it then played with.
        scored = [name for name in self.scorable_heads if not takes_more_than_features(self.heads[name])]
        # Only the first, which is the one that plays, starts out with the scores: to a value they are noise.
        self.gains = nn.ParameterDict(
            {name: nn.Parameter(torch.tensor([float(name == scored[0])])) for name in scored}
        )

    @property
    def playing_head(self) -> str:
        return next(iter(self.heads))

    def match_gains(self, stored: Collection[str]) -> None:
        """Before loading weights with these names. They decide which heads are given the encoder's scores."""
        scored = [name for name in self.heads if self.encoder.scores_actions and f"gains.{name}" in stored]
        self.gains = nn.ParameterDict({name: nn.Parameter(torch.zeros(1)) for name in scored})

    def blank_outputs(self, batch_size: int, steps: int) -> Outputs:
        """What the heads make of features that are all zero."""
        features = next(self.parameters()).new_zeros(batch_size, steps, self.head_inputs)
        with probing(self.heads):
            return {name: head(features) for name, head in self.heads.items()}

    def initial_state(self, batch_size: int) -> Tensor:
        return next(self.parameters()).new_zeros(batch_size, self.core.state_size)

    def forward(self, inputs: Inputs, state: Tensor, lookahead: int = 0) -> tuple[Outputs, Tensor]:
        """The last `lookahead` steps are for bootstrapping: they have no gradient, and the state returned
        is the one before them, since the next batch begins with those steps."""
        signal = self.encoder(inputs.features).unflatten(0, inputs.is_first.shape)  # [batch, time, width]
        if self.encoder.scores_actions:
            signal, scores = signal.split((self.encoder.width, sum(self.action_sizes)), -1)
        if self.use_prev_action:
            signal = torch.cat((signal, one_hot(inputs.previous_actions, self.action_sizes)), -1)
        if self.trunk is not None:
            signal = self.trunk(signal)
        if lookahead and type(self.core) is not Core:
            recalled, state = self.core(signal[:, :-lookahead], state, inputs.is_first[:, :-lookahead])
            with torch.no_grad():
                ahead, _ = self.core(signal[:, -lookahead:], state, inputs.is_first[:, -lookahead:])
            recalled = torch.cat((recalled, ahead), 1)
        else:
            recalled, state = self.core(signal, state, inputs.is_first)
        if self._skips:
            recalled = torch.cat((recalled, signal), -1)
        outputs = {name: head(recalled) for name, head in self.heads.items()}
        for name, gain in self.gains.items():
            outputs[name] = outputs[name].addcmul(gain, scores)
        return outputs, state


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
    if len(sizes) == 1:
        return (logits.argmax(-1) == actions).float()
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
