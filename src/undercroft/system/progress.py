"""Progress on standard error: a live bar on a terminal, an occasional line in a log file."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Self

from rich import progress
from rich.console import Console, RenderableType
from rich.live import Live
from rich.table import Column

_console = Console(stderr=True, markup=False, highlight=False)
_SECONDS_BETWEEN_LINES = 30.0
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with its control characters spelled out, as `\\x1b`, but for line breaks and tabs.

    A file's name or a game's metadata must not be able to drive the terminal.
    """
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    _console.print(printable(message), soft_wrap=True)


def format_bytes(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count:.0f} bytes"


class ProgressBar:
    def __init__(self, title: str, total: float, done_before: float = 0) -> None:
        self._title, self._total, self._done_before = title, max(total, 1e-9), done_before
        self._started = self._last_line = time.monotonic()
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.fields[note]}", markup=False, table_column=Column(no_wrap=True)),
            console=_console,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
            disable=not _console.is_terminal,
        )
        self._task = self._bar.add_task(printable(title), total=self._total, note="")

    def update(self, done: float, note: str = "") -> None:
        if _console.is_terminal:
            self._bar.update(self._task, completed=done, note=printable(note))
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            say(f"{self._title}: {done / self._total:.0%} {note}".strip() + self._time_left(done))

    def _time_left(self, done: float) -> str:
        if not self._done_before < done < self._total:
            return ""
        seconds = (time.monotonic() - self._started) * (self._total - done) / (done - self._done_before)
        return (
            f"; about {seconds / 60:,.0f} minutes left" if seconds > 90 else f"; about {seconds:.0f} s left"
        )

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if _console.is_terminal:
            self._bar.stop()


@contextmanager
def live_view() -> Iterator[Callable[[Callable[[], RenderableType]], None]]:
    """Yield a function that redraws something in place. Away from a terminal it does not even make it."""
    if not _console.is_terminal:
        yield lambda make: None
        return
    with Live(console=_console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda make: live.update(make(), refresh=True)


@contextmanager
def silenced(quiet: bool) -> Iterator[None]:
    before, _console.quiet = _console.quiet, quiet
    try:
        yield
    finally:
        _console.quiet = before
