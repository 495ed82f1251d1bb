"""Inside a worker: a table of seats, each with a game in play."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from undercroft.data.writer import EncodedEpisode, EpisodeEncoder
from undercroft.evaluation.players import Players, player_rng
from undercroft.game import Game, load_game

_REPORT_SECONDS = 0.5
_STEPS_BETWEEN_POLLS = 16


@dataclass(frozen=True)
class Setup:
    game: str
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


class _GameInPlay:
    def __init__(self, game: Game, env: Any, assignment: Assignment, folder: Path | None) -> None:
        self._game, self._env, self.assignment = game, env, assignment
        self._encoder = None if folder is None else EpisodeEncoder(game.fields, folder)
        self.observation, self._info = env.reset(seed=assignment.seed)
        self._steps = 0

    def result(self) -> dict[str, Any]:
        measures = {name: self._info[name] for name in ("score", *self._game.metrics)}
        return {"task": self.assignment.task, "seed": self.assignment.seed, **measures, "steps": self._steps}

    def step(self, action: Any) -> Finished | None:
        before = self.observation
        self.observation, reward, terminated, truncated, self._info = self._env.step(action)
        self._steps += 1
        over = terminated or truncated
        if self._encoder is not None:
            self._encoder.append({**before, "actions": action, "rewards": reward, "dones": over})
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


def serve(connection: Connection, setup: Setup) -> None:
    """Play the assignments that arrive, at most `setup.seats` at a time, for as long as the parent wants."""
    game, players = load_game(setup.game), setup.make_players()
    envs: dict[int, tuple[str, Any]] = {}
    playing: dict[int, _GameInPlay] = {}
    last_report = 0.0
    while True:
        while len(playing) < setup.seats and (not playing or connection.poll()):
            assignment: Assignment = connection.recv()
            seat = min(set(range(setup.seats)) - playing.keys())
            if seat in envs and envs[seat][0] != assignment.task:
                envs.pop(seat)[1].close()
            if seat not in envs:
                envs[seat] = assignment.task, game.make_env(assignment.task, setup.max_steps)
            playing[seat] = _GameInPlay(game, envs[seat][1], assignment, setup.recording_folder)
            players.begin(seat, player_rng(assignment.seed))
            last_report = 0.0
        if time.monotonic() - last_report > _REPORT_SECONDS:
            connection.send(Standings({one.assignment.number: one.result() for one in playing.values()}))
            last_report = time.monotonic()
        for _ in range(_STEPS_BETWEEN_POLLS):
            actions = players.act({seat: one.observation for seat, one in playing.items()})
            for seat, one in list(playing.items()):
                if (finished := one.step(actions[seat])) is not None:
                    connection.send(finished)
                    del playing[seat]
            if not playing:
                break
