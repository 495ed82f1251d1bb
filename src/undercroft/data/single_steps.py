"""Batches of single steps: from a few decoded clips, for data that is costly to decode, or from all of it."""

import itertools
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from undercroft.data.dataset import Dataset
from undercroft.data.replay_buffer import Span
from undercroft.data.schema import EPISODE, STEP, Arrays
from undercroft.errors import require
from undercroft.system.machine import available_memory, usable_cores
from undercroft.system.progress import format_bytes

CLIP_STEPS = 256
_MAX_THREADS = 8
_CLIPS_AHEAD = 2 * _MAX_THREADS
_CHOOSING, _DRAWING = 0, 1


class ClipSampler:
    """A clip is chosen from all of the data by the sum of its steps' `weights`, and a step within it by its own.

    So over time a step is drawn in proportion to its weight. The oldest open clip gives way to a new one whenever
    a clip's worth of steps has been drawn. What is open follows from the seed and the number of batches.

    Args:
        next_step: If not 0, each row also has the step that is so many later, and the rewards up to that one.
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        seed: int,
        *,
        open_clips: int,
        weights: Sequence[np.ndarray],
        fields: Sequence[str],
        next_step: int = 0,
    ) -> None:
        self._dataset = dataset
        self._names = dataset._ready_fields(fields)
        self._batch_size = batch_size
        self._seed = seed
        self._weights = weights
        self._next_step = next_step
        self._clips = _cut_into_clips(dataset)
        self._totals = np.cumsum([weights[e][start:stop].sum(dtype=float) for e, start, stop in self._clips])
        self._draws_a_clip = dataset.steps // len(self._clips)
        self._slots = min(open_clips, len(self._clips))
        self._make_room(max(clip.stop - clip.start for clip in self._clips))
        self._threads: ThreadPoolExecutor | None = None
        self._decoding: deque[tuple[Span, Future[Arrays]]] = deque()
        self._batches = self._opened = 0

    def sample(self) -> Arrays:
        """Arrays of shape `[batch, 1, ...]`, or `[batch, 2, ...]` with a next step."""
        self._open_clips_from(self._batches * self._batch_size // self._draws_a_clip)
        rng = np.random.default_rng([self._seed, _DRAWING, self._batches])
        self._batches += 1
        slots = rng.integers(self._slots, size=self._batch_size)
        places = (self._cumulative[slots] <= rng.random((self._batch_size, 1))).sum(-1, keepdims=True)
        slots = slots[:, None]
        last = self._lengths[slots] - 1
        if self._next_step:
            places = np.minimum(places + np.array([0, self._next_step]), last)
        batch = {name: array[slots, places] for name, array in self._arrays.items()}
        if self._next_step:
            ticks = places[:, :1] + np.arange(self._next_step)
            within, ticks = ticks <= last, np.minimum(ticks, last)
            batch["rewards"][:, 0] = (self._arrays["rewards"][slots, ticks] * within).sum(-1)
            batch["dones"][:, 0] = self._arrays["dones"][slots, ticks].any(-1)
        return batch | {
            EPISODE: np.broadcast_to(self._episodes[slots], places.shape),
            STEP: self._starts[slots] + places,
            "is_first": np.tile(np.arange(places.shape[1]) == 0, (self._batch_size, 1)),
        }

    def state_dict(self) -> dict[str, Any]:
        return {"batches": self._batches}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The clips are decoded again when the next batch is asked for."""
        self.close()
        self._batches = state["batches"]

    def close(self) -> None:
        if self._threads is not None:
            self._threads.shutdown(cancel_futures=True)
        self._threads = None
        self._decoding.clear()

    def _make_room(self, longest: int) -> None:
        fields = [self._dataset.fields[name] for name in self._names]
        shape = (self._slots, longest + self._next_step)
        needed, free = shape[0] * shape[1] * sum(field.step_bytes for field in fields), available_memory()
        require(
            needed <= free,
            f"{self._slots:,} open clips need {format_bytes(needed)}, and {format_bytes(free)} of memory is free. "
            "Lower open_clips.",
        )
        self._arrays = {field.name: np.empty((*shape, *field.shape), field.dtype) for field in fields}
        self._cumulative = np.ones((self._slots, longest))
        self._episodes, self._starts, self._lengths = np.zeros((3, self._slots), np.int64)

    def _open_clips_from(self, first: int) -> None:
        if self._threads is None:
            self._threads = ThreadPoolExecutor(min(usable_cores(), _MAX_THREADS), "decode")
            self._opened = first
        while self._opened < first + self._slots:
            while len(self._decoding) < _CLIPS_AHEAD:
                clip = self._choose(self._opened + len(self._decoding))
                steps = (clip.episode, clip.start, clip.stop + self._next_step)
                self._decoding.append((clip, self._threads.submit(self._dataset.read, *steps, self._names)))
            clip, decoding = self._decoding.popleft()
            self._put(self._opened % self._slots, clip, decoding.result())
            self._opened += 1

    def _choose(self, number: int) -> Span:
        draw = np.random.default_rng([self._seed, _CHOOSING, number]).random()
        return self._clips[np.searchsorted(self._totals, draw * self._totals[-1], side="right")]

    def _put(self, slot: int, clip: Span, arrays: Arrays) -> None:
        for name, array in arrays.items():
            self._arrays[name][slot, : len(array)] = array
            self._lengths[slot] = len(array)
        self._episodes[slot] = clip.episode
        self._starts[slot] = clip.start
        cumulative = self._weights[clip.episode][clip.start : clip.stop].cumsum(dtype=float)
        self._cumulative[slot] = 1
        self._cumulative[slot, : len(cumulative)] = cumulative / cumulative[-1]


