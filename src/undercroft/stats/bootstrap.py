"""Each statistic, with its percentile interval over games, stratified by task. A result is rows of [value, low, high].

In the compiled functions a resample is a weight for each game, summing to 1 within each task, so nothing is
copied or sorted for it. Their row 0 is for the games as they were played, and the other rows are for resamples.
`starts` has each task's first game, and then the number of games.
"""

import itertools

import numpy as np

from undercroft.stats.samples import Sample
from undercroft.system.compiling import njit


def aggregates(sample: Sample, gap_to: float, resamples: int, state: np.ndarray) -> np.ndarray:
    """The median of the task means, the IQM, the mean and the optimality gap."""
    order = np.argsort(sample.scores, kind="stable").astype(np.uint32)
    rows = _resample_aggregates(sample.scores, sample.task_bounds, order, float(gap_to), resamples + 1, state)
    return _percentiles(rows)


def profile(sample: Sample, thresholds: np.ndarray, resamples: int, state: np.ndarray) -> np.ndarray:
    cleared = np.searchsorted(thresholds, sample.scores).astype(np.uint32)
    rows = _resample_profile(sample.task_bounds, cleared, len(thresholds), resamples + 1, state)
    return _percentiles(rows.clip(0, 1))


def improvement(ours: Sample, theirs: Sample, resamples: int, state: np.ndarray) -> np.ndarray:
    order, bounds = _ranks(ours, theirs)
    rows = _resample_improvement(ours.task_bounds, theirs.task_bounds, order, bounds, resamples + 1, state)
    return _percentiles(rows[:, None].clip(0, 1))


def _percentiles(rows: np.ndarray) -> np.ndarray:
    return np.stack([rows[0], *np.percentile(rows[1:], (2.5, 97.5), axis=0)], axis=1)


def _ranks(ours: Sample, theirs: Sample) -> tuple[np.ndarray, np.ndarray]:
    order, bounds = [], []
    spans = (itertools.pairwise(sample.task_bounds) for sample in (ours, theirs))
    for (our_start, our_stop), (start, stop) in zip(*spans, strict=True):
        order.append(start + np.argsort(theirs.scores[start:stop], kind="stable"))
        rising, scores = theirs.scores[order[-1]], ours.scores[our_start:our_stop]
        places = (
            np.zeros(len(scores), int),
            rising.searchsorted(scores),
            rising.searchsorted(scores, "right"),
        )
        bounds.append(start + np.stack(places, 1))
    return np.concatenate(order).astype(np.uint32), np.concatenate(bounds).astype(np.uint32)


# Compiled


_LOW_BITS = np.uint64(0xFFFFFFFF)


@njit(cache=True, nogil=True)
def _resample_aggregates(
    scores: np.ndarray, starts: np.ndarray, order: np.ndarray, gap_to: float, rows: int, state: np.ndarray
) -> np.ndarray:
    """Columns: the median of the task means, the IQM, the mean, the optimality gap. `order` sorts the scores."""
    games, tasks = len(scores), len(starts) - 1
    results, weights, means = np.empty((rows, 4)), np.empty(games), np.empty(tasks)
    # A quarter of the games, rounded down, from each end: what `scipy.stats.trim_mean` cuts.
    cut = tasks * (games // 4) / games
    for row in range(rows):
        _weigh(starts, row > 0, state, weights)
        gap = 0.0
        for task in range(tasks):
            mean = 0.0
            for game in range(np.uint64(starts[task]), np.uint64(starts[task + 1])):
                mean += weights[game] * scores[game]
                gap += weights[game] * max(gap_to - scores[game], 0.0)
            means[task] = mean
        below, counted, middle = 0.0, float(cut), 0.0
        for ranked in order:
            below += float(weights[ranked])
            if below > cut:
                reached = min(below, tasks - cut)
                middle += (reached - counted) * scores[ranked]
                counted = reached
                if reached < below:
                    break
        results[row, 0], results[row, 1] = np.median(means), middle / (tasks - 2 * cut)
        results[row, 2], results[row, 3] = means.mean(), gap / tasks
    return results


@njit(cache=True, nogil=True)
def _resample_profile(
    starts: np.ndarray, cleared: np.ndarray, thresholds: int, rows: int, state: np.ndarray
) -> np.ndarray:
    """The share of games above each sorted threshold. `cleared` counts the thresholds that each game beats."""
    results, weights = np.zeros((rows, thresholds + 1)), np.empty(len(cleared))
    for row in range(rows):
        _weigh(starts, row > 0, state, weights)
        for game in range(len(cleared)):
            results[row, cleared[game]] += weights[game]
        for place in range(thresholds - 1, 0, -1):
            results[row, place] += results[row, place + 1]
    return results[:, 1:] / (len(starts) - 1)


@njit(cache=True, nogil=True)
def _resample_improvement(
    our_starts: np.ndarray,
    their_starts: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    rows: int,
    state: np.ndarray,
) -> np.ndarray:
    """The chance that our game beats theirs on the same task, a tie counting half.

    `order` sorts their games within each task. For each of our games, `bounds` has the places in that order
    of its task's start, of the first of theirs that is as good, and of the first that is better.
    """
    results, our_weights = np.zeros(rows), np.empty(len(bounds))
    their_weights, below = np.empty(len(order)), np.zeros(len(order) + 1)
    for row in range(rows):
        _weigh(our_starts, row > 0, state, our_weights)
        _weigh(their_starts, row > 0, state, their_weights)
        for place in range(len(order)):
            below[place + 1] = below[place] + their_weights[order[place]]
        wins = 0.0
        for game in range(len(our_weights)):
            beaten = (below[bounds[game, 1]] + below[bounds[game, 2]]) / 2 - below[bounds[game, 0]]
            wins += our_weights[game] * beaten
        results[row] = wins / (len(our_starts) - 1)
    return results


@njit(cache=True, nogil=True)
def _weigh(starts: np.ndarray, redraw: bool, state: np.ndarray, weights: np.ndarray) -> None:
    weights[:] = 0
    counter = state[0]
    for task in range(len(starts) - 1):
        first = np.uint64(starts[task])
        games = starts[task + 1] - starts[task]
        share = 1 / games
        bits = np.uint64(0)
        for draw in range(games):
            if draw % 2:
                bits >>= np.uint64(32)
            else:
                counter, bits = _split_mix(counter)
            weights[first + (_below(bits, np.uint64(games)) if redraw else np.uint64(draw))] += share
    state[0] = counter


@njit(cache=True, nogil=True)
def _split_mix(counter: np.uint64) -> tuple[np.uint64, np.uint64]:
    """SplitMix64 (Steele et al., 2014). It stays in registers, which NumPy's generators cannot."""
    counter += np.uint64(0x9E3779B97F4A7C15)
    bits = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return counter, bits ^ (bits >> np.uint64(31))


@njit(cache=True, nogil=True)
def _below(bits: np.uint64, limit: np.uint64) -> np.uint64:
    return ((bits & _LOW_BITS) * limit) >> np.uint64(32)
