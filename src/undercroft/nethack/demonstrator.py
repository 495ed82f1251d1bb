"""A small scripted NetHack player that reads only the terminal.

Its priorities: answer, pray, fight, eat, rest, explore, descend, search.
"""

import re
import string
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from undercroft.nethack.fields import ACTION_OF_KEY
from undercroft.system.compiling import njit

MAP_ROWS = slice(1, 22)
WIDTH = 80

_STATUS = re.compile(rb"Dlvl:(\d+).*?HP:(\d+)\((\d+)\).*? T:(\d+)(.*)")
_MENU = re.compile(rb"\(end\)|\(\d+ of \d+\)")
_FOOD_CHOICE = re.compile(rb"want to eat\? \[([a-zA-Z])")
_WELCOME_QUESTIONS = (b"Are you sure you want to pray?", b"Stop eating?")
ENTER, ESCAPE = b"\r", b"\x1b"

CELLS = 24 * WIDTH
_MAP_START, _MAP_STOP = MAP_ROWS.start * WIDTH, MAP_ROWS.stop * WIDTH
# Straight moves come first, so they win ties.
MOVE_KEYS = b"hlkjyubn"
OFFSETS = (-1, 1, -WIDTH, WIDTH, -WIDTH - 1, -WIDTH + 1, WIDTH - 1, WIDTH + 1)
_AROUND = np.array(OFFSETS)
UNSEEN, WALL, FLOOR, CORRIDOR, DOOR, STAIRS, TRAP, GOLD, ITEM, MONSTER, HAZARD = range(11)
_HAZARD_MEMORY = 60  # steps; forgetting one the moment it is out of sight makes the hero dither
_RED, _GREEN, _BROWN, _BLUE, _CYAN, _GREY, _YELLOW, _WHITE = 1, 2, 3, 4, 6, 7, 11, 15
_PRAY, _KICK, _EAT, _DESCEND, _SEARCH, _LONG_SEARCH = b"\xf0", b"\x04", b"e", b">", b"s", b"9s"
_WORTH_REPEATING = re.compile(rb"You (hit|miss|kill|destroy)|door (opens|resists|is locked)")
_FIRST_PRAYER_TURN, _TURNS_BETWEEN_PRAYERS = 100, 500
_NEAR = 5  # what an 11 x 11 crop shows, so that a learner can see the reason for a detour
_REST_BELOW = 0.6
_IDLE_STEPS_ALLOWED = 30
_SEARCHES_BEFORE_RISK = 4
_STEPS_BEFORE_DESPAIR = 2000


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


Grid = np.ndarray  # one entry for each cell


def _glyph_kinds() -> np.ndarray:
    kinds = np.full((32, 256), ITEM, np.uint8)
    shapes = {" ": UNSEEN, "|-}": WALL, ".<{_": FLOOR, "#": CORRIDOR, ">": STAIRS, "^": TRAP, "$": GOLD}
    for characters, kind in (shapes | {string.ascii_letters + "@&':;": MONSTER, "j": HAZARD}).items():
        kinds[:, list(characters.encode())] = kind
    for colours, characters, kind in (
        ([_BROWN], "+|-", DOOR),
        ([_GREEN, _CYAN], "#", WALL),  # trees and iron bars
        ([_WHITE], "df", ITEM),  # pets give way
        ([_RED, _GREEN, _BROWN, _YELLOW], "F", HAZARD),  # moulds
        ([_BLUE, _GREY], "e", HAZARD),  # floating eyes and gas spores
        ([_GREEN], "b", HAZARD),  # acid blobs
    ):
        kinds[np.ix_(colours, list(characters.encode()))] = kind
    return kinds.ravel()


_KIND_OF_GLYPH = _glyph_kinds()


class Paths(NamedTuple):
    """The cells within reach, nearest first, with the distance to each and the first move towards it."""

    cells: np.ndarray
    distances: np.ndarray
    first_moves: np.ndarray


