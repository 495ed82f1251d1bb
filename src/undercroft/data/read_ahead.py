"""Reading a stream's spans in order, while threads decode the chunks that come next."""

import bisect
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from undercroft.data.dataset import Dataset
from undercroft.data.schema import Arrays
from undercroft.data.stream import Span, Stream
from undercroft.system.machine import usable_cores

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
