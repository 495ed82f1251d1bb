"""Aggregates, profiles, comparisons and curves, each with its interval by either method."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from undercroft.errors import UndercroftError, require, unknown
from undercroft.stats import over_seeds
from undercroft.stats.over_seeds import ABOVE_A_HALF, wins
from undercroft.stats.samples import (
    Records,
    Resample,
    Run,
    Scores,
    by_algorithm,
    curve_steps,
    make_sample,
    require_in_range,
    require_resamples,
    require_same_tasks,
    run_at,
    warn_of_few_seeds,
)
from undercroft.system.machine import usable_cores

Key = TypeVar("Key")

STATISTICS = ("median", "iqm", "mean")
FOR_AGGREGATES = 10_000
FOR_PROFILES = 2000
FOR_IMPROVEMENT = 500
"""The numbers of resamples, as in the Katakomba paper."""


class Estimate(NamedTuple):
    """A statistic of the games as played, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


class Estimator:
    """Several algorithms' games, sorted once. It imports the bootstrap late, as that loads a compiler."""

    def __init__(self, grouped: Mapping[str, Scores], resample: Resample = "seeds", seed: int = 0) -> None:
        require_same_tasks(grouped)
        self._samples = {name: make_sample(name, scores, resample) for name, scores in grouped.items()}
        self._bootstraps = resample == "episodes"
        self._seed = seed

    def aggregates(
        self, gap_to: float | None, resamples: int = FOR_AGGREGATES, statistics: Sequence[str] = STATISTICS
    ) -> dict[str, dict[str, Estimate]]:
        require_resamples(resamples)
        keys = list(statistics)
        if gap_to is not None:
            require_in_range("gap_to", gap_to)
            keys.append(f"optimality_gap_{gap_to:.12g}")

        def estimate(name: str) -> Iterable[np.ndarray]:
            sample, state = self._samples[name], self._state(name)
            if self._bootstraps:
                from undercroft.stats import bootstrap

                *rows, gap = bootstrap.aggregates(sample, gap_to or 0, resamples, state)
                return [*(rows[STATISTICS.index(statistic)] for statistic in statistics), gap]
            methods = {
                "median": lambda: over_seeds.median_task(sample, np.random.default_rng(state)),
                "iqm": lambda: over_seeds.iqm(sample),
                "mean": lambda: over_seeds.mean(sample),
            }
            gaps = [] if gap_to is None else [over_seeds.optimality_gap(sample, gap_to)]
            return [*(methods[statistic]() for statistic in statistics), *gaps]

        found = self._for_each(self._samples, estimate)
        return {name: dict(zip(keys, estimates, strict=False)) for name, estimates in found.items()}

    def median_games(self) -> dict[str, Estimate]:
        """For each algorithm, the score that half of its games fall below."""
        return {name: Estimate(*over_seeds.median_game(s).tolist()) for name, s in self._samples.items()}

    def profiles(
        self, thresholds: Sequence[float], resamples: int = FOR_PROFILES
    ) -> dict[str, list[Estimate]]:
        require_resamples(resamples)
        require(len(thresholds) > 0, "thresholds must have at least one number.")
        for threshold in thresholds:
            require_in_range("Each threshold", threshold)
        rising, places = np.unique(np.asarray(thresholds, float), return_inverse=True)

        def estimate(name: str) -> np.ndarray:
            sample = self._samples[name]
            if self._bootstraps:
                from undercroft.stats import bootstrap

                return bootstrap.profile(sample, rising, resamples, self._state(name))[places]
            return over_seeds.profile(sample, rising)[places]

        return self._for_each(self._samples, estimate)

    def improvement(self, resamples: int = FOR_IMPROVEMENT) -> dict[tuple[str, str], Estimate]:
        require_resamples(resamples)

        def estimate(pair: tuple[str, str]) -> np.ndarray:
            ours, theirs = (self._samples[name] for name in pair)
            if self._bootstraps:
                from undercroft.stats import bootstrap

                return bootstrap.improvement(ours, theirs, resamples, self._state(*pair))
            return over_seeds.improvement(ours, theirs)[None]

        found = {}
        for (a, b), (chance,) in self._for_each(
            itertools.combinations(sorted(self._samples), 2), estimate
        ).items():
            found[a, b] = chance
            found[b, a] = Estimate(1 - chance.value, 1 - chance.high, 1 - chance.low)
        return {pair: found[pair] for pair in itertools.permutations(self._samples, 2)}

    def wins(self) -> set[tuple[str, str]]:
        """Each (winner, loser) that the evidence bears out."""
        if self._bootstraps:
            return {pair for pair, chance in self.improvement().items() if chance.low > ABOVE_A_HALF}
        return wins(self._samples)

    def _state(self, *names: str) -> np.ndarray:
        """A stream for each name, so that adding an algorithm does not move the others' intervals."""
        return np.frombuffer(
            hashlib.sha256(repr((int(self._seed), names)).encode()).digest()[:8], "<u8"
        ).copy()

    def _for_each(
        self, keys: Iterable[Key], estimate: Callable[[Key], Iterable[np.ndarray]]
    ) -> dict[Key, list[Estimate]]:
        listed = list(keys)
        with ThreadPoolExecutor(usable_cores()) as threads:
            # Only the compiled bootstrap lets go of the interpreter for long enough to gain by threads.
            found = (threads.map if self._bootstraps else map)(estimate, listed)
            return {
                key: [Estimate(*row.tolist()) for row in rows]
                for key, rows in zip(listed, found, strict=True)
            }


