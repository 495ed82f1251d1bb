"""Batches of single steps from a ring buffer, for data that can only be decoded in order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from undercroft.data.dataset import Dataset
from undercroft.data.schema import EPISODE, STEP, Arrays
from undercroft.data.stream import ReadAhead, Stream
from undercroft.errors import require
from undercroft.system.machine import available_memory
from undercroft.system.progress import ProgressBar, format_bytes

_TURNS_AHEAD = 4
_KEEPING, _DRAWING = 0, 1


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
