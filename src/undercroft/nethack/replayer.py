"""NetHack's games from their seeds, start times and keys, at nearly the speed of NLE itself."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from nle import nethack

from undercroft.data.replayer import SPAN_STEPS, Replayer, Setup, Span
from undercroft.data.schema import Arrays, Episode
from undercroft.errors import DamagedError, UndercroftError
from undercroft.game import Field, GameInterruptedError
from undercroft.nethack.env import NetHackChallenge
from undercroft.nethack.fields import BLSTATS, KEYS
from undercroft.nethack.library import start_time_of

Press = Callable[[int], tuple[object, bool]]
"""It takes a key, and says whether the game has ended."""

_GENDERS = ("", "mal", "fem")
_TOMBSTONE_YEAR = re.compile(rb" {18}\| {7}(\d{4}) {7}\| *")


class NetHackReplayer(Replayer):
    """A setup has the `start_time`, and a `gender` if one was asked for.

    With `ttyrec_steps`, the steps are those of such a file: they take in the screens before play and after
    death, which the environment passes over. One is a tombstone, with the `year`. A game that was played on from
    such a file has `opening`, and only the screens before play.
    """

    def setup(self, task: str, seed: int, max_steps: int | None) -> Setup:
        return {"start_time": start_time_of(seed)}

    def possible_setups(self, task: str, seed: int, episode: Episode) -> list[Setup]:
        if episode.final is not None:
            return [self.setup(task, seed, None)]
        facts = episode.metadata
        logged = [facts["starttime"]] if isinstance(facts.get("starttime"), int) else []
        year = {"year": facts["deathdate"] // 10_000} if isinstance(facts.get("deathdate"), int) else {}
        gender = str(facts.get("gender0", facts.get("gender"))).lower()
        genders = [{}, {"gender": gender}] if gender in _GENDERS else [{}]
        return [
            {"start_time": start_time, "ttyrec_steps": episode.steps} | year | asked
            for start_time in dict.fromkeys([*logged, start_time_of(seed)])
            for asked in genders
        ]

    def live_setup(self, setup: Setup) -> Setup:
        kept = {name: setup[name] for name in ("start_time", "gender", "opening") if name in setup}
        return kept | ({"opening": True} if "ttyrec_steps" in setup else {})

    def make_env(self, task: str, setup: Setup, max_steps: int | None) -> Any:
        return self._make_env(_character(task, setup), max_steps)

    def reset_options(self, setup: Setup) -> dict[str, Any]:
        return {"start_time": setup["start_time"], "opening": "opening" in self.live_setup(setup)}

    def replay(
        self, task: str, seed: int, setup: Setup, actions: np.ndarray, fields: Sequence[Field]
    ) -> Iterator[Span]:
        _check(setup)
        try:
            yield from self._spans(task, seed, setup, actions, fields)
        except GameInterruptedError as error:  # no fault of the tape's, and nothing plays it again
            raise UndercroftError(str(error)) from error

    def _spans(
        self, task: str, seed: int, setup: Setup, actions: np.ndarray, fields: Sequence[Field]
    ) -> Iterator[Span]:
        observed = [field for field in fields if field.name in nethack.OBSERVATION_DESC]
        names = [field.name for field in observed]
        ttyrec = "ttyrec_steps" in setup
        with closing(NetHackChallenge(character=_character(task, setup), observation_keys=names)) as env:
            env.reset(seed=seed, options=self.reset_options(setup))
            # Rewards come from the statistics, so those are kept whether or not they were asked for.
            arrays = {field.name: field.empty(SPAN_STEPS) for field in (*observed, BLSTATS)}
            last_gain = 0
            for start in range(0, len(actions), SPAN_STEPS):
                taken = actions[start : start + SPAN_STEPS]
                press: Press = env._press_once if ttyrec else env._press
                steps, over = _press_keys(press, taken.tolist(), env._buffers(), arrays)
                env._check_folder()  # a ttyrec's keys go past the environment's own checks
                if over:
                    env._check_ending()
                span = {name: array[:steps] for name, array in arrays.items()}
                last = over or start + steps == len(actions)
                stats = np.vstack([span["blstats"], env._buffers()["blstats"]])
                gains = np.diff(stats[:, nethack.NLE_BL_SCORE])
                if ttyrec:
                    gains = _as_katakomba_has_them(gains, last_gain, start + steps == setup["ttyrec_steps"])
                    _carve_year(span, setup.get("year"))
                elif stats[-1, nethack.NLE_BL_TIME] == 0:  # NLE zeroes them all once the game is over
                    gains[-1] = 0
                last_gain = gains[-1]
                span |= {
                    "actions": taken[:steps],
                    "rewards": gains,
                    "scores": stats[:-1, nethack.NLE_BL_SCORE],
                }
                final = {name: env._buffers()[name].copy() for name in names} if last and not ttyrec else None
                yield Span({field.name: span[field.name] for field in fields}, final)
                if last:
                    return


def _check(setup: Setup) -> None:
    start_time, year = setup.get("start_time"), setup.get("year", 2000)
    if not (
        type(start_time) is int and 0 <= start_time < 2**63 and type(year) is int and 1000 <= year <= 9999
    ):
        raise DamagedError("its start time or its year is impossible")
    if setup.get("gender", "") not in _GENDERS:
        raise DamagedError("its gender is not one of NetHack's")


def _character(task: str, setup: Setup) -> str:
    return f"{task}-{setup['gender']}" if setup.get("gender") else task


def _press_keys(press: Press, actions: list[int], buffers: Arrays, arrays: Arrays) -> tuple[int, bool]:
    """Keep the observation before each. Returns how many were pressed, and whether the game is over."""
    copies = [(array, buffers[name]) for name, array in arrays.items()]
    for place, action in enumerate(actions):
        for array, buffer in copies:
            array[place] = buffer
        if press(KEYS[action])[1]:
            return place + 1, True
    return len(actions), False


def _as_katakomba_has_them(gains: np.ndarray, gain_before: int, last: bool) -> np.ndarray:
    """Falls in score are clipped, and a game's last reward repeats the one before."""
    gains = gains.clip(0)
    if last:
        gains[-1] = gains[-2] if len(gains) > 1 else gain_before
    return gains


def _carve_year(span: Arrays, year: int | None) -> None:
    """NetHack takes the tombstone's year from the clock."""
    if year is None or "tty_chars" not in span:
        return
    for step in np.flatnonzero(span["blstats"][:, nethack.NLE_BL_TIME] == 0):
        for row in span["tty_chars"][step]:
            if carved := _TOMBSTONE_YEAR.fullmatch(row.tobytes()):
                row[carved.start(1) : carved.end(1)] = list(b"%d" % year)
