"""A copy of a network with no memory, in compiled code, for play. For a few games torch's time is nearly all overhead.

It agrees with torch to a tolerance. A row's result depends on that row alone, bit for bit, whatever the batch.
"""

from typing import Any, NamedTuple, Protocol, cast

import numpy as np
import torch
from torch import Tensor, nn

from undercroft.data.schema import Arrays
from undercroft.nn.cores import Core
from undercroft.nn.heads import probing
from undercroft.nn.network import Inputs, Network
from undercroft.system.compiling import njit

_TOLERANCE = 1e-4
_TRIAL_GAMES = 8
_AT_ONCE = 8


class FrozenEncoder(Protocol):
    """What an encoder's `_frozen_for_play` gives."""

    def __call__(self, features: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """The signal `[games, width]`, and the scores `[games, actions]`."""

    def random_features(self, games: int, rng: np.random.Generator) -> Arrays: ...


class FrozenNetwork:
    """A network that `freeze` has accepted, with the weights that it has now. Make another when they change."""

    def __init__(self, network: Network) -> None:
        assert network.trunk is not None
        layer, norm, _ = network.trunk
        assert isinstance(layer, nn.Linear)
        assert isinstance(norm, nn.LayerNorm)
        self.encoder: FrozenEncoder = cast(Any, network.encoder)._frozen_for_play()
        self._trunk = frozen_linear(layer)
        self._norm = frozen_norm(norm)
        self._heads = {
            name: frozen_linear(head) if isinstance(head, nn.Linear) else None
            for name, head in _bare_heads(network).items()
        }
        self._gains = {name: copy_of(gain) for name, gain in network.gains.items()}

    def __call__(self, features: Arrays) -> Arrays:
        """Every head's output, `[games, ...]`, from the reader's fields."""
        signal, scores = self.encoder(features)
        signal = linear(signal, self._trunk)
        normalize_and_rectify(signal, *self._norm)
        outputs = {
            name: signal.copy() if head is None else linear(signal, head)
            for name, head in self._heads.items()
        }
        for name, gain in self._gains.items():
            outputs[name] += gain * scores
        return outputs


def freeze(network: Network) -> FrozenNetwork | None:
    """None unless it has the shape of `small`, is float32 on the CPU, and agrees with torch on a random batch."""
    if (
        "_frozen_for_play" not in vars(type(network.encoder))  # a subclass may compute otherwise
        or not all(weight.is_cpu and weight.dtype == torch.float32 for weight in network.parameters())
        or type(network.core) is not Core
        or network.trunk is None
        or network.use_prev_action
        or not all(map(_is_plain, _bare_heads(network).values()))
    ):
        return None
    frozen = FrozenNetwork(network)
    features = frozen.encoder.random_features(_TRIAL_GAMES, np.random.default_rng(0))
    inputs = Inputs(
        {name: torch.from_numpy(array) for name, array in features.items()},
        previous_actions=torch.full((_TRIAL_GAMES, 1), -1),
        is_first=torch.zeros(_TRIAL_GAMES, 1, dtype=torch.bool),
    )
    with probing(network):
        wanted, _ = network(inputs, network.initial_state(_TRIAL_GAMES))
    given = frozen(features)
    agrees = all(
        np.allclose(given[name], wanted[name][:, 0].numpy(), _TOLERANCE, _TOLERANCE) for name in wanted
    )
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


# Layers, from which an encoder builds its own frozen form.


class Norm(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray
    epsilon: float


def copy_of(weights: Tensor) -> np.ndarray:
    return weights.detach().clone().numpy()


def frozen_norm(norm: nn.LayerNorm) -> Norm:
    return Norm(copy_of(norm.weight), copy_of(norm.bias), norm.eps)


def frozen_linear(layer: nn.Linear) -> np.ndarray:
    """`[inputs + 1, outputs]`. The last row is the bias."""
    return torch.cat((layer.weight.detach().T, layer.bias.detach()[None])).numpy()


@njit(cache=True, nogil=True, fastmath={"contract"})
def linear(inputs: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """Each row's terms are added in order. BLAS would choose an order by the size of the batch."""
    rows, terms = inputs.shape
    if terms != len(layer) - 1:
        raise ValueError("the inputs do not fit the layer")
    outputs = np.empty((rows, layer.shape[1]), np.float32)
    for row in range(rows):
        for column in range(layer.shape[1]):
            outputs[row, column] = layer[terms, column]
    _add_terms(inputs, layer, outputs)
    return outputs


@njit(cache=True, nogil=True, fastmath={"contract"}, _nrt=False)
def _add_terms(inputs: np.ndarray, layer: np.ndarray, sums: np.ndarray) -> None:
    rows, terms = inputs.shape
    rest = terms - terms % _AT_ONCE
    for first in range(0, rest, _AT_ONCE):  # several at once, so that each sum is stored less often
        lines = layer[first:]
        for row in range(rows):
            x = inputs[row, first:]
            factors = x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]
            for column in range(sums.shape[1]):
                total = sums[row, column]
                for term in range(_AT_ONCE):
                    total += factors[term] * lines[term, column]
                sums[row, column] = total
    for term in range(rest, terms):
        for row in range(rows):
            factor, line = inputs[row, term], layer[term]
            for column in range(sums.shape[1]):
                sums[row, column] += factor * line[column]


@njit(cache=True, nogil=True, _nrt=False)
def normalize_and_rectify(values: np.ndarray, weight: np.ndarray, bias: np.ndarray, epsilon: float) -> None:
    """LayerNorm and then ReLU, in place."""
    width = values.shape[1]
    for row in range(len(values)):
        total = squares = 0.0
        for column in range(width):
            value = np.float64(values[row, column])
            total += value
            squares += value * value
        mean = total / width
        scale = np.float32((squares / width - mean * mean + epsilon) ** -0.5)
        for column in range(width):
            values[row, column] = (values[row, column] - np.float32(mean)) * scale * weight[column] + bias[
                column
            ]
    rectify(values)


@njit(cache=True, nogil=True, _nrt=False)
def rectify(values: np.ndarray) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            values[row, column] = np.float32(0) if values[row, column] < 0 else values[row, column]
