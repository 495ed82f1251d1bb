"""All the numbers of a report."""

import itertools
import math
import statistics
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from undercroft import stats
from undercroft.errors import UndercroftError
from undercroft.evaluation.results import standard_error
from undercroft.game import Benchmark
from undercroft.game.registry import game_of_task
from undercroft.report.behaviour import Behaviour, Failures, study_behaviour, study_failures
from undercroft.report.caveats import caveats, few_tasks, teacher_caveats
from undercroft.report.differences import Gain, SeedGap, Variation, gains, seed_gaps, study_variation
from undercroft.report.inputs import Inputs
from undercroft.report.pooling import Naming, Renames, pool
from undercroft.report.results import (
    Groups,
    Metric,
    choose_metric,
    records,
    tasks_of,
    title_of,
    without_depth,
)
from undercroft.stats import Estimate
from undercroft.stats.estimator import Estimator
from undercroft.stats.over_seeds import t_test
from undercroft.stats.samples import LARGEST, Resample, Run, Scores, by_algorithm, require_in_range
from undercroft.system.progress import ProgressBar

_MOST_STEPS_FROM_ZERO = 1e10
_REFERENCE_SCORE = 100


@dataclass(frozen=True)
class Options:
    resample: Resample = "seeds"
    gap_to: float | None = None
    thresholds: Sequence[float] = ()
    seed: int = 0
    columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.gap_to is not None:
            require_in_range("--gap-to", self.gap_to)
        for threshold in self.thresholds:
            require_in_range("Each of --thresholds", threshold)


@dataclass(frozen=True)
class Comparison:
    """The paper's three analyses, of one metric on one set of tasks."""

    metric: Metric
    title: str
    """The metric's name, with any limit of steps."""
    gap_to: float | None
    scope: str
    tasks: list[str]
    aggregates: dict[str, dict[str, Estimate]]
    thresholds: list[float]
    profiles: dict[str, list[Estimate]]
    improvement: dict[tuple[str, str], Estimate]
    teacher_aggregates: dict[str, dict[str, Estimate]]
    teacher_profiles: dict[str, list[Estimate]]
    wins: set[tuple[str, str]]
    """Each (winner, loser) that the evidence bears out. Only the report's first comparison is judged."""
    baselines: frozenset[str]

    def shown_statistics(self) -> list[str]:
        """On one task, the median of the task means is the mean, so the median game takes its place."""
        keys = list(next(iter(self.aggregates.values())))
        if all("median_game" in found for found in self.aggregates.values()):
            return ["median_game", *(key for key in keys if not key.startswith("median"))]
        return [key for key in keys if key != "median_game"]

    def favourable_pairs(self) -> dict[tuple[str, str], Estimate]:
        """Each pair once, with the likelier winner first. Baselines are not paired with each other."""
        return {
            (a, b): e
            for (a, b), e in self.improvement.items()
            if (e.value, b) > (self.improvement[b, a].value, a) and not {a, b} <= self.baselines
        }


@dataclass(frozen=True)
class TaskResult:
    mean: float
    standard_error: float | None
    """Over training seeds where there are several, and otherwise over games."""
    seeds: int
    games: int


@dataclass(frozen=True)
class Analysis:
    options: Options
    groups: Groups
    teachers: Groups
    comparisons: list[Comparison]
    """The first is the chosen metric over all the shared tasks."""
    curves: dict[Metric, dict[str, dict[int, Estimate]]]
    curve_groups: Groups
    """The evaluations that are points of learning curves."""
    by_task: dict[str, dict[str, TaskResult]]
    t_tests: dict[tuple[str, str, str], stats.WelchTest]
    ends: dict[str, Counter[str]]
    failures: Failures
    behaviour: Behaviour
    variation: Variation
    seed_gaps: list[SeedGap]
    gains: list[Gain]
    notes: list[str]


