"""What a store says about its episodes and their chunks, and the fields that follow from a whole game."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from undercroft.game import Field

Arrays = dict[str, np.ndarray]

SCORES = "scores"
"""A game may have an extra field of this name: the score before each step, which is in `info`."""
EPISODE, STEP = "/episode", "/step"
"""The keys under which a sampler says where each step lies in its dataset."""

START_STEP = "start_step"
"""In the metadata of a game that its `player` took over. The actions before it are those of `earlier_players`."""
MIXED_FROM = "mixed_from"
"""In the metadata of a game of several datasets that are trained on together: the place of its own among them."""
HAS_ACTIONS, HAS_REWARDS = "has_actions", "has_rewards"
"""False in the metadata of a game whose recording lacked them. Its actions are then all -1, or its rewards 0."""
LABELLED_BY = "labelled_by"
"""In the metadata of a game whose actions a model inferred."""


def start_step_of(metadata: Mapping[str, Any]) -> int:
    step = metadata.get(START_STEP)
    return step if type(step) is int and step > 0 else 0


def lacking(episodes: Iterable[Any], key: str) -> int:
    """How many of them have `HAS_ACTIONS`, or `HAS_REWARDS`, false."""
    return sum(episode.metadata.get(key) is False for episode in episodes)


def sections(fields: Iterable[Field]) -> dict[str, list[Field]]:
    grouped: dict[str, list[Field]] = {}
    for field in fields:
        grouped.setdefault(field.section or field.name, []).append(field)
    return grouped


class Chunk(NamedTuple):
    offset: int
    size: int
    steps: int
    crc32: int


@dataclass(frozen=True)
class Episode:
    """One game in a store."""

    steps: int
    terminal: bool
    """True if the game really ended; false if it, or its recording, was truncated."""
    end: str
    """How it ended, in the game's own words, or `cut`."""
    metadata: dict[str, Any]
    digest: str
    """SHA-256 of its sections as their codecs pack them, before zstd."""
    chunks: tuple[Chunk, ...]
    final: Chunk | None = None
    """The observation after the last action, where the source had one."""

    @property
    def chunk_starts(self) -> list[int]:
        """The step at which each chunk begins, and then the number of steps."""
        return list(itertools.accumulate((chunk.steps for chunk in self.chunks), initial=0))

    @property
    def all_chunks(self) -> tuple[Chunk, ...]:
        return self.chunks if self.final is None else (*self.chunks, self.final)


def numbers_in(metadata: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, float]:
    """For each name, the value of its key, if that is a finite number. A recording's metadata can hold anything."""
    found = {name: metadata.get(key) for name, key in keys.items()}
    return {name: v for name, v in found.items() if isinstance(v, int | float) and abs(v) < 2**63}


Derive = Callable[[Mapping[str, np.ndarray], Mapping[str, Any]], np.ndarray]
"""From a game's stored fields and its metadata, to an array `[steps, ...]`."""


def returns_to_go(episode: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> np.ndarray:
    """The sum of this step's reward and all later ones, undiscounted."""
    return episode["rewards"][::-1].cumsum(dtype=np.float64)[::-1].astype(np.float32)


def steps_taken(episode: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> np.ndarray:
    return np.arange(len(episode["rewards"]), dtype=np.int32)


def steps_to_go(episode: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> np.ndarray:
    """0 at the last step."""
    return steps_taken(episode, metadata)[::-1]


def dataset(episode: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> np.ndarray:
    """The place of the game's dataset in `--data`, from 0."""
    return np.full(len(episode["rewards"]), metadata.get(MIXED_FROM, 0), np.int64)


DERIVED: dict[str, Derive] = {
    derive.__name__: derive for derive in (returns_to_go, steps_taken, steps_to_go, dataset)
}
