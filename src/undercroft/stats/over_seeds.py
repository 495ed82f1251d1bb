"""Each statistic, with its interval over training seeds. A result is [value, low, high], or rows of that.

The runs' part is the stratified jackknife, with Student's t on Satterthwaite's degrees of freedom. It cannot
see luck that all the runs share by playing the same game seeds, so that is added as in two-way clustering
(Cameron, Gelbach and Miller, 2011). With a single run, the games' part is all there is.
"""

import itertools
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from undercroft.errors import require
from undercroft.stats.samples import Records, Run, Sample, by_algorithm

# The sampling error


ALPHA = 0.05

_MOST_CELLS = 200_000
"""Of an array worked on at once."""
_MOST_STRETCH = 2
"""The log scale may lengthen an interval's upper arm so many times. Beyond, it gains no coverage."""
_MEDIAN_DRAWS = 2000
_ROUNDING = 1e-9
ABOVE_A_HALF = 0.5 + 1e-9
_FREEDOM_FOR_RANKS = 8
"""That of five runs a side."""


class Noise(NamedTuple):
    """The sampling error of one algorithm's statistics, which are the columns."""

    sample: Sample
    by_stratum: np.ndarray  # [strata, columns]
    """The variance that each stratum's runs add."""
    freedoms: np.ndarray  # [strata]
    by_episode: np.ndarray  # [episodes, columns]
    """How far each game seed moved the statistic."""
    counted: np.ndarray  # [columns]
    """The part of the games' variance that `by_stratum` holds already."""


def run_means(sample: Sample, values: np.ndarray) -> np.ndarray:
    """From [games, columns] to [runs, columns]."""
    return np.add.reduceat(values, sample.run_starts[:-1]) / np.diff(sample.run_starts)[:, None]


def task_means(sample: Sample, values: np.ndarray) -> np.ndarray:
    """From [games, columns] to [tasks, columns]."""
    totals = np.add.reduceat(run_means(sample, values), sample.task_starts[:-1])
    return totals / np.diff(sample.task_starts)[:, None]


def noise(
    sample: Sample,
    values: np.ndarray,  # [games, columns]
    statistic: Callable[[np.ndarray], float] | None = None,
) -> Noise:
    """Of the means of `values`; or of a `statistic` that such a mean approximates.

    That takes a factor for the weight of each run.
    """
    means = run_means(sample, values)
    games = np.diff(sample.run_starts)
    networks = np.array([stratum.shape[1] for stratum in sample.strata], int)
    by_stratum = np.zeros((len(networks), values.shape[1]))
    for count in np.unique(networks):
        strata = [stratum for stratum in sample.strata if stratum.shape[1] == count]
        if statistic is None:  # the jackknife of a mean is its usual variance
            effects = np.array([means[stratum].sum(0) for stratum in strata]) / sample.tasks
            by_stratum[networks == count] = effects.var(1, ddof=1) / count
        else:
            estimates = [[statistic(_without(sample, s, left)) for left in range(count)] for s in strata]
            by_stratum[networks == count] = (count - 1) * np.var(estimates, axis=1, keepdims=True)

    unbiased = np.repeat(np.sqrt(games / np.maximum(games - 1, 1)), games)
    luck = values.T - np.repeat(means.T, games, axis=1)  # [columns, games], so that sums run along memory
    luck *= sample.weights * unbiased
    order = np.argsort(sample.episode_of, kind="stable")
    firsts = np.searchsorted(sample.episode_of[order], np.arange(len(sample.episodes)))
    by_episode = np.add.reduceat(luck.take(order, axis=1), firsts, axis=1).T

    # What is left of the luck once each game seed's own is taken out: the residual of a two-way ANOVA.
    runs = np.repeat(np.diff(sample.task_starts), np.diff(sample.task_bounds))
    per_other_run = (runs > 1) / np.maximum(runs - 1, 1)
    counted = luck**2 @ (runs * per_other_run) - per_other_run[order[firsts]] @ by_episode**2
    return Noise(sample, by_stratum, networks - 1, by_episode, counted)


