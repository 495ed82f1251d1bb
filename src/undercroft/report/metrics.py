"""What is measured, and the labelled records of it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from undercroft.errors import require, unknown
from undercroft.game import game_of_task
from undercroft.report.evaluation_record import EvaluationRecord
from undercroft.report.inputs import read_inputs
from undercroft.report.pooling import pool
from undercroft.report.selection import Selection, select
from undercroft.report.step_limits import with_limits, within
from undercroft.system.files import StrPath
from undercroft.system.progress import say

Metric = Literal["normalized", "score", "depth"]
Groups = Mapping[str, Sequence[EvaluationRecord]]

TITLES = {"normalized": "Normalised score", "score": "Score", "depth": "Depth"}


def read_results(
    sources: StrPath | Iterable[StrPath],
    metric: Metric | None = None,
    *,
    step: int | Literal["all"] | None = None,
    protocol: Selection = (),
) -> list[dict[str, Any]]:
    """A record of each game in anything that `report` reads, for `undercroft.stats` or a data frame.

    Its `algorithm` is the name that `report` gives it, so records of one name are of one method and one protocol.
    docs/reports.md lists the other keys.

    Args:
        metric: What to put under `score`, which is what `undercroft.stats` reads; by default the raw score.
        step: Give the games played at this update, or with `all` those of the learning curves, rather
            than each run's final ones.
        protocol: Give only the games whose protocol has these values, such as `{"eval_seed": 31}`.
    """
    inputs = read_inputs(sources)
    chosen = [
        e
        for e in inputs.evaluations
        if (e.final if step is None else e.on_curve if step == "all" else e.step == step)
    ]
    require(bool(chosen), f"No games were played at step {step}.")
    chosen = select(chosen, protocol, inputs.notes)
    groups = pool(chosen, inputs.evaluations)
    tasks = tasks_of(chosen)
    if metric is None and len(tasks) > 1 and all(map(reference_score, tasks)):
        inputs.notes.append(
            'Scores are raw. To compare across tasks as a report does, pass metric="normalized".'
        )
    metric = choose_metric(metric or "score", groups, inputs.notes)
    if limits := [evaluation.step_limit for evaluation in chosen if evaluation.step_limit]:
        inputs.notes.append(
            f"Records with a step_limit are not of whole games: their score is {within(limits)}."
        )
    for note in dict.fromkeys(inputs.notes):
        say(note)
    return [
        record
        for name, evaluations in groups.items()
        for evaluation in evaluations
        for record in _full_records(name, evaluation, metric)
    ]


def _full_records(name: str, evaluation: EvaluationRecord, metric: Metric) -> Iterator[dict[str, Any]]:
    references = {task: reference_score(task) for task in evaluation.tasks}
    for record, game in zip(records({name: [evaluation]}, metric), evaluation.games, strict=True):
        reference = references[game["task"]]
        yield record | {
            "metric": metric,
            "raw_score": game["score"],
            "normalized_score": 100 * game["score"] / reference if reference else None,
            **{key: game.get(key) for key in ("depth", "end", "cause", "seen")},
            "step_limit": evaluation.step_limit,
            "updates": evaluation.updates,
            "settings": dict(evaluation.settings),
            "protocol": dict(evaluation.protocol),
            "source": str(evaluation.source),
        }


def title_of(metric: Metric, groups: Groups) -> str:
    """What an axis or a table of these results is called."""
    return with_limits(TITLES[metric], (e.step_limit for evaluations in groups.values() for e in evaluations))


def tasks_of(evaluations: Iterable[EvaluationRecord]) -> set[str]:
    return {game["task"] for evaluation in evaluations for game in evaluation.games}


def reference_score(task: str) -> float | None:
    return game.reference_score(task) if (game := game_of_task(task)) else None


def without_depth(groups: Groups) -> list[str]:
    return [
        name
        for name, evaluations in groups.items()
        if any("depth" not in g for e in evaluations for g in e.games)
    ]


def choose_metric(wanted: Metric | None, groups: Groups, notes: list[str]) -> Metric:
    if wanted is not None and wanted not in TITLES:
        raise unknown("metric", wanted, TITLES)
    tasks = tasks_of(evaluation for evaluations in groups.values() for evaluation in evaluations)
    unreferenced = sorted(task for task in tasks if not reference_score(task))
    if wanted == "normalized":
        require(
            not unreferenced,
            f"There is no reference score for {', '.join(unreferenced)}. Use --metric score.",
        )
    if wanted == "depth":
        lacking = without_depth(groups)
        require(not lacking, f"Some games of {', '.join(lacking)} have no depth. Use another --metric.")
    if wanted is None and 0 < len(unreferenced) < len(tasks):
        notes.append(f"Scores are raw, since there is no reference score for {', '.join(unreferenced)}.")
    return wanted or ("score" if unreferenced else "normalized")


def records(groups: Groups, metric: Metric, tasks: Collection[str] | None = None) -> list[dict[str, Any]]:
    found = []
    for name, evaluations in groups.items():
        for evaluation in evaluations:
            played = tasks_of([evaluation])
            references = {task: reference_score(task) for task in played} if metric == "normalized" else {}
            network = {"network": str(evaluation.source)} if len(played) > 1 else {}
            for game in evaluation.games:
                task = game["task"]
                if tasks is None or task in tasks:
                    score = 100 * game["score"] / references[task] if references else game[metric]
                    found.append(
                        {"algorithm": name, "task": task, "seed": evaluation.seed, "step": evaluation.step}
                        | {"score": score}
                        | ({"episode": game["seed"]} if "seed" in game else {})
                        | network
                    )
    return found
