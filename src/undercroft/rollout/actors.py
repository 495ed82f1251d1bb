"""The workers of online training. One that fails is replaced, and loses only the game that failed it."""

import time
from collections.abc import Sequence

import numpy as np

from undercroft.data.schema import Arrays
from undercroft.rollout.actor import ActorSpec, GamesLostError, Order, Rollout, require_few_losses, serve
from undercroft.rollout.game_in_play import GameInPlay
from undercroft.rollout.pulse import NO_GAME, pulse_file, read_pulse
from undercroft.system.progress import say
from undercroft.system.workers import Worker, WorkerDiedError, WorkerFailedError, ready

_MOST_FAILURES = 5
_POLL_SECONDS = 0.5


class _HungError(Exception):
    pass


class _WatchedWorker(Worker):
    def __init__(self, spec: ActorSpec, games: Sequence[GameInPlay]) -> None:
        self.pulse = pulse_file()
        super().__init__(serve, spec, games, self.pulse.fileno(), descriptors=[self.pulse.fileno()])

    def close(self) -> None:
        super().close()
        self.pulse.close()


class Actors:
    """Each has a share of the `games`. They play while the caller does something else."""

    def __init__(self, spec: ActorSpec, games: Sequence[GameInPlay], workers: int) -> None:
        self._spec = spec
        shares = np.array_split(np.arange(len(games)), min(workers, len(games)))
        self._games = [[games[slot] for slot in share] for share in shares]
        self._workers = [_WatchedWorker(spec, share) for share in self._games]
        self._weights: Arrays = {}

    def order(self, weights: Arrays) -> None:
        self._weights = weights
        for worker in self._workers:
            worker.send(Order(weights, ()))

    def collect(self) -> list[Rollout]:
        return [rollout for number in range(len(self._workers)) for rollout in self._collect(number)]

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _collect(self, number: int) -> list[Rollout]:
        """After a failure, a new worker plays the tapes of the games and then the whole rollout."""
        crashed: dict[int, str] = {}
        failures = 0
        while True:
            try:
                rollouts = self._receive(self._workers[number])
                break
            except (WorkerDiedError, WorkerFailedError, _HungError, OSError) as error:
                _, game = read_pulse(self._workers[number].pulse)
                if game == NO_GAME and isinstance(error, WorkerFailedError):
                    raise  # a bug outside any game, which a new worker would meet too
                reason = (str(error).strip() or type(error).__name__).splitlines()[-1]
            if game == NO_GAME or game in crashed:  # no game is to blame, so leaving one out cannot help
                failures += 1
            else:
                crashed[game] = reason
            require_few_losses(list(crashed.values()), self._spec)
            if failures == _MOST_FAILURES:
                raise GamesLostError(
                    f"A worker failed {failures} times in a row, so training cannot go on. The last: {reason}"
                )
            say(f"A worker failed ({reason}), and is being replaced.")
            self._workers[number].close()
            self._workers[number] = _WatchedWorker(self._spec, self._games[number])
            self._workers[number].send(Order(self._weights, set(crashed)))
        self._games[number] = [game for rollout in rollouts for game in rollout.games]
        rollouts[0].lost.extend(crashed.values())
        return rollouts

    def _receive(self, worker: _WatchedWorker) -> list[Rollout]:
        patience = self._spec.game.play_limits().hang_seconds
        beats, heard = -1, time.monotonic()
        while not ready([worker], _POLL_SECONDS):
            if (now := read_pulse(worker.pulse)[0]) != beats:
                beats, heard = now, time.monotonic()
            elif time.monotonic() - heard > patience:
                raise _HungError(f"silent for {patience:g} s")
        return worker.receive()
