"""The one place where games are stepped, for `eval`, `record`, `watch` and online training."""

from array import array
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from undercroft.data.counts import cause_of
from undercroft.data.moments import Moment, as_played
from undercroft.data.replayer import Setup, checked_fields, replayer_of
from undercroft.data.schema import SCORES, START_STEP
from undercroft.data.tape import ACTION_SET, OBSERVE_EVERY, Checksums, TapedEpisode
from undercroft.data.writer import EpisodeEncoder, write_draft_store
from undercroft.game import Environments, Field, Game, GameInterruptedError, Outcomes
from undercroft.play.players import Decision, Player
from undercroft.play.pool import NO_GAME, Heartbeat

_FOLLOWED_STEPS = 256


@dataclass(frozen=True)
class RolloutSpec:
    """All that a worker needs to play."""

    game: Game
    make_player: Callable[[], Player]
    num_envs: int
    max_steps: int | None = None
    taped: bool = False
    store_folder: Path | None = None
    """Where each game is written as a store of its own, with `store_fields`."""
    store_fields: tuple[Field, ...] = ()
    player_name: str = ""

    def step_limit(self, start: Moment | None) -> int | None:
        """`max_steps` counts from the start."""
        return self.max_steps and self.max_steps + (start.step if start else 0)


class Assignment(NamedTuple):
    number: int
    task: str
    seed: int
    start: Moment | None = None
    """Where the player takes over, if not at the beginning."""
    repeat: int = 0
    """Games that differ only in this have other samples."""

    def player_rng(self) -> np.random.Generator:
        own = [self.repeat, self.start.step if self.start else 0]
        return np.random.default_rng([self.seed, 1, *(own if any(own) else ())])

    def store_in(self, folder: Path) -> Path:
        return folder / f"{self.number}.store"


class Finished(NamedTuple):
    number: int
    result: dict[str, Any]
    tape: TapedEpisode | None = None


class LiveEpisode:
    def __init__(self, spec: RolloutSpec, env: Any, assignment: Assignment) -> None:
        self.assignment = assignment
        self._game = spec.game
        self._outcomes = Outcomes.of(spec.game)
        self._action_set = Environments.of(spec.game).action_set
        self._env = env
        self._player_name = spec.player_name
        task, seed, start = assignment.task, assignment.seed, assignment.start
        options = {"options": replayer_of(spec.game).reset_options(start.setup)} if start else {}
        self.observation, self.info = env.reset(seed=seed, **options)
        self.start_step = start.step if start else 0
        self.start_score = 0
        self._actions: list[Any] = []
        self.steps = 0
        self.reward_sum = 0.0
        self._idle_steps = 0
        self.terminated = False
        self.tape = self._store = None
        if spec.taped:
            setup = replayer_of(spec.game).setup(task, seed, spec.step_limit(start))
            setup |= start.setup if start else {}
            if (every := Environments.of(spec.game).observe_every) > 1:
                setup |= {OBSERVE_EVERY: every}
            if self._action_set:
                setup |= {ACTION_SET: self._action_set}
            self.tape = TapeRecorder(spec.game, task, seed, setup)
        if spec.store_folder:
            self._store = StoreRecorder(spec.game, spec.store_fields, assignment.store_in(spec.store_folder))
        self._is_recorded = bool(self.tape or self._store)

    def step(self, action: Any) -> bool:
        """Returns whether the game is over."""
        before, score = self.observation, self.info["score"]
        clock = self._outcomes.clock
        time = clock and self.info[clock]
        self.observation, reward, self.terminated, truncated, self.info = self._env.step(action)
        self._actions.append(action)
        self.steps += 1
        self.reward_sum += reward
        if clock and self.info[clock] == time:
            self._idle_steps += 1
        if self._is_recorded:
            step = {**before, "actions": action, "rewards": reward, "dones": False, SCORES: score}
            step.update(self.info.get("recorded", ()))
            if self._store:
                self._store.append(step)
            if self.tape:  # a store has the usual form of the actions, from which the game may not follow
                self.tape.append(step | {"actions": action} if self._action_set else step)
        return self.terminated or truncated

    def standing(self) -> dict[str, Any]:
        measures = {name: self.info[name] for name in ("score", *self._outcomes.metrics)}
        measures |= {"milestones": self.info["milestones"]} if self._outcomes.milestones else {}
        _, task, seed, start, repeat = self.assignment
        if start:
            measures |= {
                "start_episode": start.episode,
                START_STEP: start.step,
                "start_score": self.start_score,
            }
        if start or repeat:
            measures["repeat"] = repeat
        return {"task": task, "seed": seed, **measures, "steps": self.steps}

    def finish(self, truncation_reason: str | None = None) -> Finished:
        number, task, seed, start, _ = self.assignment
        reason = {} if truncation_reason is None else {"reason": truncation_reason}
        result = self.standing() | {"end": "cut" if reason else self.info["end"]} | reason
        result |= self._final_results(result)
        if not (self._is_recorded and self._actions):
            return Finished(number, result)
        metadata = {"gameid": number + 1, "seed": seed} | self._game.episode_metadata(task, result) | reason
        if self._player_name:
            metadata["player"] = self._player_name
        if start:
            metadata |= {START_STEP: start.step, "earlier_players": start.players}
        ending = Ending(metadata, result["end"], bool(self.terminated), self.observation)
        if self._store:
            self._store.finish(ending)
        return Finished(number, result, self.tape.finish(ending) if self.tape else None)

    def _final_results(self, result: dict[str, Any]) -> dict[str, Any]:
        final = self._outcomes.final_results(self._env, result)
        final["cause"] = cause_of(result | final)
        if self._outcomes.clock:
            final["idle_steps"] = self._idle_steps
        if behaviour := self._outcomes.count_behaviour(np.array(self._actions, np.int64)):
            final["behaviour"] = behaviour
        return final