def _cut_into_clips(dataset: Dataset) -> list[Span]:
    """None crosses the edge of a chunk, since a chunk is decoded whole."""
    clips = []
    for number, episode in enumerate(dataset.episodes):
        for start, stop in itertools.pairwise(episode.chunk_starts):
            parts = -((start - stop) // CLIP_STEPS)
            edges = [start + (stop - start) * part // parts for part in range(parts + 1)]
            clips += [Span(number, *pair) for pair in itertools.pairwise(edges)]
    return clips


class UniformSampler:
    """A step is drawn in proportion to its entry in `chances`, which has an array for each episode."""

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        seed: int,
        *,
        chances: Sequence[np.ndarray],
        fields: Sequence[str],
        next_step: bool = False,
    ) -> None:
        self._arrays, offsets = dataset._flat(fields)
        self._offsets = np.array(offsets)
        self._ahead = np.arange(1 + next_step)
        self._batch_size, self._seed, self._batches = batch_size, seed, 0
        self._starts = np.cumsum([0, *map(len, chances)])
        self._totals = np.concatenate(chances).cumsum(dtype=np.float64)

    def sample(self) -> Arrays:
        """Arrays of shape `[batch, 1, ...]`, or `[batch, 2, ...]` with a next step."""
        draws = np.random.default_rng([self._seed, self._batches]).random(self._batch_size)
        self._batches += 1
        places = np.searchsorted(self._totals, draws * self._totals[-1], side="right")
        episodes = np.searchsorted(self._starts, places, side="right")[:, None] - 1
        steps = (
            np.minimum(places[:, None] + self._ahead, self._starts[episodes + 1] - 1) - self._starts[episodes]
        )
        rows = self._offsets[episodes] + steps
        batch = {name: array[rows] for name, array in self._arrays.items()}
        is_first = np.repeat([self._ahead == 0], self._batch_size, 0)
        return batch | {EPISODE: episodes.repeat(len(self._ahead), 1), STEP: steps, "is_first": is_first}

    def state_dict(self) -> dict[str, Any]:
        return {"batches": self._batches}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._batches = state["batches"]
