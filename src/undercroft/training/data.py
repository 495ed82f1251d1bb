"""The games that a run learns from, and all that its encoder and its loss ask of them."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from undercroft.data.counts import count_actions
from undercroft.data.dataset import Dataset
from undercroft.data.schema import (
    DERIVED,
    HAS_ACTIONS,
    HAS_REWARDS,
    MIXED_FROM,
    Arrays,
    Derive,
    lacking,
    start_step_of,
)
from undercroft.errors import require, unknown
from undercroft.game import Training
from undercroft.game.parts import extra_names
from undercroft.runs.agent import Agent

METADATA = "metadata/"
"""Before a metadata key, among a trajectory's extras."""


def fields_asked_for(agent: Agent) -> list[str]:
    needs = agent.algorithm.needs
    return list(dict.fromkeys((*agent.network.encoder.extra_inputs, *needs.fields, *needs.derived)))


def stored_fields_asked_for(agent: Agent, dataset: Dataset) -> list[str]:
    """It refuses a name that is neither stored nor derived."""
    own = agent.algorithm.needs.derived
    names = [name for name in fields_asked_for(agent) if name not in own]
    for name in names:
        if name not in dataset.fields and name not in DERIVED:
            replayable = name in extra_names(agent.game)
            require(
                not replayable, f"{dataset.path} has no {name}. Train on a tape, whose replay can give it."
            )
            raise unknown(f"field of {dataset.path}", name, (*dataset.fields, *DERIVED))
    return [name for name in names if name in dataset.fields]


def require_actions_and_rewards(agent: Agent, dataset: Dataset, source: object) -> None:
    """Of a recording that lacks them, the actions are -1 and the rewards 0, which would teach nothing in silence."""
    needs, games = agent.algorithm.needs, len(dataset)
    without_actions = lacking(dataset.episodes, HAS_ACTIONS)
    without_rewards = lacking(dataset.episodes, HAS_REWARDS)
    require(
        not without_actions,
        f"{source} has no keys in {without_actions:,} of its {games:,} games. "
        f"Infer them first: undercroft data label {source} --out LABELLED",
    )
    reads_rewards = {"rewards", "returns_to_go"} & set(fields_asked_for(agent))
    require(
        not (without_rewards and (needs.next_step or needs.best_share < 1 or reads_rewards)),
        f"This algorithm needs rewards, and {source} has none in {without_rewards:,} of its "
        f"{games:,} games, which show no score. Train bc, or keep the others: "
        f"undercroft data subset {source} --where {HAS_REWARDS}=true --out SCORED",
    )


def require_playable_inputs(agent: Agent) -> None:
    """Better now than when the trained agent is first asked to play."""
    game, inputs = agent.game, agent.network.encoder.extra_inputs
    require(not isinstance(inputs, str), "An encoder's extra_inputs is a list of names, not one name.")
    offered = {*game.observations, *extra_names(game)}
    if unshown := [name for name in inputs if name not in offered]:
        offered = set(agent.algorithm.play_inputs(np.zeros(1, np.float32)))
        missing = ", ".join(name for name in unshown if name not in offered)
        require(
            not missing,
            f"The encoder reads {missing}, which no game shows. Give it by the algorithm's `play_inputs`.",
        )


