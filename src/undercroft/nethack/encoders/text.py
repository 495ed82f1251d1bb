"""Reading a line of the terminal: finding phrases and numbers, and hashing them into tokens.

A token numbers a row of an embedding table. A bag is an array of tokens, padded with -1, whose rows are summed.
"""

import numpy as np

from undercroft.system.compiling import njit

TOKENS = 4096
WORDS = 32_749

compiled = njit(cache=True, nogil=True, _nrt=False, no_cfunc_wrapper=True)
"""For a function that allocates nothing. It counts no references, which is faster to run and to compile."""
inlined = njit(cache=True, nogil=True, _nrt=False, inline="always")

_SPACE, _ZERO, _NINE, _COLON, _OPEN, _CLOSE, _ROUND = b" 09:[]("
_HIT_POINTS, _POWER, _ARMOUR, _LEVEL, _DEPTH, _TURN = b"PwCplT"  # the letter before each field's colon
_A, _Z = b"az"

# The kinds of token that are made here. A kind is hashed with its value, so trained weights depend on these numbers.
_FIRST_CHOICE, _OTHER_CHOICE = 4, 5
_HEALTH, _ENERGY = 6, 9  # three kinds each: in tenths, in thirds, and by size
_EXPERIENCE, _DUNGEON_LEVEL, _ARMOUR_CLASS, _AGE, _CONDITION = range(12, 17)
_PAIRED = 32  # added to the kind of a word


def phrase(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)


def word(text: str) -> int:
    """What `word_before` gives for it."""
    return sum(ord(letter) * 131**place for place, letter in enumerate(text)) % WORDS + 1


@compiled
def has_at(line: np.ndarray, place: int, wanted: np.ndarray) -> bool:
    if place < 0 or place + len(wanted) > len(line):
        return False
    matched = 0
    while matched < len(wanted) and line[place + matched] == wanted[matched]:
        matched += 1
    return matched == len(wanted)


@compiled
def find(line: np.ndarray, wanted: np.ndarray) -> int:
    for place in range(len(line) - len(wanted) + 1):
        if line[place] == wanted[0] and has_at(line, place, wanted):
            return place
    return -1


@compiled
def read_number(line: np.ndarray, start: int) -> tuple[int, int]:
    """The number, and the place after it."""
    value, end = 0, start
    while end < min(len(line), start + 9) and _ZERO <= line[end] <= _NINE:
        value = value * 10 + line[end] - _ZERO
        end += 1
    return value, end


@compiled
def number_after(line: np.ndarray, label: np.ndarray, otherwise: int) -> int:
    place = find(line, label)
    return otherwise if place < 0 else read_number(line, place + len(label))[0]


@compiled
def word_before(line: np.ndarray, end: int) -> int:
    """A hash, from 1 to WORDS, of the last word before `end`."""
    while end > 0 and not _A <= line[end - 1] | 32 <= _Z:
        end -= 1
    hashed = 0
    while end > 0 and _A <= line[end - 1] | 32 <= _Z:
        end -= 1
        hashed = (hashed * 131 + (line[end] | 32)) % WORDS
    return hashed + 1


@compiled
def add_token(bag: np.ndarray, count: int, kind: int, value: int) -> int:
    """Each kind of token hashes apart. Returns the new count; a full bag takes no more."""
    if count == len(bag):
        return count
    bag[count] = ((value * 64 + kind) * 2654435761 >> 15) % TOKENS
    return count + 1


@compiled
def add_words(bag: np.ndarray, count: int, kind: int, line: np.ndarray) -> int:
    """Each word, and each pair of words. All digits count as one, and punctuation parts words."""
    word = previous = 0
    for place in range(len(line) + 1):
        char = line[place] if place < len(line) else _SPACE
        if _ZERO <= char <= _NINE or _A <= char | 32 <= _Z:
            word = (word * 131 + (_ZERO if _ZERO <= char <= _NINE else char)) % 16777213
        elif word:
            count = add_token(bag, count, kind, word)
            if previous:
                count = add_token(bag, count, kind + _PAIRED, (previous * 8191 + word) % 16777213)
            word, previous = 0, word
    return count


@compiled
def add_choices(bag: np.ndarray, count: int, line: np.ndarray) -> int:
    """The letters that a prompt offers, as in "[fgh or ?*]"."""
    opened = -1
    for place in range(len(line)):
        if line[place] == _OPEN:
            opened = place
        elif opened >= 0:
            if line[place] in (_SPACE, _CLOSE):
                break
            count = add_token(
                bag, count, _FIRST_CHOICE if place == opened + 1 else _OTHER_CHOICE, line[place]
            )
    return count


@compiled
def add_status(line: np.ndarray, bag: np.ndarray) -> None:
    """Dlvl:1 $:2 HP:17(17) Pw:33(33) AC:9 Xp:3/55 T:1784 Hungry"""
    count = 0
    for place in range(1, len(line) - 1):
        if line[place] != _COLON:
            continue
        label = line[place - 1]
        value, end = read_number(line, place + 1)
        if label in (_HIT_POINTS, _POWER) and end < len(line) and line[end] == _ROUND:
            kind = _HEALTH if label == _HIT_POINTS else _ENERGY
            fraction = value / max(read_number(line, end + 1)[0], 1)
            count = add_token(bag, count, kind, int(fraction * 10))
            count = add_token(bag, count, kind + 1, int(fraction * 3 + 0.5))
            count = add_token(bag, count, kind + 2, int(2 * np.log2(value + 1)))
        elif label in (_LEVEL, _DEPTH):
            count = add_token(bag, count, _EXPERIENCE if label == _LEVEL else _DUNGEON_LEVEL, min(value, 10))
        elif label == _ARMOUR:
            count = add_token(bag, count, _ARMOUR_CLASS, value // 3)
        elif label == _TURN:  # coarsely, or the turn would tell the training games apart
            count = add_token(bag, count, _AGE, int(np.log2(value + 1)))
            add_words(bag, count, _CONDITION, line[end:])
            return
