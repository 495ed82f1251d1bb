"""The published datasets: listing them, and fetching and converting each once."""

import hashlib
import shutil
import statistics
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from filelock import FileLock

from undercroft.data.importing import import_data, say_notices
from undercroft.data.opening import prepare_store
from undercroft.data.store import Store, fingerprint
from undercroft.data.tape import read_tape
from undercroft.data.tapes import builtin_sets, builtin_tapes
from undercroft.data.writer import store_writer
from undercroft.errors import DamagedError, UndercroftError, require
from undercroft.game import Benchmark, Catalogue, Formats, Game
from undercroft.game.base import task_names
from undercroft.game.parts import PublishedData
from undercroft.game.registry import DEFAULT_GAME, game_of_tasks, load_game
from undercroft.system.cache import cache_folder
from undercroft.system.progress import format_bytes, say


def list_data(game: str = DEFAULT_GAME) -> list[dict[str, Any]]:
    """Each task's published dataset. `path` is where it lies on this machine, or None.

    `builtin_episodes` and `builtin_steps` count the task's games that come with the package. `builtin_sets` are
    its other datasets that do, each with its `name`, `episodes`, `steps` and `mean_score`.
    """
    rules = load_game(game)
    tapes = builtin_tapes(rules)
    taped = [episode for file in tapes for episode in read_tape(file).episodes]
    sets = defaultdict(list)
    for name, file in builtin_sets(rules).items():
        episodes = read_tape(file).episodes
        scores = [rules.episode_results(episode.metadata)["score"] for episode in episodes]
        size = {"episodes": len(episodes), "steps": sum(episode.steps for episode in episodes)}
        sets[episodes[0].task].append({"name": name, **size, "mean_score": statistics.fmean(scores)})
    return [
        {
            "task": task,
            "category": Benchmark.of(rules).category(task),
            "steps": data.steps,
            "download_bytes": data.bytes,
            "reference_score": Benchmark.of(rules).reference_score(task),
            "path": _path_here(data),
            "builtin_episodes": sum(episode.task == task for episode in taped),
            "builtin_steps": sum(episode.steps for episode in taped if episode.task == task),
            "builtin_sets": sets[task],
        }
        for task, data in Catalogue.of(rules).published_data().items()
    ]


def download_data(tasks: str | Sequence[str], game: str | None = None) -> dict[str, Path]:
    """Each task's store, downloaded and converted unless it is here already. The tasks tell the game."""
    rules = load_game(game) if game else game_of_tasks(tasks)
    return {task: _task_store(rules, task) for task in task_names(rules, tasks)}


def published_store(game: Game, tasks: Sequence[str]) -> Path:
    """One store with the published games of all the tasks."""
    paths = [_task_store(game, task) for task in sorted(tasks)]
    if len(paths) == 1:
        return paths[0]
    with ExitStack() as stack:
        stores = [stack.enter_context(closing(Store(path))) for path in paths]
        name = fingerprint(episode for store in stores for episode in store.episodes)[:16]
        joined = _folder() / f"{len(tasks)}-tasks-{name}.store"
        with FileLock(joined.with_suffix(".lock")):
            if not joined.exists():
                with store_writer(joined, game, tuple(stores[0].fields.values())) as writer:
                    for store in stores:
                        for episode in store.episodes:
                            writer.copy(store.path, episode)
    return joined


def _task_store(game: Game, task: str) -> Path:
    published = Catalogue.of(game).published_data()
    require(task in published, f"There is no published dataset of {task}. Name your own by --data.")
    data = published[task]
    if _has_local_copy(data):
        say(f"Using {data.local_copy} as the published data of {task}.")
        try:
            return prepare_store(data.local_copy)
        except UndercroftError as error:
            raise type(error)(f"{error} If you move it away, {task} will be downloaded afresh.") from error
    store = _store_path(data)
    if store.exists():
        return store
    with FileLock(_folder() / f"{store.stem}.lock"):  # whoever comes second waits here, then finds the store
        if not store.exists():
            Formats.of(game).require_import_tools()
            say(
                f"Fetching {task} (about {format_bytes(data.bytes)}) from {data.repository}, once, to {store}"
            )
            file = _download(game, data, store.with_suffix(".download"))
            try:
                say_notices(import_data(file, store).notices)
            except DamagedError:
                file.unlink()  # or every later try would meet the same file
                raise
        shutil.rmtree(store.with_suffix(".download"), ignore_errors=True)
    return store


def _path_here(data: PublishedData) -> str | None:
    if _has_local_copy(data):
        return str(data.local_copy)
    return str(_store_path(data)) if _store_path(data).exists() else None


def _has_local_copy(data: PublishedData) -> bool:
    return data.local_copy.is_file() or any(data.local_copy.glob("*/*"))


def _download(game: Game, data: PublishedData, folder: Path) -> Path:
    from undercroft.data import download  # the Hub's client is slow to import

    target = folder / Path(data.filename).name
    if target.exists():
        return target
    describe = download.on_the_web if "://" in data.repository else download.on_the_hub
    try:
        return download.fetch(describe(data.repository, data.filename), target)
    except download.TransferError as error:
        raise UndercroftError(
            f"{error} To do without it, name a local file by --data PATH or put it at {data.local_copy}; "
            f"{'use --data builtin; ' if builtin_tapes(game) else ''}"
            f"or make your own data: undercroft record --game {game.name} --out games.store"
        ) from error


def _store_path(data: PublishedData) -> Path:
    source = hashlib.sha256(data.repository.encode()).hexdigest()[:8]
    return cache_folder() / "published" / f"{Path(data.filename).stem}-{source}.store"


def _folder() -> Path:
    folder = cache_folder() / "published"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
