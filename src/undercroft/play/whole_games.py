"""Playing games to their ends in the pool, for `eval` and `record`."""

import math
import tempfile
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from undercroft.errors import UndercroftError
from undercroft.game import Environments
from undercroft.play.driver import Driver, Interrupted
from undercroft.play.episode import Assignment, Finished, RolloutSpec
from undercroft.play.pool import Failure, Heartbeat, Pool
from undercroft.system.machine import keeping_everything
from undercroft.system.progress import ProgressBar, say
from undercroft.system.workers import Worker

CRASHED = "crashed"
_ATTEMPTS = 3
_REPORT_SECONDS = 0.5
_STEPS_BETWEEN_POLLS = 16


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
