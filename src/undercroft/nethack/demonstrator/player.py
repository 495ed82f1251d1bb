"""The demonstrator's priorities: answer, pray, fight, eat, rest, explore, descend, search."""

import re
from collections.abc import Mapping

import numpy as np

from undercroft.nethack.demonstrator.level import (
    FLOOR,
    GOLD,
    MONSTER,
    MOVE_KEYS,
    OFFSETS,
    STAIRS,
    Level,
    Paths,
)
from undercroft.nethack.demonstrator.screen import ESCAPE, MAP_ROWS, WIDTH, Status, answer_prompt
from undercroft.nethack.keys import ACTION_OF_KEY

_PRAY, _KICK, _EAT, _DESCEND, _SEARCH, _LONG_SEARCH = b"\xf0", b"\x04", b"e", b">", b"s", b"9s"
_WORTH_REPEATING = re.compile(rb"You (hit|miss|kill|destroy)|door (opens|resists|is locked)")
_FIRST_PRAYER_TURN, _TURNS_BETWEEN_PRAYERS = 100, 500
_NEAR = 5  # what an 11 x 11 crop shows, so that a learner can see the reason for a detour
_REST_BELOW = 0.6
_IDLE_STEPS_ALLOWED = 30
_SEARCHES_BEFORE_RISK = 4
_STEPS_BEFORE_DESPAIR = 2000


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
