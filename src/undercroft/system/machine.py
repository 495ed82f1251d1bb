"""What this process may use, which in a container or a Slurm job is less than the machine has."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def available_memory() -> int:
    available = psutil.virtual_memory().available
    for limit in _CGROUP_MEMORY_LIMITS:
        with suppress(OSError, ValueError):
            available = min(available, int(Path(limit).read_text()) - psutil.Process().memory_info().rss)
    return available


def cache_folder() -> Path:
    if chosen := os.environ.get("UNDERCROFT_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "undercroft"


def keep_freed_memory() -> None:
    """Have glibc reuse large freed blocks. Otherwise every batch's arrays are paged in afresh."""
    trim_threshold, mmap_max = -1, -4
    with suppress(AttributeError, OSError):  # other C libraries have no mallopt
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_max, 0)
