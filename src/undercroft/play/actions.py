"""From logits to a choice for each head, and from that choice to what the game is sent."""

from collections.abc import Sequence

import numpy as np

from undercroft.data.counts import head_starts
from undercroft.errors import UndercroftError, require
from undercroft.game import Game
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


class Controls:
    """Actions are `[...]` with one head, and `[..., heads]` with several."""

    def __init__(self, game: Game) -> None:
        heads = game.action_heads
        self._lasts = np.array([h.repeats and option not in h.once for h in heads for option in h.options])
        self._firsts = head_starts(game.action_sizes).squeeze()
        self._allowed = np.array([option not in head.masked for head in heads for option in head.options])
        self._masks = not self._allowed.all()
        self._head = np.repeat(np.arange(len(heads)), game.action_sizes)
        self._becomes = np.where(self._allowed, np.arange(len(self._head)), self._firsts.ravel()[self._head])
        self.is_move = self._lasts & self._allowed
        """For each option, whether it is held, as a command is not."""

    def masked(self, chosen: np.ndarray) -> np.ndarray:
        return chosen * self._allowed[self._firsts + chosen] if self._masks else chosen

    def sends(self, sent: np.ndarray) -> np.ndarray:
        """`[..., options]`: whether choosing that option would give what was sent for its head."""
        by_head = (self._firsts + sent).reshape(*sent.shape[: sent.ndim - self._firsts.ndim], -1)
        return by_head[..., self._head] == self._becomes

    def log_probabilities(self, probabilities: np.ndarray, sent: np.ndarray) -> np.ndarray:
        """Of the whole action that was sent, from the `[..., options]` probabilities of the choices."""
        by_head = np.add.reduceat(probabilities * self.sends(sent), self._firsts.ravel(), -1)
        return np.log(by_head.clip(np.finfo(np.float32).tiny)).sum(-1)

    def held(self, sent: np.ndarray) -> np.ndarray:
        """What follows an action until the next choice."""
        return sent * self._lasts[self._firsts + sent.clip(0)]
