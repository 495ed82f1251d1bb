"""Letting Ctrl-C and SIGTERM wait until work is saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from undercroft.errors import UndercroftError

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], bool]]:
    """Yield a function that says whether a signal has come. It is delivered when the block ends.

    A second Ctrl-C is delivered at once. SIGTERMs are not, since a scheduler and a parent may each send one.
    """
    received: list[int] = []
    previous: dict[signal.Signals, Any] = {}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def defer(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if number == signal.SIGINT:
            signal.signal(number, previous[signal.SIGINT])

    if threading.current_thread() is threading.main_thread():
        previous = {
            number: signal.signal(number, defer)
            for number in _SIGNALS
            if signal.getsignal(number) is not signal.SIG_IGN
        }
    try:
        yield lambda: bool(received)
    finally:
        restore()
    if received:
        signal.raise_signal(received[0])


@contextmanager
def sigterm_handler_kept() -> Iterator[None]:
    """Undo whatever a library does to it in the block."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


class _Terminated(SystemExit):
    pass


@contextmanager
def exits_refused(who: str) -> Iterator[None]:
    """For a user's code, whose `sys.exit(0)` would look like success."""
    try:
        yield
    except _Terminated:
        raise
    except SystemExit as error:
        raise UndercroftError(f"{who} called sys.exit({error.code!r}). Remove that call.") from error


def exit_by_unwinding(number: int, frame: FrameType | None) -> None:
    """A signal handler under which workers and scratch folders are cleaned up."""
    raise _Terminated(128 + number)
