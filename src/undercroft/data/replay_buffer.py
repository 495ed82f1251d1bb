"""Batches of single steps from a ring buffer, for data that can only be decoded in order."""

import bisect
import heapq
import itertools
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from undercroft.data.dataset import Dataset
from undercroft.data.schema import EPISODE, STEP, Arrays
from undercroft.errors import require
from undercroft.system.machine import available_memory, usable_cores
from undercroft.system.progress import ProgressBar, format_bytes

_MAX_THREADS = 8
_TURNS_AHEAD = 4
_KEEPING, _DRAWING = 0, 1


class Span(NamedTuple):
    episode: int
    start: int
    stop: int


class Stream:
    """The groups of episodes take turns, and so do the readers within each.

    A reader goes through one episode, `span_steps` at a time, and then takes the next of its group's, which
    are shuffled afresh for each pass.
    """

    def __init__(
        self,
        lengths: Sequence[int],
        groups: Sequence[Sequence[int]],
        readers: int,
        span_steps: int,
        seed: int,
    ) -> None:
        self._lengths, self._span_steps = lengths, span_steps
        self._groups = [
            _Rota(_passes(group, np.random.default_rng([seed, number])), readers, lengths, span_steps)
            for number, group in enumerate(groups)
        ]

    def __getitem__(self, number: int) -> Span:
        place, group = divmod(number, len(self._groups))
        episode, spans_done = self._groups[group].at(place)
        start = spans_done * self._span_steps
        return Span(episode, start, min(start + self._span_steps, self._lengths[episode]))


class _Rota:
    def __init__(
        self, episodes: Iterator[int], readers: int, lengths: Sequence[int], span_steps: int
    ) -> None:
        self._coming, self._spans = episodes, [math.ceil(length / span_steps) for length in lengths]
        self._free = [(0, reader) for reader in range(readers)]
        self._taken: list[list[tuple[int, int]]] = [[] for _ in range(readers)]

    def at(self, place: int) -> tuple[int, int]:
        """The episode being read there, and how many of its spans came before."""
        turn, reader = divmod(place, len(self._taken))
        while self._free[0][0] <= turn:
            (since, idle), episode = self._free[0], next(self._coming)
            self._taken[idle].append((since, episode))
            heapq.heapreplace(self._free, (since + self._spans[episode], idle))
        since, episode = self._taken[reader][bisect.bisect(self._taken[reader], (turn, math.inf)) - 1]
        return episode, turn - since


def _passes(episodes: Sequence[int], rng: np.random.Generator) -> Iterator[int]:
    return (episode for _ in itertools.count() for episode in rng.permutation(episodes).tolist())


_Part = tuple[Span, slice]
"""A whole chunk, and the steps wanted from it."""


class ReadAhead:
    """`ahead` must be more than the stream's number of readers, or a chunk is decoded for each of its spans."""

    def __init__(
        self, dataset: Dataset, names: tuple[str, ...], stream: Stream, first: int, ahead: int
    ) -> None:
        self._dataset, self._names, self._stream = dataset, names, stream
        self._bounds = [episode.chunk_starts for episode in dataset.episodes]
        self._threads = ThreadPoolExecutor(min(usable_cores(), _MAX_THREADS), "decode")
        self._chunks: dict[Span, tuple[Future[Arrays], int]] = {}
        self._coming = deque(self._order(number) for number in range(first, first + ahead))
        self._number = first

    def next(self) -> Arrays:
        self._coming.append(self._order(self._number + len(self._coming)))
        pieces = []
        for chunk, wanted in self._coming.popleft():
            decoding, last_use = self._chunks[chunk]
            pieces.append({name: array[wanted] for name, array in decoding.result().items()})
            if last_use == self._number:
                del self._chunks[chunk]
        self._number += 1
        return (
            pieces[0]
            if len(pieces) == 1
            else {n: np.concatenate([p[n] for p in pieces]) for n in self._names}
        )

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._chunks.clear()

    def _order(self, number: int) -> list[_Part]:
        episode, start, stop = self._stream[number]
        bounds, parts = self._bounds[episode], []
        for place in range(bisect.bisect(bounds, start) - 1, bisect.bisect_left(bounds, stop)):
            chunk = Span(episode, bounds[place], bounds[place + 1])
            if chunk in self._chunks:
                decoding = self._chunks[chunk][0]
            else:
                decoding = self._threads.submit(self._dataset.read, *chunk, self._names)
            self._chunks[chunk] = decoding, number
            parts.append((chunk, slice(max(0, start - chunk.start), stop - chunk.start)))
        return parts


