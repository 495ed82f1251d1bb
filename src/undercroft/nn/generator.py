"""torch has one generator for the whole process. A call that draws from it borrows it, and gives it back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from undercroft.system.progress import say

_QUIET_WAIT_SECONDS = 5
_lock = threading.RLock()


@contextmanager
def borrowed_generator() -> Iterator[None]:
    """The CPU's. Threads take turns, as one thread's draws would change another's."""
    if not _lock.acquire(timeout=_QUIET_WAIT_SECONDS):
        say("Waiting for another thread, which is training. To work side by side, use processes.")
        _lock.acquire()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        _lock.release()
