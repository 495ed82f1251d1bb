"""CSV tables with the columns algorithm, task, seed, score, and optionally episode, depth, step."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from undercroft.errors import UndercroftError, require
from undercroft.game.registry import game_of_task
from undercroft.report.evaluation_record import EvaluationRecord
from undercroft.report.readers.numbers import decimal_marks, is_ambiguous, parse_number
from undercroft.stats.limits import IN_RANGE, LARGEST
from undercroft.system.csv_files import Row, read_rows

_REQUIRED = ("algorithm", "task", "seed", "score")
_COLUMNS = (*_REQUIRED, "episode", "depth", "step")


def read_table(path: Path, notes: list[str]) -> list[EvaluationRecord]:
    rows, delimiter = read_rows(path, _REQUIRED, _COLUMNS)
    require(bool(rows), f"{path} has a header, but no rows.")
    if ignored := [name for name in rows[0][1] if name and name not in _COLUMNS]:
        notes.append(
            f"The columns {', '.join(ignored)} of {path.name} are ignored: rows that differ in them are pooled."
        )
    mark = _decimal_mark(path, rows, delimiter)
    spellings: dict[tuple[str, str], str] = {}
    runs: dict[tuple[str, str, str], dict[int | None, list[dict[str, Any]]]] = {}
    tasks: dict[str, str] = {}
    first_rows: dict[tuple[Any, ...], int] = {}
    for number, cells in rows:
        where = f"{path}, row {number}"
        for column in _REQUIRED:
            if not cells[column]:
                raise UndercroftError(f"{where}: the {column} is missing.")
        # One name in two letter cases is one name.
        algorithm = spellings.setdefault(("algorithm", cells["algorithm"].casefold()), cells["algorithm"])
        task = spellings.setdefault(("task", cells["task"].casefold()), cells["task"])
        if task not in tasks:
            tasks[task] = rules.task(task) if (rules := game_of_task(task)) else task
        task = tasks[task]
        game = {"task": task, "score": _number(where, "score", cells["score"], mark)}
        if cells.get("depth"):
            game["depth"] = _number(where, "depth", cells["depth"], mark)
        step = _whole(where, cells["step"]) if cells.get("step") else None
        run = (algorithm, task, _label(cells["seed"]))
        if cells.get("episode"):
            game["seed"] = _label(cells["episode"])
            if (first := first_rows.setdefault((*run, step, game["seed"]), number)) != number:
                raise UndercroftError(f"{where}: it is the same game as row {first}. Remove one of them.")
        runs.setdefault(run, {}).setdefault(step, []).append(game)

    evaluations = []
    for (algorithm, task, seed), steps in runs.items():
        mixed = None in steps and len(steps) > 1
        require(
            not mixed,
            f"{path}: only some rows of {algorithm}, {task}, seed {seed} have a step. Give all one.",
        )
        last = max(steps, key=lambda step: step or 0)
        evaluations += [
            EvaluationRecord(
                path, algorithm, seed, step, games, final=step == last, on_curve=step is not None
            )
            for step, games in steps.items()
        ]
    return evaluations


def _decimal_mark(path: Path, rows: list[Row], delimiter: str) -> str:
    cells = [
        (number, row[column]) for number, row in rows for column in ("score", "depth") if row.get(column)
    ]
    marks = decimal_marks({cell for _, cell in cells})
    if len(marks) > 1:
        point, comma = (next(f"{c} in row {n}" for n, c in cells if decimal_marks([c]) == {m}) for m in ".,")
        raise UndercroftError(
            f"{path} has both decimal points and decimal commas: {point}, {comma}. Use one kind."
        )
    for number, cell in () if marks else cells:
        if is_ambiguous(cell) and ("," in cell or delimiter != ","):
            raise UndercroftError(
                f"{path}, row {number}: {cell} could have a decimal mark or a thousands separator. "
                "Save the table with decimal points, commas between cells, and no thousands separators."
            )
    return marks.pop() if marks else "."


def _number(where: str, column: str, cell: str, mark: str) -> float:
    try:
        number = parse_number(cell, mark)
    except ValueError:
        raise UndercroftError(f"{where}: the {column} {cell!r} is not a finite number.") from None
    if abs(number) > LARGEST:
        raise UndercroftError(f"{where}: the {column} {cell!r} is not {IN_RANGE}. Correct it.")
    return number


def _whole(where: str, cell: str) -> int:
    marks = decimal_marks([cell]) or {"," if "." in cell else "."}  # in a whole number, 1.000 is a thousand
    step = _number(where, "step", cell, marks.pop())
    require(step.is_integer(), f"{where}: the step {cell!r} is not a whole number.")
    return int(step)


@lru_cache(maxsize=4096)
def _label(cell: str) -> str:
    """A spreadsheet may have turned 1 into 1.0."""
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", cell).casefold()
