"""Giving recordings the seeds of their games, from a table with the columns `recording` and `seed`."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeGuard

from undercroft.data.conversion import Converted, ImportPlan, Notice, Recording
from undercroft.data.writer import EpisodeEncoder
from undercroft.errors import UndercroftError, require
from undercroft.system.csv_files import read_rows, tidy

_COLUMNS = ("recording", "seed")
_NO_SEED = "has no seed in the table, whose rows are for other games of that file"
_GAME_NUMBER = re.compile(r"^(.*?)(?:#(\d{1,9}))?$")
_WHOLE = re.compile(r"([0-9]{1,20})(?:[.,]0+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. '\u2019])\d{3}(?:\1\d{3})*")
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]000")
_ROUNDED = re.compile(r"[\d.,]+[eE]\+?\d+|\d{16,}[.,]0+")  # a float holds 15 digits for certain

_Seeds = dict[int | None, int]
"""One recording's, by the game's number in it. A row that gives no number is under None."""


def is_seed(value: object) -> TypeGuard[int]:
    return isinstance(value, int) and 0 <= value < 2**64


def with_seeds(plan: ImportPlan, table: Path) -> ImportPlan:
    """A row names a recording by the end of its path, which must tell it from every other.

    One of several games in a recording is named with its number, as `FILE#2`.
    """
    seeds = _read_seeds(table)
    by_file: dict[str, list[tuple[str, ...]]] = {}
    for path in seeds:
        by_file.setdefault(path[-1], []).append(path)
    recordings, notices, users = [], list(plan.notices), dict[tuple[str, ...], str]()
    for recording in plan.recordings:
        parts = PurePosixPath(tidy(recording.name)).parts
        rows = [row for row in by_file.get(parts[-1], ()) if row[-len(parts) :] == parts[-len(row) :]]
        require(
            len(rows) <= 1, f"Several rows of {table} could be {recording.name}. Import the folder above."
        )
        for row in rows:
            other = users.setdefault(row, recording.name)
            require(
                other == recording.name, f"{'/'.join(row)} in {table} could be {other} or {recording.name}."
            )
            recording = replace(
                recording,
                convert=partial(_convert, recording, seeds[row].get(None, seeds[row].get(1)), _NO_SEED),
                split=partial(_split, recording, seeds[row]),
            )
        notices += [] if rows else [Notice(recording.name, f"has no seed in {table.name}")]
        recordings.append(recording)
    require(bool(users), f"No row of {table} names one of the recordings.")
    return replace(plan, recordings=recordings, notices=notices)


def _read_seeds(table: Path) -> dict[tuple[str, ...], _Seeds]:
    require(table.is_file(), f"{table} does not exist.")
    seeds: dict[tuple[str, ...], _Seeds] = {}
    for number, cells in read_rows(table, _COLUMNS, _COLUMNS)[0]:
        name, game = _GAME_NUMBER.findall(cells["recording"])[0]
        path = PurePosixPath(name.replace("\\", "/")).parts
        if not cells["seed"]:
            continue
        require(bool(path), f"{table}, row {number}: the recording is missing.")
        seed = _parse_seed(cells["seed"], f"{table}, row {number}")
        require(
            seeds.setdefault(path, {}).setdefault(int(game) if game else None, seed) == seed,
            f"{table}, row {number}: it has had another seed. Name a recording's games {name}#1, #2 and so on.",
        )
    return seeds


def _parse_seed(cell: str, place: str) -> int:
    """A seed is of use only if it is exact, so a form that may have been rounded is refused."""
    refusal = f"{place}: the seed {cell!r}"
    require(
        not _EITHER_WAY.fullmatch(cell), f"{refusal} could have decimals or thousands. Write plain digits."
    )
    require(
        not _ROUNDED.fullmatch(cell),
        f"{refusal} may have been rounded. Save the column as text, in plain digits.",
    )
    if grouped := _GROUPED.fullmatch(cell):
        cell = cell.replace(grouped[1], "")
    whole = _WHOLE.fullmatch(cell)
    if whole is None or not is_seed(int(whole[1])):
        raise UndercroftError(f"{refusal} is not plain digits, or is too large.")
    return int(whole[1])


def _split(recording: Recording, seeds: _Seeds) -> list[Recording]:
    lack = "has no seed: its file holds several games, so the table must name it with its #number"
    games = recording.split() if recording.split else ()
    return [
        replace(game, convert=partial(_convert, game, seeds.get(number), lack))
        for number, game in enumerate(games, start=1)
    ]


def _convert(recording: Recording, seed: int | None, lack: str, encoder: EpisodeEncoder) -> Converted:
    encoded, remarks = recording.convert(encoder)
    if encoded is None:
        return None, remarks
    if seed is None:
        return encoded, [*remarks, lack]
    encoded.episode.metadata["seed"] = seed
    return encoded, remarks
