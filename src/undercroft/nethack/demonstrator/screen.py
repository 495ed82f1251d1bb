"""Read the message, the prompt and the status lines off the terminal."""

import re
from dataclasses import dataclass
from typing import Self

MAP_ROWS = slice(1, 22)
WIDTH = 80

_STATUS = re.compile(rb"Dlvl:(\d+).*?HP:(\d+)\((\d+)\).*? T:(\d+)(.*)")
_MENU = re.compile(rb"\(end\)|\(\d+ of \d+\)")
_FOOD_CHOICE = re.compile(rb"want to eat\? \[([a-zA-Z])")
_WELCOME_QUESTIONS = (b"Are you sure you want to pray?", b"Stop eating?")
ENTER, ESCAPE = b"\r", b"\x1b"


@dataclass(frozen=True)
class Status:
    depth: int
    hit_points: int
    max_hit_points: int
    turn: int
    conditions: frozenset[bytes]

    @classmethod
    def read(cls, screen: bytes) -> Self | None:
        """Parse the bottom line, or return None if it is hidden."""
        match = _STATUS.match(screen[-WIDTH:])
        if not match:
            return None
        return cls(int(match[1]), int(match[2]), int(match[3]), int(match[4]), frozenset(match[5].split()))

    def has(self, *conditions: bytes) -> bool:
        return not self.conditions.isdisjoint(conditions)


def answer_prompt(screen: bytes, cursor_row: int) -> bytes | None:
    """The key that answers what the game is asking, or None if it awaits a command."""
    if b"--More--" in screen:
        return ENTER
    if _MENU.search(screen, cursor_row * WIDTH, (cursor_row + 1) * WIDTH):
        return ESCAPE
    if cursor_row > 0:
        return None
    question = screen[:WIDTH]
    if food := _FOOD_CHOICE.search(question):
        return food[1]
    if b"[yn" in question:
        return b"y" if any(welcome in question for welcome in _WELCOME_QUESTIONS) else b"n"
    return ESCAPE
