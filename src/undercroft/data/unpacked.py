"""The `in_memory` and `memmap` modes: a field is decompressed once, end to end, when it is first asked for."""

import fcntl
import itertools
import os
import shutil
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from undercroft.data.blocks import Block
from undercroft.data.schema import Arrays
from undercroft.data.store import Store, fingerprint
from undercroft.errors import UndercroftError, require
from undercroft.system.cache import cache_folder
from undercroft.system.files import publishing
from undercroft.system.machine import available_memory
from undercroft.system.progress import ProgressBar, format_bytes


class LazyEpisode(MutableMapping[str, np.ndarray]):
    """An episode's arrays, each read when it is first looked up.

    It serves wherever a dict does. Changing it does not change the dataset.
    """

    def __init__(self, names: Iterable[str], read: Callable[[str], np.ndarray]) -> None:
        self._arrays: dict[str, np.ndarray | None] = dict.fromkeys(names)
        self._read = read

    def __getitem__(self, name: str) -> np.ndarray:
        if (array := self._arrays[name]) is None:
            array = self._arrays[name] = self._read(name)
        return array

    def __setitem__(self, name: str, array: np.ndarray) -> None:
        self._arrays[name] = array

    def __delitem__(self, name: str) -> None:
        del self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def copy(self) -> Arrays:
        return dict(self)

    def __or__(self, other: Mapping[str, np.ndarray]) -> Arrays:
        return {**self, **other}

    def __ror__(self, other: Mapping[str, np.ndarray]) -> Arrays:
        return {**other, **self}

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels as its arrays, so that a loader's worker decodes them, and not the receiver."""
        return dict, (dict(self),)

    def __repr__(self) -> str:
        return f"<episode: {', '.join(self)}>"


class Unpacked(ABC):
    """Reads like a `Store`, from flat arrays."""

    def __init__(self, store: Store, episodes: Sequence[int]) -> None:
        self._store, self._episodes = store, episodes
        bounds = [0, *itertools.accumulate(store.episodes[episode].steps for episode in episodes)]
        self._spans = dict(zip(episodes, itertools.starmap(slice, itertools.pairwise(bounds)), strict=True))
        self._steps = bounds[-1]
        self._arrays: Arrays = {}
        self._locks: dict[int, threading.Lock] = {}  # by process, since a fork may inherit one that is held
        self._spare: Store | None = store.reopened()
        """For episodes that outlive the dataset. It is None once released, and closes with the last of them."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds no arrays: they are unpacked again, or found in the cache."""
        return type(self), (self._store, self._episodes)

    def unpack(self, names: tuple[str, ...]) -> None:
        """Those that are not unpacked yet, in one pass over the store."""
        if all(name in self._arrays for name in names):
            return
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            self._open_spare()
            if missing := tuple(name for name in dict.fromkeys(names) if name not in self._arrays):
                self._arrays |= self._unpacked(missing)

    def block(self, episode: int, step: int, names: tuple[str, ...]) -> Block:
        self.unpack(names)
        span = self._spans[episode]
        return Block(0, span.stop - span.start, {name: self._arrays[name][span] for name in names})

    def whole(self, names: tuple[str, ...], episodes: Iterable[int]) -> tuple[Arrays, list[int]]:
        """The flat arrays, and where those episodes begin in them."""
        self.unpack(names)
        return {name: self._arrays[name] for name in names}, [
            self._spans[episode].start for episode in episodes
        ]

    def episode(self, episode: int) -> LazyEpisode:
        return LazyEpisode(self._store.fields, partial(self._field, self._open_spare(), episode))

    def release(self, clear_cache: bool) -> None:
        self._arrays = {}
        self._spare = None

    @abstractmethod
    def _unpacked(self, names: tuple[str, ...]) -> Arrays:
        """Read-only arrays of all the episodes."""

    def _open_spare(self) -> Store:
        if self._spare is None:
            raise UndercroftError(f"{self._store.path} has been closed.")
        return self._spare

    def _field(self, spare: Store, episode: int, name: str) -> np.ndarray:
        if self._spare is None:
            return np.concatenate([chunk[name] for chunk in spare.chunk_arrays(episode, (name,))])
        self.unpack((name,))
        return self._arrays[name][self._spans[episode]]

    def _bytes(self, name: str) -> int:
        return self._steps * self._store.fields[name].step_bytes

    def _require_room(self, names: tuple[str, ...], free: int, what: str) -> None:
        needed = sum(map(self._bytes, names))
        require(
            needed <= free,
            f"{self._store.path} ({', '.join(names)}) unpacks to {format_bytes(needed)}, and only "
            f"{format_bytes(free)} of {what} is free. Use the mode 'compressed', which is as fast.",
        )

    def _chunks(self, names: tuple[str, ...]) -> Iterator[Arrays]:
        with ProgressBar("Unpacking", len(self._episodes)) as bar:
            for done, episode in enumerate(self._episodes):
                bar.update(done, ", ".join(names))
                yield from self._store.chunk_arrays(episode, names)


