"""How often each action was taken."""

from collections.abc import Iterable, Sequence

import numpy as np


def head_starts(sizes: Sequence[int]) -> np.ndarray:
    """Where each head's options begin, when all are laid side by side."""
    return np.cumsum([0, *sizes[:-1]])


def options_taken(actions: np.ndarray, sizes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """`[steps, heads]`, numbered across the heads; and whether each step's action is known."""
    by_head = actions.reshape(len(actions), len(sizes))
    known = ((by_head >= 0) & (by_head < sizes)).min(-1)
    return by_head * known[:, None] + head_starts(sizes), known


def count_actions(episodes: Iterable[np.ndarray], sizes: Sequence[int]) -> np.ndarray:
    """Each head's options, side by side, over the episodes' `actions`. Unknown actions are left out."""
    counts = np.zeros(sum(sizes), np.int64)
    for actions in episodes:
        options, known = options_taken(actions, sizes)
        counts += np.bincount(options[known].ravel(), minlength=len(counts))
    return counts
