"""The probabilities that an agent gave to its rare actions, when they could have worked."""

import numpy as np

from undercroft.game import Game

BINS = 20


class RareActionTally:
    """A histogram for each seat and action, of equal bins from 0 to 1."""

    def __init__(self, game: Game, seats: int) -> None:
        self._names = game.action_names
        self._counts = np.zeros((seats, len(self._names), BINS), np.int64)

    def add(self, probabilities: np.ndarray, feasible: np.ndarray) -> None:
        # probabilities, feasible: [seats, options]
        seats, options = np.nonzero(feasible)
        self._counts[seats, options, np.minimum(probabilities[feasible] * BINS, BINS - 1).astype(int)] += 1

    def clear(self, seat: int) -> None:
        self._counts[seat] = 0

    def of(self, seat: int) -> dict[str, list[int]]:
        return {
            name: row.tolist() for name, row in zip(self._names, self._counts[seat], strict=True) if row.any()
        }
