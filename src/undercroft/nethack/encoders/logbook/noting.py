"""Bringing the logbook up to date with the last key and the screen that followed it."""

from typing import Any

import numpy as np

from undercroft.nethack.encoders.logbook import book as log
from undercroft.nethack.encoders.logbook.corpses import note_eaten, note_kills, note_offer, remember_corpses
from undercroft.nethack.encoders.logbook.items import begin_pile, note_pile
from undercroft.nethack.encoders.logbook.levels import arrive, put_away
from undercroft.nethack.encoders.logbook.monsters import note_listing, take_for
from undercroft.nethack.encoders.notebook import book as b
from undercroft.nethack.encoders.notebook import noting as notebook
from undercroft.nethack.encoders.notebook.text import find, has_at, number_after, phrase, word_before
from undercroft.nethack.encoders.tokens import read_number
from undercroft.nethack.fields import ROWS
from undercroft.nethack.keys import ACTION_OF_KEY
from undercroft.system.compiling import njit

_SEARCH, _FIVE, _LOOK, _PICK_UP, _UP, _DOWN, _ENHANCE, _YES = (
    int(ACTION_OF_KEY[key]) for key in b"s5:,<>\xe5y"
)
_LISTING, _SWAPPED = phrase("All monsters currently"), phrase("swap places")
_REALLY_ATTACK = phrase("Really attack")
_READ, _ELBERETH, _VAULT_SIGN = phrase('You read: "'), phrase('Elbereth"'), phrase("ad aerarium")
_TRAP_HERE, _PIT_HERE = phrase("trap here"), phrase("pit here")
_ALTAR, _TOO_WIDE = phrase("an altar to"), phrase("too much to get through")
_FEVERISH, _PURIFIED = phrase("feel feverish"), phrase("feel purified")
_HIT_POINTS, _LEVEL, _ARMOUR, _GOLD = phrase("HP:"), phrase("Xp:"), phrase("AC:"), phrase("$:")
_STRENGTH, _CONSTITUTION = phrase("St:"), phrase("Co:")
_SPACE = ord(" ")
_MOST_LETTERS_LOST, _FEWEST_LEGIBLE = 4, 5
_MOST_CAPACITY = 1000


@njit(cache=True, nogil=True, _nrt=False)
def note(book: Any, chars: np.ndarray, colors: np.ndarray, row: int, column: int, action: int) -> None:
    """As the notebook's `note`."""
    was_command = book.mode == b.COMMAND
    turn = book.turn
    hero = book.hero
    if was_command:
        _note_command(book, action)
    elif book.offered and action == _YES:
        note_eaten(book)
    # The notebook follows the hero as it does any monster, and would take a shopkeeper for the hero's like.
    book.glyphs[hero] = book.taken_for[book.shown[hero]] or book.shown[hero]
    notebook.note(book, chars, colors, row, column, action)
    book.glyphs[book.hero] = book.shown[book.hero]
    note_offer(book, chars[0])
    if was_command:
        for age in range(log.COMMANDS - 1, 0, -1):
            book.commands[age] = book.commands[age - 1]
        book.commands[0] = book.history[0]
    if book.turn != turn or book.hero != hero:
        book.deed = book.commands[0]
    if has_at(chars[0], 0, _LISTING):
        note_listing(book, chars)
    elif book.mode in (b.COMMAND, b.MORE, b.QUESTION):
        note_pile(book, chars, row if book.mode == b.MORE else 0)
        _note_message(book, chars[0], hero)
    if book.mode == b.COMMAND:
        _note_status(book, chars[ROWS - 2], chars[ROWS - 1])
        _settle(book, moved=book.hero != hero)
    _note_try(book, chars, row, action, book.turn != turn)


@njit(cache=True, nogil=True, _nrt=False)
def _note_command(book: Any, action: int) -> None:
    if action == _SEARCH and book.history[0] == _FIVE + 1:  # the notebook counts one of the five
        book.searches[book.hero] = min(book.searches[book.hero] + 4, 255)
    elif action == _LOOK:
        begin_pile(book)
        book.writing = log.NO_WRITING
    elif action == _PICK_UP:
        book.pickups += 1
    elif action == _ENHANCE:
        book.enhanced = book.turn
    elif action in (_UP, _DOWN):
        put_away(book)


