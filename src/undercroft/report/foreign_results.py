"""Reading the results that other tools wrote: CSV tables, and Katakomba's folders."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from undercroft.config.files import read_config_file
from undercroft.errors import DamagedError, UndercroftError, require
from undercroft.game.registry import game_of_task, load_game
from undercroft.report.results import EvaluationRecord
from undercroft.stats.samples import IN_RANGE, LARGEST
from undercroft.system.csv_files import Row, read_rows

# Tables with the columns algorithm, task, seed, score, and optionally episode, depth, step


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


# Numbers as spreadsheets save them, in any locale. A table that could be read two ways is refused


_GROUPING = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells can only be read with."""
    marks = set()
    for cell in cells:
        found = re.findall("[.,]", cell)
        if found and not is_ambiguous(cell):
            repeated = found.count(found[-1]) > 1
            marks.add(_other(found[-1]) if repeated else found[-1])
    return marks


def is_ambiguous(cell: str) -> bool:
    """Whether its mark could as well part thousands, as in 1,234."""
    return _EITHER_WAY.fullmatch(cell) is not None


@lru_cache(maxsize=4096)  # a table of games repeats its numbers
def parse_number(cell: str, decimal_mark: str) -> float:
    """Raises `ValueError` for anything but a finite number."""
    text = _GROUPING.sub("", cell).replace("\u2212", "-")
    thousands = re.escape(_other(decimal_mark))
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}({thousands}\d{{3}})+({re.escape(decimal_mark)}\d*)?", text):
        text = text.replace(_other(decimal_mark), "")
    if (
        _other(decimal_mark) in text
        or "_" in text
        or not math.isfinite(number := float(text.replace(",", ".")))
    ):
        raise ValueError(cell)
    return number


def _other(mark: str) -> str:
    return "," if mark == "." else "."


# Katakomba's config.yaml and `<step>_returns.npy`, as saved or as W&B keeps them


_RETURNS = re.compile(r"(\d+)_returns\.npy")
_OF_NO_EFFECT = {
    *("character", "train_seed", "project", "group", "name", "version", "data_mode", "checkpoints_path"),
    *("eval_every", "eval_episodes", "eval_processes", "eval_seed", "render_processes"),
}
_DEPTH_WARNING = (
    "Katakomba's depths are unreliable: it reads them after NLE has zeroed them. They are shown as saved, "
    "without the 1 that its own report adds."
)
_NO_DEPTHS = (
    "Katakomba's depths are unreliable: it reads them after NLE has zeroed them. "
    "Where they are all 0, they are left out."
)


def is_katakomba_folder(path: Path) -> bool:
    return any(_RETURNS.fullmatch(file.name) for file in path.glob("*.npy"))


def read_katakomba(path: Path, notes: list[str]) -> list[EvaluationRecord]:
    require((path / "config.yaml").is_file(), f"{path} has Katakomba's results but no config.yaml. Add it.")
    config = read_config_file(path / "config.yaml")
    for key in ("character", "name", "train_seed"):
        require(key in config, f"{path / 'config.yaml'} has no {key}, so it is not Katakomba's.")
    task = load_game("nethack").task(str(config["character"]))
    # It appends the character and an id.
    algorithm = str(config["name"]).partition(f"-{config['character']}")[0]
    files = {int(match[1]): file for file in path.iterdir() if (match := _RETURNS.fullmatch(file.name))}
    protocol = {"environment": "Katakomba", "play": "greedy"}
    if "eval_seed" in config:
        protocol["eval_seed"] = config["eval_seed"]
    depth_files = {
        step: file.with_name(f"{file.name.partition('_')[0]}_depths.npy") for step, file in files.items()
    }
    depths = {step: _numbers(file) for step, file in depth_files.items() if file.exists()}
    if depths and not any(map(any, depths.values())):
        notes.append(_NO_DEPTHS)
        depths = {}
    evaluations = []
    for step, file in sorted(files.items()):
        games = [{"task": task, "score": score} for score in _numbers(file)]
        if step in depths:
            require(
                len(depths[step]) == len(games),
                f"{depth_files[step]} has {len(depths[step])} games, and {file.name} {len(games)}.",
            )
            games = [game | {"depth": depth} for game, depth in zip(games, depths[step], strict=True)]
            notes.append(_DEPTH_WARNING)
        evaluations.append(
            EvaluationRecord(
                source=path,
                algorithm=algorithm,
                seed=str(config["train_seed"]),
                step=step,
                games=games,
                protocol=protocol,
                settings={name: value for name, value in config.items() if name not in _OF_NO_EFFECT},
                final=step == max(files),
                on_curve=True,
            )
        )
    return evaluations


def _numbers(file: Path) -> list[float]:
    try:
        values = np.load(file, mmap_mode="r", allow_pickle=False).astype(float).ravel()
    except (ValueError, EOFError, AttributeError, TypeError) as error:
        raise DamagedError(f"{file} is not an array of numbers ({error}).") from error
    require(len(values) > 0, f"{file} has no games.")
    for place in np.flatnonzero(~np.isfinite(values))[:1]:
        raise DamagedError(f"Game {place + 1} of {file} is {values[place]}, which is not a finite number.")
    return values.tolist()