class Ending(NamedTuple):
    metadata: dict[str, Any]
    end: str
    terminal: bool
    observation: Mapping[str, np.ndarray]


class TapeRecorder:
    def __init__(self, game: Game, task: str, seed: int, setup: Setup) -> None:
        self.setup = setup
        self._facts = {"task": task, "seed": seed, "setup": setup}
        self._checksums = Checksums(checked_fields(game), setup.get(OBSERVE_EVERY, 1))
        self._heads = len(game.action_heads)
        self._actions = array("H")

    def append(self, step: Mapping[str, Any]) -> None:
        self._checksums.append(step)
        action = step["actions"]
        self._actions.extend((action,) if type(action) is int else np.asarray(action, int).ravel().tolist())

    def so_far(self) -> tuple[np.ndarray, list[int]]:
        """The actions and the checksums that the tape would have if the game ended here."""
        actions = np.array(self._actions, np.int32)
        return actions.reshape(-1, self._heads) if self._heads > 1 else actions, self._checksums.so_far()

    def finish(self, ending: Ending) -> TapedEpisode:
        facts = {"metadata": ending.metadata, "end": ending.end, "terminal": ending.terminal}
        actions, checksums = self.so_far()
        return TapedEpisode.of(actions, checksums, **self._facts, **facts)


class StoreRecorder:
    def __init__(self, game: Game, fields: tuple[Field, ...], path: Path) -> None:
        self._game = game
        self._fields = fields
        self._path = path
        self._encoder = EpisodeEncoder(fields, path.parent)
        self._held: dict[str, Any] | None = None

    def append(self, step: Mapping[str, Any]) -> None:
        """Each step is held back, as a player that gives up makes it the last after the fact."""
        if self._held is not None:
            self._encoder.append(self._held)
        self._held = {field.name: np.array(step[field.name]) for field in self._fields}

    def finish(self, ending: Ending) -> None:
        assert self._held is not None
        self._encoder.append(self._held | {"dones": True})
        shown = [name for name in (*self._game.observations, *self._held) if name in ending.observation]
        encoded = self._encoder.finish(
            ending.metadata,
            end=ending.end,
            terminal=ending.terminal,
            final_observation={name: ending.observation[name] for name in shown},
        )
        write_draft_store(self._path, self._game, self._fields, encoded)