class Level:
    """What the hero remembers of one dungeon level, and shortest paths across it.

    A cell is an index into the flattened terminal, and a glyph is 256 x colour + character.
    """

    def __init__(self) -> None:
        self.hero = 0
        self.steps = 0
        self.glyphs = np.zeros(CELLS, np.int16)
        self.kinds = np.zeros(CELLS, np.uint8)  # what is on show now
        self.terrain = np.zeros(CELLS, np.uint8)  # what lies beneath
        self.scenery = np.zeros(CELLS, np.int16)  # glyphs walked over: statues look like monsters
        self.unexplored = np.zeros(CELLS, np.bool_)  # neither seen nor stood next to
        self.unexplored[_MAP_START:_MAP_STOP] = True
        self.avoid_until = np.zeros(CELLS, np.int32)
        self.searches = np.zeros(CELLS, np.int32)
        self.barred = np.zeros((CELLS, len(OFFSETS)), np.bool_)
        self.kind_of_glyph = _KIND_OF_GLYPH.copy()

    def observe(self, chars: np.ndarray, colors: np.ndarray, hero: int) -> None:
        if hero != self.hero:
            self.scenery[hero] = self.glyphs[hero]
        self.hero, self.steps = hero, self.steps + 1
        _classify(chars.ravel(), colors.ravel(), self.kind_of_glyph, self.scenery, self.glyphs, self.kinds)
        self.kinds[hero] = ITEM
        _remember(self.kinds, hero, self.steps, self.terrain, self.unexplored, self.avoid_until)

    def spare(self, cell: int) -> None:
        """Walk round every monster that looks like the one on this cell."""
        if self.kinds[cell] == MONSTER:
            self.kind_of_glyph[self.glyphs[cell]] = HAZARD

    def spare_none(self) -> None:
        self.kind_of_glyph = _KIND_OF_GLYPH.copy()

    def note_search(self) -> None:
        self.searches[self.hero] += 2
        self.searches[self.hero + _AROUND] += 1  # they share only some of its walls

    def paths(self, *, careful: bool) -> Paths:
        """Shortest paths from the hero, which go round traps and hazards if careful."""
        found = _breadth_first(self.hero, self.terrain, self.barred, self.avoid_until > self.steps, careful)
        return Paths(found[0], found[1], found[2])

    def on_frontier(self, cells: np.ndarray) -> np.ndarray:
        return _beside(self.unexplored, cells)

    def search_costs(self, cells: np.ndarray) -> np.ndarray:
        """How poor a place each cell is to look for hidden passages, in steps of walking."""
        return _search_costs(self.terrain, self.unexplored, self.searches, cells)


@njit(cache=True)
def _classify(
    chars: Grid, colors: Grid, kind_of_glyph: np.ndarray, scenery: Grid, glyphs: Grid, kinds: Grid
) -> None:
    for cell in range(_MAP_START, _MAP_STOP):
        glyph = glyphs[cell] = 256 * (colors[cell] & 31) + chars[cell]
        kind = kind_of_glyph[glyph]
        kinds[cell] = ITEM if kind >= GOLD and glyph == scenery[cell] else kind


@njit(cache=True)
def _remember(kinds: Grid, hero: int, step: int, terrain: Grid, unexplored: Grid, avoid_until: Grid) -> None:
    for cell in range(_MAP_START, _MAP_STOP):
        if kinds[cell] == UNSEEN:
            continue
        unexplored[cell] = False
        if kinds[cell] < GOLD:
            terrain[cell] = kinds[cell]
        elif terrain[cell] <= WALL:
            terrain[cell] = FLOOR
        if kinds[cell] in (TRAP, HAZARD):
            avoid_until[cell] = step + _HAZARD_MEMORY
    for offset in OFFSETS:
        unexplored[hero + offset] = False


