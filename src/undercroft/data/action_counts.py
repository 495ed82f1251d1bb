"""How often each action was taken."""

from collections.abc import Iterable, Sequence

import numpy as np


def head_starts(sizes: Sequence[int]) -> np.ndarray:
    """Where each head's options begin, when all are laid side by side."""
    return np.cumsum([0, *sizes[:-1]])


def count_actions(episodes: Iterable[np.ndarray], sizes: Sequence[int]) -> np.ndarray:
    """Each head's options, side by side, over the episodes' `actions`. Unknown actions are left out."""
    counts, firsts = np.zeros(sum(sizes), np.int64), head_starts(sizes)
    for actions in episodes:
        by_head = actions.reshape(len(actions), len(sizes))
        known = ((by_head >= 0) & (by_head < sizes)).all(-1)
        counts += np.bincount((by_head[known] + firsts).ravel(), minlength=len(counts))
    return counts
