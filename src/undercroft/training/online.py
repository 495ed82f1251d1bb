"""Putting together the source of a run that plays games of its own."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from undercroft.algorithms import TDConfig
from undercroft.config.settings import OffPolicyConfig
from undercroft.data.moments import Starts
from undercroft.data.replayer import can_be_taped
from undercroft.data.schema import SCORES
from undercroft.data.trajectory import Mixture, Source, SourceWrapper, Trajectory
from undercroft.errors import require
from undercroft.game import Environments, Game, OnlineTraining
from undercroft.game.parts import extra_names, showing, varied
from undercroft.nn.encoder import extras_read_by
from undercroft.play.actor import ActorSpec
from undercroft.play.live_games import LiveGames, PlayingWeights
from undercroft.runs.agent import Agent
from undercroft.training.data import TrainingData
from undercroft.training.learner import Learner
from undercroft.training.on_policy import OnPolicyLearner
from undercroft.training.process_group import ProcessGroup
from undercroft.training.sources import (
    Augmented,
    PreviousActions,
    ScaledRewards,
    learnable,
    recorded_source,
    ticks_a_step,
)

_BUFFER_STREAM = 4


class OnlinePlan:
    """Making one refuses what cannot be played. Nothing starts until its source is first asked."""

    def __init__(self, agent: Agent, games: int, group: ProcessGroup, starts: Starts | None) -> None:
        config, online = agent.config, agent.online
        self._agent = agent
        self._group = group
        self.games = games
        require(
            self.games % group.size == 0,
            f"{self.games} games in play do not divide among {group.size} processes. Change batch_size.",
        )
        _require_live_fields(agent)
        remembers = bool(agent.network.encoder.reader or agent.network.core.state_size)
        whole_steps = Environments.of(agent.game).action_repeat if agent.on_policy else ticks_a_step(agent)
        self._ticks = 1 if remembers else whole_steps
        self._game = _game_to_play(agent, 1 if starts else self._ticks)
        self._tasks = tuple(Environments.of(self._game).tasks_to_play((), agent.spec.tasks))
        self._game.env_protocol(online.online_max_steps, self._tasks)  # it raises if it is not installed
        self._workers = self._count_workers()
        self._starts = starts.moments() if starts else []
        if isinstance(online, OffPolicyConfig):
            lookahead = max(1, agent.algorithm.lookahead)
            self._capacity = max(
                config.buffer_size // self.games, online.rollout_steps + config.seq_len + lookahead
            )

    def live_games(self, weights: PlayingWeights) -> LiveGames:
        agent, online = self._agent, self._agent.online
        spec = ActorSpec(
            game=self._game,
            run=agent.spec,
            code=agent.code,
            tasks=self._tasks,
            games=self.games,
            steps=online.rollout_steps if isinstance(online, OffPolicyConfig) else agent.config.seq_len,
            ticks=self._ticks,
            first_seed=agent.spec.dataset["first_online_seed"],
            max_steps=online.online_max_steps,
            taped=can_be_taped(self._game),
            fields=tuple(agent.algorithm.needs.fields),
            on_policy=agent.on_policy,
            starts=self._starts,
        )
        return LiveGames(spec, weights, self._workers, self._group.rows(self.games), self._group.gathered)

    def source(self, live: LiveGames, data: TrainingData | None, learner: Learner) -> Source:
        if isinstance(learner, OnPolicyLearner):
            return self._on_policy(_ShapedRewards(live, learner.rule.shape), data)
        return self._off_policy(live, data)

    @contextmanager
    def leaving_cores_to_workers(self) -> Iterator[None]:
        """torch's threads wait for each other, so one that has to share a core holds up all of them."""
        before = torch.get_num_threads()
        torch.set_num_threads(max(1, before - self._workers))
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def _on_policy(self, source: Source, data: TrainingData | None) -> Source:
        agent, settings = self._agent, self._agent.algorithm.config
        unclipped = TDConfig(settings.gamma, clip_range=1e30)  # or a death would lose its penalty
        source = ScaledRewards(source, unclipped, replace(agent.config, batch_size=self.games))
        if recorded := self._recorded_rows(data):
            seed = agent.config.train_seed
            stored = recorded_source(recorded, seed)
            source = Mixture(source, Augmented(stored, recorded.agent, seed, changes=True, drops_steps=True))
        return PreviousActions(source, agent)

    def _off_policy(self, live: LiveGames, data: TrainingData | None) -> Source:
        agent, config, online = self._agent, self._agent.config, self._agent.online
        assert isinstance(online, OffPolicyConfig)
        source: Source = FreshBuffer(
            live,
            capacity=self._capacity,
            seq_len=config.seq_len,
            lookahead=agent.algorithm.lookahead,
            replay_ratio=online.replay_ratio,
            jump_chance=config.jump_chance if config.sampler == "sequential" else 1,
            seed=(config.train_seed, _BUFFER_STREAM),
        )
        if recorded := self._recorded_rows(data):
            source = Mixture(source, recorded_source(recorded, config.train_seed))
        source = learnable(source, agent, config.train_seed, rows=self._group.rows(config.batch_size))
        return agent.wrap_source(source, data.action_shares) if data else source

    def _recorded_rows(self, data: TrainingData | None) -> TrainingData | None:
        rows = self._agent.config.batch_size - self.games
        return data.in_batches(batch_size=rows) if data and rows else None

    def _count_workers(self) -> int:
        """For this process. Playing is most of an on-policy run's work, and learning most of another's."""
        limits, games = Environments.of(self._game).play_limits(), self.games // self._group.size
        cores = torch.get_num_threads()
        needed = math.ceil(games / limits.num_envs)
        asked = self._agent.online.online_workers
        require(
            needed <= (asked or (limits.workers if limits.num_envs == 1 else needed)),
            f"{games} games at once need {needed} workers. Lower batch_size, or raise online_workers.",
        )
        usual = min(limits.workers, cores if self._agent.on_policy else cores // 2)
        return min(games, asked or max(needed, usual))


class _ShapedRewards(SourceWrapper):
    def __init__(self, source: Source, shape: Callable[[Trajectory[np.ndarray]], np.ndarray]) -> None:
        super().__init__(source)
        self._shape = shape

    def __next__(self) -> Trajectory[np.ndarray]:
        rollout = next(self.source)
        return replace(rollout, rewards=self._shape(rollout))


def _game_to_play(agent: Agent, observe_every: int) -> Game:
    game = varied(agent.game, observe_every=observe_every)
    if agent.on_policy:
        game = varied(game, play=agent.groups.play)
    offered = extra_names(game)
    asked = (*extras_read_by(agent.network.encoder), *agent.algorithm.needs.fields)
    hidden = OnlineTraining.of(game).critic_observations if agent.on_policy else ()
    return showing(game, (*(name for name in asked if name in offered), *hidden))


def _require_live_fields(agent: Agent) -> None:
    """What depends on how a game ends is not known while it is played."""
    game, needs = agent.game, agent.algorithm.needs
    known = {SCORES, *game.observations, *extra_names(game)}
    asked = (*agent.network.encoder.extra_inputs, *needs.fields, *needs.derived, *needs.metadata)
    lacking = ", ".join(name for name in asked if name not in known)
    require(not lacking, f"A game in play has no {lacking}, so this agent cannot learn from its own play.")


class FreshBuffer(SourceWrapper):
    """A ring for each row of `source`. As many rows walk through those rings, as others do through a store.

    Its position does not hold the steps, so it is empty after a resume.

    Args:
        capacity: The steps that a ring holds.
        replay_ratio: It takes more from the source whenever it has given this many steps for each that it took.
    """

    def __init__(
        self,
        source: Source,
        *,
        capacity: int,
        seq_len: int,
        lookahead: int,
        replay_ratio: float,
        jump_chance: float,
        seed: Sequence[int],
    ) -> None:
        super().__init__(source)
        self._capacity = capacity
        self._seq_len = seq_len
        self._length = seq_len + lookahead
        self._replay_ratio = replay_ratio
        self._jump_chance = jump_chance
        self._seed = seed
        self._rings: Trajectory[np.ndarray] | None = None
        self._made = 0
        # These count the steps of one row.
        self._taken = 0
        self._given = 0

    def __next__(self) -> Trajectory[np.ndarray]:
        self._given += self._seq_len
        while self._taken < self._length or self._given > self._replay_ratio * self._taken:
            self._take(next(self.source))
        assert self._rings is not None
        jumps = self._move_rows()
        places = (self._positions[:, None] + np.arange(self._length)) % self._capacity
        trajectory = self._rings.map(lambda ring: ring[self._walked[:, None], places])
        trajectory.is_first[jumps, 0] = True
        self._positions += self._seq_len
        return replace(trajectory, previous_actions=np.full_like(trajectory.actions, -1))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"drawn": self._made}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._made = int(state["drawn"])

    def _take(self, rollout: Trajectory[np.ndarray]) -> None:
        rows, steps = rollout.is_first.shape
        if self._rings is None:
            self._rings = rollout.map(lambda a: np.zeros((rows, self._capacity, *a.shape[2:]), a.dtype))
            self._walked = np.zeros(rows, np.int64)
            self._positions = np.full(rows, -1)
        # A game that crashed has no last step.
        self._rings.is_last[rollout.is_first[:, 0], (self._taken - 1) % self._capacity] = True
        places = (self._taken + np.arange(steps)) % self._capacity
        for ring, array in zip(self._rings.arrays(), rollout.arrays(), strict=True):
            ring[:, places] = array
        self._taken += steps

    def _move_rows(self) -> np.ndarray:
        """Those that have run off either end of their ring, and others by chance. Returns which."""
        rng = np.random.default_rng([*self._seed, self._made])
        self._made += 1
        oldest, newest = max(0, self._taken - self._capacity), self._taken - self._length
        rows = len(self._positions)
        jumps = (
            (self._positions < oldest) | (self._positions > newest) | (rng.random(rows) < self._jump_chance)
        )
        self._walked[jumps] = rng.integers(rows, size=jumps.sum())
        self._positions[jumps] = rng.integers(oldest, newest + 1, jumps.sum())
        return jumps
