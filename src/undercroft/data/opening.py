"""Opening anything importable as a dataset."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache
from pathlib import Path

from undercroft.data import layout
from undercroft.data.conversion import run_import
from undercroft.data.dataset import Dataset, Mode
from undercroft.data.importing import (
    Characters,
    extras_of,
    import_once_each,
    located,
    plan_source,
    say_notices,
)
from undercroft.data.replayer import environment_of
from undercroft.data.schema import Episode
from undercroft.data.store import Store, opens
from undercroft.data.tape import Tape, TapedEpisode, pack_tape
from undercroft.data.tapes import Tapes, find_tapes, plan_replays
from undercroft.data.taping import tape_episode
from undercroft.errors import UndercroftError, require
from undercroft.game import Environments, Game
from undercroft.game.base import task_names
from undercroft.game.registry import definition_of, family, game_in, game_key
from undercroft.system.cache import cached, file_digests
from undercroft.system.files import StrPath
from undercroft.system.progress import say
from undercroft.version import __version__


def open_dataset(path: StrPath, mode: Mode = "compressed", *, character: Characters = None) -> Dataset:
    """Open a store; or a Minari dataset, by folder or id, or anything else that `import_data` reads, which
    is then converted once into the cache.

    Args:
        mode: `compressed` decodes as it reads; `in_memory` unpacks into memory; `memmap` unpacks into a
            cache on disk, which `close()` removes. All three give the same arrays.
        character: Keep only the games of these tasks.
    """
    return _of_tasks(Store(prepare_store(Path(path), character)), path, mode, character)


def open_with_extras(
    source: Path, character: Characters, extras: Sequence[str], *, keep_doubles: bool = False
) -> Dataset:
    """A tape's replay gives those fields too. Other data has the fields that it has."""
    store = prepare_store(source, character, extras, keep_doubles=keep_doubles)
    return _of_tasks(Store(store), source, "compressed", character)


def _of_tasks(store: Store, path: StrPath, mode: Mode, character: Characters) -> Dataset:
    if not character:
        return Dataset(store, mode)
    game = game_in(store)
    found = [game.episode_task(episode.metadata) for episode in store.episodes]
    tasks = task_names(game, character)
    if missing := [task for task in tasks if task not in found]:
        present = ", ".join(sorted({task or "unknown" for task in found}))
        raise UndercroftError(f"{path} has no games of {', '.join(missing)}. It has: {present}.")
    return Dataset(store, mode, [number for number, task in enumerate(found) if task in tasks])


@contextmanager
def open_episode(
    source: Path, number: int, character: Characters = None, extras: Sequence[str] = ()
) -> Iterator[Dataset]:
    """A dataset of just that game, with those further fields. Of a tape, no other game is replayed."""
    with ExitStack() as stack:
        if tapes := find_tapes(source):
            episodes = tapes.of_tasks(character).tape.episodes
            require_episode(source, number, len(episodes))
            tapes = tapes.keeping([episodes[number]])
        else:
            dataset = stack.enter_context(open_dataset(source, character=character))
            require_episode(source, number, len(dataset))
            dataset = dataset.select([number])
            if not (lacking := [name for name in extras if name not in dataset.fields]):
                yield dataset
                return
            tapes = _as_tapes(source, dataset, lacking)
        store = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "episode.store"
        run_import(plan_replays(tapes, extras), game_in(tapes.tape), store)
        yield stack.enter_context(open_dataset(store))


def _as_tapes(source: Path, dataset: Dataset, lacking: Sequence[str]) -> Tapes:
    game = game_in(dataset)
    taped = tape_episode(game, dataset.path, dataset._numbers[0], game.fields)
    if isinstance(taped, str):
        raise UndercroftError(
            f"{source} has no {', '.join(lacking)}, and the game cannot be replayed: {taped}."
        )
    return Tapes(source, [], Tape.of(game, environment_of(game), (), [taped]))


def require_episode(source: Path, number: int, count: int) -> None:
    require(0 <= number < count, f"{source} has the episodes 0 to {count - 1}, not {number}.")


def list_episodes(source: Path) -> tuple[Game, Sequence[Episode | TapedEpisode]]:
    """The game and the episodes of a store or of tapes, from the index alone."""
    if tapes := find_tapes(source):
        return game_in(tapes.tape), tapes.tape.episodes
    with closing(Store(source)) as store:
        return game_in(store), store.episodes


def prepare_store(
    source: Path, character: Characters = None, extras: Sequence[str] = (), *, keep_doubles: bool = False
) -> Path:
    """The path of a store with `source`'s games: itself, or its conversion in the cache."""
    source = located(source)
    if layout.is_store(source):
        return source
    contents: object
    if tapes := find_tapes(source, keep_doubles=keep_doubles):
        tapes = tapes.of_tasks(character)
        game, plan = game_in(tapes.tape), plan_replays(tapes, extras)
        contents = hashlib.sha256(pack_tape(tapes.tape)).hexdigest()
    else:
        game, plan = plan_source(source, character, extras)
        names = [recording.name for recording in plan.recordings]
        contents = [sorted(task_names(game, character)), names, file_digests(plan.files)]
    notices = list(plan.notices)

    def convert(store: Path) -> None:
        say(f"Converting {source} once, to {store}")
        # A tape, like a store, opens with every game that it has.
        keeps_all = tapes or keep_doubles or plan.is_dataset
        notices[:] = (run_import if keeps_all else import_once_each)(plan, game, store).notices

    key = [__version__, [field.name for field in plan.fields], contents, keep_doubles and not tapes]
    key += [game_key(game)] if definition_of(game) else []
    store = cached("stores", source.resolve().stem.replace(":", "-"), key, convert, opens)
    say_notices(notices)
    return store


def fields_offered(source: Path, game: Game) -> set[str]:
    """Those of the game's `extra_fields` that the source has, or that its replay can give."""
    if layout.is_store(source):
        return set(extras_of(source))
    return {field.name for field in Environments.of(game).extra_fields} if find_tapes(source) else set()


def game_of(source: Path) -> Game:
    source = located(source)
    if layout.is_store(source):
        with closing(Store(source)) as store:
            return game_in(store)
    if tapes := find_tapes(source):
        return game_in(tapes.tape)
    require(source.exists(), f"{source} does not exist.")
    if found := family().plan_import(source):
        return found[0]
    status = source.stat()
    return _game_of_recordings(source, (status.st_dev, status.st_ino, status.st_ctime_ns))


@lru_cache(maxsize=1)
def _game_of_recordings(source: Path, version: tuple[int, ...]) -> Game:
    """One command asks several times, and the answer takes a listing of every recording."""
    return plan_source(source, None)[0]
