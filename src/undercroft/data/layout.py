"""The bytes of a store file: header, chunks, index, trailer. docs/reference/formats.md describes them."""

import hashlib
import importlib
import itertools
import json
import os
import struct
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import zstandard

from undercroft.data import video
from undercroft.data.blocks import Column
from undercroft.data.schema import Chunk, Episode, sections
from undercroft.errors import DamagedError, UndercroftError
from undercroft.game import Field
from undercroft.system.cache import cache_folder

VERSION = 1
MAGIC = b"UNDRCRFT"
HEADER = MAGIC + struct.pack("<I", VERSION)
MAX_UNPACKED_BYTES = 1 << 30
"""The most that the index, or one field of one chunk, may unpack to."""

_INDEX_SIZE = struct.Struct("<Q")
_TRAILER_BYTES = _INDEX_SIZE.size + hashlib.sha256().digest_size
_SECTION = struct.Struct("<HI")
_ZSTD_LEVEL = 6

SOURCE_ID = "source_gameid"
"""The metadata key for the id that a game had before it was given another."""


class _ThreadsOwn(threading.local):
    """Making a decompressor costs as much as a small frame does, and threads cannot share one."""

    def __init__(self) -> None:
        self.decompressor = zstandard.ZstdDecompressor()


_THREADS_OWN = _ThreadsOwn()


@dataclass(frozen=True)
class Index:
    game: str
    fields: tuple[Field, ...]
    episodes: tuple[Episode, ...]
    game_definition: Mapping[str, Any] | None = None


