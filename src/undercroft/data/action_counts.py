"""How often each action was taken."""

from collections.abc import Iterable, Sequence

import numpy as np


def count_actions(episodes: Iterable[np.ndarray], sizes: Sequence[int]) -> np.ndarray:
    """Each head's options, side by side, over the episodes' `actions`. Unknown actions are left out."""
    counts, firsts = np.zeros(sum(sizes), np.int64), np.cumsum([0, *sizes[:-1]])
    for actions in episodes:
        by_head = actions.reshape(len(actions), len(sizes))
        known = ((by_head >= 0) & (by_head < sizes)).all(-1)
        counts += np.bincount((by_head[known] + firsts).ravel(), minlength=len(counts))
    return counts