@njit(cache=True)
def _beside(mask: Grid, cells: np.ndarray) -> np.ndarray:
    beside = np.zeros(len(cells), np.bool_)
    for index, cell in enumerate(cells):
        for offset in _AROUND:
            beside[index] |= mask[cell + offset]
    return beside


@njit(cache=True)
def _search_costs(terrain: Grid, unexplored: Grid, searches: Grid, cells: np.ndarray) -> np.ndarray:
    costs = np.empty(len(cells), np.int64)
    for index, cell in enumerate(cells):
        exits, room_behind_wall = 0, False
        for offset in _AROUND[:4]:
            exits += terrain[cell + offset] > WALL
            room_behind_wall |= terrain[cell + offset] == WALL and unexplored[(cell + 3 * offset) % CELLS]
        costs[index] = 20 * searches[cell] + (0 if exits <= 1 else 60 if room_behind_wall else 250)
    return costs


@njit(cache=True)
def _breadth_first(start: int, terrain: Grid, barred: Grid, avoided: Grid, careful: bool) -> np.ndarray:
    found = np.empty((3, CELLS), np.int64)
    found[:, 0] = (start, 0, 0)
    cells, distances, first_moves = found[0], found[1], found[2]
    unvisited = (terrain > WALL) & ~(avoided & careful)
    unvisited[start] = False
    head, count = 0, 1
    while head < count:
        cell = cells[head]
        for move in range(len(_AROUND)):
            target = cell + _AROUND[move]
            if not unvisited[target] or barred[cell, move]:
                continue
            if move < 4 or (terrain[cell] != DOOR and terrain[target] != DOOR):  # no diagonals in doorways
                unvisited[target] = False
                cells[count], distances[count] = target, distances[head] + 1
                first_moves[count] = first_moves[head] if head else move
                count += 1
        head += 1
    return found[:, :count].copy()