def is_store(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def compress(payload: bytes) -> bytes:
    return zstandard.compress(payload, _ZSTD_LEVEL)


def decompress(frame: bytes) -> bytes:
    try:
        if not 0 <= zstandard.frame_content_size(frame) <= MAX_UNPACKED_BYTES:
            raise ValueError("it declares an impossible size")
        return _THREADS_OWN.decompressor.decompress(frame)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from error


def join_sections(frames: Mapping[str, bytes]) -> bytes:
    names = [name.encode() for name in frames]
    return b"".join(
        _SECTION.pack(len(name), len(frame)) + name + frame
        for name, frame in zip(names, frames.values(), strict=True)
    )


def split_sections(chunk: bytes) -> dict[str, bytes]:
    frames, position = {}, 0
    while position + _SECTION.size <= len(chunk):
        name_size, frame_size = _SECTION.unpack_from(chunk, position)
        frame_start = position + _SECTION.size + name_size
        position = frame_start + frame_size
        frames[chunk[frame_start - name_size : frame_start].decode()] = chunk[frame_start:position]
    return frames


def read_chunk(descriptor: int, chunk: Chunk, path: Path) -> bytes:
    data = os.pread(descriptor, chunk.size, chunk.offset)
    if zlib.crc32(data) != chunk.crc32:
        raise DamagedError(
            f"{path} is damaged: the chunk at byte {chunk.offset} fails its checksum. {_remedy(path)}"
        )
    return data


def write_index(file: BinaryIO, index: Index) -> None:
    """Games that share an id are given their own here, which every store passes through."""
    document: dict[str, Any] = {
        "game": index.game,
        "fields": [vars(field) for field in index.fields],
        "episodes": [vars(episode) for episode in with_unique_ids(index.episodes)],
    }
    if index.game_definition:
        document["game_definition"] = index.game_definition
    packed = compress(json.dumps(document).encode())
    packed += _INDEX_SIZE.pack(len(packed))
    file.write(packed + hashlib.sha256(HEADER + packed).digest())


def read_index(file: BinaryIO, path: Path) -> Index:
    header = file.read(len(HEADER))
    if not header.startswith(MAGIC):
        raise UndercroftError(f"{path} is not an Undercroft store. Make one with `undercroft data import`.")
    version = int.from_bytes(header[len(MAGIC) :], "little")
    if version > VERSION:
        raise UndercroftError(
            f"{path} has store format version {version}, and this Undercroft reads up to {VERSION}. "
            "Upgrade Undercroft."
        )
    try:
        trailer_start = file.seek(0, os.SEEK_END) - _TRAILER_BYTES
        if trailer_start < len(HEADER):
            raise ValueError("the file is cut short")
        file.seek(trailer_start)
        size_bytes, digest = file.read(_INDEX_SIZE.size), file.read()
        (size,) = _INDEX_SIZE.unpack(size_bytes)
        if size > min(trailer_start - len(HEADER), MAX_UNPACKED_BYTES):
            raise ValueError("the file is cut short or its trailer is wrong")
        file.seek(trailer_start - size)
        packed = file.read(size)
        if hashlib.sha256(header + packed + size_bytes).digest() != digest:
            raise ValueError("its index fails its checksum")
        index = _parse_index(json.loads(decompress(packed)))
        _check_extents(index, trailer_start - size)
    except (ValueError, KeyError, TypeError, RecursionError, SyntaxError) as error:
        raise DamagedError(f"{path} is damaged: {error}. {_remedy(path)}") from error
    return index


def _remedy(path: Path) -> str:
    cached = path.is_relative_to(cache_folder())
    return "It is in the cache: delete it, and it is made again." if cached else "Copy or import it again."


def _parse_index(document: dict[str, Any]) -> Index:
    fields = tuple(Field(**entry | {"shape": tuple(entry["shape"])}) for entry in document["fields"])
    for field in fields:
        if np.dtype(field.dtype).kind not in "biuf" or min(field.shape, default=1) < 1:
            raise ValueError(f"field {field.name} has an impossible type or shape")
    if any(len({field.codec for field in section}) > 1 for section in sections(fields).values()):
        raise ValueError("the fields of a section differ in their codec")
    episodes = tuple(
        Episode(
            **entry
            | {
                "chunks": tuple(Chunk(*chunk) for chunk in entry["chunks"]),
                "final": None if entry["final"] is None else Chunk(*entry["final"]),
            }
        )
        for entry in document["episodes"]
    )
    texts = [
        document["game"],
        *(text for f in fields for text in (f.name, f.dtype, f.codec, f.section or "")),
    ]
    texts += [text for episode in episodes for text in (episode.end, episode.digest)]
    numbers = [n for f in fields for n in f.shape] + [
        n for e in episodes for c in e.all_chunks for n in (*c, e.steps)
    ]
    flags, mappings = [episode.terminal for episode in episodes], [episode.metadata for episode in episodes]
    definition = document.get("game_definition")
    mappings += [] if definition is None else [definition]
    for values, kind in ((texts, str), (numbers, int), (flags, bool), (mappings, dict)):
        if set(map(type, values)) - {kind}:
            raise ValueError(f"its index has something else where a {kind.__name__} belongs")
    if len({field.name for field in fields}) < len(fields):
        raise ValueError("two of its fields have one name")
    return Index(document["game"], fields, episodes, definition)


def _check_extents(index: Index, index_start: int) -> None:
    """Chunks tile the file, so that every byte is under some checksum."""
    position, step_bytes = len(HEADER), max(field.step_bytes for field in index.fields)
    for episode in index.episodes:
        if not 0 < episode.steps == sum(chunk.steps for chunk in episode.chunks):
            raise ValueError("an episode's length is not that of its chunks")
        if episode.final is not None and episode.final.steps != 1:
            raise ValueError("a final observation is not one step")
        for chunk in episode.all_chunks:
            if chunk.offset != position or min(chunk.size, chunk.steps) < 1:
                raise ValueError("its chunks do not follow one another")
            if chunk.steps * step_bytes > MAX_UNPACKED_BYTES:
                raise ValueError(f"a chunk declares more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
            position += chunk.size
    if position != index_start:
        raise ValueError("bytes are missing from it, or have been added")


def with_unique_ids(episodes: Sequence[Episode]) -> list[Episode]:
    """The first game with an id keeps it. Later ones get a number above all others, or a suffix on a name."""
    ids = [episode.metadata.get("gameid", place) for place, episode in enumerate(episodes)]
    taken = set(map(str, ids))
    numbers = itertools.count(max((gameid for gameid in ids if isinstance(gameid, int)), default=0) + 1)
    seen: set[str] = set()
    unique = []
    for gameid, episode in zip(ids, episodes, strict=True):
        if str(gameid) in seen:
            offers = numbers if isinstance(gameid, int) else (f"{gameid}-{n}" for n in itertools.count(2))
            new_id = next(offer for offer in offers if str(offer) not in taken)
            taken.add(str(new_id))
            episode = replace(episode, metadata=episode.metadata | {"gameid": new_id, SOURCE_ID: gameid})
        seen.add(str(gameid))
        unique.append(episode)
    return unique


CHUNK_STEPS = 4096


class Codec(NamedTuple):
    """Both take all the fields of a section."""

    pack: Callable[[Sequence[np.ndarray]], bytes]
    unpack: Callable[[bytes, Sequence[Field], int], Sequence[Column]]
    chunk_steps: int = CHUNK_STEPS


def _pack_plain(arrays: Sequence[np.ndarray]) -> bytes:
    return b"".join(array.tobytes() for array in arrays)


def _unpack_plain(payload: bytes, fields: Sequence[Field], steps: int) -> list[np.ndarray]:
    arrays, offset = [], 0
    for field in fields:
        arrays.append(np.ndarray((steps, *field.shape), field.dtype, payload, offset))
        offset += steps * field.step_bytes
    if offset != len(payload):
        raise ValueError("it is not as long as its fields")
    return arrays


def _rows() -> ModuleType:
    return importlib.import_module("undercroft.data.rows")  # it needs numba, which opening a store does not


CODECS = {
    "plain": Codec(_pack_plain, _unpack_plain),
    "rows": Codec(lambda arrays: _rows().pack(arrays), lambda *chunk: _rows().unpack(*chunk)),
    "video": Codec(video.pack, video.unpack, video.CHUNK_STEPS),
}
