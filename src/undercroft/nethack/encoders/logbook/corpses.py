"""How long a corpse has lain. The game never says, so it is told from the kills that were reported."""

from typing import Any

import numpy as np

from undercroft.nethack.encoders.logbook import book as log
from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook.noting import stamp
from undercroft.nethack.encoders.notebook.routes import age
from undercroft.nethack.encoders.notebook.text import find, has_at, phrase, word, word_before
from undercroft.nethack.fields import COLUMNS
from undercroft.system.compiling import njit

NO_CORPSE, STALE, DOUBTFUL, AGEING, FRESH = range(5)
"""A doubtful one has the name of a recent kill, which seems to have been elsewhere."""
_FRESH_TURNS, _EDIBLE_TURNS = 45, 56
NEVER_ROTTING = (word("lichen"), word("lizard"))

_BANG = ord("!")
_KILL, _IS_KILLED = phrase("You kill"), phrase(" is killed")
CORPSE, _EATING = phrase(" corpse"), phrase("; eat ")


@njit(cache=True, nogil=True, _nrt=False)
def note_kills(book: Any, message: np.ndarray) -> None:
    for place in range(COLUMNS):
        if has_at(message, place, _IS_KILLED):
            _note_kill(book, word_before(message, place))
        elif has_at(message, place, _KILL):
            end = place
            while end < COLUMNS and message[end] != _BANG:
                end += 1
            _note_kill(book, word_before(message, end))


@njit(cache=True, nogil=True, _nrt=False)
def _note_kill(book: Any, name: int) -> None:
    """The message does not say where. It was wherever a monster last stood."""
    kill = book.kills[book.kill_count % log.MOST_KILLS]
    kill[0], kill[1] = name, stamp(book.turn)
    book.kill_count += 1
    for cell in book.monsters[: book.monster_count]:
        if not 0 <= age(book, book.died[cell]) < _EDIBLE_TURNS:  # else what lies there is of this same fight
            book.corpses_before[cell] = book.corpses_seen[cell]
        book.died[cell] = stamp(book.turn)


@njit(cache=True, nogil=True, _nrt=False)
def add_corpse(book: Any, name: int) -> None:
    """To those underfoot."""
    if book.corpse_count < log.MOST_PILED:
        book.corpses[book.corpse_count] = name
        book.corpse_count += 1


@njit(cache=True, nogil=True, _nrt=False)
def remember_corpses(book: Any) -> None:
    """So that they are not taken for a later kill's."""
    names = 0
    for corpse in book.corpses[: book.corpse_count]:
        names |= _bit(corpse)
    book.corpses_seen[book.hero] = names
    book.corpses_before[book.hero] &= names


@njit(cache=True, nogil=True, inline="always", _nrt=False)
def _bit(name: int) -> int:
    return 1 << name % 16


@njit(cache=True, nogil=True, _nrt=False)
def note_offer(book: Any, message: np.ndarray) -> None:
    """The corpse that the game asks about, if it does."""
    place = find(message, CORPSE)
    is_offered = book.mode == b.QUESTION and 0 <= place < find(message, _EATING)
    book.offered = word_before(message, place) if is_offered else 0


@njit(cache=True, nogil=True, _nrt=False)
def note_eaten(book: Any) -> None:
    for number in range(book.corpse_count):
        if book.corpses[number] == book.offered:
            book.corpse_count -= 1
            book.corpses[number] = book.corpses[book.corpse_count]
            book.piled = max(book.piled - 1, 0)
            remember_corpses(book)
            return


@njit(cache=True, nogil=True, _nrt=False)
def corpse_at_hand(book: Any) -> tuple[int, int]:
    """The name and the freshness of the corpse that is asked about, or else of the freshest underfoot."""
    if book.offered:
        return book.offered, _freshness(book, book.offered)
    name, best = 0, NO_CORPSE
    for corpse in book.corpses[: book.corpse_count]:
        freshness = _freshness(book, corpse)
        if freshness > best:
            name, best = corpse, freshness
    return name, best


@njit(cache=True, nogil=True, _nrt=False)
def _freshness(book: Any, name: int) -> int:
    if name in NEVER_ROTTING:
        return FRESH
    if book.corpses_before[book.hero] & _bit(name):
        return STALE
    best = STALE
    for kill in book.kills[: book.kill_count]:
        turns = age(book, kill[1])
        if kill[0] == name and turns < _EDIBLE_TURNS:
            is_of_this_kill = 0 <= age(book, book.died[book.hero]) <= turns
            best = max(best, (FRESH if turns < _FRESH_TURNS else AGEING) if is_of_this_kill else DOUBTFUL)
    return best
