"""NLE's own loader over a local copy of NLD-AA, for one task, with no SQL for the user to write."""

import hashlib
import math
import os
import sqlite3
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Any

from filelock import FileLock
from nle import dataset as nld

from undercroft.errors import UndercroftError, require
from undercroft.system.cache import cache_folder
from undercroft.system.files import StrPath, publishing

_NAME = "autoascend"


def open_big_dataset(
    task: str,
    data_path: StrPath | None = None,
    db_path: StrPath | None = None,
    seq_len: int = 16,
    batch_size: int = 64,
    num_workers: int = 8,
    genders: Sequence[str] | None = None,
    game_versions: Sequence[str] | None = None,
    game_ids: Sequence[int] | None = None,
) -> Any:
    root = Path(data_path or os.environ.get("UNDERCROFT_NLD_DIR") or "nle_data").expanduser().resolve()
    logs = sorted(root.glob("*/*.xlogfile"))
    require(
        bool(logs),
        f"{root} has no NLD recordings (<run>/nle.*.xlogfile). Unpack NLD-AA there, or name its nle_data "
        "folder by data_path or UNDERCROFT_NLD_DIR.",
    )
    database = Path(db_path) if db_path else _cached_database(logs)
    _index(root, database)

    role, race, align = task.title().split("-")
    filters = {"role": [role], "race": [race], "align": [align], "version": game_versions, "gameid": game_ids}
    filters["gender"] = genders and [gender.title() for gender in genders]
    chosen = {column: values for column, values in filters.items() if values is not None}
    query = "SELECT gameid FROM games WHERE " + " AND ".join(
        f"{column} IN ({', '.join('?' * len(values))})" for column, values in chosen.items()
    )
    arguments = tuple(value for values in chosen.values() for value in values)
    with closing(sqlite3.connect(database)) as connection:
        games = [row[0] for row in connection.execute(query, arguments)]
    require(bool(games), f"{root} has no such games of {task}.")
    return nld.TtyrecDataset(
        _NAME,
        batch_size=batch_size,
        seq_length=seq_len,
        dbfilename=str(database),
        threadpool=ThreadPoolExecutor(num_workers),
        gameids=games * math.ceil(batch_size / len(games)),  # NLE needs a game for every row
        shuffle=True,
        loop_forever=True,
        subselect_sql=query,
        subselect_sql_args=arguments,
    )


def _cached_database(logs: Sequence[Path]) -> Path:
    digest = hashlib.sha256(repr([(log, log.stat().st_size) for log in logs]).encode()).hexdigest()[:16]
    return cache_folder() / "nld" / f"{digest}.db"


def _index(root: Path, database: Path) -> None:
    locks = cache_folder() / "nld"
    locks.mkdir(parents=True, exist_ok=True)
    with FileLock(locks / "indexing.lock"):
        if not database.exists():
            with publishing(database) as draft, redirect_stdout(sys.stderr):
                nld.db.create(str(draft))
                try:
                    nld.add_nledata_directory(str(root), _NAME, str(draft))
                except AssertionError as error:
                    raise UndercroftError(
                        f"NLE cannot index {root} ({error}). `undercroft data import` reads untidy folders."
                    ) from error
    try:
        with closing(sqlite3.connect(database)) as connection:
            indexed = Path(nld.db.get_root(_NAME, connection))
    except (sqlite3.Error, TypeError, ValueError) as error:
        raise UndercroftError(f"{database} is not an index of NLD-AA. Choose another db_path.") from error
    require(indexed.resolve() == root, f"{database} indexes {indexed}, not {root}. Choose another db_path.")
