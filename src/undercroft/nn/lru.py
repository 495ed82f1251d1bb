"""The Linear Recurrent Unit (Orvieto et al., 2023).

    h[t] = lambda * h[t - 1] + gamma * B x[t]        lambda is complex and diagonal, inside the unit circle
    y[t] = x[t] + GLU(GELU(Re(C h[t]) + D x[t]))

The recurrence is linear, so a whole sequence is computed by a parallel scan.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from undercroft.nn.cores import Core

_SMALLEST_RADIUS, _LARGEST_RADIUS, _LARGEST_PHASE = 0.5, 0.99, math.pi / 2


def scan(
    decays: Tensor,
    inputs: Tensor,
    is_first: Tensor,
    state: Tensor,
    times: Callable[[Tensor, Tensor], Tensor] = torch.mul,
) -> Tensor:
    """Every h[t] = decays * h[t - 1] + inputs[t], where h[t - 1] counts as 0 at a first step.

    decays: [units]; inputs: [batch, time, units]; is_first: [batch, time]; state: [batch, units].
    Each round doubles the steps that a sum spans, unless a game begins within them.
    """
    carried = ~is_first[..., None]
    sums = torch.cat((inputs[:, :1] + times(decays, state[:, None]) * carried[:, :1], inputs[:, 1:]), 1)
    span = 1
    while span < inputs.shape[1]:
        reached = sums[:, span:] + times(decays, sums[:, :-span]) * carried[:, span:]
        sums = torch.cat((sums[:, :span], reached), 1)
        carried = torch.cat((carried[:, :span], carried[:, span:] & carried[:, :-span]), 1)
        decays = times(decays, decays)
        span *= 2
    return sums


class _Layer(nn.Module):
    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        radii = torch.empty(units).uniform_(_SMALLEST_RADIUS**2, _LARGEST_RADIUS**2).sqrt()
        self.log_damping = nn.Parameter((-radii.log()).log())
        self.log_phase = nn.Parameter(torch.empty(units).uniform_(1e-3, _LARGEST_PHASE).log())
        self.log_gamma = nn.Parameter(0.5 * (1 - radii**2).log())
        self.norm = nn.LayerNorm(width)
        # Complex matrices, as real ones with the two parts side by side.
        self.b, self.c = nn.Linear(width, 2 * units, bias=False), nn.Linear(2 * units, width)
        self.d = nn.Parameter(torch.ones(width))
        self.gate = nn.Linear(width, 2 * width)

    def forward(self, signal: Tensor, state: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
        normed = self.norm(signal)
        states = self._states(self.b(normed), state, is_first)
        return functional.glu(self.gate(functional.gelu(self.c(states) + self.d * normed))), states[:, -1]

    def _states(self, inputs: Tensor, state: Tensor, is_first: Tensor) -> Tensor:
        # inputs: [batch, time, 2 * units]; state: [batch, 2 * units]. Each real part is followed by its imaginary one.
        radii = (-self.log_damping.exp()).exp()
        phases = self.log_phase.exp()
        gamma = self.log_gamma.exp()
        if torch.compiler.is_compiling():  # it makes no code for complex numbers
            decays = _paired(radii * phases.cos(), radii * phases.sin())
            return scan(
                decays, inputs.float() * _paired(gamma, gamma), is_first, state.float(), _times_paired
            )
        states = scan(torch.polar(radii, phases), _complex(inputs) * gamma, is_first, _complex(state))
        return torch.view_as_real(states).flatten(-2)


def _paired(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.stack((real, imaginary), -1).flatten(-2)


def _times_paired(left: Tensor, right: Tensor) -> Tensor:
    """(a + bi)(c + di), in real numbers."""
    a, b = left.unflatten(-1, (-1, 2)).unbind(-1)
    c, d = right.unflatten(-1, (-1, 2)).unbind(-1)
    return _paired(a * c - b * d, a * d + b * c)


def _complex(pairs: Tensor) -> Tensor:
    return torch.view_as_complex(pairs.float().contiguous().unflatten(-1, (-1, 2)))


class LRUCore(Core):
    """Each layer has `width` complex units."""

    def __init__(self, inputs: int, width: int, layers: int = 1, dropout: float = 0.0) -> None:
        super().__init__(width, 2 * layers * width)
        self.entry = nn.Identity() if inputs == width else nn.Linear(inputs, width)
        self.layers = nn.ModuleList(_Layer(width, width) for _ in range(layers))
        self.dropout = nn.Dropout(dropout)

    def forward(self, inputs: Tensor, state: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
        signal, is_first, states = self.entry(inputs), is_first.to(inputs.device, non_blocking=True), []
        for layer, before in zip(self.layers, state.chunk(len(self.layers), -1), strict=True):
            change, after = layer(signal, before, is_first)
            signal = signal + self.dropout(change)
            states.append(after)
        return signal, torch.cat(states, -1)
