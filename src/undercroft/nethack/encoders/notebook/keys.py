"""What each key stands for on this screen, so that a letter is judged by its meaning and not by itself."""

import numpy as np

from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook.text import word_before
from undercroft.nethack.fields import COLUMNS
from undercroft.nethack.keys import ACTION_OF_KEY, KEYS
from undercroft.system.compiling import njit

# A key's code is its role, plus ROLES times the name of its menu entry, if it has one.
OFFERED, FIRST_OFFERED, LAST_OFFERED, ENTRY, CHOSEN_ENTRY = range(1, 6)
ROLE_BITS, NAMES = 4, 1024
DIRECTIONS, ROLES = 8, 1 << ROLE_BITS
"""The roles from DIRECTIONS on are the eight directions."""

DIRECTION_ACTIONS = np.array([KEYS.index(key) for key in b.DIRECTION_KEYS])
_SPACE, _DASH, _PLUS, _ROUND, _OPEN, _CLOSE, _GOLD = b" -+([]$"


@njit(cache=True, nogil=True, _nrt=False)
def read_keys(mode: int, chars: np.ndarray, row: int, column: int, codes: np.ndarray) -> None:
    for action in range(len(codes)):
        codes[action] = 0
    if mode in (b.COMMAND, b.DIRECTION):
        for direction in range(8):
            codes[DIRECTION_ACTIONS[direction]] = DIRECTIONS + direction
    elif mode == b.QUESTION:
        _read_offer(chars[0], codes)
    elif mode == b.MENU:
        _read_menu(chars, row, column, codes)


@njit(cache=True, nogil=True, _nrt=False)
def _give(codes: np.ndarray, key: int, code: int) -> None:
    if ACTION_OF_KEY[key] >= 0:
        codes[ACTION_OF_KEY[key]] = code


@njit(cache=True, nogil=True, _nrt=False)
def _read_offer(line: np.ndarray, codes: np.ndarray) -> None:
    """As in "[$f-imt or ?*]" and "[ynq]"."""
    place, first, last = 0, 0, 0
    while place < COLUMNS and line[place] != _OPEN:
        place += 1
    place += 3 if place + 2 < COLUMNS and line[place + 1] == _DASH and line[place + 2] == _SPACE else 1
    while place < COLUMNS - 1 and line[place] not in (_SPACE, _CLOSE):
        is_range = line[place] == _DASH and last > 0
        for key in range(last if is_range else line[place], line[place + is_range] + 1):
            if key != _GOLD:
                _give(codes, key, OFFERED)
                first, last = first or key, key
        place += 1 + is_range
    _give(codes, last, LAST_OFFERED)
    _give(codes, first, FIRST_OFFERED)


@njit(cache=True, nogil=True, _nrt=False)
def menu_edge(chars: np.ndarray, row: int, column: int) -> int:
    """The column of its letters, which is where the "(end)" before the cursor begins."""
    while column > 0 and chars[row, column] != _ROUND:
        column -= 1
    return column


@njit(cache=True, nogil=True, _nrt=False)
def is_entry(line: np.ndarray, left: int) -> bool:
    return left < COLUMNS - 4 and line[left + 1] == _SPACE and line[left + 2] in (_DASH, _PLUS)


@njit(cache=True, nogil=True, _nrt=False)
def _read_menu(chars: np.ndarray, row: int, column: int, codes: np.ndarray) -> None:
    left = menu_edge(chars, row, column)
    for line in chars[:row]:
        if is_entry(line, left):
            name = 1 + word_before(line, COLUMNS) % NAMES
            _give(codes, line[left], CHOSEN_ENTRY if line[left + 2] == _PLUS else ENTRY + ROLES * name)
