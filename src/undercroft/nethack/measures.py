"""Measures of a game besides its score: how far it got, and what its player did."""

import re
from collections import Counter

import numpy as np

from undercroft.nethack.fields import KEYS

# A key is not always a command: most of AutoAscend's e's are in "#terrain".
_COMMANDS = re.compile(
    rb"""
      (?P<pray> (?: \xf0 | \#pr\w* \r ) y )
    | (?P<eat> e [A-Za-z]? )
    | (?P<descend> > )
    | \# [^\r\x1b]*               # the name of an extended command
    | lbereth                     # the usual engraving
    | [_;] [<>]                   # the cursor's jump to the stairs
    | [adqrtwzPQW] [A-Za-z]       # a command and its item's letter
    """,
    re.VERBOSE,
)
_TURN = re.compile(rb" T:(\d+)")
_STATUS_ROW = 23

# Percentages, from Paglieri et al. (2024), under the MIT licence. Each table begins at level 1.
_BY_DEPTH = (
    *(0.00, 1.54, 1.75, 2.12, 2.65, 3.54, 4.85, 6.96, 9.77, 12.56),
    *(16.13, 20.61, 25.66, 29.25, 30.88, 32.49, 34.01, 35.26, 36.55, 37.90),
    *(39.29, 40.83, 42.58, 44.52, 46.64, 50.68, 55.44, 60.16, 64.65, 69.13),
    *(71.01, 71.76, 72.32, 72.84, 73.28, 73.69, 74.21, 74.71, 75.37, 76.10),
    *(76.74, 77.25, 77.72, 78.13, 78.59, 78.90, 79.30, 79.67, 80.18, 80.68),
)
_BY_EXPERIENCE_LEVEL = (
    *(0.00, 1.85, 2.08, 2.42, 2.91, 3.69, 5.08, 7.45, 11.70, 17.91),
    *(25.48, 33.26, 41.44, 49.40, 57.79, 62.61, 65.63, 68.10, 70.15, 71.74),
    *(72.87, 73.71, 74.43, 75.13, 75.86, 76.42, 77.03, 77.60, 77.83, 78.05),
)


def count_commands(actions: np.ndarray) -> dict[str, int]:
    """They count whether or not they worked."""
    keys = np.frombuffer(KEYS, np.uint8)[actions[(actions >= 0) & (actions < len(KEYS))]].tobytes()
    found = Counter(match.lastgroup for match in _COMMANDS.finditer(keys))
    return {command: found[command] for command in ("eat", "pray", "descend")}


def read_turns(tty_chars: np.ndarray) -> np.ndarray:
    """The turn on each screen `[steps, 24, 80]`, or -1 where a menu hides it."""
    shown = (_TURN.search(row.tobytes()) for row in tty_chars[:, _STATUS_ROW])
    return np.array([int(match[1]) if match else -1 for match in shown])


def progression(max_depth: int, experience_level: int, ascended: bool = False) -> float:
    """BALROG's measure: how likely human players were to go on to win, from a depth or an experience level."""
    return 100.0 if ascended else max(_at(_BY_DEPTH, max_depth), _at(_BY_EXPERIENCE_LEVEL, experience_level))


def _at(percentages: tuple[float, ...], level: int) -> float:
    return percentages[min(max(level, 1), len(percentages)) - 1]
