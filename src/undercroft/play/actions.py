"""From logits to a choice for each head, and from that choice to what the game is sent."""

import itertools
from collections.abc import Sequence

import numpy as np

from undercroft.data.counts import head_starts
from undercroft.errors import UndercroftError
from undercroft.game import Game

_COLDEST, _HOTTEST = 1e-30, 1e30
"""Further out, a temperature is 0 or infinite in float32, and dividing by it gives NaN."""


class Chooser:
    def __init__(self, action_sizes: Sequence[int], update: int) -> None:
        edges = itertools.accumulate(action_sizes, initial=0)
        self._heads = list(itertools.starmap(slice, itertools.pairwise(edges)))
        self._update = update

    def probabilities(self, logits: np.ndarray, temperature: float) -> np.ndarray:
        """They are written over the logits, `[games, options]`."""
        temperature = min(max(temperature, _COLDEST), _HOTTEST)
        for span in self._heads:
            head = logits[:, span]
            highest = head.max(-1, keepdims=True)  # NaN if any is. -inf rules an action out, but not all
            if not np.isfinite(highest).all():
                raise UndercroftError(
                    f"The policy of update {self._update} gave logits that are NaN, +inf, or -inf for every "
                    "action, so it cannot choose. Check its algorithm's `play`, or use an earlier checkpoint."
                )
            np.exp((head - highest) / temperature, out=head)
            head /= head.sum(-1, keepdims=True)
        return logits

    def choose(
        self, probabilities: np.ndarray, generators: Sequence[np.random.Generator], *, greedy: bool
    ) -> np.ndarray:
        heads = [probabilities[:, span] for span in self._heads]
        if greedy:
            choices = [head.argmax(-1) for head in heads]
        else:
            draws = np.array([rng.random() for rng in generators for _ in heads]).reshape(-1, len(heads), 1)
            totals = [head.cumsum(-1, np.float64) for head in heads]
            choices = [(t < draws[:, i] * t[:, -1:]).sum(-1) for i, t in enumerate(totals)]
        return choices[0] if len(choices) == 1 else np.stack(choices, -1)


class Controls:
    """Actions are `[...]` with one head, and `[..., heads]` with several."""

    def __init__(self, game: Game) -> None:
        heads = game.action_heads
        self._lasts = np.array([h.repeats and option not in h.once for h in heads for option in h.options])
        self._firsts = head_starts(game.action_sizes).squeeze()
        self._allowed = np.array([option not in head.masked for head in heads for option in head.options])
        self._head = np.repeat(np.arange(len(heads)), game.action_sizes)
        self._becomes = np.where(self._allowed, np.arange(len(self._head)), self._firsts.ravel()[self._head])
        self.is_move = self._lasts & self._allowed
        """For each option, whether it is held, as a command is not."""

    def masked(self, chosen: np.ndarray) -> np.ndarray:
        return chosen * self._allowed[self._firsts + chosen]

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
