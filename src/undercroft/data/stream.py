"""An endless, seeded stream of short runs of consecutive steps, in which any place can be looked up."""

import bisect
import heapq
import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from undercroft.data.dataset import Dataset
from undercroft.data.schema import Arrays
from undercroft.system.machine import usable_cores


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


_MAX_THREADS = 8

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
