"""The store or tape that is being recorded. Its finished games wait in a folder beside it."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from undercroft.data.store import Store
from undercroft.data.tape import Tape, names_a_tape, write_tape
from undercroft.data.writer import write_store
from undercroft.errors import UndercroftError
from undercroft.evaluation.journal import Journal, identity_digest
from undercroft.rollout.episode import Assignment, Finished, RolloutSpec
from undercroft.sources.replaying import environment_of
from undercroft.system.files import claimed, refuse_existing
from undercroft.system.progress import say


class Output:
    def __init__(self, path: Path, folder: Path, spec: RolloutSpec, observations: Sequence[str]) -> None:
        self._path = path
        self._folder = folder
        self._fields = spec.game.recorded_fields(observations)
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
                    f"Game {game.number + 1} was cut before it began ({why}), so {self._path} does not have it."
                )
        rules = self.spec.game
        if names_a_tape(self._path):
            extras = tuple(field.name for field in self._fields if field not in rules.fields)
            episodes = [game.tape for game in kept if game.tape]
            write_tape(self._path, Tape(rules.name, environment_of(rules), extras, episodes))
        else:
            with write_store(self._path, rules.name, self._fields) as writer:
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
        spec.game.replayer()  # it raises for a game that cannot be taped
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
