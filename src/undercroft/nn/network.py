"""The one network shape: encoder, previous action, core, heads."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from undercroft.nn.cores import Core
from undercroft.nn.encoder import Encoder
from undercroft.nn.heads import one_hot

Outputs = dict[str, Tensor]
"""Each head's output, `[batch, time, ...]`."""


class Inputs(NamedTuple):
    features: dict[str, Tensor]
    """What the encoder's `prepare` made of the `batch * time` observations."""
    previous_actions: Tensor
    """[batch, time]; negative where there is none."""
    is_first: Tensor
    """[batch, time]. It stays on the CPU, so that the core can branch on it without waiting for a GPU."""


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
            self.trunk = nn.Sequential(nn.Linear(width, trunk_dim), nn.LayerNorm(trunk_dim), nn.ReLU())
        self.core = make_core(trunk_dim or width)
        self.heads = nn.ModuleDict(make_heads(self.core.width + trunk_dim))

    def initial_state(self, batch_size: int) -> Tensor:
        return next(self.parameters()).new_zeros(batch_size, self.core.state_size)

    def forward(self, inputs: Inputs, state: Tensor, lookahead: bool = False) -> tuple[Outputs, Tensor]:
        """With `lookahead`, the last step is for bootstrapping: it has no gradient, and the state returned
        is the one before it, since the next batch begins with that step."""
        signal = self.encoder(inputs.features).unflatten(0, inputs.is_first.shape)  # [batch, time, width]
        if self.use_prev_action:
            signal = torch.cat((signal, one_hot(inputs.previous_actions, self.action_sizes)), -1)
        if self.trunk is not None:
            signal = self.trunk(signal)
        if lookahead:
            recalled, state = self.core(signal[:, :-1], state, inputs.is_first[:, :-1])
            with torch.no_grad():
                ahead, _ = self.core(signal[:, -1:], state, inputs.is_first[:, -1:])
            recalled = torch.cat((recalled, ahead), 1)
        else:
            recalled, state = self.core(signal, state, inputs.is_first)
        if self.trunk is not None:
            recalled = torch.cat((recalled, signal), -1)
        return {name: head(recalled) for name, head in self.heads.items()}, state