class TrainingData:
    """`dataset` has the fields that the encoder reads, and `stored` is the same games as they were recorded.

    What needs a pass over the games is worked out only when it is asked for.
    """

    def __init__(self, agent: Agent, dataset: Dataset, stored: Dataset | None = None) -> None:
        self.agent = agent
        self.dataset = dataset
        self._stored = dataset if stored is None else stored

    def select(self, indices: Sequence[int]) -> "TrainingData":
        return TrainingData(self.agent, self.dataset.select(indices), self._stored.select(indices))

    def in_batches(self, **settings: Any) -> "TrainingData":
        """The same games, and all that has been worked out of them, under other settings of `DataConfig`."""
        data = copy.copy(self)
        data.agent = copy.copy(self.agent)
        data.agent.config = replace(self.agent.config, **settings)
        return data

    def mixture(self) -> list["TrainingData"]:
        """With `data_weights`: each dataset's games, with its share of the rows, by the largest remainders."""
        weights, rows = np.array(self.agent.config.data_weights), self.agent.config.batch_size
        if len(weights) < 2:
            return []
        due = rows * weights / weights.sum()
        counts = due.astype(int)
        counts[np.argsort(counts - due, kind="stable")[: rows - counts.sum()]] += 1
        require(
            counts.all(), f"With data_weights so uneven, a dataset has none of {rows} rows. Raise batch_size."
        )
        parts = []
        for number, count in enumerate(counts.tolist()):
            places = [n for n, e in enumerate(self._stored.episodes) if e.metadata.get(MIXED_FROM) == number]
            require(
                bool(places),
                f"No game of dataset {number + 1} is left to learn from. Leave out data_weights.",
            )
            parts.append(self.select(places).in_batches(batch_size=count, data_weights=()))
        return parts

    @property
    def input_names(self) -> list[str]:
        """The fields that the encoder is given."""
        encoder = self.agent.network.encoder
        observed = (
            [field.name for field in encoder.reader.fields]
            if encoder.reader
            else self.agent.game.observations
        )
        return [*observed, *encoder.extra_inputs]

    @property
    def epoch_steps(self) -> int:
        """Single steps mix the tasks equally, so their epoch ends when the smallest has had one pass."""
        if self.agent.config.sampler == "sequential":
            return self.dataset.steps - int(self.first_steps.sum())
        return len(self.by_task) * min(self._task_steps)

    @cached_property
    def first_steps(self) -> np.ndarray:
        """For each game, the first step that is learned from. Cloning leaves out another player's actions."""
        if self.agent.algorithm.td_config or self.agent.config.clone_before_start:
            return np.zeros(len(self._stored), np.int64)
        return np.array([min(start_step_of(e.metadata), e.steps) for e in self._stored.episodes], np.int64)

    @cached_property
    def as_learned(self) -> dict[str, np.ndarray]:
        """What the game puts in place of stored fields. Each is for all the steps, game after game."""
        return Training.of(self.agent.game).as_learned(self._stored, self.agent.groups.game)

    @cached_property
    def action_counts(self) -> np.ndarray:
        return count_actions(
            [a[n:] for a, n in zip(self._actions, self.first_steps, strict=True)],
            self.agent.game.action_sizes,
        )

    def observations(self) -> Iterator[Arrays]:
        for index in range(len(self._stored)):
            yield from self._stored.spans(index, self.agent.game.observations)

    def action_shares(self) -> Tensor:
        return self._shares

    @cached_property
    def derived(self) -> dict[str, np.ndarray]:
        """Each for all the steps, game after game."""
        ways = {name: way for name, way in DERIVED.items() if name not in self._stored.fields}
        ways |= self.agent.algorithm.needs.derived
        return {name: self._derive(name, ways[name]) for name in fields_asked_for(self.agent) if name in ways}

    @cached_property
    def metadata(self) -> dict[str, np.ndarray]:
        """A number for each game, or NaN where it has none."""
        columns = {}
        for key in self.agent.algorithm.needs.metadata:
            values = [episode.metadata.get(key, np.nan) for episode in self._stored.episodes]
            require(
                all(isinstance(value, int | float) for value in values),
                f"The metadata {key} is not a number. Turn it into one with a derived field.",
            )
            columns[METADATA + key] = np.array(values, np.float32)
        return columns

    def require_metadata(self) -> None:
        known = {key for episode in self._stored.episodes for key in episode.metadata}
        for key in self.agent.algorithm.needs.metadata:
            if key not in known:
                raise unknown("metadata key", key, known)

    @cached_property
    def chances(self) -> list[np.ndarray]:
        """For each step of each game, the chance that training uses it."""
        game, config = self.agent.game, self.agent.groups.game
        chances = [Training.of(game).step_chances(actions, config) for actions in self._actions]
        chances = [
            c * (np.arange(len(c)) >= n) if n else c for c, n in zip(chances, self.first_steps, strict=True)
        ]
        require(any(map(np.any, chances)), f"No step of {self.dataset.path} is left to learn from.")
        return chances

    def chances_equal_by_task(self) -> list[np.ndarray]:
        chances = list(self.chances)
        for group, steps in zip(self.by_task, self._task_steps, strict=True):
            for number in group:
                chances[number] = chances[number] / steps
        return chances

    @cached_property
    def weights(self) -> list[np.ndarray] | None:
        """For each step of each game, how many times it counts, unless all count once."""
        return self.agent.step_weights(self._actions)

    def draw_weights(self) -> list[np.ndarray]:
        chances = self.chances_equal_by_task()
        if self.weights is None:
            return chances
        return [chance * weight for chance, weight in zip(chances, self.weights, strict=True)]

    def fit_agent(self) -> None:
        require(
            self.dataset.steps > self.first_steps.sum(),
            f"Every game of {self._stored.path} ends at its start step, so there is nothing to clone.",
        )
        if self.weights is not None:
            by_sequence = self.agent.config.sampler == "sequential"
            chances = self.chances if by_sequence else self.chances_equal_by_task()
            self.agent.fit_to_data(self._actions, chances, self.weights)

    @cached_property
    def by_task(self) -> list[list[int]]:
        """The groups of games that single steps come from equally often."""
        if self.agent.config.task_mix == "by_steps":
            return [list(range(len(self.dataset)))]
        groups: dict[str | None, list[int]] = {}
        for number, episode in enumerate(self.dataset.episodes):
            groups.setdefault(self.agent.game.episode_task(episode.metadata), []).append(number)
        return list(groups.values())

    def _derive(self, name: str, derive: Derive) -> np.ndarray:
        parts = []
        for arrays, episode in zip(self._stored, self._stored.episodes, strict=True):
            part = np.asarray(derive(arrays, episode.metadata))
            require(
                part.shape[:1] == (episode.steps,) and part.dtype.kind in "biuf",
                f"The derived field {name} is {part.dtype} {list(part.shape)} for a game of {episode.steps} steps. "
                "It must have numbers for each step.",
            )
            parts.append(part.astype(np.float32) if part.dtype == np.float64 else part)
        return np.concatenate(parts)

    @cached_property
    def _task_steps(self) -> list[int]:
        return [self.dataset.select(group).steps for group in self.by_task]

    @cached_property
    def _actions(self) -> list[np.ndarray]:
        if "actions" not in self.as_learned:
            return [episode["actions"] for episode in self.dataset]
        ends = np.cumsum([episode.steps for episode in self.dataset.episodes])
        return np.split(self.as_learned["actions"], ends[:-1])

    @cached_property
    def _shares(self) -> Tensor:
        counts = self.action_counts
        return torch.from_numpy(counts * len(self.agent.game.action_sizes) / counts.sum()).float()
