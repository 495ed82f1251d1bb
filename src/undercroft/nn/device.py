"""Where the network runs, and the random numbers that it draws there."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from undercroft.errors import UndercroftError, require
from undercroft.system.progress import say

_QUIET_WAIT_SECONDS = 5


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return _first_usable_device()
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise UndercroftError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.") from error
    if device.type not in ("cpu", "cuda"):
        raise UndercroftError(f"The device {name!r} is not supported. Use auto, cpu, cuda or cuda:N.")
    if device.type == "cuda":
        index = device.index or 0
        require(
            index < gpu_count(),
            f"The device {name!r} is not available to torch {torch.__version__}. Use cpu.",
        )
        if not has_kernels(index):
            raise UndercroftError(f"{_lack_of_kernels(index)} Install a build that has, or use cpu.")
    return device


def gpu_count() -> int:
    """torch's own count includes GPUs whose driver is too old for it."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def has_kernels(index: int) -> bool:
    """Read from the list that torch was built for, since trying a kernel would open a context on that GPU."""
    built_for = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built_for:  # ROCm names its targets otherwise
        return True
    capability = torch.cuda.get_device_capability(index)
    # Machine code (sm) runs within its major version. PTX (compute) is compiled for any later GPU.
    return any(
        (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in built_for
    )


def _first_usable_device() -> torch.device:
    for index in range(gpu_count()):
        if has_kernels(index):
            return torch.device(f"cuda:{index}" if index else "cuda")
    if gpu_count():
        say(f"{_lack_of_kernels(0)} Using the CPU.")
    return torch.device("cpu")


def _lack_of_kernels(index: int) -> str:
    major, minor = torch.cuda.get_device_capability(index)
    name = torch.cuda.get_device_name(index)
    return f"torch {torch.__version__} has no kernels for the {name} (compute capability {major}.{minor})."


_lock = threading.RLock()


@contextmanager
def borrowed_generator() -> Iterator[None]:
    """torch has one CPU generator for the process. It is given back as it was, and threads take turns with it."""
    if not _lock.acquire(timeout=_QUIET_WAIT_SECONDS):
        say("Waiting for another thread, which is training. To work side by side, use processes.")
        _lock.acquire()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        _lock.release()
