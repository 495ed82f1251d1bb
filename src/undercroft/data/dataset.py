"""A store, opened for reading in one of three modes."""

import bisect
import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np

from undercroft.data.blocks import Block, gather
from undercroft.data.schema import HAS_ACTIONS, HAS_REWARDS, Arrays, Episode, lacking
from undercroft.data.store import Store, fingerprint
from undercroft.data.unpacked import InMemory, LazyEpisode, Memmapped, Unpacked
from undercroft.errors import DamagedError, UndercroftError, require, unknown
from undercroft.game import Field, Game
from undercroft.game.registry import game_in


class Windows:
    """A dataset's runs of consecutive steps, by number, for loaders that draw items at random."""

    def __init__(self, dataset: "Dataset", length: int, fields: tuple[str, ...]) -> None:
        steps = [episode.steps for episode in dataset.episodes]
        longest = max(steps, default=0)
        require(1 <= length <= longest, f"A window's length must be from 1 to {longest}, the longest game's.")
        self._dataset = dataset
        self._length = length
        self._fields = fields
        self._firsts = list(itertools.accumulate((max(0, n - length + 1) for n in steps), initial=0))

    def __len__(self) -> int:
        return self._firsts[-1]

    def __getitem__(self, number: int) -> Arrays:
        number = range(len(self))[number]
        episode = bisect.bisect_right(self._firsts, number) - 1
        start = number - self._firsts[episode]
        return self._dataset.read(episode, start, start + self._length, self._fields)


Mode = Literal["compressed", "in_memory", "memmap"]


