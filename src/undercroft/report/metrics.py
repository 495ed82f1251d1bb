"""Each game's metrics as a plain record, for analyses of one's own."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from undercroft.errors import require
from undercroft.report.inputs import read_inputs
from undercroft.report.pooling import Selection, pool, select
from undercroft.report.results import (
    EvaluationRecord,
    Metric,
    choose_metric,
    records,
    reference_score,
    tasks_of,
    within,
)
from undercroft.system.files import StrPath
from undercroft.system.progress import say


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
