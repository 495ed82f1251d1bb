"""Batches for recurrent networks: each row walks through games, step after step, with no padding."""

import random
import weakref
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from undercroft.data.blocks import Block, Piece, gather
from undercroft.data.dataset import Dataset
from undercroft.data.schema import EPISODE, STEP, Arrays
from undercroft.errors import require, unknown
from undercroft.game import Field


class SequentialBuffer:
    """Each row walks one game to its end and then takes the next from a shuffled cycle.

    With the defaults and the same seed, its batches are those of Katakomba's buffer. It adds two fields:
    `is_first` is true where a row's memory must be cleared (a game's first step, or the first after a
    random start), and `is_terminal` where a game really ended, rather than being cut or aborted.

    Args:
        add_next_step: Give batches `seq_len + 1` steps, the last of which is the next batch's first.
        start: `random` starts each row at a step drawn uniformly from the dataset, so that rows do not
            repeat each other when there are fewer games than rows.
        jump_chance: The chance that a row moves to a new random start before each batch.
        start_within: Draw random starts from only this many opening steps of each game.
        first_steps: For each game, how many opening steps to pass over.
        fields: Read only these fields.
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        seq_len: int,
        add_next_step: bool = False,
        seed: int = 0,
        *,
        start: Literal["beginning", "random"] = "beginning",
        jump_chance: float = 0.0,
        start_within: int | None = None,
        first_steps: Sequence[int] | None = None,
        fields: Iterable[str] | None = None,
    ) -> None:
        require(len(dataset) > 0, "The dataset has no episodes.")
        require(min(batch_size, seq_len) > 0, "batch_size and seq_len must be at least 1.")
        require(start_within is None or start_within > 0, "start_within must be at least 1.")
        require(0 <= jump_chance <= 1, "jump_chance must be between 0 and 1.")
        if start not in ("beginning", "random"):
            raise unknown("start", start, ("beginning", "random"))
        self._dataset, self._names = dataset, dataset._ready_fields(fields)
        self._shape = (batch_size, seq_len + add_next_step)
        self._overlap, self._jump_chance = int(add_next_step), jump_chance
        self._lengths = [episode.steps for episode in dataset.episodes]
        self._terminal = [episode.terminal for episode in dataset.episodes]
        self._firsts = [0] * len(dataset) if first_steps is None else list(first_steps)
        require(len(self._firsts) == len(dataset), "first_steps must have a number for each game.")
        self._firsts = np.clip(self._firsts, 0, np.subtract(self._lengths, 1)).tolist()
        spans = np.subtract(self._lengths, self._firsts).clip(max=start_within and min(start_within, 2**62))
        self._start_bounds = np.cumsum([0, *spans])
        self._cycle = list(range(len(dataset)))
        random.Random(seed).shuffle(self._cycle)
        self._rng = np.random.default_rng(seed)
        self._recycler = Recycler()
        self._taken = 0
        self._episode = [self._next_episode() for _ in range(batch_size)]
        self._step = [self._firsts[episode] for episode in self._episode]
        self._fresh = [True] * batch_size
        self._blocks: list[Block | None] = [None] * batch_size
        for row in range(batch_size if start == "random" else 0):
            self._jump(row)

    def sample(self) -> Arrays:
        """The next batch: fresh arrays of shape `[batch, time, ...]`."""
        return self._sample()[0]

    def _sample(self) -> tuple[Arrays, list[Piece], list[int]]:
        """Also the pieces that it is made of, and the episode of each."""
        owners: list[int] = []
        is_first, is_terminal = np.zeros(self._shape, bool), np.zeros(self._shape, bool)
        is_first[:, 0] = self._fresh
        pieces: list[Piece] = []
        length = self._shape[1]
        firsts, episodes = self._firsts, self._episode
        for row, (block, step) in enumerate(zip(self._blocks, self._step, strict=True)):
            if (
                block is not None
                and block.start < step < block.stop - length
                and step != firsts[episodes[row]]
            ):
                pieces.append((block, step - block.start, step - block.start + length))
                owners.append(self._episode[row])
                self._step[row] = step + length - self._overlap
            else:
                self._walk_over_edges(row, pieces, owners, is_first[row], is_terminal[row])
        flat = {name: self._recycler.empty(self._dataset.fields[name], is_first.size) for name in self._names}
        gather(pieces, flat)
        self._fresh = [False] * self._shape[0]
        if self._jump_chance:
            for row in np.flatnonzero(self._rng.random(self._shape[0]) < self._jump_chance).tolist():
                self._jump(row)
        batch = {name: array.reshape(self._shape + array.shape[1:]) for name, array in flat.items()}
        return batch | {"is_first": is_first, "is_terminal": is_terminal}, pieces, owners

    def state_dict(self) -> dict[str, Any]:
        """The position, as plain JSON values."""
        return {
            "episode": list(self._episode),
            "step": list(self._step),
            "fresh": list(self._fresh),
            "taken": self._taken,
            "rng": self._rng.bit_generator.state,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a position saved by a buffer with the same dataset and arguments."""
        fits = len(state["episode"]) == self._shape[0] and all(
            0 <= episode < len(self._lengths) and 0 <= step <= self._lengths[episode]
            for episode, step in zip(state["episode"], state["step"], strict=True)
        )
        require(fits, "That position was saved for another dataset or batch size.")
        self._episode, self._step = list(state["episode"]), list(state["step"])
        self._fresh, self._taken = list(state["fresh"]), state["taken"]
        self._rng.bit_generator.state = state["rng"]
        self._blocks = [None] * self._shape[0]

    def close(self, clear_cache: bool = True) -> None:
        self._blocks = [None] * self._shape[0]
        self._dataset.close(clear_cache)

    def _walk_over_edges(
        self, row: int, pieces: list[Piece], owners: list[int], is_first: np.ndarray, is_terminal: np.ndarray
    ) -> None:
        episode, step, block = self._episode[row], self._step[row], self._blocks[row]
        filled = 0
        while filled < len(is_first):
            if step == self._lengths[episode]:
                episode = self._next_episode()
                step, block = self._firsts[episode], None
            if block is None or not block.start <= step < block.stop:
                block = self._dataset._block(episode, step, self._names)
            count = min(len(is_first) - filled, block.stop - step)
            pieces.append((block, step - block.start, step - block.start + count))
            owners.append(episode)
            is_first[filled] |= step == self._firsts[episode]
            step += count
            filled += count
            is_terminal[filled - 1] = step == self._lengths[episode] and self._terminal[episode]
        self._episode[row], self._step[row], self._blocks[row] = episode, step - self._overlap, block

    def _next_episode(self) -> int:
        self._taken += 1
        return self._cycle[(self._taken - 1) % len(self._cycle)]

    def _jump(self, row: int) -> None:
        position = self._rng.integers(self._start_bounds[-1])
        episode = int(np.searchsorted(self._start_bounds, position, side="right")) - 1
        self._episode[row] = episode
        self._step[row] = self._firsts[episode] + int(position - self._start_bounds[episode])
        self._fresh[row], self._blocks[row] = True, None


