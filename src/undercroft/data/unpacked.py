"""The `in_memory` and `memmap` modes: a store's episodes decompressed once, end to end."""

import fcntl
import itertools
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from undercroft.data.blocks import Block
from undercroft.data.schema import Arrays
from undercroft.data.store import Store, fingerprint
from undercroft.errors import UndercroftError, require
from undercroft.system.files import publishing
from undercroft.system.machine import available_memory, cache_folder
from undercroft.system.progress import ProgressBar, format_bytes


class Unpacked:
    """Reads like a `Store`, from flat arrays."""

    def __init__(self, store: Store, episodes: Sequence[int]) -> None:
        self._store, self._episodes = store, episodes
        bounds = [0, *itertools.accumulate(store.episodes[episode].steps for episode in episodes)]
        self._spans = dict(zip(episodes, itertools.starmap(slice, itertools.pairwise(bounds)), strict=True))
        self._steps = bounds[-1]
        self._bytes = self._steps * sum(field.step_bytes for field in store.fields.values())
        self._arrays: Arrays = {}

    def block(self, episode: int, step: int, names: tuple[str, ...]) -> Block:
        return Block(0, self._store.episodes[episode].steps, {**self.views(episode, names)})

    def views(self, episode: int, names: Iterable[str]) -> Arrays:
        require(bool(self._arrays), f"{self._store.path} has been closed.")
        return {name: self._arrays[name][self._spans[episode]] for name in names}

    def release(self, clear_cache: bool) -> None:
        self._arrays = {}

    def _require_room(self, free: int, what: str) -> None:
        if self._bytes > free:
            raise UndercroftError(
                f"{self._store.path} unpacks to {format_bytes(self._bytes)}, and only {format_bytes(free)} of "
                f"{what} is free. Use the mode 'compressed', which is as fast."
            )

    def _chunks(self) -> Iterator[Arrays]:
        with ProgressBar("Unpacking", len(self._episodes)) as bar:
            for done, episode in enumerate(self._episodes):
                bar.update(done)
                yield from self._store.chunk_arrays(episode)


class InMemory(Unpacked):
    def __init__(self, store: Store, episodes: Sequence[int]) -> None:
        super().__init__(store, episodes)
        self._require_room(available_memory(), "memory")
        self._arrays = {name: field.empty(self._steps) for name, field in store.fields.items()}
        position = 0
        for chunk in self._chunks():
            for name, array in chunk.items():
                self._arrays[name][position : position + len(array)] = array
            position += len(array)
        for array in self._arrays.values():
            array.flags.writeable = False


class Memmapped(Unpacked):
    """A cache on disk, named by its contents and published whole.

    Every reader holds a shared lock on it, which the system drops if the reader dies. So a reader that
    can lock it exclusively is the last, and may remove it.
    """

    def __init__(self, store: Store, episodes: Sequence[int]) -> None:
        super().__init__(store, episodes)
        root = cache_folder() / "memmap"
        root.mkdir(parents=True, exist_ok=True)
        self._folder = root / fingerprint(store.episodes[episode] for episode in episodes)[:32]
        self._guard = FileLock(self._folder.with_suffix(".lock"))
        with self._guard:
            if not self._is_whole():
                shutil.rmtree(self._folder, ignore_errors=True)
                self._build()
            self._readers = self._file(self._folder, 0).open("rb")
            fcntl.flock(self._readers, fcntl.LOCK_SH)
        for number, (name, field) in enumerate(store.fields.items()):
            shape = (self._steps, *field.shape)
            self._arrays[name] = np.asarray(
                np.memmap(self._file(self._folder, number), field.dtype, "r", 0, shape)
            )

    def release(self, clear_cache: bool) -> None:
        if self._readers.closed:
            return
        super().release(clear_cache)
        with self._guard, self._readers, suppress(BlockingIOError):
            if clear_cache:
                fcntl.flock(self._readers, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(self._folder, ignore_errors=True)

    @staticmethod
    def _file(folder: Path, field_number: int) -> Path:
        return folder / f"field-{field_number}.bin"  # a field's name comes from the file, so is no safe path

    def _is_whole(self) -> bool:
        paths = [self._file(self._folder, number) for number in range(len(self._store.fields))]
        return all(
            path.is_file() and path.stat().st_size == self._steps * field.step_bytes
            for path, field in zip(paths, self._store.fields.values(), strict=True)
        )

    def _build(self) -> None:
        with publishing(self._folder) as draft, ExitStack() as stack:
            self._require_room(shutil.disk_usage(draft.parent).free, f"disk under {self._folder.parent}")
            draft.mkdir()
            files = {
                name: stack.enter_context(self._file(draft, number).open("wb"))
                for number, name in enumerate(self._store.fields)
            }
            for chunk in self._chunks():
                for name, array in chunk.items():
                    files[name].write(array.data)
