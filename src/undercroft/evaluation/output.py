"""Keeping games as they finish, so that an evaluation or a recording which is stopped can go on."""

import base64
import hashlib
import json
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from undercroft.data.replayer import environment_of, replayer_of
from undercroft.data.store import Store
from undercroft.data.tape import Tape, names_a_tape, pack_tape, unpack_tape, write_tape
from undercroft.data.writer import store_writer
from undercroft.errors import UndercroftError
from undercroft.game.parts import recorded_fields
from undercroft.play.driver import Assignment, Finished, RolloutSpec
from undercroft.system.files import claimed, refuse_existing
from undercroft.system.progress import say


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


class Output:
    """The store or tape that is being recorded. Its finished games wait in a folder beside it."""

    def __init__(self, path: Path, folder: Path, spec: RolloutSpec, observations: Sequence[str]) -> None:
        self._path = path
        self._folder = folder
        self._fields = recorded_fields(spec.game, observations)
        self.spec = replace(spec, taped=True)
        if not names_a_tape(path):
            self.spec = replace(spec, store_folder=folder, store_fields=self._fields)

        self.journal = Journal(folder, ())
        self.has_written_all = False

    def start_afresh(self) -> None:
        """The games that were finished earlier are another player's. They are set aside."""
        aside = tempfile.mkdtemp(prefix="earlier-", dir=self._folder.parent)
        self._folder.replace(aside)
        self._folder.mkdir()
        self.journal = Journal(self._folder, ())
        say("The policy has changed since this recording was stopped, so the recording begins again.")

    def lacks(self, game: Assignment) -> bool:
        """Whether a game that was finished earlier must be played again."""
        if self.spec.store_folder is None:
            return False
        try:
            with closing(Store(game.store_in(self._folder))) as store:
                store.verify(0)
        except UndercroftError:
            return True
        return False

    def write(self, finished: Sequence[Finished], asked: Sequence[Assignment]) -> None:
        kept = [game for game in finished if game.result["steps"]]
        for game in finished:
            if not game.result["steps"]:
                why = game.result["reason"]
                say(
                    f"Game {game.number + 1} was truncated before it began ({why}), so {self._path} does not have it."
                )
        rules = self.spec.game
        if names_a_tape(self._path):
            extras = tuple(field.name for field in self._fields if field not in rules.fields)
            episodes = [game.tape for game in kept if game.tape]
            write_tape(self._path, Tape.of(rules, environment_of(rules), extras, episodes))
        else:
            with store_writer(self._path, rules, self._fields) as writer:
                for game in kept:
                    with closing(Store(asked[game.number].store_in(self._folder))) as store:
                        writer.copy(store.path, store.episodes[0])
        self.has_written_all = len(finished) == len(asked) == len(self.journal.games)


@contextmanager
def recording(
    path: Path, spec: RolloutSpec, observations: Sequence[str], identity: object
) -> Iterator[Output]:
    """Games that another `identity` left for the same path are not used. No finished game is ever removed unwritten."""
    refuse_existing(path)
    if names_a_tape(path):
        replayer_of(spec.game)  # it raises for a game that cannot be taped
    unfinished = path.with_name(f".{path.name}.unfinished")
    folder = unfinished / identity_digest((identity, sorted(observations)))
    with claimed(unfinished / "lock", f"Another process is recording {path}."):
        folder.mkdir(exist_ok=True)
        for partial_game in folder.glob("tmp*"):
            partial_game.unlink()
        output = Output(path, folder, spec, observations)
        try:
            yield output
        finally:
            if output.has_written_all:
                shutil.rmtree(folder, ignore_errors=True)
            if not any(unfinished.glob("*/*.jsonl")):
                shutil.rmtree(unfinished, ignore_errors=True)
            elif path.exists():
                say(
                    f"{unfinished} keeps finished games for a recording that is not complete. To go on with it, "
                    f"move {path.name} away and give its command again. Otherwise, delete that folder."
                )
