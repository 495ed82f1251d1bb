"""Games in play, as a source of trajectories."""

import statistics
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from undercroft.data.counts import count_causes, count_parts
from undercroft.data.schema import Arrays
from undercroft.data.trajectory import Source, Trajectory, join_rows
from undercroft.errors import UndercroftError
from undercroft.game import Environments, GameInterruptedError, Outcomes
from undercroft.game.parts import lowered_limit
from undercroft.play.actor import (
    ActorSpec,
    GameInPlay,
    GamesLostError,
    Order,
    Rollout,
    require_few_losses,
    serve,
)
from undercroft.play.pool import NO_GAME, Failure, Pool
from undercroft.system.progress import say
from undercroft.system.workers import Worker, WorkerFailedError

RECENT_GAMES = 100
_CAUSES_SHOWN = 3
_MOST_FAILURES = 5


class PlayingWeights(Protocol):
    def refresh(self) -> None:
        """Make them the trained network's."""

    def arrays(self) -> Arrays: ...


class Actors:
    """Workers in the pool, each with a share of the `games`. They play while the caller does something else."""

    def __init__(self, spec: ActorSpec, games: Sequence[GameInPlay], workers: int) -> None:
        self._spec = spec
        self._pool = Pool(Environments.of(spec.game).play_limits().hang_seconds)
        shares = np.array_split(np.arange(len(games)), min(workers, len(games)))
        self._games = [[games[slot] for slot in share] for share in shares]
        self._workers = [self._pool.start(serve, spec, share) for share in self._games]
        self._weights: Arrays = {}

    def order(self, weights: Arrays) -> None:
        self._weights = weights
        for worker in self._workers:
            worker.send(Order(weights, ()))

    def collect(self) -> list[Rollout]:
        return [rollout for number in range(len(self._workers)) for rollout in self._collect(number)]

    def close(self) -> None:
        self._pool.close()

    def _collect(self, number: int) -> list[Rollout]:
        """After a failure, a new worker restores the games from their tapes, and plays the whole rollout."""
        crashed: dict[int, str] = {}
        failures = 0
        while isinstance(answer := self._answer(self._workers[number]), Failure):
            is_bug = answer.game == NO_GAME and isinstance(answer.error, WorkerFailedError)
            is_refusal = isinstance(answer.error, UndercroftError) and not isinstance(
                answer.error, GameInterruptedError
            )
            if answer.error and (is_bug or is_refusal):
                raise answer.error  # a new worker would meet it too
            if answer.game == NO_GAME or answer.game in crashed:  # leaving out a game cannot help
                failures += 1
            else:
                crashed[answer.game] = answer.reason
            require_few_losses(list(crashed.values()), self._spec)
            if failures == _MOST_FAILURES:
                raise GamesLostError(
                    f"A worker failed {failures} times in a row, so training cannot go on. The last: {answer.reason}"
                )
            say(f"A worker failed ({answer.reason}), and is being replaced.")
            self._workers[number] = self._pool.start(serve, self._spec, self._games[number])
            self._workers[number].send(Order(self._weights, set(crashed)))
        self._games[number] = [game for rollout in answer for game in rollout.games]
        answer[0].lost.extend(crashed.values())
        return answer

    def _answer(self, worker: Worker) -> list[Rollout] | Failure:
        while not (messages := self._pool.listen([worker])):
            pass
        return messages[0][1]


class LiveGames(Source):
    """A row for each game. The next rollout is played while one is learned from, so its weights are one behind.

    Args:
        rows: The games that this process plays.
        gathered: Gives what every process of the group has given it. All then have the whole rollout.
    """

    def __init__(
        self,
        spec: ActorSpec,
        weights: PlayingWeights,
        workers: int,
        rows: slice,
        gathered: Callable[[Any], list[Any]],
    ) -> None:
        self._spec = spec
        self._weights = weights
        self._workers = workers
        self._rows = rows
        self._gathered = gathered
        self._actors: Actors | None = None
        self._games = [GameInPlay(spec.assignment(number)) for number in range(spec.games)]
        self._recent: deque[dict[str, Any]] = deque(maxlen=RECENT_GAMES)
        tasks = [{"task": task} for task in spec.tasks]
        self._limit = lowered_limit(spec.game, {"max_steps": spec.max_steps}, tasks)
        self._finished = 0
        self._lost = 0
        self.steps = 0

    def __next__(self) -> Trajectory[np.ndarray]:
        if self._actors is None:
            self._actors = Actors(self._spec, self._games[self._rows], self._workers)
            self._actors.order(self._weights.arrays())
        rollouts = self._collect(self._actors)
        self._weights.refresh()
        self._actors.order(self._weights.arrays())

        self._games = [game for rollout in rollouts for game in rollout.games]
        kept = ("score", "cause", "end", *Outcomes.of(self._spec.game).metrics, "steps")
        for rollout in rollouts:
            self.steps += rollout.game_steps
            self._finished += len(rollout.results)
            self._recent += ({name: result[name] for name in kept} for result in rollout.results)
            self._lost += len(rollout.lost)
            for reason in rollout.lost:
                say(f"A game was lost ({reason}). The others go on.")
        return join_rows([rollout.trajectory for rollout in rollouts])

    def _collect(self, actors: Actors) -> list[Rollout]:
        """Those of the whole group. If one process has to stop then all do, so that they can save together."""
        ours: list[Rollout] | GamesLostError
        try:
            ours = actors.collect()
        except GamesLostError as error:
            ours = error
        rollouts = []
        for theirs in self._gathered(ours):
            if isinstance(theirs, GamesLostError):
                raise theirs
            rollouts += theirs
        return rollouts

    def metrics(self) -> dict[str, float]:
        """The means are of the latest games, as the game scores them."""
        counts = {"env_steps": self.steps, "games": self._finished, "lost_games": self._lost}
        names = ("score", *Outcomes.of(self._spec.game).metrics, "steps") if self._recent else ()
        means = {f"mean_{name}": statistics.fmean(result[name] for result in self._recent) for name in names}
        if self._limit and means:
            means[f"mean_score_within_{self._limit}_steps"] = means.pop("mean_score")
        return counts | means

    def status(self) -> str:
        if not self._recent:
            return f"{self.steps:,} steps"
        games = len(self._recent)
        causes = list(count_parts(self._spec.game, count_causes(self._recent)).items())[:_CAUSES_SHOWN]
        shares = ", ".join(f"{count / games:.0%} {cause}" for cause, count in causes)
        score = statistics.fmean(result["score"] for result in self._recent)
        name = f"score within {self._limit:,} steps" if self._limit else "score"
        return f"{self.steps:,} steps, {name} {score:,.{0 if abs(score) >= 100 else 2}f} in {games} games: {shares}"

    def state_dict(self) -> dict[str, Any]:
        counts = {"steps": self.steps, "finished": self._finished, "lost": self._lost}
        return {"live": counts | {"recent": list(self._recent), "games": [g.to_json() for g in self._games]}}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        live = state["live"]
        self.steps, self._finished, self._lost = (int(live[name]) for name in ("steps", "finished", "lost"))
        self._recent = deque(live["recent"], RECENT_GAMES)
        self._games = [
            GameInPlay.from_json(g, self._spec.assignment(int(g["number"]))) for g in live["games"]
        ]
        if len(self._games) != self._spec.games:
            raise ValueError(f"it has {len(self._games)} games in play, not {self._spec.games}")

    def close(self) -> None:
        if self._actors:
            self._actors.close()
