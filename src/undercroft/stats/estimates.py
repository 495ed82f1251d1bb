"""Aggregates, profiles, comparisons and curves, each with its interval."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from undercroft.errors import UndercroftError, require, unknown
from undercroft.stats.alignment import curve_steps, run_at
from undercroft.stats.estimator import (
    FOR_AGGREGATES,
    FOR_IMPROVEMENT,
    FOR_PROFILES,
    STATISTICS,
    Estimate,
    Estimator,
)
from undercroft.stats.limits import require_in_range, require_resamples
from undercroft.stats.samples import (
    Records,
    Resample,
    Run,
    Scores,
    by_algorithm,
    require_same_tasks,
    warn_of_few_seeds,
)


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
