"""Reading the names of items: in the inventory, underfoot, and in menus."""

from typing import Any

import numpy as np

from undercroft.nethack.encoders.logbook import book as log
from undercroft.nethack.encoders.logbook.corpses import NEVER_ROTTING, add_corpse
from undercroft.nethack.encoders.notebook.text import WORDS, find, has_at, phrase, word, word_before
from undercroft.nethack.encoders.tokens import read_number
from undercroft.nethack.fields import COLUMNS
from undercroft.system.compiling import njit

WORN, WIELDED, CURSED, SAFE, PRICED = (1 << bit for bit in range(5))

_SPACE, _STOP, _ROUND, _DASH, _PLURAL = b" .(-s"
_OF, _LABELED, _NAMED, _CALLED = (phrase(f" {link} ") for link in ("of", "labeled", "named", "called"))
_WORN, _WIELDED, _CURSED = phrase("being worn"), phrase("(weapon in"), phrase(" cursed")
_UNCURSED, _BLESSED, _PRICED = phrase("uncursed"), phrase("blessed"), phrase("zorkmid")
_SEEN, _FELT, _LIST = phrase("You see here "), phrase("You feel here "), phrase("Things that ")
_GIVEN = phrase(" - ")

_FOOD_CLASS = 7  # in NLE's inv_oclasses
CORPSE_NOUN, _GLOB = word("corpse"), word("glob")
_POTION, _HEALING, _WAND = word("potion"), word("healing"), word("wand")
_THROWN = tuple(
    word(noun) for noun in ("dagger", "knife", "knive", "stiletto", "scalpel", "dart", "star", "shuriken")
)
_BAGS = (word("bag"), word("sack"))

_USUAL_WEIGHT = 10
_NOUNS_BY_WEIGHT = {
    0: "piece",
    1: "arrow bolt dart shuriken star gem cookie",
    3: "ring apple orange pear carrot whistle key pick card marker candle",
    6: "scroll wand knife knive stone",
    20: "potion ration amulet lamp akly",
    35: "sword scimitar broadsword club mace spear bow helm helmet hat pair lantern jacket staff quarterstaff",
    55: "spellbook shield roundshield crossbow hammer corpse",
    90: "axe mattock polearm",
    150: "armor coat",
    280: "mail",
    500: "box chest ball statue",
}
_WEIGHTS = np.full(WORDS + 1, _USUAL_WEIGHT, np.int16)
"""Roughly, by an item's noun."""
for _weight, _nouns in _NOUNS_BY_WEIGHT.items():
    _WEIGHTS[[word(noun) for noun in _nouns.split()]] = _weight


@njit(cache=True, nogil=True, _nrt=False)
def read_item(text: np.ndarray, item: np.ndarray) -> None:
    """ "2 newt corpses" is a corpse, qualified by newt. "a potion of healing" is a potion, qualified by healing."""
    end = _end_of_name(text)
    link = find(text[:end], _OF)
    noun_end = end if link < 0 else link
    item[log.NOUN] = word_before(text, noun_end - (noun_end > 0 and text[noun_end - 1] == _PLURAL))
    if item[log.NOUN] == _GLOB:  # the remains of an ooze, which rot
        item[log.NOUN] = CORPSE_NOUN
    while link < 0 and end > 0 and text[end - 1] != _SPACE:
        end -= 1
    item[log.QUALIFIER] = word_before(text, end)
    item[log.STATE] = (
        WORN * (find(text, _WORN) >= 0)
        | WIELDED * (find(text, _WIELDED) >= 0)
        | CURSED * (find(text, _CURSED) >= 0)
        | SAFE * (max(find(text, _UNCURSED), find(text, _BLESSED)) >= 0)
        | PRICED * (find(text, _PRICED) >= 0)
    )
    item[log.WEIGHT] = min(max(read_number(text, 0)[0], 1) * _WEIGHTS[item[log.NOUN]], 10_000)
    item[log.CLASS] = 0


@njit(cache=True, nogil=True, _nrt=False)
def _end_of_name(text: np.ndarray) -> int:
    for place in range(len(text) - 1):
        this, following = text[place], text[place + 1]
        if this in (0, _STOP) or (this == _DASH and following == _DASH):
            return place
        if this == _SPACE and (
            following in (_SPACE, _ROUND)
            or has_at(text, place, _LABELED)
            or has_at(text, place, _NAMED)
            or has_at(text, place, _CALLED)
        ):
            return place
    return len(text)


@njit(cache=True, nogil=True, _nrt=False)
def note_pile(book: Any, chars: np.ndarray, row: int) -> None:
    """What the game says lies underfoot, in a message or in a list that ends above the cursor's `row`."""
    for opening in (_SEEN, _FELT):
        place = find(chars[0], opening)
        if place >= 0:
            begin_pile(book)
            _add_to_pile(book, chars[0, place + len(opening) :])
    for title in range(min(row, 4)):  # a line about the terrain may come first
        left = find(chars[title], _LIST)
        if left >= 0:
            begin_pile(book)
            for line in chars[title + 1 : row]:
                _add_to_pile(book, line[left:])


@njit(cache=True, nogil=True, _nrt=False)
def begin_pile(book: Any) -> None:
    book.piled = book.corpse_count = 0
    book.pile_is_news = True


@njit(cache=True, nogil=True, _nrt=False)
def _add_to_pile(book: Any, text: np.ndarray) -> None:
    item = book.pile[min(book.piled, log.MOST_PILED - 1)]
    read_item(text, item)
    book.piled += 1
    if item[log.NOUN] == CORPSE_NOUN:
        for _ in range(1 + (read_number(text, 0)[0] > 1)):
            add_corpse(book, item[log.QUALIFIER])


@njit(cache=True, nogil=True, _nrt=False)
def note_picked_up(book: Any, message: np.ndarray) -> None:
    """As in "g - a dagger.  h - an apple." The terminal says no more than this of what is carried."""
    for place in range(COLUMNS - 4):
        if has_at(message, place + 1, _GIVEN) and (place == 0 or message[place - 1] == _SPACE):
            read_item(message[place + 4 :], book.pack[message[place] % log.LETTERS])


@njit(cache=True, nogil=True, _nrt=False)
def note_inventory(book: Any, names: np.ndarray, letters: np.ndarray, classes: np.ndarray) -> None:
    count = 0
    digest = 1
    while count < len(letters) and letters[count]:
        digest = digest * 31 + letters[count]
        for character in names[count]:
            if not character:
                break
            digest = digest * 31 + character
        count += 1
    digest %= 2**31 - 1
    if digest == book.pack_digest:
        return
    book.pack_digest, book.carried = digest, count
    book.load = book.foods = book.cures = book.darts = book.wands = book.bags = book.wielded = 0
    for slot in range(count):
        item = book.pack[letters[slot] % log.LETTERS]
        read_item(names[slot], item)
        item[log.CLASS] = classes[slot]
        _count_in(book, item)


@njit(cache=True, nogil=True, _nrt=False)
def _count_in(book: Any, item: np.ndarray) -> None:
    noun, qualifier = item[log.NOUN], item[log.QUALIFIER]
    book.load += item[log.WEIGHT]
    book.foods += item[log.CLASS] == _FOOD_CLASS and (noun != CORPSE_NOUN or qualifier in NEVER_ROTTING)
    book.cures += noun == _POTION and qualifier == _HEALING
    book.wands += noun == _WAND
    book.bags += noun in _BAGS
    if item[log.STATE] & WIELDED:
        book.wielded = noun
    else:
        book.darts += noun in _THROWN
