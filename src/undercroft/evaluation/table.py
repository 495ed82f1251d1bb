"""Inside a worker: a table of seats, each with a game in play."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from undercroft.data.writer import EncodedEpisode, EpisodeEncoder
from undercroft.evaluation.players import Players, player_rng
from undercroft.game import Game, GameInterruptedError

_REPORT_SECONDS = 0.5
_STEPS_BETWEEN_POLLS = 16


@dataclass(frozen=True)
class Setup:
    game: Game
    make_players: Callable[[], Players]
    seats: int
    max_steps: int | None
    recording_folder: Path | None = None


class Assignment(NamedTuple):
    number: int
    task: str
    seed: int


class Finished(NamedTuple):
    number: int
    result: dict[str, Any]
    recording: EncodedEpisode | None


class Standings(NamedTuple):
    """The results so far of the games in play, by number. It also shows that the worker is alive."""

    results: dict[int, dict[str, Any]]


class Interrupted(NamedTuple):
    """That game was lost, and its seat is free."""

    number: int
    reason: str


class _GameInPlay:
    def __init__(self, game: Game, env: Any, assignment: Assignment, folder: Path | None) -> None:
        self._game, self._env, self.assignment = game, env, assignment
        self._encoder = None if folder is None else EpisodeEncoder(game.fields, folder)
        self.observation, self._info = env.reset(seed=assignment.seed)
        self._steps = 0

    def result(self) -> dict[str, Any]:
        measures = {name: self._info[name] for name in ("score", *self._game.metrics)}
        measures |= {"milestones": self._info["milestones"]} if self._game.milestones else {}
        return {"task": self.assignment.task, "seed": self.assignment.seed, **measures, "steps": self._steps}

    def step(self, action: Any) -> Finished | None:
        before = self.observation
        self.observation, reward, terminated, truncated, self._info = self._env.step(action)
        self._steps += 1
        over = terminated or truncated
        if self._encoder is not None:
            step = {**before, "actions": action, "rewards": reward, "dones": over}
            self._encoder.append(step | self._info.get("recorded", {}))
        if not over:
            return None
        result, recording = self.result() | {"end": self._info["end"]}, None
        if self._encoder is not None:
            metadata = {"gameid": self.assignment.number + 1, "seed": self.assignment.seed}
            recording = self._encoder.finish(
                metadata | self._game.episode_metadata(self.assignment.task, result),
                end=result["end"],
                terminal=terminated,
                final_observation={name: self.observation[name] for name in self._game.observations},
            )
        return Finished(self.assignment.number, result, recording)


class _Table:
    def __init__(self, connection: Connection, setup: Setup) -> None:
        self._connection, self._setup, self._players = connection, setup, setup.make_players()
        self._envs: dict[int, tuple[str, Any]] = {}
        self.playing: dict[int, _GameInPlay] = {}

    def seat(self, assignment: Assignment) -> None:
        setup, envs = self._setup, self._envs
        seat = min(set(range(setup.seats)) - self.playing.keys())
        if seat in envs and envs[seat][0] != assignment.task:
            envs.pop(seat)[1].close()
        if seat not in envs:
            envs[seat] = assignment.task, setup.game.make_env(assignment.task, setup.max_steps)
        try:
            self.playing[seat] = _GameInPlay(setup.game, envs[seat][1], assignment, setup.recording_folder)
        except GameInterruptedError as error:
            self._give_up(seat, assignment, error)
        else:
            self._players.begin(seat, player_rng(assignment.seed), envs[seat][1])

    def step(self) -> None:
        actions = self._players.act({seat: one.observation for seat, one in self.playing.items()})
        for seat, one in list(self.playing.items()):
            try:
                finished = one.step(actions[seat])
            except GameInterruptedError as error:
                self._give_up(seat, one.assignment, error)
                continue
            if finished is not None:
                self._connection.send(finished._replace(result=finished.result | self._players.notes(seat)))
                del self.playing[seat]

    def _give_up(self, seat: int, assignment: Assignment, error: GameInterruptedError) -> None:
        self.playing.pop(seat, None)
        self._envs.pop(seat)[1].close()
        self._connection.send(Interrupted(assignment.number, str(error)))


def serve(connection: Connection, setup: Setup) -> None:
    """Play the assignments that arrive, at most `setup.seats` at a time, for as long as the parent wants."""
    table, last_report = _Table(connection, setup), 0.0
    while True:
        while len(table.playing) < setup.seats and (not table.playing or connection.poll()):
            table.seat(connection.recv())
            last_report = 0.0
        if time.monotonic() - last_report > _REPORT_SECONDS:
            connection.send(
                Standings({one.assignment.number: one.result() for one in table.playing.values()})
            )
            last_report = time.monotonic()
        for _ in range(_STEPS_BETWEEN_POLLS):
            if table.playing:
                table.step()
