"""A person as the player: the game is shown in the terminal, and each key is an action."""

import os
import re
import select
import signal
import termios
import threading
import tty
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

from undercroft.errors import require
from undercroft.game import Drawing, Game, PlayerFailedError, Scripts
from undercroft.play.driver import Assignment, Driver, Finished, Interrupted, RolloutSpec
from undercroft.play.players import Observation, ScriptPlayer
from undercroft.system.progress import printable, say

_STDIN = 0
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_CTRL_C, _ESCAPE, _ENTER = b"\x03", b"\x1b", (b"\r", b"\n")
_ONE_KEY = re.compile(rb"\x1b[\[O][0-9;]*[A-Za-z~]|.", re.DOTALL)
_POLL_SECONDS = 0.1
_HELP = "Ctrl-C stops, and keeps the game so far."


class Console:
    """The terminal that standard input is. Once it has closed, or a signal has come, there are no more keys."""

    def __init__(self, keyboard: Mapping[bytes, int]) -> None:
        self.keyboard = keyboard
        self.has_stopped = False
        self._typed: deque[bytes] = deque()
        self._display: int | None = None

    def stop(self, *signal_and_frame: object) -> None:
        self.has_stopped = True

    @contextmanager
    def full_screen(self) -> Iterator[None]:
        settings = termios.tcgetattr(_STDIN)
        self._display = os.open(os.ttyname(_STDIN), os.O_WRONLY | os.O_NOCTTY)  # stdout may be JSON's
        try:
            tty.setraw(_STDIN, termios.TCSANOW)
            self._write("\x1b[?1049h\x1b[?25l\x1b[?7l")  # the other screen, with no cursor and no wrapping
            yield
        finally:
            self._write("\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l")
            try:
                termios.tcsetattr(_STDIN, termios.TCSANOW, settings)
            except termios.error:
                _discard_output()
            os.close(self._display)

    def show(self, lines: Sequence[str]) -> None:
        """In a terminal that is too short, the last line takes the place of the last empty one."""
        with suppress(OSError):
            if 0 < (rows := os.get_terminal_size(_STDIN).lines) < len(lines):
                *lines, note = lines
                if empty := [row for row, line in enumerate(lines) if row and not line]:
                    lines[empty[-1]] = note
                lines = lines[:rows]
        self._write("\x1b[H" + "\x1b[K\r\n".join(lines) + "\x1b[J")

    def next_key(self) -> bytes | None:
        while not (self._typed or self.has_stopped):
            if select.select([_STDIN], [], [], _POLL_SECONDS)[0]:
                self._read()
        key = self._typed.popleft() if self._typed else _CTRL_C
        if key == _CTRL_C:
            self.stop()
            return None
        return key

    def _read(self) -> None:
        try:
            typed = os.read(_STDIN, 1024)
        except OSError:
            typed = b""
        # A key with Alt arrives as Escape and that key, at once and alone.
        is_with_alt = typed.startswith(_ESCAPE) and typed in self.keyboard
        self._typed.extend([typed] if is_with_alt else _ONE_KEY.findall(typed))
        self.has_stopped |= not typed

    def _write(self, text: str) -> None:
        assert self._display is not None
        with suppress(OSError):  # the next read finds that it has closed
            os.write(self._display, text.encode())


def _discard_output() -> None:
    """A message to a closed terminal would raise, and the games are still to be written."""
    for descriptor in (1, 2):
        try:
            os.write(descriptor, b"")
        except OSError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), descriptor)


@contextmanager
def open_console(game: Game) -> Iterator[Console]:
    """Until the block ends, a signal stops only the play, so that what was played can be written."""
    console = Console(Scripts.of(game).keyboard())
    require(os.isatty(_STDIN), "A person plays in a terminal, and standard input is not one.")
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, console.stop) for number in _SIGNALS if is_main}
    try:
        yield console
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class _Person:
    def __init__(self, game: Game, console: Console) -> None:
        self._drawing = Drawing.of(game)
        self._console = console

    def act(self, observation: Observation) -> int:
        screen = self._drawing.draw_text(observation)
        note = _HELP
        while True:
            self._console.show([*screen, f"\x1b[7m{note}\x1b[0m"])
            if (key := self._console.next_key()) is None:
                raise PlayerFailedError("the person stopped")
            if key in self._console.keyboard:
                return self._console.keyboard[key]
            note = f"That key is not one of the agents' actions. {_HELP}"


class GamesOfAPerson:
    """As `WholeGames`, in this process. It ends early if the person quits a game or stops."""

    failures = 0

    def __init__(self, spec: RolloutSpec, games: Sequence[Assignment], console: Console) -> None:
        def make_person(game: Game, *rng_and_env: Any) -> _Person:
            return _Person(game, console)

        self._spec = replace(spec, make_player=lambda: ScriptPlayer(spec.game, make_person))
        self._games = games
        self._console = console

    def play(self, title: str) -> Generator[Finished, None, None]:
        lost = None
        with closing(Driver(self._spec)) as driver, self._console.full_screen():
            for game in self._games:
                self._console.show(["Preparing the game..."])
                interrupted = driver.start(game)
                ended: list[Finished | Interrupted] = [interrupted] if interrupted else []
                while not ended:
                    ended = driver.step()[1]
                (finished,) = ended
                if isinstance(finished, Interrupted):
                    lost = finished.reason
                    break
                if finished.result["steps"] > (game.start.step if game.start else 0):
                    yield finished
                if game is self._games[-1] or not self._wants_another(finished.result):
                    break
        if lost:
            say(lost)

    def _wants_another(self, result: Mapping[str, Any]) -> bool:
        if self._console.has_stopped or result["end"] == "quit":
            return False
        ending = printable(f"{result['cause'].capitalize()}, with a score of {result['score']:,}.")
        self._console.show([ending, "Enter plays the next game, and q stops."])
        while (key := self._console.next_key()) not in (None, b"q", *_ENTER):
            pass
        return key in _ENTER
