"""Choosing the results of one protocol."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from undercroft.errors import UndercroftError, require
from undercroft.report.evaluation_record import VALIDATION_SEEDS, EvaluationRecord
from undercroft.report.pooling import compared_protocol, protocol_differences
from undercroft.system.config_files import standard_key

Selection = Mapping[str, Any] | Sequence[str]
"""Values by their keys in a protocol, or texts of the form `KEY=VALUE`."""

_OF_THE_GAMES = ("seeds", "eval_seed")


def select(
    evaluations: Sequence[EvaluationRecord], selection: Selection, notes: list[str]
) -> list[EvaluationRecord]:
    """Those that have these values. Tables state no protocol, and scripts no way of playing, so they stay."""
    wanted = _parsed(selection)
    if not wanted:
        return list(evaluations)
    stated = [evaluation for evaluation in evaluations if evaluation.protocol]
    require(bool(stated), "These results state no protocol, so none can be selected. Leave out --protocol.")
    keys = {key for evaluation in stated for key in _protocol(evaluation)}
    for key in sorted(wanted.keys() - keys):
        raise UndercroftError(f"No protocol here has {key}. Choose from: {', '.join(sorted(keys))}.")
    if not any(all(_has(evaluation, key, value) for key, value in wanted.items()) for evaluation in stated):
        shown = [*wanted, *protocol_differences(stated)]
        choices = dict.fromkeys(_written(_protocol(evaluation), shown) for evaluation in stated)
        raise UndercroftError(
            f"No result has {_written(wanted, shown)}. There are: {'; '.join(filter(None, choices))}."
        )

    chosen = [evaluation for evaluation in evaluations if _fits(evaluation, wanted)]
    lacking = sorted({str(e.source) for e in evaluations} - {str(e.source) for e in chosen})
    if lacking:
        notes.append(f"Left out, with no games of {_written(wanted, list(wanted))}: {', '.join(lacking)}.")
    return chosen


def select_for_report(
    evaluations: Sequence[EvaluationRecord], selection: Selection, notes: list[str]
) -> list[EvaluationRecord]:
    """With no other results marked as final. A chosen run keeps the learning curve that was made as it trained."""
    results = select([evaluation for evaluation in evaluations if evaluation.final], selection, notes)
    sources = {result.source for result in results}
    wanted = _parsed(selection)
    marked = []
    for evaluation in evaluations:
        fits = _fits(evaluation, wanted)
        of_training = evaluation.protocol.get("seeds") == VALIDATION_SEEDS
        on_curve = evaluation.on_curve and evaluation.source in sources and (fits or of_training)
        marked.append(replace(evaluation, final=evaluation.final and fits, on_curve=on_curve))
    return marked


def _parsed(selection: Selection) -> dict[str, Any]:
    if isinstance(selection, Mapping):
        return {standard_key(key): value for key, value in selection.items()}
    wanted: dict[str, Any] = {}
    for text in [selection] if isinstance(selection, str) else selection:
        key, equals, value = text.partition("=")
        require(bool(key and equals), f"--protocol takes KEY=VALUE, such as eval_seed=31, not {text!r}.")
        require(
            wanted.setdefault(standard_key(key), value) == value, f"{key} is given two values. Choose one."
        )
    return wanted


def _protocol(evaluation: EvaluationRecord) -> dict[str, Any]:
    return evaluation.protocol | compared_protocol(evaluation)


def _fits(evaluation: EvaluationRecord, wanted: Mapping[str, Any]) -> bool:
    if not evaluation.protocol:
        return True
    asked = wanted.keys()
    if not evaluation.trained:
        asked &= {*compared_protocol(evaluation), *_OF_THE_GAMES}
    return all(_has(evaluation, key, wanted[key]) for key in asked)


def _has(evaluation: EvaluationRecord, key: str, value: Any) -> bool:
    protocol = _protocol(evaluation)
    return key in protocol and _comparable(protocol[key]) == _comparable(value)


def _comparable(value: Any) -> float | str:
    """The command line gives every value as text."""
    with suppress(ValueError):
        return float(str(value))
    return str(value).strip().casefold()


def _written(protocol: Mapping[str, Any], keys: Sequence[str]) -> str:
    return " ".join(f"{key}={protocol[key]}" for key in dict.fromkeys(keys) if key in protocol)
