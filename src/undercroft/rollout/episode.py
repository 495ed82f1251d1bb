"""One game in play, from its reset to its record."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from undercroft.data.schema import SCORES, Field
from undercroft.data.tape import TapedEpisode
from undercroft.data.tape_checks import ACTION_SET, OBSERVE_EVERY
from undercroft.game import Game
from undercroft.rollout.policies import VectorPolicy
from undercroft.rollout.recorder import Ending, StoreRecorder, TapeRecorder
from undercroft.sources.causes import cause_of


@dataclass(frozen=True)
class RolloutSpec:
    """All that a worker needs to play."""

    game: Game
    make_policy: Callable[[], VectorPolicy]
    slots: int
    max_steps: int | None = None
    taped: bool = False
    store_folder: Path | None = None
    """Where each game is written as a store of its own, with `store_fields`."""
    store_fields: tuple[Field, ...] = ()


class Assignment(NamedTuple):
    number: int
    task: str
    seed: int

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
        self._env = env
        _, task, seed = assignment
        self.observation, self.info = env.reset(seed=seed)
        self._actions: list[Any] = []
        self.steps = 0
        self.reward_sum = 0.0
        self._idle_steps = 0
        self.terminated = False
        self.tape = self._store = None
        if spec.taped:
            setup = spec.game.replayer().setup(task, seed, spec.max_steps)
            if spec.game.observe_every > 1:
                setup |= {OBSERVE_EVERY: spec.game.observe_every}
            if spec.game.action_set:
                setup |= {ACTION_SET: spec.game.action_set}
            self.tape = TapeRecorder(spec.game, task, seed, setup)
        if spec.store_folder:
            self._store = StoreRecorder(spec.game, spec.store_fields, assignment.store_in(spec.store_folder))
        self._is_recorded = bool(self.tape or self._store)

    def step(self, action: Any) -> bool:
        """Returns whether the game is over."""
        before, score = self.observation, self.info["score"]
        clock = self._game.clock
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
                self.tape.append(step | {"actions": action} if self._game.action_set else step)
        return self.terminated or truncated

    def standing(self) -> dict[str, Any]:
        measures = {name: self.info[name] for name in ("score", *self._game.metrics)}
        measures |= {"milestones": self.info["milestones"]} if self._game.milestones else {}
        _, task, seed = self.assignment
        return {"task": task, "seed": seed, **measures, "steps": self.steps}

    def finish(self, reason_to_cut: str | None = None) -> Finished:
        number, task, seed = self.assignment
        reason = {} if reason_to_cut is None else {"reason": reason_to_cut}
        result = self.standing() | {"end": "cut" if reason else self.info["end"]} | reason
        result |= self._final_results(result)
        if not (self._is_recorded and self._actions):
            return Finished(number, result)
        metadata = {"gameid": number + 1, "seed": seed} | self._game.episode_metadata(task, result) | reason
        ending = Ending(metadata, result["end"], bool(self.terminated), self.observation)
        if self._store:
            self._store.finish(ending)
        return Finished(number, result, self.tape.finish(ending) if self.tape else None)

    def _final_results(self, result: dict[str, Any]) -> dict[str, Any]:
        final = self._game.final_results(self._env, result)
        final["cause"] = cause_of(result | final)
        if self._game.clock:
            final["idle_steps"] = self._idle_steps
        if behaviour := self._game.count_behaviour(np.array(self._actions, np.int64)):
            final["behaviour"] = behaviour
        return final
