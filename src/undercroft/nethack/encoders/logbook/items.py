"""Notes of items: their names, what lies underfoot, what is carried, and how old a corpse is."""

from typing import Any

import numpy as np

from undercroft.nethack.encoders.logbook import book
from undercroft.nethack.encoders.text import (
    WORDS,
    compiled,
    find,
    has_at,
    phrase,
    read_number,
    word,
    word_before,
)
from undercroft.nethack.fields import COLUMNS

WORN, WIELDED, CURSED, SAFE, PRICED = (1 << bit for bit in range(5))

_SPACE, _STOP, _ROUND, _DASH, _PLURAL, _BANG, _WEAPON, _GOLD = b" .(-s!)$"
_OF, _LABELED, _NAMED, _CALLED = (phrase(f" {link} ") for link in ("of", "labeled", "named", "called"))
_WORN, _WIELDED, _CURSED = phrase("being worn"), phrase("(weapon in"), phrase(" cursed")
_UNCURSED, _BLESSED, _PRICED = phrase("uncursed"), phrase("blessed"), phrase("zorkmid")
_SEEN, _FELT, _LIST = phrase("You see here "), phrase("You feel here "), phrase("Things that ")
_GIVEN, _OR = phrase(" - "), phrase(" or ")
_EAT_WHAT, _NO_FOOD = phrase("want to eat? ["), phrase("anything to eat")
_THROW_WHAT = phrase("What do you want to throw? [")

_FOOD_CLASS = 7  # in NLE's inv_oclasses
CORPSE_NOUN, _GLOB = word("corpse"), word("glob")
_POTION, _HEALING, _WAND = word("potion"), word("healing"), word("wand")
_THROWN = tuple(
    word(noun) for noun in ("dagger", "knife", "knive", "stiletto", "scalpel", "dart", "star", "shuriken")
)
_NEVER_ROTTING = (word("lichen"), word("lizard"))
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


@compiled
def read_item(text: np.ndarray, item: np.ndarray) -> None:
    """ "2 newt corpses" is a corpse, qualified by newt. "a potion of healing" is a potion, qualified by healing."""
    end = _end_of_name(text)
    link = find(text[:end], _OF)
    noun_end = end if link < 0 else link
    item[book.NOUN] = word_before(text, noun_end - (noun_end > 0 and text[noun_end - 1] == _PLURAL))
    if item[book.NOUN] == _GLOB:  # the remains of an ooze, which rot
        item[book.NOUN] = CORPSE_NOUN
    while link < 0 and end > 0 and text[end - 1] != _SPACE:
        end -= 1
    item[book.QUALIFIER] = word_before(text, end)
    item[book.STATE] = (
        WORN * (find(text, _WORN) >= 0)
        | WIELDED * (find(text, _WIELDED) >= 0)
        | CURSED * (find(text, _CURSED) >= 0)
        | SAFE * (max(find(text, _UNCURSED), find(text, _BLESSED)) >= 0)
        | PRICED * (find(text, _PRICED) >= 0)
    )
    item[book.WEIGHT] = min(max(read_number(text, 0)[0], 1) * _WEIGHTS[item[book.NOUN]], 10_000)
    item[book.CLASS] = 0


@compiled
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


# Underfoot


@compiled
def note_pile(notes: Any, chars: np.ndarray, row: int) -> None:
    """What the game says lies underfoot, in a message or in a list that ends above the cursor's `row`."""
    for opening in (_SEEN, _FELT):
        place = find(chars[0], opening)
        if place >= 0:
            begin_pile(notes)
            _add_to_pile(notes, chars[0][place + len(opening) :])
    for title in range(min(row, 4)):  # a line about the terrain may come first
        left = find(chars[title], _LIST)
        if left >= 0:
            begin_pile(notes)
            for line in range(title + 1, row):
                _add_to_pile(notes, chars[line][left:])


@compiled
def begin_pile(notes: Any) -> None:
    notes.pile_size = notes.corpse_count = 0
    notes.pile_is_news = True


@compiled
def _add_to_pile(notes: Any, text: np.ndarray) -> None:
    item = notes.pile[min(notes.pile_size, book.MOST_PILED - 1)]
    read_item(text, item)
    notes.pile_size += 1
    if item[book.NOUN] == CORPSE_NOUN:
        are_several = read_number(text, 0)[0] > 1
        for _ in range(min(1 + are_several, book.MOST_PILED - notes.corpse_count)):
            notes.corpses[notes.corpse_count] = item[book.QUALIFIER]
            notes.corpse_count += 1


# What is carried


@compiled
def note_supplies(notes: Any, message: np.ndarray) -> None:
    """For want of the inventory: how much the last prompts offered to eat and to throw, and what came since."""
    eat_what = find(message, _EAT_WHAT)
    is_picked_up = has_at(message, 1, _GIVEN)
    if eat_what >= 0:
        letters = find(message, _OR) - eat_what - len(_EAT_WHAT)
        notes.meals_offered = 1 + min(max(letters, 0), 4)  # 0 is for never asked
        notes.food_picked_up = 0
    elif find(message, _NO_FOOD) >= 0:
        notes.meals_offered = 1
        notes.food_picked_up = 0
    elif is_picked_up and book.KIND[notes.items[notes.hero]] == book.FOOD:
        notes.food_picked_up = min(notes.food_picked_up + 1, 3)
    elif is_picked_up and notes.items[notes.hero] // 16 == _WEAPON:
        notes.missiles_offered = min(notes.missiles_offered + 1, 4)
    elif has_at(message, 0, _THROW_WHAT):
        letters = find(message, _OR) - len(_THROW_WHAT) - (message[len(_THROW_WHAT)] == _GOLD)
        notes.missiles_offered = min(max(letters - 1, 0), 4)


