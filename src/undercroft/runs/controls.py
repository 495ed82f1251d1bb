"""From what a player chooses to what the game is sent: masked options, and repeated ones."""

import numpy as np

from undercroft.data.action_counts import head_starts
from undercroft.game import Game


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
