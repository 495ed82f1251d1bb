"""Importing recordings, and opening anything importable as a dataset."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from undercroft.data import layout
from undercroft.data.dataset import Dataset, Mode
from undercroft.data.importing import ImportPlan, ImportSummary, Notice, join_plans, run_import
from undercroft.data.schema import Episode
from undercroft.data.store import Store
from undercroft.data.tape import TapedEpisode
from undercroft.errors import UndercroftError, require
from undercroft.game import Game, game_names, load_game
from undercroft.sources.joining import plan_copies
from undercroft.sources.seed_tables import with_seeds
from undercroft.sources.tapes import find_tapes, plan_replays
from undercroft.system.files import StrPath, refuse_existing
from undercroft.system.machine import cache_folder
from undercroft.system.progress import say
from undercroft.version import __version__

Characters = str | Sequence[str] | None


def import_data(
    source: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    character: Characters = None,
    workers: int | None = None,
    seeds: StrPath | None = None,
    observations: str | Sequence[str] = (),
) -> ImportSummary:
    """Convert recordings to a store at `out`, which must not exist.

    Args:
        source: One or several of: `builtin`; a tape, or a folder of them; a Katakomba HDF5 file; an NLD folder,
            zip or recording; a MineRL folder or zip; a store, to be joined with the others.
        character: Keep only the games of these tasks.
        workers: Processes to use; by default, one for each core.
        seeds: A CSV table with the columns `recording` (the end of its path) and `seed`.
        observations: Further fields for the store, which a tape's replay can give: NetHack's `blstats`, say.
    """
    refuse_existing(Path(out))
    require(workers is None or workers > 0, "workers must be at least 1.")
    named = [source] if isinstance(source, str | os.PathLike) else source
    paths = {Path(path).resolve(): Path(path) for path in named}.values()
    require(bool(paths), "Name at least one source.")
    if len(paths) == 1 and layout.is_store(only := next(iter(paths))):
        raise UndercroftError(
            f"{only} is a store already, and can be used as it is. To join stores, name several."
        )
    extras = [observations] if isinstance(observations, str) else list(observations)
    # Tapes of one game can give the same fields, whichever each was made with.
    extras += [name for path in paths if (tapes := find_tapes(path)) for name in tapes.tape.extras]
    extras += [name for path in paths if layout.is_store(path) for name in _extras_of(path)]
    games, plans = zip(*(_plan(path, character, extras, bool(observations)) for path in paths), strict=True)
    require(
        len(set(games)) == 1,
        f"A store holds one game, and the sources are of {' and '.join(sorted(set(games)))}.",
    )
    plan = join_plans(plans) if seeds is None else with_seeds(join_plans(plans), Path(seeds))
    return run_import(plan, games[0], Path(out), workers)


def _extras_of(path: Path) -> list[str]:
    with closing(Store(path)) as store:
        return [field.name for field in load_game(store.game).extra_fields if field.name in store.fields]


def open_dataset(path: StrPath, mode: Mode = "compressed", *, character: Characters = None) -> Dataset:
    """Open a store, or anything that `import_data` reads, which is then converted once into the cache.

    Args:
        mode: `compressed` decodes as it reads; `in_memory` unpacks into memory; `memmap` unpacks into a
            cache on disk, which `close()` removes. All three give the same arrays.
        character: Keep only the games of these tasks.
    """
    return _of_tasks(Store(prepare_store(Path(path), character)), path, mode, character)


def open_with_extras(source: Path, character: Characters, extras: Sequence[str]) -> Dataset:
    """A tape's replay gives those fields too. Other data has the fields that it has."""
    return _of_tasks(Store(prepare_store(source, character, extras)), source, "compressed", character)


def _of_tasks(store: Store, path: StrPath, mode: Mode, character: Characters) -> Dataset:
    if not character:
        return Dataset(store, mode)
    game = load_game(store.game)
    found = [game.episode_task(episode.metadata) for episode in store.episodes]
    tasks = game.tasks(character)
    if missing := [task for task in tasks if task not in found]:
        present = ", ".join(sorted({task or "unknown" for task in found}))
        raise UndercroftError(f"{path} has no games of {', '.join(missing)}. It has: {present}.")
    return Dataset(store, mode, [number for number, task in enumerate(found) if task in tasks])


