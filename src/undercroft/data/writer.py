"""Writing stores. Episodes are encoded apart, in any process, and then joined in order."""

import hashlib
import os
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from undercroft.data import layout
from undercroft.data.layout import CODECS
from undercroft.data.schema import Chunk, Episode, sections
from undercroft.errors import UndercroftError, require
from undercroft.game import Field, Game
from undercroft.game.registry import definition_of
from undercroft.system.files import publishing

_PLAIN_CHUNK_BYTES = 1 << 21


@dataclass(frozen=True)
class EncodedEpisode:
    """An episode whose chunks lie in the file at `path`."""

    path: Path
    episode: Episode


class EpisodeEncoder:
    """Compresses one episode into a file in `folder` as its steps arrive, holding one chunk at most."""

    def __init__(self, fields: Sequence[Field], folder: Path, chunk_steps: int | None = None) -> None:
        chunk_steps = chunk_steps or min(map(_chunk_steps, fields))
        self._fields = {field.name: field for field in fields}
        self._pending = {field.name: field.empty(chunk_steps) for field in fields}
        self._chunk_steps = chunk_steps
        self._filled = 0
        self._chunks: list[Chunk] = []
        self._digest = hashlib.sha256()
        descriptor, name = tempfile.mkstemp(dir=folder)
        os.close(descriptor)
        self._path = Path(name)

    def extend(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Add steps: one array `[steps, ...]` for each field."""
        checked = {name: _as_field(arrays[name], field) for name, field in self._fields.items()}
        lengths = {name: len(array) for name, array in checked.items()}
        steps = max(lengths.values())
        require(steps == min(lengths.values()), f"The arrays differ in length: {lengths}.")
        done = 0
        while done < steps:
            count = min(steps - done, self._chunk_steps - self._filled)
            for name, array in checked.items():
                self._pending[name][self._filled : self._filled + count] = array[done : done + count]
            done += count
            self._advance(count)

    def add_chunk(self, arrays: Mapping[str, np.ndarray], packed: Mapping[str, bytes]) -> None:
        """Add steps as a chunk of their own. `packed` has some sections as their codecs would give them."""
        self._flush()
        checked = {name: _as_field(array, self._fields[name]) for name, array in arrays.items()}
        self._chunks.append(self._write(checked, packed))

    def append(self, step: Mapping[str, Any]) -> None:
        """Add one step, unchecked: the fast way for a game in play."""
        for name, pending in self._pending.items():
            pending[self._filled] = step[name]
        self._advance(1)

    def finish(
        self,
        metadata: Mapping[str, Any],
        *,
        end: str,
        terminal: bool,
        final_observation: Mapping[str, np.ndarray] | None = None,
    ) -> EncodedEpisode:
        self._flush()
        require(bool(self._chunks), "An episode needs at least one step.")
        final = None
        if final_observation is not None:
            final = self._write(
                {
                    name: _as_field(value[None], self._fields[name])
                    for name, value in final_observation.items()
                    if name in self._fields
                }
            )
        steps = sum(chunk.steps for chunk in self._chunks)
        digest = self._digest.hexdigest()
        return EncodedEpisode(
            self._path, Episode(steps, terminal, end, dict(metadata), digest, tuple(self._chunks), final)
        )

    def copy(self, path: Path, episode: Episode) -> EncodedEpisode:
        """Instead of encoding steps, take a whole episode's chunks, as they are, from the store at `path`."""
        with self._path.open("wb") as file:
            writer = StoreWriter(file, (), self._path.parent)
            writer.copy(path, episode)
        return EncodedEpisode(self._path, writer.episodes[0])

    def _advance(self, steps: int) -> None:
        self._filled += steps
        if self._filled == self._chunk_steps:
            self._flush()

    def _flush(self) -> None:
        if self._filled:
            self._chunks.append(self._write({n: a[: self._filled] for n, a in self._pending.items()}))
            self._filled = 0

    def _write(self, arrays: Mapping[str, np.ndarray], packed: Mapping[str, bytes] | None = None) -> Chunk:
        payloads, frames = dict(packed or {}), {}
        for name, fields in sections(f for f in self._fields.values() if f.name in arrays).items():
            payloads[name] = CODECS[fields[0].codec].pack([arrays[field.name] for field in fields])
        for name, payload in payloads.items():
            self._digest.update(payload)
            frames[name] = layout.compress(payload)
        data = layout.join_sections(frames)
        steps = len(next(iter(arrays.values())))
        with self._path.open("ab") as file:
            chunk = Chunk(file.tell(), len(data), steps, zlib.crc32(data))
            file.write(data)
        return chunk


def _chunk_steps(field: Field) -> int:
    """Each row of a batch holds a decoded chunk, and a plain one is as large as its arrays."""
    usual = CODECS[field.codec].chunk_steps
    return min(usual, max(1, _PLAIN_CHUNK_BYTES // field.step_bytes)) if field.codec == "plain" else usual


def _as_field(array: np.ndarray, field: Field) -> np.ndarray:
    if array.ndim == 0 or array.shape[1:] != field.shape:
        raise UndercroftError(f"{field.name} has shape {array.shape}, not [steps, *{field.shape}].")
    converted = array.astype(field.dtype, copy=False)
    if converted is not array and not np.array_equal(converted, array):
        raise UndercroftError(f"{field.name} has {array.dtype} values that do not fit {field.dtype}.")
    return converted


class StoreWriter:
    def __init__(self, file: BinaryIO, fields: Sequence[Field], scratch: Path) -> None:
        self._file = file
        self.fields = tuple(fields)
        self.scratch = scratch
        """A folder for `EpisodeEncoder`s, removed when the store is closed."""
        self.episodes: list[Episode] = []

    def add(self, encoded: EncodedEpisode) -> None:
        """Move an episode in from its scratch file."""
        self.copy(encoded.path, encoded.episode)
        encoded.path.unlink()

    def copy(self, path: Path, episode: Episode) -> None:
        """Copy an episode's chunks, as they are, from the store or scratch file at `path`."""
        moved = []
        with path.open("rb") as source:
            for chunk in episode.all_chunks:
                moved.append(chunk._replace(offset=self._file.tell()))
                self._file.write(layout.read_chunk(source.fileno(), chunk, path))
        final = moved.pop() if episode.final else None
        self.episodes.append(replace(episode, chunks=tuple(moved), final=final))

    def write_index(self, game: Game) -> None:
        layout.write_index(
            self._file, layout.Index(game.name, self.fields, tuple(self.episodes), definition_of(game))
        )


@contextmanager
def store_writer(path: Path, game: Game, fields: Sequence[Field]) -> Iterator[StoreWriter]:
    """The store appears at `path` when the block ends without an error, and not before."""
    with publishing(path) as draft, draft.open("wb") as file:
        file.write(layout.HEADER)
        writer = StoreWriter(file, fields, draft.parent)
        yield writer
        require(bool(writer.episodes), f"There are no episodes to write to {path}.")
        writer.write_index(game)


def write_draft_store(path: Path, game: Game, fields: Sequence[Field], encoded: EncodedEpisode) -> None:
    """A store of one episode, written in place and not synced: quick, for one who checks it before use."""
    with path.open("wb") as file:
        file.write(layout.HEADER)
        writer = StoreWriter(file, fields, path.parent)
        writer.add(encoded)
        writer.write_index(game)
