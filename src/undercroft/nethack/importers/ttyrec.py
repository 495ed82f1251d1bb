"""One ttyrec file: its keys, scores and strategy labels, and the screen before each key.

A file can hold several games, as NLE appends to one that exists, with a bz2 stream for each game.
"""

import bz2
import itertools
import mmap
import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from undercroft.data.schema import Arrays
from undercroft.errors import DamagedError, import_optional
from undercroft.nethack.fields import COLUMNS, MAX_RECORDED_STEPS, NO_STRATEGY, OBSERVATIONS, ROWS
from undercroft.nethack.importers.terminal import Terminal
from undercroft.system.compiling import njit

HEADER_BYTES = 13  # seconds, microseconds and length as int32, then the channel
_MAX_RECORD_BYTES = 1 << 20  # real ones are under 5 kB
_MAX_OUTPUT_BYTES = 1 << 30  # real games have about 200 bytes a step
_BZ2_MAGIC = b"BZh"
_READ_BYTES = 1 << 22
_OPENING_BYTES = 1 << 14
_SCREENS_AT_ONCE = 256
_MICROSECONDS = 1_000_000
_OUTPUT, _KEY, _SCORE, _STRATEGY = range(4)
_STEP_RECORDS = {2: (_KEY,), 3: (_SCORE, _KEY), 4: (_SCORE, _KEY, _STRATEGY)}
VERSIONS = tuple(_STEP_RECORDS)

_STREAM_START = re.compile(rb"BZh[1-9]1AY&SY")  # a stream's header and then a block's, so not an empty stream
_MAX_BLOCK_BYTES = 1 << 20
_CLOCK_SLACK_SECONDS = 2


def opens_a_game(header: bytes) -> bool:
    """Whether these bytes can be the header of a game's first record, which is terminal output."""
    _, microseconds, length, channel = struct.unpack("<iiiB", header)
    return bool(0 <= microseconds < _MICROSECONDS and 0 < length <= _MAX_RECORD_BYTES and channel == _OUTPUT)


class Ttyrec:
    """The whole steps of a recording. `tape` is an empty file that will hold its terminal output."""

    def __init__(self, path: Path, version: int, tape: IO[bytes]) -> None:
        self._path, self._version, self._tape = path, version, tape
        records, self.complete = _read_records(path, tape)
        cycle = _STEP_RECORDS[version]
        out_of_turn = np.flatnonzero(records[:, 0] != np.resize(cycle, len(records)))
        if len(out_of_turn):
            records, self.complete = records[: out_of_turn[0]], False
        steps = len(records) // len(cycle)
        by_channel = {channel: records[place :: len(cycle)][:steps] for place, channel in enumerate(cycle)}
        self.keys, self._stops = by_channel[_KEY][:, 1], by_channel[_KEY][:, 2]
        self.scores = by_channel[_SCORE][:, 1] if version >= 3 else np.zeros(steps, np.int64)
        self.strategies = by_channel[_STRATEGY][:, 1] if version >= 4 else np.full(steps, NO_STRATEGY)
        self.end_time = int(records[-1, 3]) / _MICROSECONDS if len(records) else 0.0
        tape.seek(0)
        self.opening = tape.read(_OPENING_BYTES).decode("latin-1")

    def screens(self) -> Iterator[Arrays]:
        """The screen before each key, in spans."""
        terminal = Terminal()
        self._tape.seek(0)
        for start in range(0, len(self.keys), _SCREENS_AT_ONCE):
            stops = self._stops[start : start + _SCREENS_AT_ONCE] - self._tape.tell()
            screens = terminal.replay(self._tape.read(stops[-1]), stops)
            if len(screens["tty_chars"]) < len(stops):
                yield from self.screens_by_nle(start)
                return
            yield screens

    def screens_by_nle(self, first_step: int = 0) -> Iterator[Arrays]:
        """The same, by NLE's converter. It trusts its input, so it is asked only for the checked steps."""
        module = import_optional("nle._pyconverter", "Replaying this recording")
        converter = module.Converter(ROWS, COLUMNS, min(self._version, 3))
        converter.load_ttyrec(str(self._path))
        stride = 2 if self._version >= 4 else 1  # it makes a frame for each strategy label too
        for start in range(0, len(self.keys), _SCREENS_AT_ONCE):
            frames = min(_SCREENS_AT_ONCE, len(self.keys) - start) * stride
            buffers: list[np.ndarray] = [
                np.zeros((frames, ROWS, COLUMNS), np.uint8),
                np.zeros((frames, ROWS, COLUMNS), np.int8),
                np.zeros((frames, 2), np.int16),
                *(np.zeros(frames, dtype) for dtype in (np.int64, np.uint8, np.int32)),
            ]
            try:
                missing = converter.convert(*buffers)
            except RuntimeError as error:
                raise DamagedError(f"NLE cannot replay it from step {start} ({error})") from error
            if missing >= stride:
                raise DamagedError(f"NLE cannot replay it past step {start + (frames - missing) // stride}")
            if start >= first_step:
                yield {name: buffer[::stride] for name, buffer in zip(OBSERVATIONS, buffers, strict=False)}


