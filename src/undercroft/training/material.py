"""The games that a run learns from, and the sampler that its settings ask for."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from undercroft.algorithms import TDConfig
from undercroft.data.action_counts import count_actions
from undercroft.data.dataset import Dataset
from undercroft.data.replay_buffer import ReplayBuffer
from undercroft.data.schema import Arrays
from undercroft.data.sequential import SequentialBuffer
from undercroft.data.uniform import UniformSampler
from undercroft.errors import require
from undercroft.runs.agent import Agent

_HELD_OUT_JUMP_CHANCE = 1 / 64


class Sampler(Protocol):
    def sample(self) -> Arrays: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


class Material:
    """What needs a pass over the actions is worked out only when it is asked for."""

    def __init__(self, agent: Agent, dataset: Dataset) -> None:
        self.agent, self.dataset = agent, dataset

    @property
    def epoch_steps(self) -> int:
        """Single steps mix the tasks equally, so their epoch ends when the smallest has had one pass."""
        if self.agent.config.sampler == "sequential":
            return self.dataset.steps
        return len(self._by_task) * min(self._task_steps)

    @cached_property
    def action_counts(self) -> np.ndarray:
        return count_actions(self._actions, self.agent.game.action_sizes)

    def action_shares(self) -> Tensor:
        return self._shares

    def sampler(self, seed: int, fields: Sequence[str], *, measuring: bool) -> Sampler:
        """Measuring walks through the games, since a buffer would take long to fill."""
        config, dataset = self.agent.config, self.dataset
        by_sequence, is_td = config.sampler == "sequential", isinstance(self.agent.algorithm.config, TDConfig)
        require(
            by_sequence or not is_td,
            f"The sampler {config.sampler} gives no next step. Use bc, or sequential.",
        )
        if by_sequence or measuring:
            return SequentialBuffer(
                dataset,
                config.batch_size,
                config.seq_len,
                add_next_step=is_td,
                seed=seed,
                start=config.start if by_sequence else "random",
                jump_chance=config.jump_chance if by_sequence else _HELD_OUT_JUMP_CHANCE,
                start_within=config.start_within,
                fields=fields,
            )
        if config.sampler == "uniform":
            return UniformSampler(
                dataset, config.batch_size, seed, chances=self._balanced_chances(), fields=fields
            )
        return ReplayBuffer(
            dataset,
            config.batch_size,
            seed,
            capacity=config.buffer_size,
            groups=self._by_task,
            readers=config.buffer_readers,
            chances=self._chances,
            fields=fields,
        )

    def _balanced_chances(self) -> list[np.ndarray]:
        chances = list(self._chances)
        for group, steps in zip(self._by_task, self._task_steps, strict=True):
            for number in group:
                chances[number] = chances[number] / steps
        return chances

    @cached_property
    def _task_steps(self) -> list[int]:
        return [self.dataset.select(group).steps for group in self._by_task]

    @cached_property
    def _actions(self) -> list[np.ndarray]:
        return [episode["actions"] for episode in self.dataset]

    @cached_property
    def _chances(self) -> list[np.ndarray]:
        chances = [self.agent.game.step_chances(actions, self.agent.game_config) for actions in self._actions]
        require(any(map(np.any, chances)), f"No step of {self.dataset.path} is left to learn from.")
        return chances

    @cached_property
    def _shares(self) -> Tensor:
        counts = self.action_counts
        return torch.from_numpy(counts * len(self.agent.game.action_sizes) / counts.sum()).float()

    @cached_property
    def _by_task(self) -> list[list[int]]:
        groups: dict[str | None, list[int]] = {}
        for number, episode in enumerate(self.dataset.episodes):
            groups.setdefault(self.agent.game.episode_task(episode.metadata), []).append(number)
        return list(groups.values())
