"""The games that an evaluation has finished so far, so that one which is stopped can go on from there."""

import hashlib
import json
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any


class Journal:
    """A line for each game, with a checksum. With no folder, or one that cannot be written, it keeps nothing."""

    def __init__(self, folder: Path | None, identity: object) -> None:
        name = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
        self._path = None if folder is None else folder / f"unfinished-{name}.jsonl"
        self.results: dict[int, dict[str, Any]] = {}
        with suppress(OSError):
            for line in self._path.read_bytes().splitlines() if self._path else ():
                check, _, entry = line.partition(b" ")
                if entry and check == b"%d" % zlib.crc32(entry):
                    number, self.results[number] = json.loads(entry)

    def add(self, number: int, result: dict[str, Any]) -> None:
        self.results[number], entry = result, json.dumps([number, result]).encode()
        if self._path is not None:
            with suppress(OSError):
                self._path.parent.mkdir(exist_ok=True)
                # The line break comes first, to end any that a kill cut short.
                with self._path.open("ab") as file:
                    file.write(b"\n%d %s" % (zlib.crc32(entry), entry))

    def discard(self) -> None:
        if self._path is not None:
            self._path.unlink(missing_ok=True)
