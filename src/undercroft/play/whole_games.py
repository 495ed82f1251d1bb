"""Playing games to their ends, for `eval` and `record`: in the pool, or on a Ray cluster."""

import math
import os
import socket
import tempfile
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from undercroft.errors import UndercroftError, require
from undercroft.game import Environments
from undercroft.play.driver import Assignment, Driver, Finished, Interrupted, RolloutSpec
from undercroft.play.pool import Failure, Heartbeat, Pool
from undercroft.system.machine import keeping_everything
from undercroft.system.progress import ProgressBar, say, silenced
from undercroft.system.workers import Worker, joined
from undercroft.version import __version__

CRASHED = "crashed"
_ATTEMPTS = 3
_REPORT_SECONDS = 0.5
_STEPS_BETWEEN_POLLS = 16

_TASKS_A_CORE = 4
_GPU_SHARE = 0.5
_MOST_GAMES_IN_TURN = 8
"""A lost node costs its task's games, and a short task is mostly the start of a worker."""


class _Standings(NamedTuple):
    """The results so far of a worker's games, by number."""

    results: dict[int, dict[str, Any]]


def _serve(connection: Connection, heartbeat: Heartbeat, spec: RolloutSpec) -> None:
    """In a worker: play the assignments that arrive, for as long as the parent wants."""
    with keeping_everything():
        driver = Driver(spec, heartbeat)
    last_report = 0.0
    while True:
        while len(driver.playing) < spec.num_envs and (not driver.playing or connection.poll()):
            if interrupted := driver.start(connection.recv()):
                connection.send(interrupted)
            last_report = 0.0
        if time.monotonic() - last_report > _REPORT_SECONDS:
            connection.send(_Standings({e.assignment.number: e.standing() for e in driver.playing.values()}))
            last_report = time.monotonic()
        for _ in range(_STEPS_BETWEEN_POLLS):
            if driver.playing:
                for ended in driver.step()[1]:
                    connection.send(ended)


class WholeGames:
    """Every game is played to its end, so short games are not favoured.

    The games of a failed worker are played again from their seeds. A game that was in two failures is then
    played alone; if it fails that worker too, it is given up as `crashed`, which is no result.
    A game that its environment lost is played again too.
    """

    def __init__(
        self, spec: RolloutSpec, games: Sequence[Assignment], workers: int, hang_seconds: float | None = None
    ) -> None:
        self._spec = spec
        self._total = len(games)
        self._pool = Pool(hang_seconds or Environments.of(spec.game).play_limits().hang_seconds)
        self._workers = max(1, min(workers, len(games)))
        self._num_envs = min(spec.num_envs, math.ceil(len(games) / self._workers))
        self._waiting = deque(games)
        self._loads: dict[Worker, dict[int, Assignment]] = {}
        self._standings: dict[int, dict[str, Any]] = {}
        self._strikes: Counter[int] = Counter()
        self._interruptions: Counter[int] = Counter()
        self.failures = 0

    def play(self, title: str) -> Generator[Finished, None, None]:
        """Yield the games as they finish."""
        done = steps_done = 0
        with closing(self._pool), ProgressBar(title, self._total) as bar:
            while done < self._total:
                self._assign()
                for game in self._listen():
                    self._standings.pop(game.number, None)
                    done += 1
                    steps_done += game.result["steps"]
                    yield game
                steps = steps_done + sum(result["steps"] for result in self._standings.values())
                bar.update(done, f"{done} of {self._total} games, {steps:,} steps")

    def _assign(self) -> None:
        while self._waiting and len(self._loads) < self._workers:
            self._loads[self._pool.start(_serve, self._spec)] = {}
        for worker, games in self._loads.items():
            while self._waiting and len(games) < self._num_envs:
                numbers = (*games, self._waiting[0].number)
                if games and any(self._strikes[number] == _ATTEMPTS - 1 for number in numbers):
                    break
                game = self._waiting.popleft()
                games[game.number] = game
                worker.send(game)

    def _listen(self) -> Iterator[Finished]:
        for worker, message in self._pool.listen([worker for worker, games in self._loads.items() if games]):
            if isinstance(message, Failure):
                if message.error:  # a bug, which playing again would only repeat
                    raise message.error
                yield from self._replace(worker, message.reason)
            elif isinstance(message, _Standings):
                for number, standing in message.results.items():  # an earlier attempt may have got further
                    if standing["steps"] >= self._standings.get(number, standing)["steps"]:
                        self._standings[number] = standing
            elif isinstance(message, Interrupted):
                self._play_again(self._loads[worker].pop(message.number), message.reason)
            else:
                del self._loads[worker][message.number]
                yield message

    def _play_again(self, game: Assignment, reason: str) -> None:
        self.failures += 1
        self._interruptions[game.number] += 1
        if self._interruptions[game.number] == _ATTEMPTS:
            raise UndercroftError(
                f"Game {game.number + 1} was lost {_ATTEMPTS} times, so there is no score: {reason}"
            )
        say(f"Game {game.number + 1} was lost, and will be played again: {reason}")
        self._standings.pop(game.number, None)
        self._waiting.appendleft(game)

    def _replace(self, worker: Worker, reason: str) -> Iterator[Finished]:
        games = self._loads.pop(worker)
        self.failures += 1
        say(f"A worker failed ({reason}) with {len(games)} games in play, and is being replaced.")
        for number, game in games.items():
            self._strikes[number] += 1
            if self._strikes[number] < _ATTEMPTS:
                self._waiting.appendleft(game)
            elif number in self._standings:
                yield Finished(number, self._standings[number] | {"end": CRASHED, "reason": reason})
            else:
                raise UndercroftError(
                    f"Workers keep failing before their games begin ({reason}). "
                    f"Check the free memory, and the room in {tempfile.gettempdir()} (TMPDIR)."
                )