def margin(ours: Noise, theirs: Noise | None = None, alpha: float = ALPHA) -> np.ndarray:
    """Half the width of each column's interval; with `theirs`, of the difference's."""
    sides = [ours] if theirs is None else [ours, theirs]
    by_stratum = np.concatenate([side.by_stratum for side in sides])
    freedoms = np.concatenate([side.freedoms for side in sides])
    of_runs = by_stratum.sum(0)
    shares = by_stratum / np.where(of_runs > 0, of_runs, 1)
    inverse_freedom = (1 / freedoms) @ shares**2
    run_freedom = 1 / np.where(inverse_freedom > 0, inverse_freedom, 1)

    of_games = np.sum([(side.by_episode**2).sum(0) - side.counted for side in sides], axis=0)
    if theirs is not None:  # luck that both sides had cancels
        _, mine, yours = np.intersect1d(ours.sample.episodes, theirs.sample.episodes, True, True)
        of_games -= 2 * (ours.by_episode[mine] * theirs.by_episode[yours]).sum(0)
    game_freedom = max(1, min(len(side.sample.episodes) - side.sample.tasks for side in sides))

    # Each part keeps its own t. One t on pooled degrees of freedom is too narrow with three runs.
    return np.hypot(
        t_quantile(run_freedom, alpha) * np.sqrt(of_runs),
        t_quantile(game_freedom, alpha) * np.sqrt(np.maximum(of_games, 0)),
    )


def t_quantile(freedom: np.ndarray | float, alpha: float = ALPHA) -> np.ndarray:
    return special.stdtrit(freedom, 1 - alpha / 2)


def _without(sample: Sample, stratum: np.ndarray, network: int) -> np.ndarray:
    networks = stratum.shape[1]
    factors = np.ones(len(sample.run_starts) - 1)
    factors[stratum] = networks / (networks - 1)
    factors[stratum[:, network]] = 0
    return factors


# The statistics


def mean(sample: Sample) -> np.ndarray:
    return _mean(sample, sample.scores)


def optimality_gap(sample: Sample, gap_to: float) -> np.ndarray:
    value, low, high = _mean(sample, np.minimum(sample.scores, gap_to))
    return np.maximum(gap_to - np.array([value, high, low]), 0)


