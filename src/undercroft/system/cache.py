"""The cache folder. Its converted copies and features are named by their contents, and kept within a size."""

import fcntl
import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock
from platformdirs import user_cache_path

from undercroft.errors import UndercroftError
from undercroft.system.machine import usable_cores

Kind = Literal["stores", "features"]

_DEFAULT_GIGABYTES = 20
_SIZE_VARIABLE = "UNDERCROFT_CACHE_GB"
MOVE_THE_CACHE = "Set UNDERCROFT_CACHE_DIR to a folder that can be written and has room."


def cache_folder() -> Path:
    chosen = os.environ.get("UNDERCROFT_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else user_cache_path("undercroft")


def is_cache_path(path: str | os.PathLike[str]) -> bool:
    """In the cache, or a folder on the way to it that could not be made."""
    cache = cache_folder().absolute()
    other = Path(path).absolute()
    return other.is_relative_to(cache) or (cache.is_relative_to(other) and not other.is_dir())


def cached(
    kind: Kind, label: str, key: object, make: Callable[[Path], None], is_whole: Callable[[Path], bool]
) -> Path:
    """The file for `key`, which is JSON. `make` writes it if it is missing or damaged. `label` is for people."""
    limit = _most_bytes()
    folder = cache_folder() / kind
    folder.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:24]
    with FileLock(folder / f"{digest}.lock"):
        path = next(folder.glob(f"*-{digest}.store"), folder / f"{label}-{digest}.store")
        if path.exists() and not is_whole(path):
            path.unlink()
        if path.exists():
            with suppress(OSError):  # it may be another user's
                os.utime(path)
        else:
            make(path)
    _prune(limit, keep=path)
    return path


def file_digests(paths: Iterable[Path]) -> list[str]:
    def digest(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    with ThreadPoolExecutor(usable_cores()) as threads:
        return list(threads.map(digest, paths))


def _most_bytes() -> float:
    text = os.environ.get(_SIZE_VARIABLE) or str(_DEFAULT_GIGABYTES)
    gigabytes = math.nan
    with suppress(ValueError):
        gigabytes = float(text)
    if not gigabytes >= 0:
        raise UndercroftError(f"{_SIZE_VARIABLE} must be a number of gigabytes, such as 50, not {text!r}.")
    return gigabytes * 1e9


def _prune(limit: float, keep: Path) -> None:
    """Those that were used longest ago go first. A store that any process has open holds a lock, and stays."""
    found = {}
    for kind in get_args(Kind):
        for path in (cache_folder() / kind).glob("*.store"):
            with suppress(FileNotFoundError):
                found[path] = path.stat()
    size = sum(status.st_size for status in found.values())
    for path in sorted(found.keys() - {keep}, key=lambda path: found[path].st_mtime_ns):
        if size <= limit:
            break
        with suppress(OSError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()
            size -= found[path].st_size
