"""A trained network with no memory, in NumPy, for play. It gives torch's results to the last bit.

Torch's last bits depend on how many rows a product has, so with torch alone one game costs as much as a full batch.
Here only the games in play are computed. Whatever cannot be shown to agree with torch is left to torch.
"""

from collections.abc import Callable
from typing import Any, Protocol, cast

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from undercroft.data.schema import Arrays
from undercroft.nn.cores import Core
from undercroft.nn.network import Inputs, Network
from undercroft.system.compiling import njit

_MOST_PARTS = 4
_ROUNDING = 1e-4


class FrozenEncoder(Protocol):
    def __call__(self, features: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """The signal `[games, width]`, and the scores `[games, actions]`."""

    def random_features(self, games: int, rng: np.random.Generator) -> Arrays: ...


ANY_ROUNDING = 0
"""In place of a batch's rows, where torch's last bits do not matter. A row's result then depends on it alone."""


class FrozenLinear:
    """For any number of rows up to `rows`, it gives what the layer gives them in a batch of `rows`."""

    def __init__(self, layer: nn.Linear, rows: int, *, biased: bool = True) -> None:
        self._weight = layer.weight.detach()
        self._bias = layer.bias.detach() if biased else torch.zeros(layer.out_features)
        self._transposed, self._bias_array = self._weight.T.contiguous().numpy(), self._bias.numpy()
        self._batch = torch.empty(rows, layer.in_features)
        self._batch_array = self._batch.numpy()
        self._part = layer.in_features if rows == ANY_ROUNDING else self._part_that_agrees()

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self._by_torch(inputs) if self._part is None else self._in_parts(inputs, self._part)

    def _part_that_agrees(self) -> int | None:
        """BLAS cuts a long sum into equal parts, of a length that depends on the processor."""
        trial = np.random.default_rng(0).standard_normal(self._batch.shape, np.float32)
        wanted = self._by_torch(trial)
        lengths = (-(-trial.shape[1] // parts) for parts in range(1, _MOST_PARTS + 1))
        return next((n for n in lengths if np.array_equal(self._in_parts(trial, n), wanted)), None)

    def _in_parts(self, inputs: np.ndarray, part: int) -> np.ndarray:
        outputs = np.empty((len(inputs), len(self._bias_array)), np.float32)
        _multiply(inputs, self._transposed, self._bias_array, part, outputs)
        return outputs

    def _by_torch(self, inputs: np.ndarray) -> np.ndarray:
        self._batch_array[: len(inputs)] = inputs
        return functional.linear(self._batch, self._weight, self._bias).numpy()[: len(inputs)]


def frozen_norm(norm: nn.LayerNorm) -> Callable[[np.ndarray], np.ndarray]:
    settings = norm.normalized_shape, norm.weight.detach(), norm.bias.detach(), norm.eps
    return lambda inputs: torch.layer_norm(torch.from_numpy(inputs), *settings).numpy()


@njit(cache=True, nogil=True, _nrt=False)
def rectify(values: np.ndarray) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            values[row, column] = np.float32(0) if values[row, column] < 0 else values[row, column]


class FrozenNetwork:
    def __init__(self, network: Network, slots: int = 0) -> None:
        assert network.trunk is not None
        linear, norm, _ = network.trunk
        assert isinstance(linear, nn.Linear)
        assert isinstance(norm, nn.LayerNorm)
        self.encoder: FrozenEncoder = cast(Any, network.encoder)._frozen_for_play(slots)
        # The trunk reads a slice of the encoder's output, and to the product of a slice torch adds the bias last.
        self._trunk = FrozenLinear(linear, slots, biased=False)
        self._trunk_bias = linear.bias.detach().numpy()
        self._norm = frozen_norm(norm)
        self._heads = {
            name: FrozenLinear(head, slots) if isinstance(head, nn.Linear) else np.copy
            for name, head in _bare_heads(network).items()
        }
        self._gains = {name: gain.detach().numpy() for name, gain in network.gains.items()}

    def __call__(self, features: Arrays) -> Arrays:
        """Every head's output, `[games, ...]`."""
        signal, scores = self.encoder(features)
        signal = self._norm(self._trunk(signal) + self._trunk_bias)
        rectify(signal)
        outputs = {name: head(signal) for name, head in self._heads.items()}
        for name, gain in self._gains.items():
            _add_scores(outputs[name], gain, scores)
        return outputs


def freeze(network: Network, slots: int = 8, *, exact: bool = False) -> FrozenNetwork | None:
    """None unless it has the shape of `small`, is on the CPU, and agrees with torch on a random batch."""
    if (
        "_frozen_for_play" not in vars(type(network.encoder))  # a subclass may compute otherwise
        or not next(network.parameters()).is_cpu
        or type(network.core) is not Core
        or network.trunk is None
        or network.use_prev_action
        or not all(map(_is_plain, _bare_heads(network).values()))
    ):
        return None
    frozen = FrozenNetwork(network, slots if exact else ANY_ROUNDING)
    features = frozen.encoder.random_features(slots, np.random.default_rng(0))
    tensors = {name: torch.from_numpy(array) for name, array in features.items()}
    inputs = Inputs(tensors, torch.full((slots, 1), -1), torch.zeros(slots, 1, dtype=torch.bool))
    with torch.no_grad():
        wanted, _ = network(inputs, network.initial_state(slots))
    given = frozen(features)
    slack = 0 if exact else _ROUNDING
    agrees = all(np.allclose(given[name], wanted[name][:, 0].numpy(), slack, slack) for name in wanted)
    return frozen if agrees else None


def _bare_heads(network: Network) -> dict[str, nn.Module]:
    """Each without any `Sequential` that holds nothing else."""
    bare = {}
    for name, head in network.heads.items():
        while type(head) is nn.Sequential and len(head) == 1:
            head = head[0]
        bare[name] = head
    return bare


def _is_plain(head: nn.Module) -> bool:
    return type(head) is nn.Identity or (type(head) is nn.Linear and head.bias is not None)


@njit(cache=True, nogil=True)
def _multiply(
    inputs: np.ndarray, weights: np.ndarray, bias: np.ndarray, part: int, outputs: np.ndarray
) -> None:
    """`bias + inputs @ weights`, in BLAS's order: each `part` terms are summed by fused multiply-adds, then added."""
    rows, terms = inputs.shape
    sums = np.empty_like(outputs)
    for start in range(0, terms, part):
        sums.fill(0)
        _add_terms(inputs, weights, start, min(start + part, terms), sums)
        for row in range(rows):
            so_far = outputs[row] if start else bias
            for column in range(len(bias)):
                outputs[row, column] = so_far[column] + sums[row, column]


@njit(cache=True, nogil=True, fastmath={"contract"}, _nrt=False)
def _add_terms(inputs: np.ndarray, weights: np.ndarray, start: int, stop: int, sums: np.ndarray) -> None:
    rest = stop - (stop - start) % 8
    for first in range(start, rest, 8):  # eight at a time, so that each sum is stored less often
        lines = weights[first:]
        for row in range(len(inputs)):
            x = inputs[row, first:]
            factors = x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]
            for column in range(sums.shape[1]):
                total = sums[row, column]
                for term in range(8):
                    total += factors[term] * lines[term, column]
                sums[row, column] = total
    for term in range(rest, stop):
        for row in range(len(inputs)):
            factor, line = inputs[row, term], weights[term]
            for column in range(sums.shape[1]):
                sums[row, column] += factor * line[column]


@njit(cache=True, nogil=True, fastmath={"contract"}, _nrt=False)
def _add_scores(outputs: np.ndarray, gain: np.ndarray, scores: np.ndarray) -> None:
    for row in range(len(outputs)):
        for column in range(outputs.shape[1]):
            outputs[row, column] += gain[0] * scores[row, column]
