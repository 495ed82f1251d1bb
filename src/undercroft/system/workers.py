"""Worker processes that may crash, hang or be orphaned without harm.

They are fresh interpreters rather than `multiprocessing` children, so that a user's script needs no
`__main__` guard and the parent's threads and CUDA state stay out of them.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import ModuleType
from typing import IO, Any
from weakref import WeakSet

from undercroft.errors import UndercroftError, import_optional, require
from undercroft.system.interrupts import exit_by_unwinding, sigterm_handler_kept
from undercroft.system.machine import keep_freed_memory, keeping_everything

THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
COMPILING_ANNOUNCED = "_UNDERCROFT_COMPILING_ANNOUNCED"
"""A variable that is set where another process, or this one, has the job of saying that code is being compiled."""
_unwound = threading.Event()
_on_our_stderr: "WeakSet[Worker]" = WeakSet()


class WorkerDiedError(Exception):
    """The process went away without a word: a segfault, an abort or a kill."""


class WorkerFailedError(RuntimeError):
    """A bug in a worker. The message ends with its traceback."""


@dataclass
class _Raised:
    error: Exception


class Worker:
    """Runs `main(connection, *arguments)` in a new process. What it raises is raised by `receive`.

    If its parent dies it is killed, after a SIGTERM and up to `grace` seconds if it is given any.
    It inherits the open files that `descriptors` name, under the same numbers.
    """

    def __init__(
        self,
        main: Callable[..., None],
        *arguments: Any,
        environment: Mapping[str, str] | None = None,
        log: IO[str] | None = None,
        grace: float = 0,
        descriptors: Sequence[int] = (),
    ) -> None:
        self.connection, theirs = Pipe()
        # A folder of its own, because a killed worker cannot remove its temporary files.
        self.folder = Path(tempfile.mkdtemp(prefix="undercroft-worker-", dir=temporary_folder()))
        variables = {**os.environ, **dict.fromkeys(THREAD_LIMITS, "1"), **(environment or {})}
        variables |= {"TMPDIR": str(self.folder), "PYTHONPATH": os.pathsep.join(sys.path)}
        if log is None:
            if _on_our_stderr:
                variables[COMPILING_ANNOUNCED] = "1"
            _on_our_stderr.add(self)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as w; w._serve({theirs.fileno()}, {grace})"],
                pass_fds=[theirs.fileno(), *descriptors],
                env=variables,
                stdin=subprocess.PIPE,
                stdout=log or 2,  # standard output may be reserved for JSON
                stderr=log,
                process_group=0,  # Ctrl-C is the parent's to handle
            )
        self.send((main, arguments))

    def send(self, message: Any) -> None:
        with suppress(ConnectionError):  # the next `receive` reports the death
            self.connection.send(message)

    def receive(self) -> Any:
        try:
            message = self.connection.recv()
        except (EOFError, OSError):
            code = self._process.wait()
            reason = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            raise WorkerDiedError(reason) from None
        if isinstance(message, _Raised):
            raise message.error
        return message

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def close(self) -> None:
        _on_our_stderr.discard(self)
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        # Before the wait as well: a process is slow to die, and if we are killed meanwhile nobody else will.
        shutil.rmtree(self.folder, ignore_errors=True)
        self._process.communicate()
        self.connection.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def temporary_folder() -> Path:
    """This process's, made again if a cleaner has removed it."""
    folder = Path(tempfile.gettempdir())
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder


def ready(workers: Iterable[Worker], timeout: float | None = None) -> list[Worker]:
    """The workers that have a message, or have died."""
    by_connection: dict[Any, Worker] = {worker.connection: worker for worker in workers}
    return [by_connection[connection] for connection in wait(list(by_connection), timeout)]


def run_jobs(jobs: Sequence[Callable[[], Any]], workers: int) -> Iterator[tuple[int, Any]]:
    """Yield (index, result) as jobs finish. A job whose worker dies twice yields a `WorkerDiedError`."""
    retried: set[int] = set()
    waiting = list(range(len(jobs)))[::-1]
    running: dict[Worker, int] = {}
    idle: list[Worker] = []
    with ExitStack() as stack:
        while waiting or running:
            while waiting and len(running) < workers:
                worker = idle.pop() if idle else stack.enter_context(closing(Worker(_do_jobs)))
                running[worker] = waiting.pop()
                worker.send(jobs[running[worker]])
            for worker in ready(running):
                try:
                    result = worker.receive()
                    idle.append(worker)
                except WorkerDiedError as death:
                    result = death
                    if running[worker] not in retried:
                        retried.add(running[worker])
                        waiting.append(running.pop(worker))
                        continue
                yield running.pop(worker), result


def _do_jobs(connection: Connection) -> None:
    while True:
        connection.send(connection.recv()())


def _serve(descriptor: int, grace: float) -> None:
    keep_freed_memory()
    connection = Connection(descriptor)
    try:
        if grace:
            signal.signal(signal.SIGTERM, exit_by_unwinding)
        threading.Thread(target=_exit_with_parent, args=(grace,), daemon=True).start()
        with keeping_everything():
            main, arguments = connection.recv()  # which imports them
        main(connection, *arguments)
    except SystemExit:
        with suppress(ConnectionError):
            connection.send(_Raised(UndercroftError("It was told to stop.")))
    except Exception as error:
        plain = isinstance(error, UndercroftError | OSError)
        failure = error if plain else WorkerFailedError(f"A worker failed:\n{traceback.format_exc()}")
        with suppress(ConnectionError):
            connection.send(_Raised(failure))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _unwound.set()
    time.sleep(3600)  # the parent's `close`, or its death, ends this process


def _exit_with_parent(grace: float) -> None:
    os.read(0, 1)  # returns when the parent's end of the pipe closes, however the parent went
    if grace:
        os.kill(os.getpid(), signal.SIGTERM)
        _unwound.wait(grace)
    shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


@contextmanager
def joined(address: str) -> Iterator[ModuleType]:
    """Yield `ray`. A caller's own connection is used as it is, and left open."""
    ray = import_optional("ray", "Running on a cluster", "cluster")
    require(address != "local", "--ray joins a cluster that is up. For this machine alone, leave it out.")
    if ray.is_initialized():
        yield ray
        return
    _require_listening(address)
    try:
        with sigterm_handler_kept():  # Ray's own prints a stack trace, as for a crash
            ray.init(address, log_to_driver=False, logging_level="ERROR")
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise UndercroftError(f"The Ray cluster at {address} cannot be joined: {error}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


def _require_listening(address: str) -> None:
    """Ray itself goes on trying for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if host and port.isdecimal():
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, OverflowError) as error:
            raise UndercroftError(
                f"Nothing answers at {address} ({error}). Start Ray there first."
            ) from error
