"""Recorded games as a source of trajectories."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from undercroft.data.dataset import require_actions
from undercroft.data.replay_buffer import ReplayBuffer
from undercroft.data.schema import EPISODE, STEP
from undercroft.data.sequential import LocatingBuffer
from undercroft.data.single_steps import ClipSampler, UniformSampler
from undercroft.data.trajectory import Source, Trajectory
from undercroft.errors import require
from undercroft.game import Environments
from undercroft.game.registry import load_game
from undercroft.runs.agent import Agent
from undercroft.training.data import TrainingData, fields_asked_for

Sampler = LocatingBuffer | ClipSampler | UniformSampler | ReplayBuffer

_HELD_OUT_JUMP_CHANCE = 1 / 64


class StoreSource(Source):
    """With `measuring` no step is favoured, and rows walk through the games, since a buffer would take long to fill."""

    def __init__(self, data: TrainingData, seed: int, *, measuring: bool) -> None:
        agent, dataset = data.agent, data.dataset
        encoder, needs = agent.network.encoder, agent.algorithm.needs
        self._data = data
        observed = (
            [field.name for field in encoder.reader.fields] if encoder.reader else agent.game.observations
        )
        self._observations = (*observed, *encoder.extra_inputs)
        self._extras = (*needs.fields, *needs.derived, *data.metadata)
        wanted = (*observed, "actions", "rewards", "dones", *fields_asked_for(agent))
        fields = [name for name in dict.fromkeys(wanted) if name not in data.derived]
        self.sampler = _make_sampler(data, seed, fields, measuring)
        self._starts = np.cumsum([0, *(episode.steps for episode in dataset.episodes)])
        self._terminal = np.array([episode.terminal for episode in dataset.episodes])
        self._replaced = {name: array for name, array in data.as_learned.items() if name in fields}
        self._ticks = ticks_a_step(agent) if needs.next_step else 1
        # These two cannot draw by weight, so the loss is weighed instead, to the same end.
        weighs = not measuring and agent.config.sampler in ("sequential", "replay")
        self._weights = np.concatenate(data.weights) if weighs and data.weights else None

    def __next__(self) -> Trajectory[np.ndarray]:
        batch = self.sampler.sample()
        require_actions(batch["actions"], load_game(self._data.agent.game.name), self._data.dataset.path)
        episodes = batch[EPISODE]
        places = self._starts[episodes] + batch[STEP]
        batch |= {name: array[places] for name, array in (self._data.derived | self._replaced).items()}
        batch |= {name: array[episodes] for name, array in self._data.metadata.items()}
        return Trajectory(
            observations={name: batch[name] for name in self._observations},
            actions=batch["actions"],
            previous_actions=np.full_like(batch["actions"], -1),  # known only once the actions are augmented
            rewards=batch["rewards"],
            is_first=batch["is_first"],
            is_last=batch["dones"],
            is_terminal=self._terminal[episodes] & (places + self._ticks >= self._starts[episodes + 1]),
            weights=np.ones(places.shape, np.float32) if self._weights is None else self._weights[places],
            extras={name: batch[name] for name in self._extras},
        )

    def state_dict(self) -> dict[str, Any]:
        return {"buffer": self.sampler.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.sampler.load_state_dict(state["buffer"])

    def close(self) -> None:
        if isinstance(self.sampler, ReplayBuffer | ClipSampler):
            self.sampler.close()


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
        by_sequence or not next_step,
        f"The sampler {config.sampler} gives no next step. Use sequential or clips.",
    )
    if by_sequence or measuring:
        return LocatingBuffer(
            data.dataset,
            config.batch_size,
            config.seq_len,
            add_next_step=next_step,
            seed=seed,
            start=config.start if by_sequence else "random",
            jump_chance=config.jump_chance if by_sequence else _HELD_OUT_JUMP_CHANCE,
            start_within=config.start_within,
            fields=fields,
        )
    if config.sampler == "uniform":
        return UniformSampler(
            data.dataset, config.batch_size, seed, chances=data.draw_weights(), fields=fields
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
