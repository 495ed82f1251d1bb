"""Finding things in a line of the terminal."""

import numpy as np

from undercroft.nethack.encoders.tokens import read_number
from undercroft.system.compiling import njit

WORDS = 32_749
_A, _Z = b"az"


def phrase(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)


def word(text: str) -> int:
    """What `word_before` gives for it."""
    return sum(ord(letter) * 131**place for place, letter in enumerate(text)) % WORDS + 1


@njit(cache=True, nogil=True, _nrt=False)
def has_at(line: np.ndarray, place: int, wanted: np.ndarray) -> bool:
    if place < 0 or place + len(wanted) > len(line):
        return False
    matched = 0
    while matched < len(wanted) and line[place + matched] == wanted[matched]:
        matched += 1
    return matched == len(wanted)


@njit(cache=True, nogil=True, _nrt=False)
def find(line: np.ndarray, wanted: np.ndarray) -> int:
    for place in range(len(line) - len(wanted) + 1):
        if line[place] == wanted[0] and has_at(line, place, wanted):
            return place
    return -1


@njit(cache=True, nogil=True, _nrt=False)
def number_after(line: np.ndarray, label: np.ndarray, otherwise: int) -> int:
    place = find(line, label)
    return otherwise if place < 0 else read_number(line, place + len(label))[0]


@njit(cache=True, nogil=True, _nrt=False)
def word_before(line: np.ndarray, end: int) -> int:
    """A hash, from 1 to WORDS, of the last word before `end`."""
    while end > 0 and not _A <= line[end - 1] | 32 <= _Z:
        end -= 1
    hashed = 0
    while end > 0 and _A <= line[end - 1] | 32 <= _Z:
        end -= 1
        hashed = (hashed * 131 + (line[end] | 32)) % WORDS
    return hashed + 1
