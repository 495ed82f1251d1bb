"""Handing games to workers, and replacing the workers that die or hang."""

import math
import tempfile
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from undercroft.errors import UndercroftError
from undercroft.rollout.episode import Assignment, Finished, RolloutSpec
from undercroft.rollout.vector_env import Interrupted
from undercroft.rollout.worker import Standings, serve
from undercroft.system.progress import ProgressBar, say
from undercroft.system.workers import Worker, WorkerDiedError, ready

CRASHED = "crashed"
_ATTEMPTS = 3


@dataclass
class _Load:
    """What one worker has been given."""

    games: dict[int, Assignment] = field(default_factory=dict)
    heard: float = field(default_factory=time.monotonic)


class Supervisor:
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
        self._hang_seconds = hang_seconds or spec.game.play_limits().hang_seconds
        self._workers = max(1, min(workers, len(games)))
        self._slots = min(spec.slots, math.ceil(len(games) / self._workers))
        self._waiting = deque(games)
        self._loads: dict[Worker, _Load] = {}
        self._standings: dict[int, dict[str, Any]] = {}
        self._strikes: Counter[int] = Counter()
        self._interruptions: Counter[int] = Counter()
        self.failures = 0

    def play(self, title: str) -> Generator[Finished, None, None]:
        """Yield the games as they finish."""
        done = steps_done = 0
        try:
            with ProgressBar(title, self._total) as bar:
                while done < self._total:
                    self._assign()
                    for game in self._listen():
                        self._standings.pop(game.number, None)
                        done, steps_done = done + 1, steps_done + game.result["steps"]
                        yield game
                    steps = steps_done + sum(result["steps"] for result in self._standings.values())
                    bar.update(done, f"{done} of {self._total} games, {steps:,} steps")
        finally:
            for worker in self._loads:
                worker.close()

    def _assign(self) -> None:
        while self._waiting and len(self._loads) < self._workers:
            self._loads[Worker(serve, self._spec)] = _Load()
        for worker, load in self._loads.items():
            while self._waiting and len(load.games) < self._slots:
                numbers = (*load.games, self._waiting[0].number)
                if load.games and any(self._strikes[number] == _ATTEMPTS - 1 for number in numbers):
                    break
                if not load.games:
                    load.heard = time.monotonic()
                game = self._waiting.popleft()
                load.games[game.number] = game
                worker.send(game)

    def _listen(self) -> Iterator[Finished]:
        speaking = ready(self._loads, timeout=0.5)
        for worker, load in list(self._loads.items()):
            if worker not in speaking:
                if load.games and time.monotonic() - load.heard > self._hang_seconds:
                    yield from self._replace(worker, f"silent for {self._hang_seconds:g} s")
                continue
            try:
                message = worker.receive()
            except WorkerDiedError as death:
                yield from self._replace(worker, str(death))
                continue
            load.heard = time.monotonic()
            if isinstance(message, Standings):
                for number, standing in message.results.items():  # an earlier attempt may have got further
                    if standing["steps"] >= self._standings.get(number, standing)["steps"]:
                        self._standings[number] = standing
            elif isinstance(message, Interrupted):
                self._play_again(load.games.pop(message.number), message.reason)
            else:
                del load.games[message.number]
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
        worker.close()
        games = self._loads.pop(worker).games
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
