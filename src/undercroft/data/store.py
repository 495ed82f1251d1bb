"""Reading a store file. Opening reads the index; chunks are read, checked and decoded on demand."""

import bisect
import copy
import fcntl
import hashlib
import json
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from undercroft.data import layout
from undercroft.data.blocks import Block, Column, gather
from undercroft.data.layout import CODECS
from undercroft.data.schema import Arrays, Chunk, Episode, sections
from undercroft.errors import DamagedError, UndercroftError, require


class Store:
    def __init__(self, path: Path) -> None:
        require(path.exists(), f"{path} does not exist.")
        require(path.is_file(), f"{path} is a folder, not a store. Make one with `undercroft data import`.")
        self.path = path
        self._real_path = path.resolve()
        self._file = path.open("rb", buffering=0)
        self.close = weakref.finalize(self, self._file.close)
        with suppress(OSError):  # it keeps a store in the cache from being pruned
            fcntl.flock(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        index = layout.read_index(self._file, path)
        self.game, self.episodes = index.game, index.episodes
        self.game_definition = index.game_definition
        self.fields = {field.name: field for field in index.fields}
        for field in index.fields:
            if field.codec not in CODECS:
                raise UndercroftError(
                    f"{path} uses the codec {field.codec!r}. Upgrade Undercroft to read it."
                )
        self._sections = sections(index.fields)
        self._starts = [episode.chunk_starts for episode in self.episodes]
        # Batch rows that are in the same chunk share one decoded copy.
        self._in_use: weakref.WeakValueDictionary[object, Block] = weakref.WeakValueDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle names the file, and the process that loads it opens that anew."""
        require(not self._file.closed, f"{self.path} has been closed.")
        return _reopen, (self._real_path, fingerprint(self.episodes))

    def reopened(self) -> "Store":
        """The same file, to be closed apart from this one."""
        return copy.copy(self)

    def block(self, episode: int, step: int, names: tuple[str, ...]) -> Block:
        starts = self._starts[episode]
        number = bisect.bisect_right(starts, step) - 1
        key = (episode, number, names)
        if (block := self._in_use.get(key)) is None:
            columns = self._decode(self.episodes[episode].chunks[number], names)
            block = self._in_use[key] = Block(starts[number], starts[number + 1], columns)
        return block

    def chunk_arrays(self, episode: int, names: tuple[str, ...]) -> Iterator[Arrays]:
        """Those fields of an episode, a chunk at a time."""
        return (self._unpack(chunk, names) for chunk in self.episodes[episode].chunks)

    def final_observation(self, episode: int) -> Arrays | None:
        chunk = self.episodes[episode].final
        return None if chunk is None else {name: array[0] for name, array in self._unpack(chunk).items()}

    def verify(self, episode: int) -> None:
        entry = self.episodes[episode]
        for chunk in entry.all_chunks:
            self._decode(chunk, None if chunk is entry.final else tuple(self.fields))

    def _unpack(self, chunk: Chunk, names: tuple[str, ...] | None = None) -> Arrays:
        block = Block(0, chunk.steps, self._decode(chunk, names))
        arrays = {name: self.fields[name].empty(chunk.steps) for name in names or block.columns}
        gather([(block, 0, chunk.steps)], arrays)
        return arrays

    def _decode(self, chunk: Chunk, names: tuple[str, ...] | None) -> dict[str, Column]:
        require(not self._file.closed, f"{self.path} has been closed.")
        data = layout.read_chunk(self._file.fileno(), chunk, self.path)
        try:
            frames = layout.split_sections(data)
            columns: dict[str, Column] = {}
            for section, fields in self._sections.items():
                if section in frames if names is None else any(field.name in names for field in fields):
                    unpacked = CODECS[fields[0].codec].unpack(
                        layout.decompress(frames[section]), fields, chunk.steps
                    )
                    columns.update(zip((field.name for field in fields), unpacked, strict=True))
            return columns
        except (ValueError, LookupError, TypeError, ZeroDivisionError) as error:
            raise DamagedError(
                f"{self.path} is damaged: the chunk at byte {chunk.offset} does not decode ({error})."
            ) from error


def opens(path: Path) -> bool:
    try:
        Store(path).close()
    except UndercroftError:
        return False
    return True


def _reopen(path: Path, expected: str) -> Store:
    store = Store(path)
    require(
        fingerprint(store.episodes) == expected,
        f"{path} has been replaced since this dataset was opened. Open it again.",
    )
    return store


def fingerprint(episodes: Iterable[Episode]) -> str:
    """Names the arrays: the same for the same fields of the same episodes in the same order, wherever they are kept."""
    contents = [(episode.digest, episode.terminal) for episode in episodes]
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()