class Interrupted(NamedTuple):
    """That game was lost, and its slot is free."""

    number: int
    reason: str


class Driver:
    """A player, and a slot for each game in play."""

    def __init__(self, spec: RolloutSpec, heartbeat: Heartbeat | None = None) -> None:
        self._spec = spec
        self._beat = heartbeat.beat if heartbeat else lambda game: None
        self._player = spec.make_player()
        self._envs: dict[int, tuple[object, Any]] = {}
        self.playing: dict[int, LiveEpisode] = {}

    def start(self, assignment: Assignment, slot: int | None = None) -> Interrupted | None:
        """Begin that game; by default, in the first free slot."""
        slot = min(set(range(self._spec.num_envs)) - self.playing.keys()) if slot is None else slot
        env = self._env_for(slot, assignment)
        self._beat(assignment.number)
        try:
            episode = self.playing[slot] = LiveEpisode(self._spec, env, assignment)
        except GameInterruptedError as error:
            return self._give_up(slot, assignment, error)
        self._beat(NO_GAME)
        self._player.begin(slot, assignment.player_rng(), env)
        if assignment.start:
            try:
                if not self.follow(slot, assignment.start.actions):
                    raise assignment.start.too_late()
            except GameInterruptedError as error:
                self._player.end(slot)
                return self._give_up(slot, assignment, error)
            episode.start_score = episode.info["score"]
        return None

    def follow(self, slot: int, actions: np.ndarray) -> bool:
        """Take recorded actions in that game, while its player watches. Returns whether the game is still going."""
        episode = self.playing[slot]
        for first in range(0, len(actions), _FOLLOWED_STEPS):
            self._beat(episode.assignment.number)
            span = actions[first : first + _FOLLOWED_STEPS].astype(np.int64)
            observations = []
            scores = []
            for action in as_played(span):
                observations.append(episode.observation)
                scores.append(episode.info["score"])
                if episode.step(action):
                    return False
            self._player.follow(slot, observations, span, np.array(scores))
        self._beat(NO_GAME)
        return True

    def step(self) -> tuple[Decision, list[Finished | Interrupted]]:
        """One step of every game. Also gives those that have ended."""
        decision = self._player.step(self.playing)
        failures = decision.failures or {}
        ended: list[Finished | Interrupted] = []
        for slot, episode in list(self.playing.items()):
            self._beat(episode.assignment.number)
            try:
                if slot in failures or episode.step(decision.actions[slot]):
                    finished = self.playing.pop(slot).finish(failures.get(slot))
                    ended.append(finished._replace(result=finished.result | self._player.end(slot)))
            except GameInterruptedError as error:
                self._player.end(slot)
                ended.append(self._give_up(slot, episode.assignment, error))
        self._beat(NO_GAME)
        return decision, ended

    def abandon(self, slot: int) -> None:
        self._player.end(slot)
        del self.playing[slot]

    def close(self) -> None:
        for slot in self.playing:
            self._player.end(slot)
        self.playing.clear()
        while self._envs:
            self._envs.popitem()[1][1].close()

    def _env_for(self, slot: int, assignment: Assignment) -> Any:
        task, start = assignment.task, assignment.start
        kind = (task, start)
        if slot in self._envs and self._envs[slot][0] != kind:
            self._envs.pop(slot)[1].close()
        if slot not in self._envs:
            game, limit = self._spec.game, self._spec.step_limit(start)
            env = (
                replayer_of(game).make_env(task, start.setup, limit) if start else game.make_env(task, limit)
            )
            self._envs[slot] = kind, env
        return self._envs[slot][1]

    def _give_up(self, slot: int, assignment: Assignment, error: GameInterruptedError) -> Interrupted:
        self.playing.pop(slot, None)
        self._envs.pop(slot)[1].close()
        return Interrupted(assignment.number, str(error))
