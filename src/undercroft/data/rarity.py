"""Favouring the steps of rare actions, and the change that this makes to how often each action is seen."""

from collections.abc import Sequence

import numpy as np

from undercroft.data.action_counts import options_taken


def repeat_factors(shares: np.ndarray, rare_share: float, power: float) -> np.ndarray:
    """How many times each option counts, as in repeat factor sampling (Gupta et al., 2019)."""
    return np.maximum(1, rare_share / np.where(shares > 0, shares, rare_share)) ** power


def step_boosts(actions: np.ndarray, sizes: Sequence[int], factors: np.ndarray, lead_up: int) -> np.ndarray:
    """How many times each step of one game counts. With several heads, the rarest option decides."""
    options, known = options_taken(actions, sizes)
    extra = (factors[options].max(-1) - 1) * known
    if not lead_up:
        return (1 + extra).astype(np.float32)
    so_far = extra.cumsum()
    coming = so_far[np.minimum(np.arange(len(extra)) + lead_up, len(extra) - 1)] - so_far
    return (1 + extra + coming / lead_up).astype(np.float32)


def follows_change(actions: np.ndarray, steps: int) -> np.ndarray:
    """Whether the action changed at each step of one game, or at one of the `steps - 1` before it."""
    by_head = actions.reshape(len(actions), -1)
    changes = np.concatenate(([0], (by_head[1:] != by_head[:-1]).any(-1)))
    return np.convolve(changes, np.ones(steps))[: len(actions)] > 0


def prior_shift(
    episodes: Sequence[np.ndarray],
    sizes: Sequence[int],
    chances: Sequence[np.ndarray],
    boosts: Sequence[np.ndarray],
) -> np.ndarray:
    """For each option, the log of its share with the boosts over its share without. 0 if it is never taken."""
    plain, boosted = np.zeros((2, sum(sizes)))
    for actions, chance, boost in zip(episodes, chances, boosts, strict=True):
        options, known = options_taken(actions, sizes)
        for head in options.T:
            plain += np.bincount(head, chance * known, len(plain))
            boosted += np.bincount(head, chance * known * boost, len(plain))
    ratios = np.divide(boosted / boosted.sum(), plain / plain.sum(), np.ones(len(plain)), where=plain > 0)
    return np.log(ratios).astype(np.float32)
