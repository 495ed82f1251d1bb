"""CSV tables with the columns algorithm, task, seed, score, and optionally episode, depth, step."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import charset_normalizer

from undercroft.errors import UndercroftError, require
from undercroft.game import game_of_task
from undercroft.report.outing import Outing
from undercroft.report.readers.numbers import decimal_marks, is_ambiguous, parse_number

_REQUIRED = ("algorithm", "task", "seed", "score")
_COLUMNS = (*_REQUIRED, "episode", "depth", "step")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_MAX_TITLE_ROWS = 50

Row = tuple[int, dict[str, str]]
"""A row's number in the file, and its cells by column."""


def read_table(path: Path, notes: list[str]) -> list[Outing]:
    rows, delimiter = _rows(path)
    require(bool(rows), f"{path} has a header, but no rows.")
    if ignored := [name for name in rows[0][1] if name and name not in _COLUMNS]:
        notes.append(
            f"The columns {', '.join(ignored)} of {path.name} are ignored: rows that differ in them are pooled."
        )
    mark = _decimal_mark(path, rows, delimiter)
    spellings: dict[tuple[str, str], str] = {}
    runs: dict[tuple[str, str, str], dict[int | None, list[dict[str, Any]]]] = {}
    first_rows: dict[tuple[Any, ...], int] = {}
    for number, cells in rows:
        where = f"{path}, row {number}"
        for column in _REQUIRED:
            require(bool(cells[column]), f"{where}: the {column} is missing.")
        # One name in two letter cases is one name.
        algorithm, task = (
            spellings.setdefault((c, cells[c].casefold()), cells[c]) for c in ("algorithm", "task")
        )
        task = rules.task(task) if (rules := game_of_task(task)) else task
        game = {"task": task} | {
            c: _number(where, c, cells[c], mark) for c in ("score", "depth") if cells.get(c)
        }
        step = _whole(where, cells["step"]) if cells.get("step") else None
        run = (algorithm, task, _label(cells["seed"]))
        if cells.get("episode"):
            first = first_rows.setdefault((*run, step, _label(cells["episode"])), number)
            require(first == number, f"{where}: it is the same game as row {first}. Remove one of them.")
        runs.setdefault(run, {}).setdefault(step, []).append(game)

    outings = []
    for (algorithm, task, seed), steps in runs.items():
        mixed = None in steps and len(steps) > 1
        require(
            not mixed,
            f"{path}: only some rows of {algorithm}, {task}, seed {seed} have a step. Give all one.",
        )
        last = max(steps, key=lambda step: step or 0)
        outings += [
            Outing(path, algorithm, seed, step, games, final=step == last, on_curve=step is not None)
            for step, games in steps.items()
        ]
    return outings


def _rows(path: Path) -> tuple[list[Row], str]:
    data = path.read_bytes()
    require(
        not data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")),
        f"{path} is a workbook or a zip. Save it as CSV.",
    )
    decoded = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()
    require(decoded is not None, f"{path} is not text. Save it as CSV, in UTF-8.")
    nearest: list[str] = []
    for delimiter in ",;\t|":
        lines = _lines(path, str(decoded), delimiter)
        for number, cells in lines:
            header = [cell.lower() for cell in cells]
            if set(_REQUIRED) <= set(header):
                return list(_body(path, header, lines)), delimiter
            nearest = max(nearest, header, key=lambda names: len(set(names) & set(_REQUIRED)))
            if number > _MAX_TITLE_ROWS:
                break
    missing = ", ".join(column for column in _REQUIRED if column not in nearest)
    raise UndercroftError(
        f"{path} has no column named {missing}. A table needs the header {','.join(_REQUIRED)}."
    )


def _lines(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for number, cells in enumerate(reader, start=1):
            yield number, [_tidy(cell) for cell in cells]
    except csv.Error as error:
        raise UndercroftError(f"{path}, line {reader.line_num}: {error}.") from error


def _tidy(cell: str) -> str:
    visible = re.sub(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\ufeff\u200b]", "", cell)
    return " ".join(unicodedata.normalize("NFKC", visible).split())


def _body(path: Path, header: list[str], lines: Iterator[tuple[int, list[str]]]) -> Iterator[Row]:
    for column in _COLUMNS:
        require(header.count(column) <= 1, f"{path} has more than one column named {column}.")
    width = max(place for place, name in enumerate(header) if name) + 1
    for number, cells in lines:
        if not any(cells) or [cell.lower() for cell in cells] == header:
            continue
        require(
            # A stray comma pushes cells to the right, and an ignored column would swallow one unseen.
            not any(cells[width:]) and (len(cells) <= len(header) or set(header) <= {*_COLUMNS, ""}),
            f"{path}, row {number}: it has more cells than the header. If its numbers have commas, quote them.",
        )
        yield number, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))


def _decimal_mark(path: Path, rows: list[Row], delimiter: str) -> str:
    cells = [
        (number, row[column]) for number, row in rows for column in ("score", "depth") if row.get(column)
    ]
    marks = decimal_marks(cell for _, cell in cells)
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
        return parse_number(cell, mark)
    except ValueError:
        raise UndercroftError(f"{where}: the {column} {cell!r} is not a finite number.") from None


def _whole(where: str, cell: str) -> int:
    marks = decimal_marks([cell]) or {"," if "." in cell else "."}  # in a whole number, 1.000 is a thousand
    step = _number(where, "step", cell, marks.pop())
    require(step.is_integer(), f"{where}: the step {cell!r} is not a whole number.")
    return int(step)


def _label(cell: str) -> str:
    """A spreadsheet may have turned 1 into 1.0."""
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", cell).casefold()
