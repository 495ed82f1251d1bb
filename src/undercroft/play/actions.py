"""From logits to a choice for each head."""

from collections.abc import Sequence

import numpy as np

from undercroft.errors import UndercroftError, require
from undercroft.system.compiling import njit


class Chooser:
    """It is compiled, since for a few games NumPy's calls would cost as much as the network."""

    def __init__(self, action_sizes: Sequence[int], update: int) -> None:
        self._edges = np.cumsum([0, *action_sizes])
        self._heads = len(action_sizes)
        self._update = update
        self._uniform = np.repeat([1 / size for size in action_sizes], action_sizes).astype(np.float32)

    def probabilities(self, logits: np.ndarray, temperature: float) -> np.ndarray:
        """From `[games, options]`."""
        probabilities = np.array(logits, np.float32, order="C")
        if probabilities.shape[1] != self._edges[-1] or not _softmax(probabilities, self._edges, temperature):
            raise UndercroftError(
                f"The policy of update {self._update} gave logits that are NaN, +inf, or -inf for every "
                "action, so it cannot choose. Check its algorithm's `play`, or use an earlier checkpoint."
            )
        return probabilities

    def with_noise(self, probabilities: np.ndarray, share: float, *, greedy: bool) -> np.ndarray:
        """Each head is random for that share of the time."""
        if greedy:
            likeliest = _choose(probabilities, self._edges, np.array([])) + self._edges[:-1]
            probabilities = np.zeros_like(probabilities)
            np.put_along_axis(probabilities, likeliest, 1, 1)
        return (1 - share) * probabilities + share * self._uniform

    def choose(
        self, probabilities: np.ndarray, generators: Sequence[np.random.Generator], *, greedy: bool
    ) -> np.ndarray:
        draws = [] if greedy else [rng.random() for rng in generators for _ in range(self._heads)]
        require(greedy or len(generators) == len(probabilities), "There must be a generator for each game.")
        choices = _choose(probabilities, self._edges, np.array(draws))
        return choices[:, 0] if self._heads == 1 else choices


@njit(cache=True, nogil=True, error_model="numpy")
def _softmax(logits: np.ndarray, edges: np.ndarray, temperature: float) -> bool:
    """In place, for each head. -inf rules an action out. Returns False if some head has no distribution."""
    for game in range(len(logits)):
        for head in range(len(edges) - 1):
            options = logits[game, edges[head] : edges[head + 1]]
            highest = np.float64(options.max())
            total = 0.0
            for option in range(len(options)):
                options[option] = np.exp(np.float32((options[option] - highest) / temperature))
                total += options[option]
            if not total >= 1:  # as NaN is not
                return False
            for option in range(len(options)):
                options[option] /= total
    return True


@njit(cache=True, nogil=True)
def _choose(probabilities: np.ndarray, edges: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """`[games, heads]`, by a uniform draw for each. With no draws, the likeliest options."""
    heads = len(edges) - 1
    choices = np.zeros((len(probabilities), heads), np.int64)
    for game in range(len(probabilities)):
        for head in range(heads):
            options = probabilities[game, edges[head] : edges[head + 1]]
            if len(draws):
                totals = options.astype(np.float64).cumsum()
                choices[game, head] = (totals < draws[game * heads + head] * totals[-1]).sum()
            else:
                choices[game, head] = options.argmax()
    return choices