def analyse(
    inputs: Inputs, wanted: Metric | None, options: Options, rename: Renames = (), order: Sequence[str] = ()
) -> Analysis:
    notes = list(inputs.notes)
    groups = pool([evaluation for evaluation in inputs.evaluations if evaluation.final], inputs.evaluations)
    naming = Naming([*groups, *inputs.teachers], rename, order)
    groups = naming.apply(groups)
    teachers = naming.apply(inputs.teachers)
    metric = choose_metric(wanted, groups, notes)
    shared = sorted(set.intersection(*(tasks_of(evaluations) for evaluations in groups.values())))
    notes += caveats(groups, shared, options.resample)
    if not shared:
        groups = {
            f"{name} on {few_tasks(tasks_of(evaluations))}": evaluations
            for name, evaluations in groups.items()
        }
    notes += teacher_caveats(teachers, groups, shared)
    metrics = _shown_metrics(metric, groups, notes)
    on_curves = naming.apply(pool([e for e in inputs.evaluations if e.on_curve], inputs.evaluations))

    played = tasks_of(evaluation for evaluations in groups.values() for evaluation in evaluations)
    agents = {each: by_algorithm(records(groups, each)) for each in metrics}
    references = {each: _teacher_scores(teachers, each, played) for each in metrics}

    wanted_comparisons = list(itertools.product(metrics, _scopes(shared).items()))
    baselines = frozenset(name for name in groups if all(result.is_baseline for result in groups[name]))
    comparisons: list[Comparison] = []
    with (
        warnings.catch_warnings(action="ignore", category=stats.FewSeedsWarning),  # the notes say it
        ProgressBar("Comparing", len(wanted_comparisons)) as bar,
    ):
        for each, (scope, tasks) in wanted_comparisons:
            comparisons.append(
                _compare(
                    agents[each],
                    references[each],
                    baselines,
                    each,
                    title_of(each, groups),
                    scope,
                    tasks,
                    options,
                    is_chosen=each == metric,
                )
            )
            bar.update(len(comparisons))
        curves = {each: _curves(on_curves, each, shared, options, notes) for each in metrics if shared}
    ends = {
        name: Counter(g["end"] for e in evaluations for g in e.games if "end" in g)
        for name, evaluations in groups.items()
    }
    return Analysis(
        options=options,
        groups=groups,
        teachers=teachers,
        comparisons=comparisons,
        curves={each: found for each, found in curves.items() if found},
        curve_groups=on_curves,
        by_task=_by_task(agents[metric] | references[metric]),
        t_tests=_t_tests(agents[metric]),
        ends={name: counted for name, counted in ends.items() if counted},
        failures=study_failures(groups, teachers, played, notes),
        behaviour=study_behaviour(groups, teachers, played),
        variation=study_variation(groups, _measured(on_curves, metric), metric, shared),
        seed_gaps=seed_gaps(groups, metric),
        gains=gains(groups, inputs.evaluations, notes),
        notes=list(dict.fromkeys(notes)),
    )


def _shown_metrics(chosen: Metric, groups: Groups, notes: list[str]) -> list[Metric]:
    """Depth goes beside the score if every game has one, and they are not all the same."""
    depths = {
        game["depth"] for runs in groups.values() for run in runs for game in run.games if "depth" in game
    }
    if chosen == "depth" or not depths:
        return [chosen]
    if lacking := without_depth(groups):
        notes.append(f"Depth is not shown, because some games of {', '.join(lacking)} have none.")
        return [chosen]
    if len(depths) == 1:
        notes.append(f"Depth is not shown, because it is {depths.pop():g} in every game.")
        return [chosen]
    return [chosen, "depth"]


def _measured(groups: Groups, metric: Metric) -> Groups:
    """Those whose games all have that metric."""
    lacking = without_depth(groups) if metric == "depth" else []
    return {name: evaluations for name, evaluations in groups.items() if name not in lacking}


def _teacher_scores(teachers: Groups, metric: Metric, tasks: Collection[str]) -> dict[str, Scores]:
    chosen = records(_measured(teachers, metric), metric, tasks)
    return by_algorithm(chosen) if chosen else {}


def _scopes(tasks: list[str]) -> dict[str, list[str]]:
    categories: dict[str, list[str]] = {}
    for task in tasks:
        if (game := game_of_task(task)) and (category := Benchmark.of(game).category(task)):
            categories.setdefault(category, []).append(task)
    game = game_of_task(tasks[0]) if tasks else None
    order = list(Benchmark.of(game).categories if game else ())
    ranked = sorted(categories, key=lambda name: order.index(name) if name in order else len(order))
    return {"overall": tasks} | {name: categories[name] for name in ranked if categories[name] != tasks}