def _read_records(path: Path, tape: IO[bytes]) -> tuple[np.ndarray, bool]:
    """Copy terminal output to `tape`, and list the other records as (channel, value, tape length, time).

    Also says whether the file was whole; if it was not, the list goes as far as it was.
    """
    found = [np.empty((0, 4), np.int64)]
    pending, listed = b"", 0
    decompressor = bz2.BZ2Decompressor()
    sound = True
    with path.open("rb") as file:
        while sound:
            if decompressor.eof:
                next_stream = file.seek(-len(decompressor.unused_data), os.SEEK_CUR)
                if file.read(len(_BZ2_MAGIC)) != _BZ2_MAGIC:
                    break
                file.seek(next_stream)
                decompressor = bz2.BZ2Decompressor()
            packed = file.read(_READ_BYTES // 64) if decompressor.needs_input else b""
            try:
                unpacked = decompressor.decompress(packed, _READ_BYTES)
            except OSError as error:
                raise DamagedError(f"its bz2 stream is damaged ({error})") from error
            if not (packed or unpacked or decompressor.eof):
                break
            pending += unpacked
            records, output, used, sound = _scan(np.frombuffer(pending, np.uint8), tape.tell())
            found.append(records.copy())
            tape.write(output.tobytes())
            pending, listed = pending[used:], listed + len(records)
            if tape.tell() > _MAX_OUTPUT_BYTES or listed > 3 * MAX_RECORDED_STEPS:
                raise DamagedError(
                    f"it is over the limit of {MAX_RECORDED_STEPS:,} steps or {_MAX_OUTPUT_BYTES:,} bytes"
                )
    return np.concatenate(found), sound and decompressor.eof and not pending


@njit(cache=True)
def _scan(data: np.ndarray, tape_length: int) -> tuple[np.ndarray, np.ndarray, int, bool]:
    records = np.empty((len(data) // HEADER_BYTES, 4), np.int64)
    output = np.empty(len(data), np.uint8)
    count = written = position = 0
    sound = True
    while position + HEADER_BYTES <= len(data):
        length, channel = _int32(data, position + 8), data[position + 12]
        expected = length if channel == _OUTPUT else 1 if channel == _KEY else 4
        sound = channel <= _STRATEGY and length == expected and 0 < length <= _MAX_RECORD_BYTES
        payload = position + HEADER_BYTES
        if not sound or payload + length > len(data):
            break
        if channel == _OUTPUT:
            for offset in range(length):
                output[written + offset] = data[payload + offset]
            written += length
        else:
            records[count, 0] = channel
            records[count, 1] = data[payload] if channel == _KEY else _int32(data, payload)
            records[count, 2] = tape_length + written
            records[count, 3] = _int32(data, position) * _MICROSECONDS + _int32(data, position + 4)
            count += 1
        position = payload + length
    return records[:count], output[:written], position, sound


@njit(cache=True)
def _int32(data: np.ndarray, position: int) -> int:
    value = np.int64(0)
    for byte in range(4):
        value |= np.int64(data[position + byte]) << (8 * byte)
    return int(value - (1 << 32) if value >> 31 else value)


Line = dict[str, Any]


class Glimpse(NamedTuple):
    """What a recorded game shows that its xlogfile line also says."""

    character: tuple[str, str] | None
    end_time: float


def character_of(metadata: Mapping[str, Any]) -> tuple[str, str] | None:
    """Without the alignment, which can change during a game."""
    return (metadata["role"], metadata["race"]) if {"role", "race"} <= metadata.keys() else None


def game_extents(path: Path) -> list[range]:
    """The bytes of each game. A parallel compressor cuts one game into many streams, and those stay together."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        starts = [match.start() for match in _STREAM_START.finditer(data)]
        starts[1:] = [start for start in starts[1:] if _is_new_game(data[start : start + _MAX_BLOCK_BYTES])]
        return list(itertools.starmap(range, itertools.pairwise([*starts, len(data)])))


def _is_new_game(packed: bytes) -> bool:
    try:
        header = bz2.BZ2Decompressor().decompress(packed, HEADER_BYTES)
    except OSError:
        return True  # damaged, so kept apart from the game before it
    return len(header) < HEADER_BYTES or opens_a_game(header)


def could_be(game: Glimpse, line: Line) -> bool:
    return game.character in (None, character_of(line))


def ends_with(game: Glimpse, line: Line) -> bool:
    return could_be(game, line) and abs(game.end_time - line.get("endtime", 0)) <= _CLOCK_SLACK_SECONDS


def match_lines(games: Sequence[Glimpse | None], lines: Sequence[Line]) -> list[Line | None]:
    """Each game's line, or None where it has none or that cannot be told. A game of None is unreadable.

    A line is written as its game ends, and a stream as its file is closed, so their orders can differ.
    """
    readable = {place: game for place, game in enumerate(games) if game is not None}
    all_known = all(game.character for game in readable.values())
    groups: dict[object, list[int]] = defaultdict(list)
    for place in sorted(readable, key=lambda place: readable[place].end_time):
        groups[readable[place].character if all_known else None].append(place)

    matched: list[Line | None] = [None] * len(games)
    for places in groups.values():
        group = [readable[place] for place in places]
        theirs = [line for line in lines if any(could_be(game, line) for game in group)]
        if len(theirs) == len(group) and all(map(could_be, group, theirs)):
            for place, line in zip(places, theirs, strict=True):
                matched[place] = line
            continue
        for place in places:
            near = [line for line in theirs if ends_with(readable[place], line)]
            if len(near) == 1 and sum(ends_with(game, near[0]) for game in group) == 1:
                matched[place] = near[0]
    return matched
