"""The gap between playing the training games' own seeds and playing fresh ones."""

import statistics
from contextlib import suppress
from typing import NamedTuple

from undercroft import stats
from undercroft.errors import UndercroftError
from undercroft.report.evaluation_record import EVALUATION_SEEDS, EvaluationRecord
from undercroft.report.metrics import Groups, Metric, records, tasks_of
from undercroft.runs.folder import TRAINING_SEEDS


class SeedGap(NamedTuple):
    algorithm: str
    task: str
    seen: float
    fresh: float
    test: stats.WelchTest


def seed_gaps(groups: Groups, metric: Metric) -> list[SeedGap]:
    """For each algorithm, over those of its runs that played both under otherwise the same protocol."""
    seen = {
        _key(e): e
        for evaluations in groups.values()
        for e in evaluations
        if e.protocol.get("seeds") == TRAINING_SEEDS
    }
    gaps = []
    for name, evaluations in groups.items():
        fresh = [e for e in evaluations if _is_fresh(e) and _key(e) in seen]
        sides = ([seen[_key(evaluation)] for evaluation in fresh], fresh)
        for task in sorted(tasks_of(sides[0]) & tasks_of(fresh)):
            a, b = (records({name: side}, metric, [task]) for side in sides)
            with suppress(UndercroftError):  # a side with a single game has no test
                test = stats.welch_test(a, b)
                by_unit = [
                    [r["score"] for r in b if test.unit != "seeds" or r["seed"] == e.seed] for e in fresh
                ]
                mean = statistics.fmean(statistics.fmean(scores) for scores in by_unit if scores)
                gaps.append(SeedGap(name, task, mean + test.difference, mean, test))
    return gaps


def _is_fresh(evaluation: EvaluationRecord) -> bool:
    return evaluation.protocol.get("seeds") == EVALUATION_SEEDS and not evaluation.protocol.get("seen")


def _key(evaluation: EvaluationRecord) -> tuple[object, ...]:
    return (
        evaluation.source,
        evaluation.step,
        *sorted(
            (k, repr(v)) for k, v in evaluation.protocol.items() if k not in ("seeds", "eval_seed", "seen")
        ),
    )