class _Played(NamedTuple):
    games: list[Finished]
    stores: dict[str, bytes]
    failures: int


class WholeGamesOnRay:
    """Each task plays a few games as `WholeGames` does, and sends them back. Ray runs the task of a lost node again."""

    def __init__(
        self,
        spec: RolloutSpec,
        games: Sequence[Assignment],
        address: str,
        hang_seconds: float,
        *,
        on_gpu: bool,
    ) -> None:
        self._spec = spec
        self._games = games
        self._address = address
        self._gpus = _GPU_SHARE if on_gpu else 0
        self._hang_seconds = hang_seconds
        self.failures = 0

    def play(self, title: str) -> Generator[Finished, None, None]:
        with joined(self._address) as ray, ProgressBar(title, len(self._games)) as bar:
            cores = ray.cluster_resources().get("CPU", 0)
            require(cores >= 1, f"No node of the cluster at {self._address} has a core to play on.")
            has_gpu = ray.cluster_resources().get("GPU", 0) > 0
            require(
                has_gpu or not self._gpus, f"The cluster at {self._address} has no GPU. Use --device cpu."
            )
            in_turn = min(_MOST_GAMES_IN_TURN, math.ceil(len(self._games) / cores / _TASKS_A_CORE))
            size = max(in_turn, self._spec.num_envs)
            task = ray.remote(num_cpus=1, num_gpus=self._gpus)(_play_on_node)
            running = [
                task.remote(
                    self._spec,
                    self._games[first : first + size],
                    self._hang_seconds,
                    os.getcwd(),
                    __version__,
                )
                for first in range(0, len(self._games), size)
            ]
            done = 0
            try:
                while running:
                    time.sleep(0.2)  # inside Ray's own wait, a signal would not unwind us
                    ready, running = ray.wait(running, num_returns=len(running), timeout=0)
                    for reference in ready:
                        try:
                            played = ray.get(reference)
                        except ray.exceptions.RayError as error:
                            cause = getattr(error, "cause", None) or error
                            raise UndercroftError(f"A task on the cluster failed: {cause}") from error
                        self._keep(played)
                        done += len(played.games)
                        yield from played.games
                    bar.update(done, f"{done} of {len(self._games)} games")
            finally:
                for reference in running:
                    ray.cancel(reference)

    def _keep(self, played: _Played) -> None:
        self.failures += played.failures
        for name, data in played.stores.items():
            assert self._spec.store_folder is not None
            (self._spec.store_folder / name).write_bytes(data)


def _play_on_node(
    spec: RolloutSpec, games: Sequence[Assignment], hang_seconds: float, folder: str, version: str
) -> _Played:
    require(version == __version__, f"{socket.gethostname()} has Undercroft {__version__}, not {version}.")
    if Path(folder).is_dir():
        os.chdir(folder)
    with tempfile.TemporaryDirectory() as scratch, silenced(True):
        here = replace(spec, store_folder=Path(scratch) if spec.store_folder else None)
        playing = WholeGames(here, games, 1, hang_seconds)
        with closing(playing.play("Playing")) as ending:
            finished = list(ending)
        stores = {path.name: path.read_bytes() for path in Path(scratch).glob("*.store")}
    return _Played(finished, stores, playing.failures)
