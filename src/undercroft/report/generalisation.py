"""The gap between playing the training games' own seeds and playing fresh ones."""

import statistics
from contextlib import suppress
from typing import NamedTuple

from undercroft import stats
from undercroft.errors import UndercroftError
from undercroft.report.metrics import Groups, Metric, records, tasks_of
from undercroft.report.outing import Outing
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
        _key(o): o
        for outings in groups.values()
        for o in outings
        if o.protocol.get("seeds") == TRAINING_SEEDS
    }
    gaps = []
    for name, outings in groups.items():
        fresh = [o for o in outings if o.protocol.get("seeds") == "evaluation" and _key(o) in seen]
        sides = ([seen[_key(outing)] for outing in fresh], fresh)
        for task in sorted(tasks_of(sides[0]) & tasks_of(fresh)):
            a, b = (records({name: side}, metric, [task]) for side in sides)
            with suppress(UndercroftError):  # a side with a single game has no test
                test = stats.welch_test(a, b)
                by_unit = [
                    [r["score"] for r in b if test.unit != "seeds" or r["seed"] == o.seed] for o in fresh
                ]
                mean = statistics.fmean(statistics.fmean(scores) for scores in by_unit if scores)
                gaps.append(SeedGap(name, task, mean + test.difference, mean, test))
    return gaps


def _key(outing: Outing) -> tuple[object, ...]:
    return (
        outing.source,
        outing.step,
        *sorted((k, repr(v)) for k, v in outing.protocol.items() if k != "seeds"),
    )
