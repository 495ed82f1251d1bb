"""Sequence cores. Their state is one tensor `[batch, state_size]`, passed in and returned; zeros are blank."""

import itertools
import math
import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from undercroft.nn.cpu_ops import Dense

_SMALLEST_RADIUS, _LARGEST_RADIUS, _LARGEST_PHASE = 0.5, 0.99, math.pi / 2


class Core(nn.Module):
    """As it stands, the core of an agent with no memory.

    One of your own may have a `Config`, as an algorithm has. Its constructor is given whichever of `inputs` (their
    width), `config`, `game` and `game_config` it requires.
    """

    branches_on_firsts = False
    """If so, `is_first` must stay on the CPU, or looking at it would wait for the GPU."""

    def __init__(self, width: int, state_size: int = 0) -> None:
        super().__init__()
        self.width, self.state_size = width, state_size

    def forward(self, inputs: Tensor, state: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
        """inputs: [batch, time, features]. is_first: [batch, time]; the state is cleared there."""
        return inputs, state


class LSTMCore(Core):
    branches_on_firsts = True

    def __init__(self, inputs: int, width: int, layers: int = 1, dropout: float = 0.0) -> None:
        super().__init__(width, 2 * layers * width)
        self.lstm = nn.LSTM(inputs, width, layers, batch_first=True, dropout=dropout if layers > 1 else 0.0)

    def forward(self, inputs: Tensor, state: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
        if torch.compiler.is_compiling():  # it would be compiled again for each pattern of first steps
            return torch.compiler.disable(self.forward)(inputs, state, is_first)
        memory = state.unflatten(1, (2, -1, self.width)).permute(1, 2, 0, 3)  # [2, layers, batch, width]
        begins = (
            [False] if torch.onnx.is_in_onnx_export() else is_first.any(0).tolist()
        )  # a trace is of one step of play
        # One fused call runs up to each step at which some row begins a game.
        cuts = [0, *(step for step in range(1, len(begins)) if begins[step]), len(begins)]
        outputs = []
        for start, stop in itertools.pairwise(cuts):
            if begins[start]:
                memory = memory.masked_fill(is_first[:, start, None].to(memory.device, non_blocking=True), 0)
            run = self._one_step if stop - start == 1 and not torch.onnx.is_in_onnx_export() else self._fused
            output, memory = run(inputs[:, start:stop], memory)
            outputs.append(output)
        joined = outputs[0] if len(outputs) == 1 else torch.cat(outputs, 1)
        return joined, memory.permute(2, 0, 1, 3).flatten(1)

    def _fused(self, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        device, lstm = inputs.device.type, self.lstm
        if device == "meta" or not torch.is_autocast_enabled(device):
            outputs, after = lstm(inputs, memory.contiguous().unbind())
            return outputs, torch.stack(after)
        # Autocast can give cuDNN's LSTM float16 whatever it was asked for, and small gradients then vanish.
        low = torch.get_autocast_dtype(device)
        weights, before = [w.to(low) for w in lstm.parameters()], memory.to(low).contiguous().unbind()
        with torch.autocast(device, enabled=False), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
            settings = (True, lstm.num_layers, lstm.dropout, self.training, False, True)
            outputs, hidden, cell = torch.lstm(inputs.to(low), before, weights, *settings)
        return outputs, torch.stack((hidden, cell))

    def _one_step(self, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        # The fused CPU kernel repacks all the weights on each call, which costs more than one step does.
        signal, layers = inputs[:, 0], []
        for layer, weights in enumerate(self.lstm.all_weights):
            if layer:
                signal = functional.dropout(signal, self.lstm.dropout, self.training)
            signal, cell = torch.lstm_cell(signal, (memory[0, layer], memory[1, layer]), *weights)
            layers.append(torch.stack((signal, cell)))
        return signal[:, None], torch.stack(layers, 1)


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
    while not torch.onnx.is_in_onnx_export() and span < inputs.shape[1]:
        reached = sums[:, span:] + times(decays, sums[:, :-span]) * carried[:, span:]
        sums = torch.cat((sums[:, :span], reached), 1)
        carried = torch.cat((carried[:, :span], carried[:, span:] & carried[:, :-span]), 1)
        decays = times(decays, decays)
        span *= 2
    return sums


class _LRULayer(nn.Module):
    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        radii = torch.empty(units).uniform_(_SMALLEST_RADIUS**2, _LARGEST_RADIUS**2).sqrt()
        self.log_damping = nn.Parameter((-radii.log()).log())
        self.log_phase = nn.Parameter(torch.empty(units).uniform_(1e-3, _LARGEST_PHASE).log())
        self.log_gamma = nn.Parameter(0.5 * (1 - radii**2).log())
        self.norm = nn.LayerNorm(width)
        # Complex matrices, as real ones with the two parts side by side.
        self.b, self.c = Dense(width, 2 * units, bias=False), Dense(2 * units, width)
        self.d = nn.Parameter(torch.ones(width))
        self.gate = Dense(width, 2 * width)

    def forward(self, signal: Tensor, state: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
        normed = self.norm(signal)
        states = self._states(self.b(normed), state, is_first)
        return functional.glu(self.gate(functional.gelu(self.c(states) + self.d * normed))), states[:, -1]

    def _states(self, inputs: Tensor, state: Tensor, is_first: Tensor) -> Tensor:
        # inputs: [batch, time, 2 * units]; state: [batch, 2 * units]. Each real part is followed by its imaginary one.
        radii = (-self.log_damping.exp()).exp()
        phases = self.log_phase.exp()
        gamma = self.log_gamma.exp()
        if torch.compiler.is_compiling() or torch.onnx.is_in_onnx_export():  # neither has complex numbers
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
    """The Linear Recurrent Unit (Orvieto et al., 2023). Each layer has `width` complex units.

        h[t] = lambda * h[t - 1] + gamma * B x[t]        lambda is complex and diagonal, inside the unit circle
        y[t] = x[t] + GLU(GELU(Re(C h[t]) + D x[t]))

    The recurrence is linear, so a whole sequence is computed by a parallel scan.
    """

    def __init__(self, inputs: int, width: int, layers: int = 1, dropout: float = 0.0) -> None:
        super().__init__(width, 2 * layers * width)
        self.entry = nn.Identity() if inputs == width else Dense(inputs, width)
        self.layers = nn.ModuleList(_LRULayer(width, width) for _ in range(layers))
        self.dropout = nn.Dropout(dropout)

    def forward(self, inputs: Tensor, state: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
        signal, is_first, states = self.entry(inputs), is_first.to(inputs.device, non_blocking=True), []
        for layer, before in zip(self.layers, state.chunk(len(self.layers), -1), strict=True):
            change, after = layer(signal, before, is_first)
            signal = signal + self.dropout(change)
            states.append(after)
        return signal, torch.cat(states, -1)
