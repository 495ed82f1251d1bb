"""What a worker is doing, where its parent can read it even after a segfault."""

import mmap
import os
import struct
import tempfile
from typing import IO

from undercroft.system.workers import temporary_folder

NO_GAME = -1
_LAYOUT = struct.Struct("qq")


def pulse_file() -> IO[bytes]:
    """For a worker to inherit. It has no name, so nothing that cleans temporary folders can remove it."""
    file = tempfile.TemporaryFile(buffering=0, dir=temporary_folder())  # noqa: SIM115
    file.write(_LAYOUT.pack(0, NO_GAME))
    return file


class Pulse:
    """The worker's end of a `pulse_file`."""

    def __init__(self, descriptor: int) -> None:
        self._values = memoryview(mmap.mmap(descriptor, 0)).cast("q")

    def beat(self, game: int) -> None:
        """The number of the game whose code is about to run."""
        self._values[0] += 1
        self._values[1] = game


def read_pulse(file: IO[bytes]) -> tuple[int, int]:
    """How many beats there have been, and the game of the last."""
    return _LAYOUT.unpack(os.pread(file.fileno(), _LAYOUT.size, 0))
