"""The cores and the memory that this process may use, and using memory well."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


def usable_cores(*, physical: bool = False) -> int:
    """In a container or a Slurm job, they are fewer than the machine has."""
    import joblib  # it is slow to import

    return joblib.cpu_count(only_physical_cores=physical)


def available_memory() -> int:
    return psutil.virtual_memory().available


def keep_freed_memory() -> None:
    """Have glibc reuse large freed blocks. Otherwise every batch's arrays are paged in afresh."""
    trim_threshold, mmap_max = -1, -4
    with suppress(AttributeError, OSError):  # other C libraries have no mallopt
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_max, 0)


@contextmanager
def keeping_everything() -> Iterator[None]:
    """For work that makes many objects and no garbage, as importing torch does. They are never searched."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
