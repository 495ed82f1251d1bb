"""Naming results so that unlike ones are never pooled: whatever differs goes into the name."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from undercroft.errors import require
from undercroft.report.evaluation_record import EvaluationRecord

_SPEAKS_FOR_ITSELF = ("preset", "play", "environment")


def labelled(
    evaluations: Sequence[EvaluationRecord], everyone: Sequence[EvaluationRecord]
) -> dict[str, list[EvaluationRecord]]:
    """`evaluations` by name. `everyone` is all that was read, so that a run is named alike in every figure."""
    trainings, protocols = _training_marks(everyone), _protocol_marks(evaluations)
    groups: dict[str, list[EvaluationRecord]] = {}
    sources: dict[tuple[Any, ...], EvaluationRecord] = {}
    for evaluation in evaluations:
        training, protocol = trainings[id(evaluation)], protocols[id(evaluation)]
        name = (
            evaluation.algorithm
            + (f" ({training})" if training else "")
            + (f" [{protocol}]" if protocol else "")
        )
        groups.setdefault(name, []).append(evaluation)
        for task in {game["task"] for game in evaluation.games}:
            other = sources.setdefault(
                (name, task, evaluation.seed, evaluation.step if not evaluation.final else None), evaluation
            )
            require(
                other is evaluation,
                f"{other.source} and {evaluation.source} both have {name} on {task} with the training seed "
                f"{evaluation.seed}. One seed cannot count twice: leave one out, or rename it.",
            )
    return groups


def describe(values: Mapping[str, Any], keys: Iterable[str] | None = None) -> str:
    return ", ".join(
        str(values[key]) if key in _SPEAKS_FOR_ITSELF else f"{key.replace('_', ' ')} {values[key]}"
        for key in (values if keys is None else keys)
        if key in values
    )


def _differing(mappings: Iterable[Mapping[str, Any]]) -> list[str]:
    """The keys for which those that have them do not all agree."""
    values: dict[str, set[str]] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            values.setdefault(key, set()).add(repr(float(value) if type(value) is int else value))
    return [key for key, seen in values.items() if len(seen) > 1]


def _training_marks(evaluations: Sequence[EvaluationRecord]) -> dict[int, str]:
    families: dict[tuple[str, Any], list[EvaluationRecord]] = {}
    for evaluation in evaluations:
        families.setdefault((evaluation.algorithm, evaluation.settings.get("preset")), []).append(evaluation)
    presets, datasets = {preset for _, preset in families if preset}, _dataset_numbers(evaluations)
    marks = {}
    for family in families.values():
        keys = ["preset"] * (len(presets) > 1) + _differing(evaluation.settings for evaluation in family)
        for evaluation in family:
            data = {"dataset": datasets[id(evaluation)]} if id(evaluation) in datasets else {}
            marks[id(evaluation)] = describe(evaluation.settings | data, [*keys, "dataset"])
    return marks


def _dataset_numbers(evaluations: Sequence[EvaluationRecord]) -> dict[int, int]:
    """Each task's training sets, numbered from the largest, so that the numbers line up across tasks.

    Empty if no task has more than one.
    """
    keys = {id(e): tuple(sorted({game["task"] for game in e.games})) for e in evaluations if e.data}
    by_tasks: dict[tuple[str, ...], set[Any]] = {}
    for evaluation in evaluations:
        if evaluation.data:
            by_tasks.setdefault(keys[id(evaluation)], set()).add(evaluation.data)
    numbers = {
        id(e): sorted(by_tasks[keys[id(e)]], reverse=True).index(e.data) + 1 for e in evaluations if e.data
    }
    return numbers if max(numbers.values(), default=1) > 1 else {}


def protocol_differences(evaluations: Sequence[EvaluationRecord]) -> list[str]:
    return _differing(map(_compared_protocol, evaluations))


def _compared_protocol(evaluation: EvaluationRecord) -> dict[str, Any]:
    """That a script does not sample is no difference of protocol. That only some agents see more is one."""
    if evaluation.trained and "environment" in evaluation.protocol:
        return evaluation.protocol | {"observations": evaluation.protocol.get("observations", "as usual")}
    return {key: value for key, value in evaluation.protocol.items() if evaluation.trained or key != "play"}


def _protocol_marks(evaluations: Sequence[EvaluationRecord]) -> dict[int, str]:
    protocols, keys = list(map(_compared_protocol, evaluations)), protocol_differences(evaluations)
    stated = {evaluation.algorithm for evaluation in evaluations if evaluation.protocol}
    return {
        id(evaluation): describe(protocol, keys)
        if protocol or evaluation.algorithm not in stated
        else "protocol not stated"
        for evaluation, protocol in zip(evaluations, protocols, strict=True)
    }
