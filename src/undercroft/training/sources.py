"""Recorded games as a source of trajectories, and what is done to those on their way to the learner."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from undercroft.algorithms import TDConfig
from undercroft.config.settings import OptimizerConfig
from undercroft.data.dataset import require_actions
from undercroft.data.replay_buffer import ReplayBuffer
from undercroft.data.schema import EPISODE, STEP
from undercroft.data.sequential import LocatingBuffer, with_further_steps
from undercroft.data.single_steps import ClipSampler, UniformSampler
from undercroft.data.trajectory import Source, SourceWrapper, Trajectory, join_rows
from undercroft.errors import require
from undercroft.game import Environments, Training
from undercroft.game.registry import game_in
from undercroft.nn.encoder import Encoder
from undercroft.runs.agent import Agent
from undercroft.training.data import TrainingData, fields_asked_for

Sampler = LocatingBuffer | ClipSampler | UniformSampler | ReplayBuffer

_HELD_OUT_JUMP_CHANCE = 1 / 64
_CONTEXT_STEPS = 128
"""A recurrent network begins so long before the first step that it learns from."""

_OWN_STREAM = 2
"""Keeps these random numbers apart from the sampler's."""
_SMALLEST_SCALE = 0.01


class StoreSource(Source):
    """With `measuring` no step is favoured, and rows walk through the games, since a buffer would take long to fill."""

    def __init__(self, data: TrainingData, seed: int, *, measuring: bool) -> None:
        agent, dataset = data.agent, data.dataset
        needs = agent.algorithm.needs
        self._data = data
        self._stored_game = game_in(agent.spec)
        self._observations = data.input_names
        self._extras = (*needs.fields, *needs.derived, *data.metadata)
        wanted = (*self._observations, "actions", "rewards", "dones", *fields_asked_for(agent))
        fields = [name for name in dict.fromkeys(wanted) if name not in data.derived]
        self.sampler = _make_sampler(data, seed, fields, measuring)
        self._starts = np.cumsum([0, *(episode.steps for episode in dataset.episodes)])
        self._terminal = np.array([episode.terminal for episode in dataset.episodes])
        self._replaced = {name: array for name, array in data.as_learned.items() if name in fields}
        self._ticks = ticks_a_step(agent) if needs.next_step else 1
        self._further = max(0, agent.algorithm.lookahead - 1)  # a sampler gives one next step
        require(
            not self._further or self._ticks == 1,
            "With this game's repeated actions, n_step needs the sampler sequential.",
        )
        # These two cannot draw by weight, so the loss is weighed instead, to the same end.
        weighs = not measuring and agent.config.sampler in ("sequential", "replay")
        self._weights = np.concatenate(data.weights) if weighs and data.weights else None

    def __next__(self) -> Trajectory[np.ndarray]:
        batch = self.sampler.sample()
        if self._further:
            batch = with_further_steps(batch, self._data.dataset, self._further)
        require_actions(batch["actions"], self._stored_game, self._data.dataset.path)
        episodes = batch[EPISODE]
        places = self._starts[episodes] + batch[STEP]
        batch |= {name: array[places] for name, array in (self._data.derived | self._replaced).items()}
        batch |= {name: array[episodes] for name, array in self._data.metadata.items()}
        weights = (batch[STEP] >= self._data.first_steps[episodes]).astype(np.float32)
        return Trajectory(
            observations={name: batch[name] for name in self._observations},
            actions=batch["actions"],
            previous_actions=np.full_like(batch["actions"], -1),  # known only once the actions are augmented
            rewards=batch["rewards"],
            is_first=batch["is_first"],
            is_last=batch["dones"],
            is_terminal=self._terminal[episodes] & (places + self._ticks >= self._starts[episodes + 1]),
            weights=weights if self._weights is None else weights * self._weights[places],
            extras={name: batch[name] for name in self._extras},
        )

    def state_dict(self) -> dict[str, Any]:
        return {"buffer": self.sampler.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.sampler.load_state_dict(state["buffer"])

    def close(self) -> None:
        if isinstance(self.sampler, ReplayBuffer | ClipSampler):
            self.sampler.close()


class MixedStores(Source):
    """Each dataset has its own rows of every batch."""

    def __init__(self, parts: Sequence[TrainingData], seed: int) -> None:
        self._sources = [
            StoreSource(part, seed + number, measuring=False) for number, part in enumerate(parts)
        ]

    def __next__(self) -> Trajectory[np.ndarray]:
        return join_rows([next(source) for source in self._sources])

    def state_dict(self) -> dict[str, Any]:
        return {"buffer": {"datasets": [source.state_dict() for source in self._sources]}}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for source, position in zip(self._sources, state["buffer"]["datasets"], strict=True):
            source.load_state_dict(position)

    def close(self) -> None:
        for source in self._sources:
            source.close()


def recorded_source(data: TrainingData, seed: int, *, measuring: bool = False) -> Source:
    parts = [] if measuring else data.mixture()
    return MixedStores(parts, seed) if parts else StoreSource(data, seed, measuring=measuring)


def ticks_a_step(agent: Agent) -> int:
    """From a recorded step to the next that a loss sees. A row that walks through a game has every one."""
    return Environments.of(agent.game).action_repeat if agent.config.sampler == "clips" else 1


def _make_sampler(data: TrainingData, seed: int, fields: Sequence[str], measuring: bool) -> Sampler:
    config, next_step = data.agent.config, data.agent.algorithm.needs.next_step
    if config.sampler == "clips" and (next_step or not measuring):
        return ClipSampler(
            data.dataset,
            config.batch_size,
            seed,
            open_clips=config.open_clips,
            weights=[np.ones(e.steps) for e in data.dataset.episodes] if measuring else data.draw_weights(),
            fields=fields,
            next_step=ticks_a_step(data.agent) if next_step else 0,
        )
    by_sequence = config.sampler == "sequential"
    require(
        config.sampler != "replay" or not next_step,
        "The sampler replay gives no next step. Use sequential, clips or uniform.",
    )
    if by_sequence or measuring:
        context = _CONTEXT_STEPS if data.agent.network.core.state_size else int(config.use_prev_action)
        return LocatingBuffer(
            data.dataset,
            config.batch_size,
            config.seq_len,
            add_next_step=next_step,
            seed=seed,
            start=config.start if by_sequence else "random",
            jump_chance=config.jump_chance if by_sequence else _HELD_OUT_JUMP_CHANCE,
            start_within=config.start_within,
            first_steps=(data.first_steps - context).clip(0).tolist(),
            fields=fields,
        )
    if config.sampler == "uniform":
        return UniformSampler(
            data.dataset,
            config.batch_size,
            seed,
            chances=data.draw_weights(),
            fields=fields,
            next_step=next_step,
        )
    return ReplayBuffer(
        data.dataset,
        config.batch_size,
        seed,
        capacity=config.buffer_size,
        groups=data.by_task,
        readers=config.buffer_readers,
        chances=data.chances,
        fields=fields,
    )


def make_source(
    data: TrainingData, seed: int, *, measuring: bool = False, rows: slice = slice(None)
) -> Source:
    """With `measuring`, nothing is augmented."""
    source = learnable(recorded_source(data, seed, measuring=measuring), data.agent, seed, measuring, rows)
    return source if measuring else data.agent.wrap_source(source, data.action_shares)


def learnable(
    source: Source, agent: Agent, seed: int, measuring: bool = False, rows: slice = slice(None)
) -> Source:
    by_sequence = measuring or agent.config.sampler == "sequential"  # the others leave steps out themselves
    source = Augmented(source, agent, seed, changes=not measuring, drops_steps=by_sequence)
    if agent.algorithm.td_config:
        source = ScaledRewards(source, agent.algorithm.td_config, agent.config)
    return NetworkInputs(PreviousActions(source, agent), agent.network.encoder, rows)


class Augmented(SourceWrapper):
    """The game's, or the reader's, random changes. A step that is dropped, or has no action, weighs nothing."""

    def __init__(self, source: Source, agent: Agent, seed: int, *, changes: bool, drops_steps: bool) -> None:
        super().__init__(source)
        self._agent = agent
        self._seed = seed
        augments = getattr(Training.of(agent.game).augment, "__func__", None) is not Training.augment
        self._changes = changes and (augments or agent.network.encoder.reader is not None)
        self._drops_steps = drops_steps
        self._made = 0
        self._restarts = np.zeros((agent.config.batch_size, 1), np.int64)

    def __next__(self) -> Trajectory[np.ndarray]:
        trajectory = next(self.source)
        self._made += 1
        if not (self._changes or self._drops_steps) and trajectory.actions.min() >= 0:
            trajectory.weights[:, self._agent.config.seq_len :] = 0
            return trajectory
        rng = np.random.default_rng([self._seed, _OWN_STREAM, self._made - 1])
        if self._changes:
            trajectory = self._changed(trajectory, rng)
        actions = trajectory.actions[:, : self._agent.config.seq_len].astype(np.int64)
        used = (actions >= 0).reshape(*actions.shape[:2], -1).min(-1)
        if self._drops_steps:
            chances = Training.of(self._agent.game).step_chances(
                actions.reshape(-1, *actions.shape[2:]), self._agent.groups.game
            )
            used &= rng.random(used.shape) < chances.reshape(used.shape)
        weights = np.zeros_like(trajectory.weights)
        weights[:, : used.shape[1]] = used
        return replace(trajectory, weights=weights * trajectory.weights)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"made": self._made, "restarts": self._restarts.tolist()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._made = state["made"]
        self._restarts = np.array(state["restarts"])

    def _changed(
        self, trajectory: Trajectory[np.ndarray], rng: np.random.Generator
    ) -> Trajectory[np.ndarray]:
        batch = trajectory.observations | {"actions": trajectory.actions, "rewards": trajectory.rewards}
        batch |= {
            "is_first": trajectory.is_first,
            "is_terminal": trajectory.is_terminal,
            "dones": trajectory.is_last,
        }
        variants = self._variants(trajectory.is_first)
        if reader := self._agent.network.encoder.reader:
            batch |= reader.augment(batch, variants, rng)
        else:
            batch |= Training.of(self._agent.game).augment(batch, variants, rng, self._agent.groups.game)
        observations = {name: batch[name] for name in trajectory.observations}
        return replace(
            trajectory, observations=observations, actions=batch["actions"], rewards=batch["rewards"]
        )

    def _variants(self, is_first: np.ndarray) -> np.ndarray:
        """A hash of the seed, the row and its restarts, so a step that two batches share has one variant."""
        restarts = self._restarts + is_first.cumsum(1)
        self._restarts = restarts[:, [self._agent.config.seq_len - 1]]
        mixed = (restarts * len(restarts) + np.arange(len(restarts))[:, None]).astype(np.uint64)
        for _ in range(3):
            mixed = (mixed ^ mixed >> 29 ^ self._seed % 2**64) * np.uint64(0x9E3779B97F4A7C15)
        return (mixed >> 33).astype(np.int64)


class PreviousActions(SourceWrapper):
    def __init__(self, source: Source, agent: Agent) -> None:
        super().__init__(source)
        self._seq_len = agent.config.seq_len
        heads = len(agent.game.action_sizes)
        self._last_actions = np.full((agent.config.batch_size, 1, *([heads] if heads > 1 else [])), -1)

    def __next__(self) -> Trajectory[np.ndarray]:
        trajectory = next(self.source)
        actions = trajectory.actions.astype(np.int64)
        previous = np.concatenate((self._last_actions, actions[:, :-1]), axis=1)
        previous[trajectory.is_first] = -1
        self._last_actions = actions[:, [self._seq_len - 1]]
        return replace(trajectory, actions=actions, previous_actions=previous)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"last_actions": self._last_actions.tolist()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._last_actions = np.array(state["last_actions"])


class NetworkInputs(SourceWrapper):
    """This process's `rows`, with weights that give the mean over the whole batch.

    Every process of a group draws the whole batch. So they share one position and one set of reward statistics
    with nothing to send, and a run can resume with another number of processes.
    """

    def __init__(self, source: Source, encoder: Encoder, rows: slice) -> None:
        super().__init__(source)
        self._encoder = encoder
        self._rows = rows

    def __next__(self) -> Trajectory[Tensor]:
        whole = next(self.source)
        return as_tensors(whole, self._encoder, self._rows, max(1, float(whole.weights.sum())))


def as_tensors(
    whole: Trajectory[np.ndarray], encoder: Encoder, rows: slice, total_weight: float = 1
) -> Trajectory[Tensor]:
    """Those rows, with the observations prepared by the encoder."""
    ours = whole if len(whole.weights[rows]) == len(whole.weights) else whole[rows]
    # The processes' gradients are averaged, which makes up for each having only a share of the weight.
    share = total_weight * len(ours.weights) / len(whole.weights)
    by_step = {name: array.reshape(-1, *array.shape[2:]) for name, array in ours.observations.items()}
    ours = replace(ours, observations=encoder.prepare(by_step), weights=ours.weights / np.float32(share))
    return ours.map(lambda array: torch.from_numpy(np.ascontiguousarray(array)))


class ScaledRewards(SourceWrapper):
    """Divides rewards by the root of the cumulative mean of G squared, G being a row's discounted sum.

    That is Katakomba's normalisation.
    """

    def __init__(self, source: Source, config: TDConfig, data: OptimizerConfig) -> None:
        super().__init__(source)
        self._config = config
        self._seq_len = data.seq_len
        self._sums = np.zeros(data.batch_size)
        self._squares = 0.0
        self._count = 0

    def __next__(self) -> Trajectory[np.ndarray]:
        trajectory = next(self.source)
        config, rewards = self._config, trajectory.rewards  # [batch, time]
        for step in range(self._seq_len):  # a next step is counted in the batch that begins with it
            self._sums = (
                np.where(trajectory.is_first[:, step], 0, config.gamma * self._sums) + rewards[:, step]
            )
            self._squares += float(self._sums @ self._sums)
        self._count += len(rewards) * self._seq_len
        scale = max(_SMALLEST_SCALE, (self._squares / self._count) ** 0.5) if config.normalize_rewards else 1
        scaled = (rewards / scale).clip(-config.clip_range, config.clip_range)
        return replace(trajectory, rewards=scaled.astype(np.float32))

    def state_dict(self) -> dict[str, Any]:
        statistics = {"sums": self._sums.tolist(), "squares": self._squares, "count": self._count}
        return super().state_dict() | {"rewards": statistics}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._sums = np.array(state["rewards"]["sums"])
        self._squares = state["rewards"]["squares"]
        self._count = state["rewards"]["count"]
