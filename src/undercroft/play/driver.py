"""The one place where games are stepped, for `eval`, `record`, `watch` and online training."""

from typing import Any, NamedTuple

import numpy as np

from undercroft.game import GameInterruptedError
from undercroft.play.episode import Assignment, Finished, LiveEpisode, RolloutSpec
from undercroft.play.players import Decision
from undercroft.play.pool import NO_GAME, Heartbeat


class Interrupted(NamedTuple):
    """That game was lost, and its slot is free."""

    number: int
    reason: str


def player_rng(game_seed: int) -> np.random.Generator:
    return np.random.default_rng([game_seed, 1])


class Driver:
    """A player, and a slot for each game in play."""

    def __init__(self, spec: RolloutSpec, heartbeat: Heartbeat | None = None) -> None:
        self._spec = spec
        self._beat = heartbeat.beat if heartbeat else lambda game: None
        self._player = spec.make_player()
        self._envs: dict[int, tuple[str, Any]] = {}
        self.playing: dict[int, LiveEpisode] = {}

    def start(self, assignment: Assignment, slot: int | None = None) -> Interrupted | None:
        """Begin that game; by default, in the first free slot."""
        slot = min(set(range(self._spec.num_envs)) - self.playing.keys()) if slot is None else slot
        env = self._env_for(slot, assignment.task)
        self._beat(assignment.number)
        try:
            self.playing[slot] = LiveEpisode(self._spec, env, assignment)
        except GameInterruptedError as error:
            return self._give_up(slot, assignment, error)
        self._beat(NO_GAME)
        self._player.begin(slot, player_rng(assignment.seed), env)
        return None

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

    def _env_for(self, slot: int, task: str) -> Any:
        if slot in self._envs and self._envs[slot][0] != task:
            self._envs.pop(slot)[1].close()
        if slot not in self._envs:
            self._envs[slot] = task, self._spec.game.make_env(task, self._spec.max_steps)
        return self._envs[slot][1]

    def _give_up(self, slot: int, assignment: Assignment, error: GameInterruptedError) -> Interrupted:
        self.playing.pop(slot, None)
        self._envs.pop(slot)[1].close()
        return Interrupted(assignment.number, str(error))
