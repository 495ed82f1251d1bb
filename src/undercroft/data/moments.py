"""Moments of recorded games. A seed and the actions before a step bring a live game to that step."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from undercroft.data.identity import world_of
from undercroft.data.opening import list_episodes, prepare_store, require_episode
from undercroft.data.replayer import Setup, replayer_of
from undercroft.data.schema import START_STEP, start_step_of
from undercroft.data.seed_tables import is_seed
from undercroft.data.tape import ACTION_SET, CHECK_STEPS, TapedEpisode
from undercroft.data.tapes import Tapes, find_tapes, replays_of
from undercroft.data.taping import tape_episode
from undercroft.errors import UndercroftError, require
from undercroft.game import Environments, Game
from undercroft.game.parts import extra_names, showing, with_actions
from undercroft.game.registry import one_game, require_fit
from undercroft.system.files import StrPath
from undercroft.system.machine import usable_cores
from undercroft.system.progress import ProgressBar, say
from undercroft.system.workers import WorkerDiedError, run_jobs

_UNNAMED_PLAYER = "recording"


@dataclass(frozen=True)
class Moment:
    """A step of a game whose replay has been checked up to there."""

    episode: int
    """The game's place in its data."""
    task: str
    seed: int
    setup: Setup
    action_set: str | None
    players: list[dict[str, Any]]
    """Who chose the actions so far: each `player`, with its `start_step`."""
    digest: str
    actions: np.ndarray = field(repr=False, compare=False)

    @property
    def step(self) -> int:
        return len(self.actions)

    def too_late(self) -> UndercroftError:
        return UndercroftError(
            f"The game of episode {self.episode} is over before step {self.step:,}, and its recording has only "
            "the closing screens from there. Choose an earlier step."
        )


