"""Katakomba's wrapper: normalised scores, depth, and the task's small and big datasets."""

import hashlib
import math
import os
import sqlite3
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Any, SupportsFloat, TypeVar

import gymnasium
import numpy as np
from filelock import FileLock
from gymnasium.utils import RecordConstructorArgs
from nle import dataset as nld

from undercroft.data.opening import open_dataset
from undercroft.data.published import published_store
from undercroft.errors import UndercroftError, require, unknown
from undercroft.game.registry import load_game
from undercroft.nethack.tasks import TASKS, task_name
from undercroft.system.cache import cache_folder
from undercroft.system.files import StrPath, publishing

Score = TypeVar("Score", float, np.ndarray)


class OfflineNetHackChallengeWrapper(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Wraps a `NetHackChallenge`. It also adds `current_depth` to `info`."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)

    @property
    def character(self) -> str:
        return self._challenge.character

    def seed(
        self, core: int | None = None, disp: int | None = None, reseed: bool = False, lgen: int | None = None
    ) -> tuple[int, int, bool] | tuple[int, int, bool, int]:
        """Choose the seeds of the next game."""
        return self._challenge.seed(core, disp, reseed, lgen)

    def get_normalized_score(self, score: Score) -> Score:
        """The score as a fraction of AutoAscend's mean on this task. Reports multiply it by 100."""
        return score / TASKS[self._task()].mean_score

    def get_current_depth(self) -> int:
        """The hero's depth; once the game is over, the depth at which it ended."""
        return self._challenge.depth

    def get_dataset(self, scale: str = "small", **kwargs: Any) -> Any:
        """The task's games.

        `small` is Katakomba's dataset, downloaded if need be, as a `Dataset`; it takes `mode`.
        `big` is NLE's `TtyrecDataset` over a local copy of NLD-AA; it takes `data_path`, `db_path`,
        `seq_len`, `batch_size`, `num_workers`, `genders`, `game_versions` and `game_ids`.
        """
        if scale == "small":
            return open_dataset(published_store(load_game("nethack"), [self._task()]), **kwargs)
        if scale == "big":
            return open_big_dataset(self._task(), **kwargs)
        raise unknown("scale", scale, ("small", "big"))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        info["current_depth"] = self.get_current_depth()
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        info["current_depth"] = self.get_current_depth()
        return observation, reward, terminated, truncated, info

    @property
    def _challenge(self) -> Any:
        return self.unwrapped

    def _task(self) -> str:
        require(self.character != "@", "A random character has no dataset or reference score. Name a task.")
        return task_name(self.character)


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
