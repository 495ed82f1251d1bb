"""From what a player chooses to what the game is sent: masked options, and repeated ones."""

import numpy as np

from undercroft.data.action_counts import head_starts
from undercroft.game import Game


class Controls:
    """Actions are `[...]` with one head, and `[..., heads]` with several."""

    def __init__(self, game: Game) -> None:
        heads = game.action_heads
        self._repeats = np.array([head.repeats for head in heads]).squeeze()
        self._firsts = head_starts(game.action_sizes).squeeze()
        self._allowed = np.array([option not in head.masked for head in heads for option in head.options])

    def masked(self, chosen: np.ndarray) -> np.ndarray:
        return chosen * self._allowed[self._firsts + chosen]

    def held(self, sent: np.ndarray) -> np.ndarray:
        """What follows an action until the next choice."""
        return sent * self._repeats
