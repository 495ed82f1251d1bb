"""Writing files so that a reader, or a crash, never sees half of one."""

import fcntl
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from undercroft.errors import DamagedError, UndercroftError, require

StrPath = str | os.PathLike[str]

_SCRATCH_PREFIX = ".undercroft-partial-"
_OWNER_LOCK = "owner.lock"
_CLAIM_SECONDS = 600


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise UndercroftError(f"{path} exists already. Remove it, or choose another output.")


@contextmanager
def claimed(lock: Path, refusal: str, patience: float = 0) -> Iterator[None]:
    """Be the one process that holds `lock`. The file stays, and the system frees it when its holder dies."""
    deadline = time.monotonic() + patience
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("a") as file:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            require(time.monotonic() < deadline, refusal)
            time.sleep(0.2)
        yield


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """A private folder on `target`'s file system. Also removes those that killed processes left."""
    target.parent.mkdir(parents=True, exist_ok=True)
    for stale in target.parent.glob(f"{_SCRATCH_PREFIX}*/{_OWNER_LOCK}"):
        with suppress(OSError), stale.open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(stale.parent)
    for unclaimed in target.parent.glob(f"{_SCRATCH_PREFIX}*"):  # its maker died just as it began, or ended
        with suppress(OSError):
            if (
                not (unclaimed / _OWNER_LOCK).exists()
                and time.time() - unclaimed.stat().st_mtime > _CLAIM_SECONDS
            ):
                shutil.rmtree(unclaimed)
    folder = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=target.parent))
    try:
        with (folder / "claiming").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.rename(lock.name, folder / _OWNER_LOCK)  # another writer's clean-up never sees it unlocked
            (folder / "work").mkdir()
            try:
                yield folder / "work"
            finally:  # while the lock file stands, so that a kill leaves what the next clean-up can find
                shutil.rmtree(folder / "work", ignore_errors=True)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def publishing(target: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yield a path at which to make a file or folder; on success it becomes `target` in one rename."""
    if not replace:
        refuse_existing(target)
    with scratch_beside(target) as scratch:
        draft = scratch / target.name
        yield draft
        for path in (*draft.rglob("*"), draft):
            _sync(path)
        if not replace:
            refuse_existing(target)
        os.replace(draft, target)
        _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, value: Any) -> None:
    with publishing(path, replace=True) as draft:
        draft.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"{path} is not valid JSON: {error}") from error