class LocatingBuffer(SequentialBuffer):
    """Its batches also say where each step lies."""

    def sample(self) -> Arrays:
        batch, pieces, owners = self._sample()
        counts = np.array([stop - start for _, start, stop in pieces])
        firsts = np.array([block.start + start for block, start, _ in pieces])
        steps = np.arange(counts.sum()) + np.repeat(firsts - (counts.cumsum() - counts), counts)
        return batch | {
            EPISODE: np.repeat(owners, counts).reshape(self._shape),
            STEP: steps.reshape(self._shape),
        }


def with_further_steps(batch: Arrays, dataset: Dataset, count: int) -> Arrays:
    """A batch that says where its steps lie, with so many more in each row. A game's last step is repeated."""
    names = tuple(name for name in batch if name in dataset.fields)
    episodes = batch[EPISODE][:, -1:]
    lengths = np.array([[dataset._length(episode)] for episode in episodes[:, 0]])
    steps = np.minimum(batch[STEP][:, -1:] + np.arange(1, count + 1), lengths - 1)
    pieces: list[Piece] = []
    for episode, step, last in zip(
        episodes[:, 0].tolist(), steps[:, 0].tolist(), steps[:, -1].tolist(), strict=True
    ):
        repeats = count - (last + 1 - step)
        while step <= last:
            block = dataset._block(episode, step, names)
            pieces.append((block, step - block.start, min(last + 1, block.stop) - block.start))
            step = block.stop
        pieces += [(block, last - block.start, last + 1 - block.start)] * repeats
    flat = {name: dataset.fields[name].empty(steps.size) for name in names}
    gather(pieces, flat)
    further = {name: array.reshape(steps.shape + array.shape[1:]) for name, array in flat.items()}
    further |= {EPISODE: episodes.repeat(count, 1), STEP: steps, "is_first": np.zeros(steps.shape, bool)}
    return {name: np.concatenate((batch[name], array), 1) for name, array in further.items()}


_SMALLEST_WORTH_KEEPING = 1 << 17
_SPARES = 4


class Recycler:
    """Arrays whose memory is used again once nothing refers to them.

    A large new array arrives as untouched pages, and faulting those in takes longer than filling a batch does.
    """

    def __init__(self) -> None:
        self._spares: dict[int, deque[np.ndarray]] = {}

    def empty(self, field: Field, steps: int) -> np.ndarray:
        size = steps * field.step_bytes
        if size < _SMALLEST_WORTH_KEEPING:
            return field.empty(steps)
        spares = self._spares.setdefault(size, deque(maxlen=_SPARES))
        memory = spares.pop() if spares else np.empty(size, np.uint8)
        # Through a memoryview, so that every later view keeps `owner` alive rather than `memory`.
        owner = np.frombuffer(memory.data, field.dtype)
        weakref.finalize(owner, spares.append, memory)
        return owner.reshape(steps, *field.shape)