class RecordedGames:
    """The games of tapes or of a store, by their index alone."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self._tapes = find_tapes(source)
        self._store = source if self._tapes else prepare_store(source)
        self.game, self.episodes = list_episodes(self._store)

    def world(self, number: int) -> tuple[str, int] | None:
        """Its task and seed, if both are known."""
        episode = self.episodes[number]
        if isinstance(episode, TapedEpisode):
            return episode.task, episode.seed
        task, seed = self.game.episode_task(episode.metadata), episode.metadata.get("seed")
        return (task, seed) if task and is_seed(seed) else None

    def moment_job(self, number: int, step: int) -> Callable[[], Moment]:
        """It can run in a worker."""
        if self._tapes:
            return partial(_of_tape, self._tapes.keeping([self._tapes.tape.episodes[number]]), number, step)
        return partial(_of_store, self.game, self._store, self._source, number, step)


def _of_tape(tapes: Tapes, number: int, step: int) -> Moment:
    (episode,) = tapes.tape.episodes
    (replay,) = replays_of(tapes.keeping([episode.cut(step + CHECK_STEPS)]))
    replay.verify()
    return _moment(replay.game, episode, number, step)


def _of_store(game: Game, store: Path, source: Path, number: int, step: int) -> Moment:
    episode = tape_episode(game, store, number, game.fields)
    if isinstance(episode, str):
        raise UndercroftError(f"Episode {number} of {source} cannot be replayed: {episode}.")
    return _moment(game, episode, number, step)


def _moment(game: Game, episode: TapedEpisode, number: int, step: int) -> Moment:
    actions = episode.actions()[:step].astype(np.uint16)
    metadata = episode.metadata
    earlier = metadata["earlier_players"] if isinstance(metadata.get("earlier_players"), list) else []
    last = {"player": metadata.get("player", _UNNAMED_PLAYER), START_STEP: start_step_of(metadata)}
    return Moment(
        episode=number,
        task=episode.task,
        seed=episode.seed,
        setup=replayer_of(game).live_setup(episode.setup),
        action_set=episode.setup.get(ACTION_SET),
        players=[one for one in (*earlier, last) if isinstance(one, dict) and start_step_of(one) < step],
        digest=hashlib.sha256(f"{episode.task}/{episode.seed}".encode() + actions.tobytes()).hexdigest()[:16],
        actions=actions,
    )


class Starts:
    """One moment of each game of `source` that can give one. A negative `step` counts from the game's end."""

    def __init__(
        self, source: Path, step: int, game: Game, tasks: Sequence[str], barred: Collection[str] = ()
    ) -> None:
        self._source = source
        self._step = step
        self._game = game
        self._games = games = RecordedGames(source)
        require_fit(games.game, game, source)
        one_game([games.game, game], "A replay")
        replayer_of(game)  # it raises for a game that its seed does not fix
        worlds = {number: games.world(number) for number in range(len(games.episodes))}
        numbers = list(worlds)
        conditions: dict[str, Callable[[int], object]] = {
            "a seed, which `record` keeps and `data import --seeds` adds": worlds.get,
            f"one of the tasks {', '.join(tasks)}": lambda n: not tasks or self.world(n)[0] in tasks,
            f"more than {step:,} steps": lambda n: games.episodes[n].steps > step,
            "a world that is not held out": lambda n: world_of(*self.world(n)) not in barred,
        }
        for needed, holds in conditions.items():
            kept = [number for number in numbers if holds(number)]
            require(bool(kept), f"No game of {source} can be started from. A game needs {needed}.")
            if len(kept) < len(numbers):
                say(
                    f"Leaving out {len(numbers) - len(kept):,} of the games of {source}. A start needs {needed}."
                )
            numbers = kept
        self.numbers = numbers

    def world(self, number: int) -> tuple[str, int]:
        world = self._games.world(number)
        assert world is not None
        return world

    @property
    def identity(self) -> str:
        """Two files can have one name."""
        games = [self._games.episodes[number] for number in self.numbers]
        contents = [one.checks.hex() if isinstance(one, TapedEpisode) else one.digest for one in games]
        return hashlib.sha256(repr(sorted(contents)).encode()).hexdigest()[:8]

    def moments(self, places: slice = slice(None)) -> list[Moment]:
        """A game that is shorter than a negative `step` starts at its beginning."""
        jobs = []
        for number in self.numbers[places]:
            steps = self._games.episodes[number].steps
            jobs.append(
                self._games.moment_job(number, self._step if self._step >= 0 else max(0, steps + self._step))
            )
        found: dict[int, Moment] = {}
        with ProgressBar("Checking the starts", len(jobs)) as bar:
            for place, moment in run_jobs(jobs, usable_cores()):
                if isinstance(moment, WorkerDiedError):
                    raise UndercroftError(f"The replay of a game of {self._source} crashed ({moment}).")
                require(
                    moment.action_set == Environments.of(self._game).action_set,
                    f"{self._source} was played with another action_set than this policy has.",
                )
                found[place] = moment
                bar.update(len(found))
        return [found[place] for place in range(len(jobs))]


def restore(
    data: StrPath, *, episode: int = 0, step: int = 0
) -> tuple[Any, dict[str, np.ndarray], dict[str, Any]]:
    """A live game at a step of a recorded one. Returns `env, observation, info`; close the `env` when you are done.

    Stepping it with the recorded action gives the recorded next observation. It shows every observation that the
    game can record, so any policy can play on in it.

    Args:
        data: A tape, `builtin`, or a store whose games have their seeds.
        episode: Which game, from 0.
        step: How many of its actions have been taken. A negative number counts from the end.
    """
    games = RecordedGames(Path(data))
    require_episode(Path(data), episode, len(games.episodes))
    steps = games.episodes[episode].steps
    require(
        -steps <= step < steps, f"Episode {episode} of {data} has the steps 0 to {steps - 1:,}, not {step:,}."
    )
    moment = games.moment_job(episode, step % steps)()
    game = with_actions(showing(games.game, extra_names(games.game)), moment.action_set)
    replayer = replayer_of(game)
    env = replayer.make_env(moment.task, moment.setup, None)
    observation, info = env.reset(seed=moment.seed, options=replayer.reset_options(moment.setup))
    for action in as_played(moment.actions):
        observation, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            env.close()
            raise moment.too_late()
    return env, observation, info


def as_played(actions: np.ndarray) -> Sequence[Any]:
    """Each as an environment takes it: an integer, or a vector of them."""
    return actions.tolist() if actions.ndim == 1 else list(actions.astype(np.int64))
