"""Recordings that hold several games. NLE appends to a file that exists, with a bz2 stream for each game."""

import bz2
import itertools
import mmap
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from undercroft.nethack.importers.ttyrec import HEADER_BYTES, opens_a_game

_STREAM_START = re.compile(rb"BZh[1-9]1AY&SY")  # a stream's header and then a block's, so not an empty stream
_MAX_BLOCK_BYTES = 1 << 20
_CLOCK_SLACK_SECONDS = 2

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
