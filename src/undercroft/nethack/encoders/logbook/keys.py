"""What each key stands for on this screen: its role, the item that it names, and how often it was tried in vain."""

from typing import Any

import numpy as np

from undercroft.nethack.encoders.logbook import book as log
from undercroft.nethack.encoders.logbook import routes as to
from undercroft.nethack.encoders.logbook.items import read_item
from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook import keys as k
from undercroft.nethack.encoders.notebook import routes as r
from undercroft.nethack.encoders.notebook.text import find, phrase
from undercroft.nethack.encoders.tokens import add_token
from undercroft.nethack.keys import ACTION_OF_KEY, KEYS
from undercroft.system.compiling import njit

# From the lowest bits up, a key's code has its role, its place among the choices if any, and its vain tries.
CHOICE_BITS = 5
TRIES_SHIFT = k.ROLE_BITS + CHOICE_BITS
CHOICES, CHOICE_FACTS = 23, 4
"""The choices are numbered from 1. A full page of a menu has no more."""

_FREE_TRIES, _MOST_TRIES = 3, 63
_KEYS = np.frombuffer(KEYS, np.uint8)
_ANY_ITEM = phrase("*]")


@njit(cache=True, nogil=True, _nrt=False)
def read_keys(
    book: Any,
    chars: np.ndarray,
    row: int,
    column: int,
    codes: np.ndarray,
    choices: np.ndarray,
    work: np.ndarray,
) -> None:
    k.read_keys(book.mode, chars, row, column, codes)
    count = 0
    if book.mode == b.QUESTION and find(chars[0], _ANY_ITEM) >= 0:
        for action in range(len(codes)):
            if codes[action] and count < CHOICES:
                _describe(book, book.pack[_KEYS[action] % log.LETTERS], _KEYS[action], choices[count])
                count += 1
                codes[action] |= count << k.ROLE_BITS
    elif book.mode == b.MENU:
        for action in range(len(codes)):
            codes[action] &= k.ROLES - 1
        left = k.menu_edge(chars, row, column)
        for line in chars[: min(row, CHOICES)]:
            action = ACTION_OF_KEY[line[left]]
            if action >= 0 and codes[action] == k.ENTRY and k.is_entry(line, left):
                read_item(line[left + 4 :], work)
                _describe(book, work, 0, choices[count])
                count += 1
                codes[action] |= count << k.ROLE_BITS
    _count_tries(book, codes)


@njit(cache=True, nogil=True, _nrt=False)
def _describe(book: Any, item: np.ndarray, letter: int, bag: np.ndarray) -> None:
    """Each fact is joined to the command that asked: what is good to eat is not good to throw."""
    is_watched = book.shown[book.routes[to.FRIEND, r.CELL]] == log.GUARD_GLYPH
    command = 4 * book.commands[0] + 2 * book.has_altar + is_watched
    noun = item[log.NOUN] or letter  # what the hero began with is never named on the terminal
    fits = item[log.WEIGHT] <= book.capacity - book.load
    add_token(bag, 0, 0, command + 512 * noun)
    add_token(bag, 1, 1, command + 512 * ((noun * 31 + item[log.QUALIFIER]) % 65_521))
    add_token(bag, 2, 2, command + 512 * (item[log.STATE] + 32 * fits))
    add_token(bag, 3, 3, command + 512 * item[log.CLASS])


@njit(cache=True, nogil=True, _nrt=False)
def _count_tries(book: Any, codes: np.ndarray) -> None:
    """A key was pressed in vain if the game came back to the same situation, and no time passed."""
    if book.try_count <= _FREE_TRIES:
        return
    for tried in book.tries[: book.try_count]:
        if (
            tried[0] == book.situation
            and tried[1] < len(codes)
            and codes[tried[1]] >> TRIES_SHIFT < _MOST_TRIES
        ):
            codes[tried[1]] += 1 << TRIES_SHIFT
    for action in range(len(codes)):
        codes[action] -= min(codes[action] >> TRIES_SHIFT, _FREE_TRIES) << TRIES_SHIFT