class InMemory(Unpacked):
    def _unpacked(self, names: tuple[str, ...]) -> Arrays:
        self._require_room(names, available_memory(), "memory")
        arrays = {name: self._store.fields[name].empty(self._steps) for name in names}
        position = 0
        for chunk in self._chunks(names):
            for name, array in chunk.items():
                arrays[name][position : position + len(array)] = array
            position += len(array)
        for array in arrays.values():
            array.flags.writeable = False
        return arrays


class Memmapped(Unpacked):
    """A cache on disk, named by its contents, with a file for each field that is published whole.

    Every reader holds a shared lock on it, which the system drops if the reader dies. So a reader that
    can lock it exclusively is the last, and may remove it.
    """

    def __init__(self, store: Store, episodes: Sequence[int]) -> None:
        super().__init__(store, episodes)
        root = cache_folder() / "memmap"
        root.mkdir(parents=True, exist_ok=True)
        self._folder = root / fingerprint(store.episodes[episode] for episode in episodes)[:32]
        self._opener = os.getpid()
        with self._guard():
            self._folder.mkdir(exist_ok=True)
            self._readers = (self._folder / "readers.lock").open("a+b")
            fcntl.flock(self._readers, fcntl.LOCK_SH)

    def release(self, clear_cache: bool) -> None:
        if self._readers.closed:
            return
        super().release(clear_cache)
        if os.getpid() != self._opener:  # a fork shares its parent's lock, so would seem to be the last
            self._readers.close()
            return
        with self._guard(), self._readers, suppress(BlockingIOError):
            if clear_cache:
                fcntl.flock(self._readers, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(self._folder, ignore_errors=True)

    def _unpacked(self, names: tuple[str, ...]) -> Arrays:
        with self._guard():
            if absent := tuple(name for name in names if not self._is_whole(name)):
                self._build(absent)
            return {name: self._mapped(name) for name in names}

    def _guard(self) -> FileLock:
        return FileLock(self._folder.with_suffix(".lock"))

    def _file(self, name: str) -> Path:
        number = list(self._store.fields).index(name)  # the name comes from the file, so is no safe path
        return self._folder / f"field-{number}.bin"

    def _is_whole(self, name: str) -> bool:
        return self._file(name).is_file() and self._file(name).stat().st_size == self._bytes(name)

    def _mapped(self, name: str) -> np.ndarray:
        field = self._store.fields[name]
        return np.asarray(np.memmap(self._file(name), field.dtype, "r", 0, (self._steps, *field.shape)))

    def _build(self, names: tuple[str, ...]) -> None:
        with ExitStack() as stack:
            drafts = {name: stack.enter_context(publishing(self._file(name), replace=True)) for name in names}
            self._require_room(
                names, shutil.disk_usage(self._folder).free, f"disk under {self._folder.parent}"
            )
            files = {name: stack.enter_context(draft.open("wb")) for name, draft in drafts.items()}
            for chunk in self._chunks(names):
                for name, array in chunk.items():
                    files[name].write(array.data)