@njit(cache=True, nogil=True, _nrt=False)
def _note_message(book: Any, message: np.ndarray, last_place: int) -> None:
    if message[0] == _SPACE:
        return
    note_kills(book, message)
    book.has_altar |= find(message, _ALTAR) >= 0
    book.is_wedged |= find(message, _TOO_WIDE) >= 0
    read = find(message, _READ)
    if read >= 0:
        book.writing = _kind_of_writing(message[read + len(_READ) :])
        book.writing_is_news = True
    if max(find(message, _TRAP_HERE), find(message, _PIT_HERE)) >= 0:
        book.trap_is_news = True
    if find(message, _FEVERISH) >= 0:
        book.feverish = True
    elif find(message, _PURIFIED) >= 0:
        book.feverish = False
    if find(message, _SWAPPED) >= 0 and book.hero != last_place:
        take_for(book, last_place, b.TAME_GLYPH)
    elif book.mode == b.QUESTION and book.heading and book.hero and find(message, _REALLY_ATTACK) >= 0:
        take_for(book, book.hero + b.STEPS[book.heading - 1], b.PEACEFUL_GLYPH)


@njit(cache=True, nogil=True, _nrt=False)
def _kind_of_writing(text: np.ndarray) -> int:
    if has_at(text, 0, _ELBERETH):
        return log.ELBERETH
    for lost in range(_MOST_LETTERS_LOST):  # the sign is written in dust, and is partly rubbed out
        legible = 0
        for place in range(min(len(text), len(_VAULT_SIGN) - lost)):
            legible += text[place] == _VAULT_SIGN[lost + place]
        if legible >= _FEWEST_LEGIBLE:
            return log.VAULT_SIGN
    return log.OTHER_WRITING


@njit(cache=True, nogil=True, _nrt=False)
def _note_status(book: Any, attributes: np.ndarray, status: np.ndarray) -> None:
    place = find(status, _HIT_POINTS)
    if place < 0:
        return
    book.max_hit_points = read_number(status, read_number(status, place + len(_HIT_POINTS))[1] + 1)[0]
    book.experience_level = number_after(status, _LEVEL, 0)  # a hero in another shape has none
    book.gold = number_after(status, _GOLD, 0)
    book.armour_class = number_after(status, _ARMOUR, 0)
    book.rank = word_before(attributes, max(find(attributes, _STRENGTH), 0))
    build = number_after(attributes, _STRENGTH, 0) + number_after(attributes, _CONSTITUTION, 0)
    book.capacity = min(25 * build + 50, _MOST_CAPACITY)


@njit(cache=True, nogil=True, _nrt=False)
def _settle(book: Any, moved: bool) -> None:
    """Only now does the map show where the hero is, and so of which cell the last messages spoke."""
    if book.depth != book.settled_depth:
        command = book.commands[0] - 1
        arrive(book, log.CAME_DOWN if command == _DOWN else log.CAME_UP if command == _UP else log.FELL)
    if moved:
        book.piled *= book.pile_is_news
        book.corpse_count *= book.pile_is_news
        book.writing *= book.writing_is_news
        book.pickups = book.is_wedged = 0
    if book.pile_is_news:
        remember_corpses(book)
    if book.trap_is_news:
        book.ground[book.hero] = log.TRAP_GLYPH
    if book.writing_is_news and book.writing == log.VAULT_SIGN:
        for step in b.STEPS[::2]:
            kind = b.KIND[book.glyphs[book.hero + step]]
            book.forbidden[book.hero + step] |= kind <= b.WALL or kind == b.CLOSED_DOOR
        book.routed = False
    book.pile_is_news = book.writing_is_news = book.trap_is_news = False


@njit(cache=True, nogil=True, _nrt=False)
def _note_try(book: Any, chars: np.ndarray, row: int, action: int, time_passed: bool) -> None:
    if time_passed or action < 0:
        book.try_count = 0
    else:
        tried = book.tries[book.try_count % log.MOST_TRIES]
        tried[0], tried[1] = book.situation, action
        book.try_count += 1
    situation = (book.hero * 8 + book.mode) * 31 + book.hit_points
    if book.mode != b.COMMAND:
        situation = situation * 31 + row
        for character in chars[0]:
            situation = situation * 31 + character
    book.situation = situation % (2**31 - 1)
