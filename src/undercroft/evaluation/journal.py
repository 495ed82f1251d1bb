"""The games that are finished so far, so that an evaluation or a recording which is stopped can go on."""

import base64
import hashlib
import json
import zlib
from contextlib import suppress
from pathlib import Path

from undercroft.data.tape import Tape, pack_tape, unpack_tape
from undercroft.rollout.episode import Assignment, Finished


def identity_digest(identity: object) -> str:
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


class Journal:
    """A line for each game, with a checksum. With no folder, or one that cannot be written, it keeps nothing."""

    def __init__(self, folder: Path | None, identity: object) -> None:
        self._path = None if folder is None else folder / f"unfinished-{identity_digest(identity)}.jsonl"
        self.games: dict[int, Finished] = {}
        with suppress(OSError):
            for line in self._path.read_bytes().splitlines() if self._path else ():
                check, _, entry = line.partition(b" ")
                if entry and check == b"%d" % zlib.crc32(entry):
                    number, result, *packed = json.loads(entry)
                    tapes = [unpack_tape(base64.b64decode(text), self._path).episodes[0] for text in packed]
                    self.games[number] = Finished(number, result, *tapes)

    @property
    def is_kept(self) -> bool:
        return self._path is not None and self._path.exists()

    def has(self, game: Assignment) -> bool:
        result = self.games[game.number].result if game.number in self.games else {}
        return (result.get("task"), result.get("seed")) == (game.task, game.seed)

    def add(self, game: Finished) -> None:
        self.games[game.number] = game
        if self._path is None:
            return
        packed = [base64.b64encode(pack_tape(Tape("", "", (), [game.tape]))).decode()] if game.tape else []
        entry = json.dumps([game.number, game.result, *packed]).encode()
        with suppress(OSError):
            self._path.parent.mkdir(exist_ok=True)
            # The line break comes first, to end any that a kill cut short.
            with self._path.open("ab") as file:
                file.write(b"\n%d %s" % (zlib.crc32(entry), entry))

    def discard(self) -> None:
        if self._path is not None:
            self._path.unlink(missing_ok=True)