class Dataset:
    """The episodes of a store. Get one from `undercroft.open_dataset`.

    `dataset[i]` maps each field's name to its array `[steps, ...]`. In `compressed` mode a field is
    decoded whole when it is looked up, so use `read` for a few steps. In the others it is a read-only view,
    and a field is unpacked, for all episodes, when it is first asked for.

    It can be pickled or forked. A pickle names the store's file, and holds none of its steps.
    """

    def __init__(
        self, store: Store, mode: Mode = "compressed", episodes: Sequence[int] | None = None
    ) -> None:
        if mode not in get_args(Mode):
            raise unknown("mode", mode, get_args(Mode))
        self.mode = mode
        self._store = store
        self._numbers = list(range(len(store.episodes)) if episodes is None else episodes)
        self._reader: Store | Unpacked = store
        if mode != "compressed":
            self._reader = (InMemory if mode == "in_memory" else Memmapped)(store, self._numbers)

    @property
    def path(self) -> Path:
        return self._store.path

    @property
    def game(self) -> str:
        return self._store.game

    @property
    def game_definition(self) -> Mapping[str, Any] | None:
        """For a Gymnasium environment: its spaces, and how to make it."""
        return self._store.game_definition

    @property
    def fields(self) -> Mapping[str, Field]:
        return self._store.fields

    @property
    def episodes(self) -> list[Episode]:
        """Each episode's `steps`, `metadata`, how it came to an `end`, and whether that was `terminal`."""
        return [self._store.episodes[number] for number in self._numbers]

    @property
    def steps(self) -> int:
        return sum(episode.steps for episode in self.episodes)

    @property
    def has_actions(self) -> bool:
        """Whether every game has them. People's recordings have none until `label_data` infers them."""
        return not lacking(self.episodes, HAS_ACTIONS)

    @property
    def has_rewards(self) -> bool:
        """Whether every game has them. A recording that shows no score has rewards of 0."""
        return not lacking(self.episodes, HAS_REWARDS)

    @property
    def gameids(self) -> list[str]:
        return [str(self._store.episodes[n].metadata.get("gameid", n)) for n in self._numbers]

    @property
    def fingerprint(self) -> str:
        """Equal for datasets that hold the same episodes in the same order."""
        return fingerprint(self.episodes)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: int) -> Mapping[str, np.ndarray]:
        index = range(len(self))[index]
        if isinstance(self._reader, Unpacked):
            return self._reader.episode(self._numbers[index])
        return LazyEpisode(self.fields, lambda name: self.read(index, fields=[name])[name])

    def __iter__(self) -> Iterator[Mapping[str, np.ndarray]]:
        return (self[index] for index in range(len(self)))

    def metadata(self, index: int) -> dict[str, Any]:
        return dict(self._store.episodes[self._numbers[index]].metadata)

    def read(
        self, index: int, start: int = 0, stop: int | None = None, fields: Iterable[str] | None = None
    ) -> Arrays:
        """Steps `start:stop` of an episode, decoding no more than it must."""
        names = self._field_names(fields)
        step, stop, _ = slice(start, stop).indices(self._store.episodes[self._numbers[index]].steps)
        pieces = []
        while step < stop:
            block = self._block(index, step, names)
            pieces.append((block, step - block.start, min(stop, block.stop) - block.start))
            step = block.stop
        arrays = {name: self.fields[name].empty(sum(high - low for _, low, high in pieces)) for name in names}
        if pieces:
            gather(pieces, arrays)
        return arrays

    def windows(self, length: int, fields: Iterable[str] | None = None) -> Windows:
        """Every `length` consecutive steps of one episode, as a sequence that torch's `DataLoader` takes.

        An item is what `read` gives, `[length, ...]` for each field. Shorter episodes have none.
        """
        return Windows(self, length, self._ready_fields(fields))

    def spans(self, index: int, fields: Iterable[str] | None = None) -> Iterator[Arrays]:
        """An episode from start to end, a few thousand steps at a time, for work in bounded memory."""
        names, start = self._field_names(fields), 0
        for chunk in self._store.episodes[self._numbers[index]].chunks:
            yield self.read(index, start, start + chunk.steps, names)
            start += chunk.steps

    def final_observation(self, index: int) -> Arrays | None:
        """The observation after an episode's last action, if its source had one."""
        return self._store.final_observation(self._numbers[index])

    def select(self, indices: Iterable[int]) -> Self:
        """A view of some episodes. It shares this dataset's memory, and closing either closes both."""
        view = copy.copy(self)
        view._numbers = [self._numbers[index] for index in indices]
        return view

    def in_mode(self, mode: Mode) -> "Dataset":
        """The same episodes, opened anew."""
        return Dataset(Store(self.path), mode, self._numbers)

    def close(self, clear_cache: bool = True) -> None:
        """Release the data. A memmap cache is removed too, unless another dataset is using it."""
        if isinstance(self._reader, Unpacked):
            self._reader.release(clear_cache)
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Dataset {self.path}: {len(self)} {self.game} episodes, {self.steps} steps, {self.mode}>"

    # The samplers in this package read through these.

    def _ready_fields(self, fields: Iterable[str] | None) -> tuple[str, ...]:
        """Unpacked now, where the mode does that: a lack of room shows at once, and forks share the arrays."""
        names = self._field_names(fields)
        if isinstance(self._reader, Unpacked):
            self._reader.unpack(names)
        return names

    def _field_names(self, fields: Iterable[str] | None) -> tuple[str, ...]:
        names = tuple(self.fields if fields is None else fields)
        for name in names:
            if name not in self.fields:
                raise unknown("field", name, self.fields)
        return names

    def _length(self, index: int) -> int:
        return self._store.episodes[self._numbers[index]].steps

    def _flat(self, fields: Iterable[str]) -> tuple[Arrays, list[int]]:
        assert isinstance(self._reader, Unpacked)
        return self._reader.whole(self._field_names(fields), self._numbers)

    def _block(self, index: int, step: int, names: tuple[str, ...]) -> Block:
        return self._reader.block(self._numbers[index], step, names)


def checked_game(store: Store | Dataset) -> Game:
    """Its checksums say only that a store is as it was written, not that it holds what its game should."""
    game = game_in(store)
    require_fields(store, game)
    return game


def require_fields(store: Store | Dataset, game: Game) -> None:
    for field in game.fields:
        found = store.fields.get(field.name)
        # Rewards may have been relabelled, and a network reads floats of any precision.
        is_free = field.name == "rewards" or np.dtype(field.dtype).kind == "f"
        types = (field.dtype, "float32", "float64") if is_free else (field.dtype,)
        if found is None or found.dtype not in types or found.shape != field.shape:
            raise UndercroftError(f"{store.path} has no {field.name} of {field.dtype} {field.shape}.")


def require_actions(actions: np.ndarray, game: Game, source: object) -> None:
    """A negative one is merely unknown."""
    if (actions >= game.action_sizes).any():
        raise DamagedError(f"{source} has actions that {game.name} does not have.")
