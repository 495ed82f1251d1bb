"""Telling what each input is, and finding the results in folders of any depth."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from undercroft.data.layout import is_store
from undercroft.data.tape import is_tape
from undercroft.errors import UndercroftError, require
from undercroft.report.evaluation_record import EvaluationRecord
from undercroft.report.readers.csv_results import read_table
from undercroft.report.readers.katakomba import is_katakomba_folder, read_katakomba
from undercroft.report.readers.runs import read_run, read_teacher, teacher_identity
from undercroft.report.readers.saved_evaluations import has_no_run, is_evaluation, read_evaluation
from undercroft.runs.folder import RUN_FORMAT
from undercroft.sources.builtin import is_builtin
from undercroft.stats.limits import IN_RANGE, in_range, require_in_range
from undercroft.system.files import StrPath


@dataclass
class Inputs:
    evaluations: list[EvaluationRecord] = field(default_factory=list)
    teachers: dict[str, list[EvaluationRecord]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_inputs(sources: StrPath | Iterable[StrPath]) -> Inputs:
    paths = [
        Path(source)
        for source in (
            sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]
        )
    ]
    inputs, seen = Inputs(), set()
    for named in paths:
        require(named.exists() or is_builtin(named), f"{named} does not exist.")
        found = list(_search(named, set())) if named.is_dir() else [named]
        require(
            bool(found), f"{named} has no run folders or Katakomba results. Tables must be named one by one."
        )
        for path in found:
            if path.resolve() not in seen:
                seen.add(path.resolve())
                _read(path, inputs)
    require(bool(inputs.evaluations), " ".join(("There are no results to report.", *inputs.notes[:3])))
    return inputs


def _read(path: Path, inputs: Inputs) -> None:
    if is_store(path) or is_tape(path) or is_builtin(path):
        _add_teacher(_checked(read_teacher(path)), inputs.teachers)
        return
    if path.is_dir():
        evaluations = (read_run if _is_run(path) else read_katakomba)(path, inputs.notes)
    elif path.suffix == ".json":
        require(is_evaluation(document := _json(path)), f"{path} is not the JSON of `undercroft eval`.")
        evaluations = read_evaluation(path, document, inputs.notes)
    else:
        evaluations = read_table(path, inputs.notes)
    inputs.evaluations += map(_checked, evaluations)


def _checked(evaluation: EvaluationRecord) -> EvaluationRecord:
    """Whichever reader it came from, its numbers can be worked with."""
    if evaluation.step is not None:
        require_in_range(f"A step of {evaluation.source}", evaluation.step)
    for place, game in enumerate(evaluation.games, start=1):
        for key in ("score", "depth"):
            if key in game and not in_range(game[key]):
                at_step = "" if evaluation.step is None else f" at step {evaluation.step:,}"
                raise UndercroftError(
                    f"Game {place} of {evaluation.source}{at_step} has the {key} {game[key]!r}, which is not "
                    f"{IN_RANGE}. Correct it, or leave that input out."
                )
    return evaluation


def _add_teacher(store: EvaluationRecord, teachers: dict[str, list[EvaluationRecord]]) -> None:
    """Stores of different tasks are one teacher. Other games of the same task are another."""
    alike = [other for stores in teachers.values() for other in stores if other.tasks == store.tasks]
    if alike and teacher_identity(store.source) in (teacher_identity(other.source) for other in alike):
        return
    for stores in teachers.values():
        if not any(other.tasks & store.tasks for other in stores):
            stores.append(store)
            return
    teachers[f"teacher {store.source}" if teachers else "teacher"] = [store]


def _search(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:  # W&B links its latest run, and links can loop
        return
    visited.add(folder.resolve())
    if _is_run(folder):
        yield folder
        return
    if is_katakomba_folder(folder):  # a run that is trained from its config.yaml lands inside it
        yield folder
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.name.startswith("."):
            yield from _search(path, visited)
        elif path.suffix == ".json" and has_no_run(_json(path)):
            yield path


def _is_run(folder: Path) -> bool:
    document = _json(folder / "config.json")
    claimed = isinstance(document, dict) and document.get("format") == RUN_FORMAT
    return claimed or ((folder / "metrics.jsonl").exists() and (folder / "system.json").exists())


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
