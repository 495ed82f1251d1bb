"""Differences within one method, each with its t-test."""

import itertools
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from undercroft import stats
from undercroft.errors import UndercroftError
from undercroft.evaluation.results import standard_error
from undercroft.report.results import EVALUATION_SEEDS, EvaluationRecord, Groups, Metric, records, tasks_of
from undercroft.runs.documents import TRAINING_SEEDS
from undercroft.stats import WelchTest
from undercroft.stats.over_seeds import paired_runs_test, runs_of_each, t_test

# Between runs, and between checkpoints


RUN_KEYS = ("algorithm", "seed", "other_seed")
CHECKPOINT_KEYS = ("algorithm", "seed", "update", "earlier_update")

_MOST_RUNS_TO_PAIR = 10
_LATE = 0.9


class Spread(NamedTuple):
    mean: float
    deviation: float
    points: int


@dataclass(frozen=True)
class Variation:
    """The keys begin with the algorithm's name and a training seed."""

    curves: dict[tuple[str, str], dict[int, tuple[float, float]]] = field(default_factory=dict)
    """The mean and its standard error at each update."""
    checkpoints: dict[tuple[str, str, int, int], stats.WelchTest] = field(default_factory=dict)
    """A checkpoint against the one before it."""
    runs: dict[tuple[str, str, str], stats.WelchTest] = field(default_factory=dict)
    late_loss: dict[tuple[str, str], Spread] = field(default_factory=dict)


def study_variation(groups: Groups, on_curves: Groups, metric: Metric, tasks: Sequence[str]) -> Variation:
    """Empty for several tasks, where the runs are too many to look at one by one."""
    variation = Variation()
    if len(tasks) != 1:
        return variation

    def test(first: EvaluationRecord, second: EvaluationRecord) -> stats.WelchTest:
        return t_test(
            *runs_of_each(*(records({"": [evaluation]}, metric, tasks) for evaluation in (first, second)))
        )

    for name, evaluations in groups.items():
        for a, b in itertools.combinations(evaluations, 2) if len(evaluations) <= _MOST_RUNS_TO_PAIR else ():
            with suppress(UndercroftError):  # a side with a single game has no test
                variation.runs[name, a.seed, b.seed] = test(a, b)
        for evaluation in evaluations:
            logged = evaluation.losses.get("training", ())
            losses = [loss for step, loss in logged if step > _LATE * logged[-1][0]]
            if len(losses) > 1:
                spread = Spread(statistics.fmean(losses), statistics.stdev(losses), len(losses))
                variation.late_loss[name, evaluation.seed] = spread
    for name, evaluations in on_curves.items():
        played = [
            evaluation
            for evaluation in evaluations
            if sum(game["task"] in tasks for game in evaluation.games) > 1
        ]
        for seed in dict.fromkeys(evaluation.seed for evaluation in played):
            by_step = {evaluation.step or 0: evaluation for evaluation in played if evaluation.seed == seed}
            if len(by_step) > 1:
                variation.curves[name, seed] = {n: _mean(by_step[n], metric, tasks) for n in sorted(by_step)}
            for earlier, later in itertools.pairwise(sorted(by_step)):
                variation.checkpoints[name, seed, later, earlier] = test(by_step[later], by_step[earlier])
    return variation


def _mean(evaluation: EvaluationRecord, metric: Metric, tasks: Sequence[str]) -> tuple[float, float]:
    scores = [record["score"] for record in records({"": [evaluation]}, metric, tasks)]
    return statistics.fmean(scores), standard_error(scores) or 0.0


# Between a run that learned from play and its starting policy


class Gain(NamedTuple):
    algorithm: str
    task: str
    start: float
    end: float
    test: WelchTest


def gains(groups: Groups, everyone: Sequence[EvaluationRecord], notes: list[str]) -> list[Gain]:
    """In score, on the games that both policies played."""
    found = []
    for name, evaluations in groups.items():
        by_task: dict[str, list[dict[int, tuple[float, float]]]] = {}
        for final in (e for e in evaluations if e.env_steps and e.started_from and e.step):
            paired = _paired_games(final, everyone)
            for task, games in paired.items():
                by_task.setdefault(task, []).append(games)
            if not paired:
                remedy = (
                    "it again, with --checkpoint 0" if final.began_as_start else "that policy, and add it"
                )
                notes.append(
                    f"The gain of {final.source} is not known, as its starting policy has not played the same games. "
                    f"Evaluate {remedy}."
                )
        for task, runs in sorted(by_task.items()):
            seeds = sorted(set.intersection(*map(set, runs)))
            if len(seeds) > 1:
                start = statistics.fmean(run[seed][0] for run in runs for seed in seeds)
                test = paired_runs_test([[run[seed][1] - run[seed][0] for seed in seeds] for run in runs])
                found.append(Gain(name, task, start, start + test.difference, test))
    return found


def _paired_games(
    final: EvaluationRecord, everyone: Sequence[EvaluationRecord]
) -> dict[str, dict[int, tuple[float, float]]]:
    """The scores before and after, by task and game seed. The start is the policy it came from, or its update 0."""
    own_start = (final.source, 0) if final.began_as_start else None
    before = {
        (game["task"], game["seed"]): game["score"]
        for other in everyone
        if other.protocol == final.protocol
        and (other.weights == final.started_from or (other.source, other.step) == own_start)
        for game in other.games
    }
    paired: dict[str, dict[int, tuple[float, float]]] = {}
    for game in final.games:
        if (key := (game["task"], game["seed"])) in before:
            paired.setdefault(game["task"], {})[game["seed"]] = before[key], game["score"]
    return paired


# Between the training games' own seeds and fresh ones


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