@contextmanager
def open_episode(source: Path, number: int, character: Characters = None) -> Iterator[Dataset]:
    """A dataset of just that game. Of a tape, no other is replayed."""
    with ExitStack() as stack:
        if tapes := find_tapes(source):
            episodes = tapes.of_tasks(character).tape.episodes
            _require_episode(source, number, len(episodes))
            store = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "episode.store"
            run_import(plan_replays(tapes.keeping([episodes[number]])), tapes.tape.game, store)
            yield stack.enter_context(open_dataset(store))
        else:
            dataset = stack.enter_context(open_dataset(source, character=character))
            _require_episode(source, number, len(dataset))
            yield dataset.select([number])


def _require_episode(source: Path, number: int, count: int) -> None:
    require(0 <= number < count, f"{source} has the episodes 0 to {count - 1}, not {number}.")


def list_episodes(source: Path) -> tuple[str, Sequence[Episode | TapedEpisode]]:
    """The game and the episodes of a store or of tapes, from the index alone."""
    if tapes := find_tapes(source):
        return tapes.tape.game, tapes.tape.episodes
    with closing(Store(source)) as store:
        return store.game, store.episodes


def prepare_store(source: Path, character: Characters = None, extras: Sequence[str] = ()) -> Path:
    """The path of a store with `source`'s games: itself, or its conversion in the cache."""
    if layout.is_store(source):
        return source
    game, plan = _plan(source, character, extras)
    identity = [
        [field.name for field in plan.fields],
        __version__,
        sorted(load_game(game).tasks(character)) if find_tapes(source) is None else [],  # their names tell
        [recording.name for recording in plan.recordings],
        [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in plan.files],
    ]
    digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
    store = cache_folder() / "stores" / f"{source.resolve().stem}-{digest}.store"
    store.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(store.with_suffix(".lock")):
        if not store.exists():
            say(f"Converting {source} once, to {store}")
            for line in notice_lines(run_import(plan, game, store).notices):
                say(line)
    return store


def fields_offered(source: Path, game: Game) -> set[str]:
    """Those of the game's `extra_fields` that the source has, or that its replay can give."""
    if layout.is_store(source):
        return set(_extras_of(source))
    return {field.name for field in game.extra_fields} if find_tapes(source) else set()


def game_of(source: Path) -> str:
    if layout.is_store(source):
        with closing(Store(source)) as store:
            return store.game
    if tapes := find_tapes(source):
        return tapes.tape.game
    require(source.exists(), f"{source} does not exist.")
    status = source.stat()
    return _game_of_recordings(source, (status.st_dev, status.st_ino, status.st_ctime_ns))


@lru_cache(maxsize=1)
def _game_of_recordings(source: Path, version: tuple[int, ...]) -> str:
    """One command asks several times, and the answer takes a listing of every recording."""
    return _plan(source, None)[0]


def notice_lines(notices: Sequence[Notice]) -> list[str]:
    return [f"  {source}: {message}" for source, message in notices]


def _plan(
    source: Path, character: Characters, extras: Sequence[str] = (), asked_for: bool = False
) -> tuple[str, ImportPlan]:
    if tapes := find_tapes(source):
        return tapes.tape.game, plan_replays(tapes.of_tasks(character), extras)
    require(source.exists(), f"{source} does not exist.")
    require(
        not asked_for,
        f"Only a tape's replay can add observations, and {source} is not a tape. "
        "Make one with `undercroft data export --format tape`.",
    )
    named = [character] if isinstance(character, str) else list(character or ())
    if layout.is_store(source):
        return plan_copies(source, named)
    for name in game_names():
        if (plan := load_game(name).plan_import(source, named)) is not None:
            return name, plan
    raise UndercroftError(
        f"{source} is not a store, and holds no recordings in a known format "
        "(a tape, Katakomba's HDF5, or NLD's ttyrec files or MineRL's trajectories in a folder or zip)."
    )
