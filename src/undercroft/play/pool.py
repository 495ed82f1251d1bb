"""The one pool of workers that play. It watches each, and reports one that dies, raises or falls silent."""

import mmap
import os
import struct
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import IO, Any, NamedTuple

from undercroft.errors import UndercroftError
from undercroft.system.workers import Worker, WorkerDiedError, WorkerFailedError, ready, temporary_folder

NO_GAME = -1
_BEATS_AND_GAME = struct.Struct("qq")
_POLL_SECONDS = 0.5


class Heartbeat:
    """What a worker is doing, in a file that its parent can read even after a segfault."""

    def __init__(self, descriptor: int) -> None:
        self._values = memoryview(mmap.mmap(descriptor, 0)).cast("q")

    def beat(self, game: int) -> None:
        """The number of the game whose code is about to run."""
        self._values[0] += 1
        self._values[1] = game


class Failure(NamedTuple):
    """The worker is gone."""

    reason: str
    game: int
    """The one whose code was running, or `NO_GAME`."""
    error: Exception | None = None
    """What the worker raised, unless it died or hung."""


@dataclass
class _Watch:
    file: IO[bytes]
    beats: int = 0
    silent_seconds: float = 0.0

    def read(self) -> tuple[int, int]:
        return _BEATS_AND_GAME.unpack(os.pread(self.file.fileno(), _BEATS_AND_GAME.size, 0))


class Pool:
    def __init__(self, hang_seconds: float) -> None:
        self._hang_seconds = hang_seconds
        self._watches: dict[Worker, _Watch] = {}

    def start(self, main: Callable[..., None], *arguments: Any) -> Worker:
        """It runs `main(connection, heartbeat, *arguments)`."""
        # The file has no name, so nothing that cleans temporary folders can remove it.
        file = tempfile.TemporaryFile(buffering=0, dir=temporary_folder())  # noqa: SIM115
        file.write(_BEATS_AND_GAME.pack(0, NO_GAME))
        worker = Worker(_with_heartbeat, file.fileno(), main, *arguments, descriptors=[file.fileno()])
        self._watches[worker] = _Watch(file)
        return worker

    def listen(self, busy: Sequence[Worker]) -> list[tuple[Worker, Any]]:
        """Wait a moment for these workers. Returns a message, or a `Failure`, from each that has one."""
        started = time.monotonic()
        speaking = ready(busy, _POLL_SECONDS)
        waited = time.monotonic() - started
        messages = []
        for worker in busy:
            watch = self._watches[worker]
            beats, _ = watch.read()
            is_alive = worker in speaking or beats != watch.beats
            watch.beats = beats
            watch.silent_seconds = 0 if is_alive else watch.silent_seconds + waited
            if worker in speaking:
                messages.append((worker, self._receive(worker)))
            elif watch.silent_seconds > self._hang_seconds:
                messages.append((worker, self._remove(worker, f"silent for {self._hang_seconds:g} s")))
        return messages

    def close(self) -> None:
        for worker in list(self._watches):
            self._remove(worker, "closed")

    def _receive(self, worker: Worker) -> Any:
        try:
            return worker.receive()
        except WorkerDiedError as death:
            return self._remove(worker, str(death))
        except (WorkerFailedError, UndercroftError, OSError) as error:
            reason = (str(error).strip() or type(error).__name__).splitlines()[-1]
            return self._remove(worker, reason)._replace(error=error)

    def _remove(self, worker: Worker, reason: str) -> Failure:
        watch = self._watches.pop(worker)
        worker.close()
        with watch.file:
            return Failure(reason, watch.read()[1])


def _with_heartbeat(
    connection: Connection, descriptor: int, main: Callable[..., None], *arguments: Any
) -> None:
    main(connection, Heartbeat(descriptor), *arguments)