@compiled
def note_picked_up(notes: Any, message: np.ndarray) -> None:
    """As in "g - a dagger.  h - an apple." The terminal says no more than this of what is carried."""
    for place in range(COLUMNS - 4):
        if has_at(message, place + 1, _GIVEN) and (place == 0 or message[place - 1] == _SPACE):
            read_item(message[place + 4 :], notes.pack[message[place] % book.LETTERS])


@compiled
def note_inventory(notes: Any, names: np.ndarray, letters: np.ndarray, classes: np.ndarray) -> None:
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
    if digest == notes.pack_digest:
        return
    notes.pack_digest = digest
    notes.carried = count
    notes.load = notes.foods = notes.cures = notes.missiles = notes.wands = notes.bags = notes.wielded = 0
    for slot in range(count):
        item = notes.pack[letters[slot] % book.LETTERS]
        read_item(names[slot], item)
        item[book.CLASS] = classes[slot]
        _count_in(notes, item)


@compiled
def _count_in(notes: Any, item: np.ndarray) -> None:
    noun, qualifier = item[book.NOUN], item[book.QUALIFIER]
    notes.load += item[book.WEIGHT]
    notes.foods += item[book.CLASS] == _FOOD_CLASS and (noun != CORPSE_NOUN or qualifier in _NEVER_ROTTING)
    notes.cures += noun == _POTION and qualifier == _HEALING
    notes.wands += noun == _WAND
    notes.bags += noun in _BAGS
    if item[book.STATE] & WIELDED:
        notes.wielded = noun
    else:
        notes.missiles += noun in _THROWN


# Corpses. The game never says how long one has lain, so that is told from the kills that were reported.

NO_CORPSE, STALE, DOUBTFUL, AGEING, FRESH = range(5)
"""A doubtful corpse has the name of a recent kill, which seems to have been elsewhere."""
_FRESH_TURNS = 45
_EDIBLE_TURNS = 56
KILL, IS_KILLED = phrase("You kill"), phrase(" is killed")
CORPSE, _EATING = phrase(" corpse"), phrase("; eat ")


@compiled
def note_kills(notes: Any, message: np.ndarray) -> None:
    for place in range(COLUMNS):
        if has_at(message, place, IS_KILLED):
            _note_kill(notes, word_before(message, place))
        elif has_at(message, place, KILL):
            _note_kill(notes, victim_after(message, place))


@compiled
def victim_after(message: np.ndarray, place: int) -> int:
    """The last word of the exclamation that begins there."""
    while place < COLUMNS and message[place] != _BANG:
        place += 1
    return word_before(message, place)


@compiled
def _note_kill(notes: Any, name: int) -> None:
    """The message does not say where. It was wherever a monster last stood."""
    kill = notes.kills[notes.kill_count % book.MOST_KILLS]
    kill[0], kill[1] = name, book.stamp(notes.turn)
    notes.kill_count += 1
    for cell in notes.monsters[: notes.monster_count]:
        is_same_fight = 0 <= book.age(notes.turn, notes.died[cell]) < _EDIBLE_TURNS
        if not is_same_fight:
            notes.corpses_before[cell] = notes.corpses_seen[cell]
        notes.died[cell] = book.stamp(notes.turn)


@compiled
def remember_corpses(notes: Any) -> None:
    """Those underfoot, so that they are not taken for a later kill's."""
    names = 0
    for corpse in notes.corpses[: notes.corpse_count]:
        names |= _bit(corpse)
    notes.corpses_seen[notes.hero] = names
    notes.corpses_before[notes.hero] &= names


@compiled
def _bit(name: int) -> int:
    return 1 << name % 16


@compiled
def note_offer(notes: Any, message: np.ndarray) -> None:
    """The corpse that the game asks about, if it does."""
    place = find(message, CORPSE)
    is_offered = notes.mode == book.QUESTION and 0 <= place < find(message, _EATING)
    notes.offered_corpse = word_before(message, place) if is_offered else 0


@compiled
def note_eaten(notes: Any) -> None:
    for number in range(notes.corpse_count):
        if notes.corpses[number] == notes.offered_corpse:
            notes.corpse_count -= 1
            notes.corpses[number] = notes.corpses[notes.corpse_count]
            notes.pile_size = max(notes.pile_size - 1, 0)
            remember_corpses(notes)
            return


@compiled
def corpse_at_hand(notes: Any) -> tuple[int, int]:
    """The name and the freshness of the corpse that is asked about, or else of the freshest underfoot."""
    if notes.offered_corpse:
        return notes.offered_corpse, _freshness(notes, notes.offered_corpse)
    name, best = 0, NO_CORPSE
    for corpse in notes.corpses[: notes.corpse_count]:
        freshness = _freshness(notes, corpse)
        if freshness > best:
            name, best = corpse, freshness
    return name, best


@compiled
def _freshness(notes: Any, name: int) -> int:
    if name in _NEVER_ROTTING:
        return FRESH
    if notes.corpses_before[notes.hero] & _bit(name):
        return STALE
    best = STALE
    for kill in notes.kills[: notes.kill_count]:
        turns = book.age(notes.turn, kill[1])
        if kill[0] == name and turns < _EDIBLE_TURNS:
            is_of_this_kill = 0 <= book.age(notes.turn, notes.died[notes.hero]) <= turns
            best = max(best, (FRESH if turns < _FRESH_TURNS else AGEING) if is_of_this_kill else DOUBTFUL)
    return best