class ReplayBuffer:
    """For each batch, one span of `batch_size` steps enters the buffer, and the batch is drawn from all of it.

    What it holds follows from the seed and the number of spans read, so a position is two numbers.

    Args:
        groups: The episodes, in groups that supply equally many spans.
        readers: How many episodes of each group are being read at a time.
        chances: For each step of each episode, its chance of entering the buffer.
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        seed: int,
        *,
        capacity: int,
        groups: Sequence[Sequence[int]],
        readers: int,
        chances: Sequence[np.ndarray],
        fields: Sequence[str],
    ) -> None:
        require(capacity >= batch_size, f"A buffer of {capacity} steps cannot fill a batch of {batch_size}.")
        self._dataset, self._names = dataset, dataset._ready_fields(fields)
        self._batch_size, self._seed, self._chances = batch_size, seed, chances
        # A buffer larger than the data would only hold copies.
        self._capacity = min(capacity, max(batch_size, len(groups) * dataset.steps))
        needed = self._capacity * sum(dataset.fields[n].step_bytes for n in self._names)
        free = available_memory()
        require(
            needed <= free,
            f"A buffer of {self._capacity:,} steps needs {format_bytes(needed)}, and {format_bytes(free)} of "
            "memory is free. Lower buffer_size.",
        )
        self._ring = {name: dataset.fields[name].empty(self._capacity) for name in self._names}
        self._ring |= {name: np.empty(self._capacity, np.int32) for name in (EPISODE, STEP)}
        self._stream = Stream([e.steps for e in dataset.episodes], groups, readers, batch_size, seed)
        self._ahead = _TURNS_AHEAD * readers * len(groups)
        self._reader: ReadAhead | None = None
        self._spans = self._entered = 0

    def sample(self) -> Arrays:
        """Arrays of shape `[batch, 1, ...]`. No place in the buffer is drawn twice for one batch."""
        reader = self._reader or self._refill()
        self._take_in(reader)
        while self._entered < self._batch_size:
            self._take_in(reader)
        rng = np.random.default_rng([self._seed, _DRAWING, self._spans])
        places = rng.choice(min(self._entered, self._capacity), self._batch_size, replace=False)
        batch = {name: array[places, None] for name, array in self._ring.items()}
        return batch | {"is_first": np.ones((self._batch_size, 1), bool)}

    def state_dict(self) -> dict[str, Any]:
        return {"spans": self._spans, "entered": self._entered}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The buffer is filled again when the next batch is asked for."""
        self.close()
        self._spans, self._entered = state["spans"], state["entered"]

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
        self._reader = None

    def _refill(self) -> ReadAhead:
        """Go back to the oldest span that is still in the buffer, and read from there to the present."""
        present, oldest_step = self._spans, self._entered - self._capacity
        while self._spans and self._entered > oldest_step:
            self._spans -= 1
            self._entered -= int(self._kept(self._spans).sum())
        first = self._spans
        self._reader = ReadAhead(self._dataset, self._names, self._stream, first, self._ahead)
        if first < present:
            with ProgressBar("Refilling the buffer", present - first) as bar:
                while self._spans < present:
                    self._take_in(self._reader)
                    bar.update(self._spans - first)
        return self._reader

    def _take_in(self, reader: ReadAhead) -> None:
        kept = self._kept(self._spans)
        places = (self._entered + np.arange(kept.sum())) % self._capacity
        episode, start, stop = self._stream[self._spans]
        located = {EPISODE: np.full(stop - start, episode), STEP: np.arange(start, stop)}
        for name, array in (reader.next() | located).items():
            self._ring[name][places] = array[kept]
        self._spans, self._entered = self._spans + 1, self._entered + len(places)

    def _kept(self, number: int) -> np.ndarray:
        episode, start, stop = self._stream[number]
        draws = np.random.default_rng([self._seed, _KEEPING, number]).random(stop - start)
        return draws < self._chances[episode][start:stop]
