"""Naming results so that unlike ones are never pooled: whatever differs goes into the name."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from undercroft.errors import require
from undercroft.report.outing import Outing

_SPEAKS_FOR_ITSELF = ("preset", "play", "environment")


def labelled(outings: Sequence[Outing], everyone: Sequence[Outing]) -> dict[str, list[Outing]]:
    """`outings` by name. `everyone` is all that was read, so that a run is named alike in every figure."""
    trainings, protocols = _training_marks(everyone), _protocol_marks(outings)
    groups: dict[str, list[Outing]] = {}
    sources: dict[tuple[Any, ...], Outing] = {}
    for outing in outings:
        training, protocol = trainings[id(outing)], protocols[id(outing)]
        name = (
            outing.algorithm + (f" ({training})" if training else "") + (f" [{protocol}]" if protocol else "")
        )
        groups.setdefault(name, []).append(outing)
        for task in {game["task"] for game in outing.games}:
            other = sources.setdefault(
                (name, task, outing.seed, outing.step if not outing.final else None), outing
            )
            require(
                other is outing,
                f"{other.source} and {outing.source} both have {name} on {task} with the training seed "
                f"{outing.seed}. One seed cannot count twice: leave one out, or rename it.",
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


def _training_marks(outings: Sequence[Outing]) -> dict[int, str]:
    families: dict[tuple[str, Any], list[Outing]] = {}
    for outing in outings:
        families.setdefault((outing.algorithm, outing.settings.get("preset")), []).append(outing)
    presets, datasets = {preset for _, preset in families if preset}, _dataset_numbers(outings)
    marks = {}
    for family in families.values():
        keys = ["preset"] * (len(presets) > 1) + _differing(outing.settings for outing in family)
        for outing in family:
            data = {"dataset": datasets[id(outing)]} if id(outing) in datasets else {}
            marks[id(outing)] = describe(outing.settings | data, [*keys, "dataset"])
    return marks


def _dataset_numbers(outings: Sequence[Outing]) -> dict[int, int]:
    """Each task's training sets, numbered from the largest, so that the numbers line up across tasks.

    Empty if no task has more than one.
    """
    keys = {id(o): tuple(sorted({game["task"] for game in o.games})) for o in outings if o.data}
    by_tasks: dict[tuple[str, ...], set[Any]] = {}
    for outing in outings:
        if outing.data:
            by_tasks.setdefault(keys[id(outing)], set()).add(outing.data)
    numbers = {
        id(o): sorted(by_tasks[keys[id(o)]], reverse=True).index(o.data) + 1 for o in outings if o.data
    }
    return numbers if max(numbers.values(), default=1) > 1 else {}


def protocol_differences(outings: Sequence[Outing]) -> list[str]:
    return _differing(map(_compared_protocol, outings))


def _compared_protocol(outing: Outing) -> dict[str, Any]:
    """That a script does not sample is no difference of protocol."""
    return {key: value for key, value in outing.protocol.items() if outing.trained or key != "play"}


def _protocol_marks(outings: Sequence[Outing]) -> dict[int, str]:
    protocols, keys = list(map(_compared_protocol, outings)), protocol_differences(outings)
    stated = {outing.algorithm for outing in outings if outing.protocol}
    return {
        id(outing): describe(protocol, keys)
        if protocol or outing.algorithm not in stated
        else "protocol not stated"
        for outing, protocol in zip(outings, protocols, strict=True)
    }
