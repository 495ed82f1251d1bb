"""One version 1 ttyrec, which is a person's session at a terminal: the screens at which NetHack waited for a key."""

import bz2
import gzip
import itertools
import lzma
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from undercroft.data.schema import Arrays
from undercroft.data.source_files import SourceFile
from undercroft.nethack import xlog
from undercroft.nethack.importers.emulator import Emulator

_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open}
UNPACKING_ERRORS = (OSError, zlib.error, lzma.LZMAError)
_HEADER = struct.Struct("<III")  # seconds, microseconds and length
_MAX_RECORD_BYTES = 1 << 20
_OPENING_RECORDS = 200

_SHORTEST_WAIT_SECONDS = 0.015
"""A key that is held down repeats after 25 ms or more."""
_ANIMATION_SECONDS = (0.0495, 0.052)
"""NetHack pauses for 50 ms at each cell of a run or of a missile's flight."""
_WAITS_HERE = re.compile(rb"\x1b\[(?:1;)?3z")  # from the option vt_tiledata

_PROGRAM_STARTS = b"NetHack, Copyright"
_GAME_OVER = re.compile(
    r"Do you want (your possessions identified|to see (your|what you|the dungeon overview)|an account of)"
    r"|REST +IN|(Goodbye|Fare thee well|Farvel|Sayonara|Aloha) \S+ the [\w -]+\.\.\."
)
_SAVED = re.compile(r"Saving\.\.\.|Be seeing you")
_VERSION = re.compile(r"(?:Game: NetHack|Version) (\d\.\d\.\d)|Copyright 1985-2003")
_ALIGNMENT = re.compile(r" (Law|Neu|Cha)(?:ful|tral|otic)\b")
_PLAYER = re.compile(r"Player: (\w+)|\w (\w+),(?: the [\w ]+,)? welcome (?:back )?to NetHack")


@contextmanager
def unpacked(file: SourceFile) -> Iterator[IO[bytes]]:
    with file.open() as packed:
        unpack = _UNPACKERS.get(file.name.suffix.lower())
        yield unpack(packed) if unpack else packed


class Record(NamedTuple):
    seconds: float
    output: bytes


class Step(NamedTuple):
    screen: Arrays
    score: int | None


class Session:
    """The records `first` to `stop` of a file. The attributes are set as it is read."""

    def __init__(self, file: SourceFile, first: int = 0, stop: int | None = None) -> None:
        self.file = file
        self._first = first
        self._stop = stop
        self.fault = ""
        """Why the file could not be read to its end."""
        self.last_seconds = 0.0
        self.shows_the_end = False
        self.ends_with_a_save = False

    def records(self) -> Iterator[Record]:
        return itertools.islice(self._all_records(), self._first, self._stop)

    def _all_records(self) -> Iterator[Record]:
        with unpacked(self.file) as file:
            try:
                while header := file.read(_HEADER.size):
                    seconds, microseconds, length = _HEADER.unpack(header)
                    if microseconds >= 1_000_000 or length > _MAX_RECORD_BYTES:
                        self.fault = "it has bytes that are no ttyrec of version 1"
                        return
                    if len(output := file.read(length)) < length:
                        raise EOFError
                    yield Record(seconds + microseconds / 1e6, output)
            except (EOFError, struct.error):
                self.fault = "it stops mid-stream"
            except UNPACKING_ERRORS as error:
                self.fault = f"it is damaged ({error})"

    def opening(self) -> dict[str, Any]:
        """What its first screens say, by the xlogfile's names; and `restored`, if it goes on with a saved game."""
        first = list(itertools.islice(self.records(), _OPENING_RECORDS))
        text = b"".join(record.output for record in first).decode("latin-1")
        text = text[: over.start()] if (over := _GAME_OVER.search(text)) else text
        facts = xlog.parse_welcome(text) | {"restored": "welcome back" in text or "Restoring save" in text}
        if "align" not in facts and (alignment := _ALIGNMENT.search(text)):
            facts["align"] = alignment[1]
        if first:
            facts["starttime"] = int(first[0].seconds)
        if version := _VERSION.search(text):
            facts["version"] = version[1] or "3.4.3"
        if player := _PLAYER.search(text):
            facts["name"] = player[1] or player[2]
        return facts

    def runs(self) -> list["Session"]:
        """A person's own recording can go on after NetHack has exited, and start it again."""
        runs = [Session(self.file, self._first, self._stop)]
        has_exited = False
        for number, record in enumerate(self.records(), self._first):
            if has_exited and _PROGRAM_STARTS in record.output:
                runs[-1]._stop = number
                runs.append(Session(self.file, number, self._stop))
                has_exited = False
            text = record.output.decode("latin-1")
            runs[-1].shows_the_end |= bool(_GAME_OVER.search(text))
            has_exited |= runs[-1].shows_the_end or bool(_SAVED.search(text))
        return runs

    def steps(self) -> Iterator[Step]:
        """Without the server's menus, the choice of a character, and all that follows a save or the game's end."""
        emulator = Emulator()
        is_in_play = is_marked = False
        for record, following in itertools.pairwise(itertools.chain(self.records(), [None])):
            assert record is not None
            self.last_seconds = record.seconds
            *before_marks, rest = _WAITS_HERE.split(record.output)
            is_marked |= bool(before_marks)
            waited = following is None or _is_a_wait(following.seconds - record.seconds)
            for output, waits in [*((part, True) for part in before_marks), (rest, waited and not is_marked)]:
                emulator.feed(output)
                text = output.decode("latin-1")
                if is_in_play and _GAME_OVER.search(text):
                    self.shows_the_end = True
                    return
                if _SAVED.search(text):
                    self.ends_with_a_save = True
                    emulator = Emulator()  # or the status lines that are left would pass for a game
                    is_in_play = False
                is_in_play = is_in_play or emulator.shows_a_game()
                if is_in_play and waits and emulator.may_be_waiting():
                    self.ends_with_a_save = False
                    yield Step(emulator.observation(), emulator.score())


def _is_a_wait(seconds: float) -> bool:
    return seconds >= _SHORTEST_WAIT_SECONDS and not _ANIMATION_SECONDS[0] <= seconds <= _ANIMATION_SECONDS[1]