class Demonstrator:
    """A scripted player that sees only the terminal. One instance plays one game.

    Args:
        rng: Used only to shake the hero loose when it is stuck.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._level = Level()
        self._status = Status(depth=0, hit_points=0, max_hit_points=0, turn=0, conditions=frozenset())
        self._queued_keys = b""
        self._messages = b""  # everything said since the last command
        self._last_move: tuple[int, int] | None = None  # from which cell, and which way
        self._failed_moves = 0
        self._idle_steps = 0
        self._fruitless_searches = 0
        self._next_prayer = _FIRST_PRAYER_TURN
        self._has_food = True

    def act(self, observation: Mapping[str, np.ndarray]) -> int:
        """The index of the next action, given `tty_chars`, `tty_colors` and `tty_cursor`."""
        keys = self._choose_keys(observation)
        self._queued_keys = keys[1:]
        return int(ACTION_OF_KEY[keys[0]])

    def _choose_keys(self, observation: Mapping[str, np.ndarray]) -> bytes:
        screen = observation["tty_chars"].tobytes()
        row, column = observation["tty_cursor"].tolist()
        self._messages += screen[:WIDTH]
        self._idle_steps += 1
        if self._queued_keys and b"--More--" not in screen:
            return self._queued_keys
        if self._idle_steps % _IDLE_STEPS_ALLOWED == 0:  # stuck: back out and make a turn pass
            return ESCAPE + bytes([MOVE_KEYS[self._rng.integers(len(MOVE_KEYS))]]) + ESCAPE + _SEARCH
        if answer := answer_prompt(screen, row):
            return answer
        status = Status.read(screen)
        if status is None or not MAP_ROWS.start <= row < MAP_ROWS.stop:
            return ESCAPE + _SEARCH

        hero = row * WIDTH + column
        messages, self._messages = self._messages, b""
        last_move, self._last_move = self._last_move, None
        if status.depth != self._status.depth:
            self._level, self._fruitless_searches = Level(), 0
        elif last_move:
            self._learn_from_move(*last_move, hero, messages, status)
        if status.turn != self._status.turn:
            self._idle_steps = 0
        if status.hit_points < self._status.hit_points:
            self._level.spare_none()  # the attacker may look like a peaceful monster
        self._status = status
        self._has_food &= b"have anything to eat" not in messages
        self._level.observe(observation["tty_chars"], observation["tty_colors"], hero)
        if b"can't go down here" in messages:
            self._level.terrain[hero] = FLOOR
        if last_move and b"This door is locked" in messages:
            return _KICK + self._move(last_move[1])
        return self._pray() or self._fight() or self._recover() or self._explore()

    def _learn_from_move(self, origin: int, move: int, hero: int, messages: bytes, status: Status) -> None:
        level = self._level
        if b"Really attack" in messages:
            level.spare(origin + OFFSETS[move])
        elif hero != origin or _WORTH_REPEATING.search(messages):
            self._failed_moves = 0
        else:
            self._failed_moves += 1
            # Struggling out of a trap takes turns; walking into something solid does not.
            if self._failed_moves >= (2 if status.turn == self._status.turn else 20):
                level.barred[origin, move], self._failed_moves = True, 0

    def _pray(self) -> bytes | None:
        status = self._status
        dying = status.hit_points <= max(5, status.max_hit_points // 7)
        in_trouble = dying or status.has(b"Weak", b"Fainting", b"FoodPois", b"TermIll", b"Stone")
        # A hero walled in for good stops praying, so that hunger ends the game.
        if in_trouble and status.turn >= self._next_prayer and self._level.steps < _STEPS_BEFORE_DESPAIR:
            self._next_prayer = status.turn + _TURNS_BETWEEN_PRAYERS
            return _PRAY
        return None

    def _fight(self) -> bytes | None:
        level = self._level
        for move, offset in enumerate(OFFSETS):
            if level.kinds.item(level.hero + offset) == MONSTER and not level.barred[level.hero, move]:
                return self._move(move)
        return None

    def _recover(self) -> bytes | None:
        status = self._status
        if self._has_food and status.has(b"Hungry", b"Weak", b"Fainting"):
            return _EAT
        if status.hit_points < _REST_BELOW * status.max_hit_points or status.has(b"Blind", b"Conf", b"Stun"):
            return _LONG_SEARCH
        return None

    def _explore(self) -> bytes:
        level = self._level
        paths = level.paths(careful=True)
        near, stairs = paths.distances <= _NEAR, level.terrain[paths.cells] == STAIRS
        keys = (
            self._walk_to(paths, near & (level.kinds[paths.cells] == GOLD))
            or self._walk_to(paths, near & stairs)
            or self._walk_to(paths, level.on_frontier(paths.cells))
            or self._walk_to(paths, stairs)
        )
        if keys:
            self._fruitless_searches = 0
            return keys
        return self._force_a_way() or self._search(paths)

    def _force_a_way(self) -> bytes | None:
        level = self._level
        if self._fruitless_searches < _SEARCHES_BEFORE_RISK:
            return None
        paths = level.paths(careful=False)
        return self._walk_to(paths, level.on_frontier(paths.cells) | (level.terrain[paths.cells] == STAIRS))

    def _search(self, paths: Paths) -> bytes:
        level = self._level
        if spot := (paths.distances + level.search_costs(paths.cells)).argmin():
            return self._move(paths.first_moves[spot])
        level.note_search()
        self._fruitless_searches += 1
        if self._fruitless_searches % 10 == 0:  # whatever was in the way may have gone
            level.barred[:] = False
        return _LONG_SEARCH

    def _walk_to(self, paths: Paths, goals: np.ndarray) -> bytes | None:
        nearest = goals.argmax()
        if not goals[nearest]:
            return None
        # Of all the goals, only the stairs can be under the hero's feet.
        return self._move(paths.first_moves[nearest]) if nearest else _DESCEND

    def _move(self, move: int) -> bytes:
        self._last_move = (self._level.hero, int(move))
        return MOVE_KEYS[move : move + 1]
