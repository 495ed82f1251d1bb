"""A copy of a network with no memory, in compiled code, for play. For a few games torch's time is nearly all overhead.

It agrees with torch to a tolerance. A row's result depends on that row alone, bit for bit, whatever the batch.
"""

import itertools
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
import torch
from torch import Tensor, nn

from undercroft.data.schema import Arrays
from undercroft.nn.cores import Core
from undercroft.nn.network import Inputs, Network, probing
from undercroft.system.compiling import njit

_TOLERANCE = 1e-4
_TRIAL_GAMES = 8
_AT_ONCE = 4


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
        heads = _bare_heads(network)
        layers = {name: frozen_linear(head) for name, head in heads.items() if isinstance(head, nn.Linear)}
        # The linear heads lie side by side in one layer. The others pass on the trunk's output.
        self._heads = np.concatenate([np.zeros((layer.out_features + 1, 0), np.float32), *layers.values()], 1)
        edges = itertools.accumulate((one.shape[1] for one in layers.values()), initial=0)
        spans = dict(zip(layers, itertools.starmap(slice, itertools.pairwise(edges)), strict=True))
        self._spans = {name: spans.get(name) for name in heads}
        self._scored = np.array([spans[name].start for name in network.gains], np.int64)
        self._gains = np.array([gain.item() for gain in network.gains.values()], np.float32)

    def __call__(self, features: Arrays) -> Arrays:
        """Every head's output, `[games, ...]`, from the reader's fields."""
        signal, scores = self.encoder(features)
        signal, joined = _trunk_and_heads(
            signal, scores, self._trunk, *self._norm, self._heads, self._scored, self._gains
        )
        return {name: signal if span is None else joined[:, span] for name, span in self._spans.items()}


@njit(cache=True, nogil=True)
def _trunk_and_heads(
    signal: np.ndarray,
    scores: np.ndarray,
    trunk: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    epsilon: float,
    heads: np.ndarray,
    scored: np.ndarray,
    gains: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`scored` has the first column of each head that is given the scores."""
    signal = linear(signal, trunk)
    normalize_and_rectify(signal, weight, bias, epsilon)
    joined = linear(signal, heads)
    for game in range(len(scores)):
        for head in range(len(scored)):
            for action in range(scores.shape[1]):
                joined[game, scored[head] + action] += gains[head] * scores[game, action]
    return signal, joined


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


@njit(cache=True, nogil=True)
def linear(inputs: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """Each row's terms are added in order. BLAS would choose an order by the size of the batch."""
    rows, terms = inputs.shape
    if terms != len(layer) - 1:
        raise ValueError("the inputs do not fit the layer")
    outputs = np.empty((rows, layer.shape[1]), np.float32)
    places = np.empty(terms, np.uint32)
    for row in range(rows):
        for column in range(layer.shape[1]):
            outputs[row, column] = layer[terms, column]
        _add_terms(inputs[row], layer, outputs[row], places)
    return outputs


@njit(cache=True, nogil=True, fastmath={"contract"}, _nrt=False)
def _add_terms(inputs: np.ndarray, layer: np.ndarray, sums: np.ndarray, places: np.ndarray) -> None:
    """It skips the zeros that a ReLU leaves. Their weights would push the game out of the processor's cache."""
    count = 0
    for term in range(len(inputs)):
        places[count] = term
        count += inputs[term] != 0
    rest = count - count % _AT_ONCE
    for first in range(0, rest, _AT_ONCE):  # several at once, so that each sum is stored less often
        a, b, c, d = places[first], places[first + 1], places[first + 2], places[first + 3]
        factors = inputs[a], inputs[b], inputs[c], inputs[d]
        for column in range(len(sums)):
            total = sums[column] + factors[0] * layer[a, column]
            total += factors[1] * layer[b, column]
            total += factors[2] * layer[c, column]
            sums[column] = total + factors[3] * layer[d, column]
    for place in places[rest:count]:
        factor = inputs[place]
        for column in range(len(sums)):
            sums[column] += factor * layer[place, column]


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
