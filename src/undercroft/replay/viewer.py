"""The replay in a terminal."""

import os
import re
import select
import shutil
import sys
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager

from undercroft.game import Drawing
from undercroft.replay.replays import Replay, captions

MIN_SPEED, MAX_SPEED = 0.01, 5000
"""Steps a second. A GIF cannot hold a frame for more than 11 minutes."""

_KEYS = re.compile(r"\x1b[\[O][0-9;]*[A-Za-z~]|.", re.DOTALL)
_NAMES = {
    "A": "+",
    "B": "-",
    "C": ".",
    "D": ",",
    "H": "home",
    "1~": "home",
    "F": "end",
    "4~": "end",
    "5~": "[",
    "6~": "]",
}
_HELP = "space pause  ←→ step  [] ±100  ↑↓ speed  123⏎ go to  q quit"
_JUMP = 100
_REDRAWS_A_SECOND = 30
_CATCH_UP_STEPS = 50


class Playback:
    """Where the replay is and how it moves, apart from any terminal."""

    def __init__(self, replay: Replay, start: int, speed: float, disagreement: int = -1) -> None:
        self._replay, self.speed = replay, speed
        self.frame = replay.frame(0)
        self._wanted = float(max(start, replay.first_step))
        self._disagreement = disagreement
        self._typed = ""
        self.paused = disagreement >= 0
        self.closed = False

    @property
    def seeking(self) -> bool:
        return int(self._wanted) != self.frame.step

    def press(self, key: str) -> None:
        typed, self._typed = self._typed, ""
        if key in "0123456789":
            self._typed = (typed + key)[:9]
        elif key in ("\n", "\r") and typed:
            self._wanted = int(typed)
        elif key == " ":
            self.paused, self._wanted = not self.paused, self.frame.step
        elif key in (".", ","):
            self.paused, self._wanted = True, int(self._wanted) + (1 if key == "." else -1)
        elif key in ("]", "["):
            self._wanted += _JUMP if key == "]" else -_JUMP
        elif key in ("home", "end"):
            self._wanted = 0 if key == "home" else 10**9
        elif key in ("+", "=", "-"):
            self.speed = min(max(self.speed * (0.5 if key == "-" else 2), MIN_SPEED), MAX_SPEED)
        elif key in ("d", "D") and (steps := self._replay.disagreements):
            self._disagreement = min(max(self._disagreement + (1 if key == "d" else -1), 0), len(steps) - 1)
            self.paused, self._wanted = True, steps[self._disagreement]
        elif key in ("q", "\x04"):
            self.closed = True
        self._wanted = max(self._wanted, self._replay.first_step)

    def advance(self, seconds: float) -> None:
        if not (self.paused or self.seeking):
            self._wanted += self.speed * seconds
        step = int(self._wanted)
        if self._replay.steps is None:  # an agent must play its way there; keys are heard meanwhile
            step = min(step, self.frame.step + _CATCH_UP_STEPS)
        self.frame = self._replay.frame(step)
        if self.frame.end:
            self._wanted = self.frame.step

    def lines(self, columns: int, rows: int) -> list[str]:
        state = (
            f"go to {self._typed}" if self._typed else "paused" if self.paused else f"{self.speed:g} steps/s"
        )
        footer = [*captions(self._replay, self.frame), f"{state}  |  {_HELP}"]
        if self._replay.disagreements:
            footer[-2] += "   |  d next disagreement"
        scene = Drawing.of(self._replay.game).draw_text(self.frame.observation)
        for place in range(len(scene) - 1, 0, -1):  # a short terminal loses the scene's empty lines first
            if len(scene) + len(footer) > rows and not scene[place]:
                del scene[place]
        footer = [f"\x1b[7m{line:<80.{columns}}\x1b[0m" for line in footer]
        return scene[: max(0, rows - len(footer))] + footer


def view(playback: Playback) -> None:
    shown, before = "", time.monotonic()
    with _full_screen():
        while not playback.closed:
            now = time.monotonic()
            playback.advance(now - before)
            before = now
            screen = "\x1b[H" + "\x1b[K\n".join(playback.lines(*shutil.get_terminal_size())) + "\x1b[J"
            if screen != shown:
                print(shown := screen, end="", flush=True)
            for key in _keys(0 if playback.seeking else 1 / _REDRAWS_A_SECOND):
                playback.press(key)


def _keys(timeout: float) -> list[str]:
    if not select.select([sys.stdin], [], [], timeout)[0]:
        return []
    typed = os.read(sys.stdin.fileno(), 256).decode(errors="ignore") or "q"
    return [_NAMES.get(key[2:], key) for key in _KEYS.findall(typed)]


@contextmanager
def _full_screen() -> Iterator[None]:
    settings = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        print("\x1b[?1049h\x1b[?25l\x1b[?7l", end="")  # the other screen, with no cursor and no wrapping
        yield
    finally:
        print("\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l", end="", flush=True)
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, settings)