# The same, from labelled records


def aggregates(
    records: Records,
    *,
    resample: Resample = "seeds",
    gap_to: float | Literal["auto"] | None = "auto",
    resamples: int = FOR_AGGREGATES,
    seed: int = 0,
) -> dict[str, dict[str, Estimate]]:
    """For each algorithm: `median` (of the task means), `iqm`, `mean` and `optimality_gap_<gap_to>`.

    The IQM is the mean of the middle half of all games. The gap is the mean shortfall from `gap_to`.
    By default that is 100, and there is no gap if the records' `metric` says that they are not normalised.
    """
    if isinstance(gap_to, str):
        require(gap_to == "auto", f"gap_to must be a number, None or 'auto', not {gap_to!r}.")
        records = list(records)
        metrics = {record.get("metric") for record in records if isinstance(record, Mapping)}
        gap_to = None if metrics & {"score", "depth"} else 100
    return _estimator(records, resample, seed).aggregates(gap_to, resamples)


def performance_profiles(
    records: Records,
    thresholds: Sequence[float],
    *,
    resample: Resample = "seeds",
    resamples: int = FOR_PROFILES,
    seed: int = 0,
) -> dict[str, list[Estimate]]:
    """For each algorithm and each threshold, the share of games that scored more."""
    return _estimator(records, resample, seed).profiles(thresholds, resamples)


def probability_of_improvement(
    records: Records, *, resample: Resample = "seeds", resamples: int = FOR_IMPROVEMENT, seed: int = 0
) -> dict[tuple[str, str], Estimate]:
    """For each ordered pair (a, b), the chance that a game of a outscores one of b. Ties count a half."""
    return _estimator(records, resample, seed).improvement(resamples)


def learning_curves(
    records: Records,
    *,
    statistic: Literal["median", "iqm", "mean"] = "iqm",
    resample: Resample = "seeds",
    resamples: int = 500,
    seed: int = 0,
) -> dict[str, dict[int, Estimate]]:
    """For each algorithm, the statistic by `step`, over the stretch of training that all of its runs cover.

    A run that has no games at a step is interpolated between its evaluations either side. None is
    extrapolated or dropped, or the curve would jump as runs came and went.
    """
    if statistic not in STATISTICS:
        raise unknown("statistic", statistic, STATISTICS)
    require_resamples(resamples)
    by_step: dict[int, list[Mapping[str, Any]]] = {}
    every_run: dict[str, dict[str, dict[str, dict[int, Run]]]] = {}
    for record in records:
        by_step.setdefault(_step(record), []).append(record)
        every_run.setdefault(str(record.get("algorithm")), {})  # in the order given
    require(bool(by_step), "There are no records.")
    for step in sorted(by_step):
        for name, scores in by_algorithm(by_step[step]).items():
            for task, runs in scores.items():
                for run, games in runs.items():
                    every_run[name].setdefault(task, {}).setdefault(run, {})[step] = games
    require_same_tasks(every_run)
    warn_of_few_seeds(every_run)
    aligned: dict[int, dict[str, Scores]] = {}
    for name, tasks in every_run.items():
        for step in curve_steps([run for runs in tasks.values() for run in runs.values()]):
            aligned.setdefault(step, {})[name] = {
                task: {label: run_at(step, run) for label, run in runs.items()}
                for task, runs in tasks.items()
            }
    curves: dict[str, dict[int, Estimate]] = {name: {} for name in every_run}
    for step in sorted(aligned):
        for name, found in (
            Estimator(aligned[step], resample, seed).aggregates(None, resamples, [statistic]).items()
        ):
            curves[name][step] = found[statistic]
    return curves


def _step(record: Mapping[str, Any]) -> int:
    try:
        step = int(record["step"])
    except (LookupError, TypeError, ValueError, OverflowError):
        raise UndercroftError(
            f"Every record of a learning curve needs a step, and {record!r} has none."
        ) from None
    require_in_range("A step", step)
    return step


def _estimator(records: Records, resample: Resample, seed: int) -> Estimator:
    grouped = by_algorithm(records)
    estimator = Estimator(grouped, resample, seed)
    warn_of_few_seeds(grouped)
    return estimator