def iqm(sample: Sample) -> np.ndarray:
    order = np.argsort(sample.scores, kind="stable")
    rising = sample.scores[order]
    cut = (len(order) // 4) / len(order)  # rounded down to whole games, as `scipy.stats.trim_mean` does

    runs = np.repeat(np.arange(sample.task_starts[-1]), np.diff(sample.run_starts))[order]
    weights = sample.weights[order]

    def trimmed_mean(run_factors: np.ndarray) -> float:
        sorted_weights = weights * run_factors[runs]
        below = sorted_weights.cumsum()
        first, last = below.searchsorted((cut, 1 - cut)).clip(max=len(below) - 1)
        # The games at the two cuts count only in part.
        kept = sorted_weights[first : last + 1]
        kept[0] = below[first] - cut
        kept[-1] -= below[last] - (1 - cut)
        return float(kept @ rising[first : last + 1] / kept.sum())

    winsorised = sample.scores.clip(*_quantiles(sample, np.array([cut + _ROUNDING, 1 - cut - _ROUNDING])))
    found = noise(sample, winsorised[:, None] / (1 - 2 * cut), trimmed_mean)
    # A run that is trimmed away whole gives no degree of freedom, as in Yuen's test.
    is_kept = np.logical_or.reduceat(winsorised == sample.scores, sample.run_starts[:-1])
    freedoms = np.array([max(is_kept[stratum].any(0).sum() - 1, 1) for stratum in sample.strata])
    (error,) = margin(found._replace(freedoms=freedoms))
    return _moved(trimmed_mean(np.ones(sample.task_starts[-1])), np.array([0, -error, error]), sample.scores)


def median_task(sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """The jackknife fails for a median. So each task's mean is drawn from its own t distribution."""
    if sample.tasks <= 2:
        return mean(sample)
    means = task_means(sample, sample.scores[:, None])[:, 0]
    by_run = np.split(run_means(sample, sample.scores[:, None])[:, 0], sample.task_starts[1:-1])
    by_game = np.split(sample.scores, sample.task_bounds[1:-1])
    units = [runs if len(runs) > 1 else games for runs, games in zip(by_run, by_game, strict=True)]
    freedoms = np.array([max(len(each) - 1, 1) for each in units])
    errors = np.sqrt([each.var() for each in units] / freedoms)
    # Tasks that the same networks played move together.
    leaders = np.arange(sample.tasks)
    for stratum in sample.strata:
        tasks = np.searchsorted(sample.task_starts, stratum[:, 0])
        leaders[tasks] = tasks[0]
    ts = rng.standard_t(freedoms, (_MEDIAN_DRAWS, sample.tasks))[:, leaders]
    medians = np.median(_moved(means, ts * errors, sample.scores), axis=1)
    value = np.median(means)
    low, high = np.quantile(medians, (ALPHA / 2, 1 - ALPHA / 2))
    return np.array([value, min(low, value), max(high, value)])


def median_game(sample: Sample) -> np.ndarray:
    """Woodruff's (1952) interval: that of the share of games below the median, read back as scores."""
    value = _quantiles(sample, 0.5 + np.array([-_ROUNDING, _ROUNDING])).mean()
    (error,) = margin(noise(sample, np.sign(sample.scores - value)[:, None] / 2))
    return np.array([value, *_quantiles(sample, 0.5 + (error + _ROUNDING) * np.array([-1, 1]))])


def profile(sample: Sample, thresholds: np.ndarray) -> np.ndarray:
    rows = []
    parts = min(len(thresholds), 1 + len(thresholds) * len(sample.scores) // _MOST_CELLS)
    for some in np.array_split(thresholds, parts):
        above = (sample.scores > some[:, None]).astype(float).T
        shares = task_means(sample, above).mean(0)
        errors = margin(noise(sample, above))
        rows.append(np.stack([shares, shares - errors, shares + errors], axis=1))
    return np.concatenate(rows).clip(0, 1)


def improvement(ours: Sample, theirs: Sample, alpha: float = ALPHA) -> np.ndarray:
    """The chance that our game beats theirs on the same task, a tie counting half.

    Its variance is that of each game's rank among the other side's games. That vanishes when a few runs
    happen not to overlap, so ranks among both sides' games are tried too, and the wider interval is kept.
    """

    def ranks(side: Sample, other: Sample) -> np.ndarray:
        among_others = side.ranks_among(other)
        return np.stack([among_others, (among_others + side.own_ranks) / 2], axis=1)

    our_ranks = ranks(ours, theirs)
    value = task_means(ours, our_ranks)[:, 0].mean()
    error = margin(noise(ours, our_ranks), noise(theirs, ranks(theirs, ours)), alpha).max()
    return np.array([value, value - error, value + error]).clip(0, 1)


def mean_difference(ours: Sample, theirs: Sample) -> np.ndarray:
    value = ours.weights @ ours.scores - theirs.weights @ theirs.scores
    (error,) = margin(noise(ours, ours.scores[:, None]), noise(theirs, theirs.scores[:, None]))
    return np.array([value, value - error, value + error])


def _mean(sample: Sample, values: np.ndarray) -> np.ndarray:
    (error,) = margin(noise(sample, values[:, None]))
    return _moved(task_means(sample, values[:, None]).mean(), np.array([0, -error, error]), values)


def _moved(value: np.ndarray | float, shifts: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Scores that are never negative are skewed to the right, so their shifts are made on the log scale."""
    if scores.min() < 0:
        return value + shifts
    size = np.maximum(value, np.abs(shifts) / 100) + np.finfo(float).tiny  # keeps `exp` finite
    return np.minimum(value * np.exp(shifts / size), value + _MOST_STRETCH * np.abs(shifts))


def _quantiles(sample: Sample, shares: np.ndarray) -> np.ndarray:
    return np.quantile(sample.scores, shares.clip(0, 1), weights=sample.weights, method="inverted_cdf")


# Which algorithms beat which, so that among equals any win at all is declared at most 5% of the time


def wins(samples: Mapping[str, Sample]) -> set[tuple[str, str]]:
    """Each (winner, loser)."""
    alpha = ALPHA / max(math.comb(len(samples), 2), 1)  # Bonferroni's correction
    found = set()
    for a, b in itertools.combinations(samples, 2):
        _, low, high = improvement(samples[a], samples[b], alpha)
        for winner, loser, least in ((a, b, low), (b, a, 1 - high)):
            if least > ABOVE_A_HALF and _confirmed(samples[winner], samples[loser]):
                found.add((winner, loser))
    return found


def _confirmed(winner: Sample, loser: Sample) -> bool:
    """Three runs outrank three equal ones once in 20 times, each way. With so few, the means must differ too."""
    freedom = sum(stratum.shape[1] - 1 for stratum in (*winner.strata, *loser.strata))
    return not 0 < freedom < _FREEDOM_FOR_RANKS or mean_difference(winner, loser)[1] > 0


Unit = Literal["seeds", "episodes", "paired episodes"]


class WelchTest(NamedTuple):
    difference: float
    """The first mean minus the second. `low` and `high` are its 95% interval."""
    low: float
    high: float
    t: float
    degrees_of_freedom: float
    p_value: float
    """Two-tailed."""
    unit: Unit
    """What was taken as independent: each training seed's mean, each game or, in a report, each pair."""


def welch_test(first: Records, second: Records) -> WelchTest:
    """Whether two sets of games of one task differ in their mean score.

    If both have several training seeds, the seeds' means are compared, and the answer is about the
    algorithms. Otherwise the games are, and the answer is only about those particular networks.
    """
    return _welch(*runs_of_each(first, second))


def t_test(ours: list[Run], theirs: list[Run]) -> WelchTest:
    """The paired t-test for two single runs that played the same game seeds, and otherwise Welch's."""
    a, b = ours[0], theirs[0]
    single = len(ours) == len(theirs) == 1 and len(a.scores) > 1
    if not (single and a.is_seeded and b.is_seeded and set(a.episodes) == set(b.episodes)):
        return _welch(ours, theirs)
    their_scores = dict(zip(b.episodes, b.scores, strict=True))
    gaps = [score - their_scores[episode] for episode, score in zip(a.episodes, a.scores, strict=True)]
    return _result(statistics.fmean(gaps), _variance_of_mean(gaps), len(gaps) - 1, "paired episodes")


def paired_runs_test(gaps: Sequence[Sequence[float]]) -> WelchTest:
    """Whether differences `[training seeds, games]` have a mean of 0. Every seed played the same games.

    The spread over seeds misses what those games do to all of them alike, so the larger of the two spreads counts.
    """
    by_seed = [statistics.fmean(run) for run in gaps]
    by_game = [statistics.fmean(game) for game in zip(*gaps, strict=True)]
    if len(gaps) == 1:
        return _result(by_seed[0], _variance_of_mean(by_game), len(by_game) - 1, "paired episodes")
    variance = max(_variance_of_mean(by_seed), _variance_of_mean(by_game))
    return _result(statistics.fmean(by_seed), variance, min(len(by_seed), len(by_game)) - 1, "seeds")


def runs_of_each(first: Records, second: Records) -> list[list[Run]]:
    sides, tasks = [], set[str]()
    for records in (first, second):
        grouped = by_algorithm(records)
        require(len(grouped) == 1, f"Each side of a t-test is one algorithm, not {', '.join(grouped)}.")
        (scores,) = grouped.values()
        tasks |= scores.keys()
        sides.append([run for runs in scores.values() for run in runs.values()])
    require(len(tasks) == 1, f"A t-test compares games of one task, not of {', '.join(sorted(tasks))}.")
    return sides


def _welch(ours: list[Run], theirs: list[Run]) -> WelchTest:
    by_seed = min(len(ours), len(theirs)) > 1
    a, b = (
        [statistics.fmean(r.scores) for r in runs] if by_seed else [s for r in runs for s in r.scores]
        for runs in (ours, theirs)
    )
    require(min(len(a), len(b)) > 1, "A t-test needs at least two games on each side.")
    variance = _variance_of_mean(a) + _variance_of_mean(b)
    freedom: float = len(a) + len(b) - 2
    if variance:
        share = _variance_of_mean(a) / variance  # the squares of tiny variances would underflow
        freedom = 1 / (share**2 / (len(a) - 1) + (1 - share) ** 2 / (len(b) - 1))
    difference = statistics.fmean(a) - statistics.fmean(b)
    return _result(difference, variance, freedom, "seeds" if by_seed else "episodes")


def _variance_of_mean(values: list[float]) -> float:
    return statistics.variance(values) / len(values)


def _result(difference: float, variance: float, freedom: float, unit: Unit) -> WelchTest:
    if variance == 0:
        t = math.copysign(math.inf, difference) if difference else 0.0
        return WelchTest(difference, difference, difference, t, freedom, float(not difference), unit)
    error = math.sqrt(variance)
    margin = float(special.stdtrit(freedom, 0.975)) * error
    p_value = 2 * float(special.stdtr(freedom, -abs(difference / error)))
    return WelchTest(
        difference, difference - margin, difference + margin, difference / error, freedom, p_value, unit
    )
