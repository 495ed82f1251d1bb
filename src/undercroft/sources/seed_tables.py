"""Giving recordings the seeds of their games, from a table with the columns `recording` and `seed`."""

from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from undercroft.data.importing import Converted, ImportPlan, Notice, Recording
from undercroft.data.writer import EpisodeEncoder
from undercroft.errors import require
from undercroft.system.csv_files import read_rows

_COLUMNS = ("recording", "seed")


def is_seed(value: object) -> bool:
    return isinstance(value, int) and 0 <= value < 2**64


def with_seeds(plan: ImportPlan, table: Path) -> ImportPlan:
    """A row names a recording by the end of its path, which must tell it from every other."""
    seeds = _read_seeds(table)
    by_file: dict[str, list[tuple[str, ...]]] = {}
    for path in seeds:
        by_file.setdefault(path[-1], []).append(path)
    recordings, notices, users = [], list(plan.notices), dict[tuple[str, ...], str]()
    for recording in plan.recordings:
        parts = PurePosixPath(recording.name).parts
        rows = [row for row in by_file.get(parts[-1], ()) if row[-len(parts) :] == parts[-len(row) :]]
        require(
            len(rows) <= 1, f"Several rows of {table} could be {recording.name}. Import the folder above."
        )
        for row in rows:
            other = users.setdefault(row, recording.name)
            require(
                other == recording.name, f"{'/'.join(row)} in {table} could be {other} or {recording.name}."
            )
            recording = replace(recording, convert=partial(_convert, recording, seeds[row]))
        notices += [] if rows else [Notice(recording.name, f"has no seed in {table.name}")]
        recordings.append(recording)
    require(bool(users), f"No row of {table} names one of the recordings.")
    return replace(plan, recordings=recordings, notices=notices)


def _read_seeds(table: Path) -> dict[tuple[str, ...], int]:
    require(table.is_file(), f"{table} does not exist.")
    seeds: dict[tuple[str, ...], int] = {}
    for number, cells in read_rows(table, _COLUMNS, _COLUMNS)[0]:
        path, seed = PurePosixPath(cells["recording"].replace("\\", "/")).parts, cells["seed"]
        require(bool(path), f"{table}, row {number}: the recording is missing.")
        require(
            seed.isascii() and seed.isdecimal() and len(seed) <= 20 and is_seed(int(seed)),
            f"{table}, row {number}: the seed {seed!r} is not plain digits, or is too large.",
        )
        require(
            seeds.setdefault(path, int(seed)) == int(seed), f"{table}, row {number}: it has had another seed."
        )
    return seeds


def _convert(recording: Recording, seed: int, encoder: EpisodeEncoder) -> Converted:
    encoded, remarks = recording.convert(encoder)
    if encoded is not None:
        encoded.episode.metadata["seed"] = seed
    return encoded, remarks