def _compare(
    agents: dict[str, Scores],
    teachers: dict[str, Scores],
    baselines: frozenset[str],
    metric: Metric,
    title: str,
    scope: str,
    tasks: list[str],
    options: Options,
    is_chosen: bool,
) -> Comparison:
    agents = _on(tasks, agents) if tasks else agents
    thresholds = (
        list(options.thresholds) if is_chosen and len(options.thresholds) else _thresholds(agents, metric)
    )
    gap_to = options.gap_to if is_chosen else None
    if gap_to is None and metric == "normalized":  # on another scale, 100 means nothing
        gap_to = _REFERENCE_SCORE
    comparison = Comparison(
        metric, title, gap_to, scope, tasks, {}, thresholds, {}, {}, {}, {}, set(), baselines
    )
    # With no task in common each algorithm stands alone, on its own tasks.
    for rivals in [agents] if tasks else [{name: scores} for name, scores in agents.items()]:
        estimator = Estimator(rivals, options.resample, options.seed)
        comparison.aggregates.update(_aggregates(estimator, gap_to, len(next(iter(rivals.values())))))
        comparison.profiles.update(estimator.profiles(thresholds))
        comparison.improvement.update(estimator.improvement())
        if is_chosen and scope == "overall":
            comparison.wins.update(estimator.wins())
    if tasks:
        estimator = Estimator(_on(tasks, teachers), seed=options.seed)
        comparison.teacher_aggregates.update(_aggregates(estimator, gap_to, len(tasks)))
        comparison.teacher_profiles.update(estimator.profiles(thresholds))
    return comparison


def _on(tasks: list[str], players: dict[str, Scores]) -> dict[str, Scores]:
    """The games of those tasks, of the players that have them all."""
    return {
        name: {task: scores[task] for task in tasks}
        for name, scores in players.items()
        if scores.keys() >= set(tasks)
    }


def _aggregates(estimator: Estimator, gap_to: float | None, tasks: int) -> dict[str, dict[str, Estimate]]:
    found = estimator.aggregates(gap_to)
    if tasks == 1:
        for name, median in estimator.median_games().items():
            found[name]["median_game"] = median
    return found


def _thresholds(agents: dict[str, Scores], metric: Metric) -> list[float]:
    """Round numbers that span all but the top hundredth of the games."""
    runs = [run for tasks in agents.values() for by_seed in tasks.values() for run in by_seed.values()]
    scores = np.concatenate([run.scores for run in runs])
    if metric == "depth":
        return np.arange(min(max(scores.max(), 2), 100) + 1, dtype=float).tolist()
    low, high = min(scores.min(), 0), np.percentile(scores, 99)
    rough = (high - low if high - low > 1 / LARGEST else 1) / 150
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(multiple * unit for multiple in (1, 2, 5, 10) if multiple * unit >= rough)
    if abs(low) > _MOST_STEPS_FROM_ZERO * step:  # so narrow a span, so far out, has no round numbers
        return sorted({float(low), float(high)})
    places = range(math.floor(low / step), math.ceil(high / step) + 2)
    return [value for n in places if abs(value := float(f"{n * step:.12g}")) <= LARGEST]


def _curves(
    groups: Groups, metric: Metric, tasks: list[str], options: Options, notes: list[str]
) -> dict[str, dict[int, Estimate]]:
    usable = {
        name: evaluations
        for name, evaluations in _measured(groups, metric).items()
        if set(tasks) <= tasks_of(evaluations) and len({evaluation.step for evaluation in evaluations}) > 1
    }
    curves = (
        stats.learning_curves(records(usable, metric, tasks), resample=options.resample, seed=options.seed)
        if usable
        else {}
    )
    for name in (name for name, curve in curves.items() if len(curve) < 2):
        notes.append(
            f"{name} has no learning curve: no stretch of training was evaluated in all of its runs."
        )
    return {name: curve for name, curve in curves.items() if len(curve) > 1}


def _by_task(players: dict[str, Scores]) -> dict[str, dict[str, TaskResult]]:
    table: dict[str, dict[str, TaskResult]] = {}
    for name, scores in players.items():
        for task, by_seed in scores.items():
            runs = [run.scores for run in by_seed.values()]
            units = [statistics.fmean(run) for run in runs] if len(runs) > 1 else runs[0]
            table.setdefault(task, {})[name] = TaskResult(
                statistics.fmean(units), standard_error(units), len(runs), sum(map(len, runs))
            )
    return dict(sorted(table.items()))


def _t_tests(agents: dict[str, Scores]) -> dict[tuple[str, str, str], stats.WelchTest]:
    sides: dict[str, dict[str, list[Run]]] = {}
    for name, scores in agents.items():
        for task, by_seed in scores.items():
            sides.setdefault(task, {})[name] = list(by_seed.values())
    tests = {}
    for task in sorted(sides):
        for a, b in itertools.combinations(sides[task], 2):
            with suppress(UndercroftError):  # a side with a single game has no test
                tests[task, a, b] = t_test(sides[task][a], sides[task][b])
    return tests
