"""Importing anything that can be read, other stores too, into a store or a tape."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from undercroft.data import layout
from undercroft.data.conditions import importing_only, meeting
from undercroft.data.conversion import (
    Converted,
    ImportPlan,
    ImportSummary,
    Notice,
    Recording,
    join_plans,
    run_import,
)
from undercroft.data.dataset import Dataset, checked_game
from undercroft.data.identity import doubles_note, first_copies, identities
from undercroft.data.schema import Episode
from undercroft.data.seed_tables import with_seeds
from undercroft.data.store import Store
from undercroft.data.tape import names_a_tape, read_tape, write_tape
from undercroft.data.tapes import Tapes, find_tapes, is_builtin, join_tapes, plan_replays, tapes_under
from undercroft.data.taping import export_tape
from undercroft.data.writer import EpisodeEncoder, store_writer
from undercroft.errors import UndercroftError, require
from undercroft.game import Environments, Formats, Game
from undercroft.game.base import task_names
from undercroft.game.parts import recorded_fields
from undercroft.game.registry import family, game_in, game_names, load_game, one_game
from undercroft.system.files import StrPath, publishing, refuse_existing, scratch_beside
from undercroft.system.machine import usable_cores
from undercroft.system.progress import say

Characters = str | Sequence[str] | None

_MOST_ALIKE = 20


def import_data(
    source: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    character: Characters = None,
    where: str | Sequence[str] = (),
    workers: int | None = None,
    seeds: StrPath | None = None,
    observations: str | Sequence[str] = (),
) -> ImportSummary:
    """Convert recordings to a store at `out`, or to a tape if that ends in .tape. Each game is kept once.

    Args:
        source: One or several of: `builtin`; a tape, or a folder of them; a Minari dataset; a Katakomba HDF5 file;
            an NLD folder, zip or recording, of bots or of people; a MineRL folder or zip; a store, to be joined
            with the others.
        character: Keep only the games of these tasks.
        where: Keep only the games that meet these conditions, as for `subset_store`.
        workers: Processes to use; by default, one for each core.
        seeds: A CSV table with the columns `recording` (the end of its path) and `seed`.
        observations: Further fields for the store, which a tape's replay can give: NetHack's `blstats`, say.
    """
    target = Path(out)
    refuse_existing(target)
    require(workers is None or workers > 0, "workers must be at least 1.")
    named = [source] if isinstance(source, str | os.PathLike) else source
    paths = list({path.resolve(): path for path in map(located, named)}.values())
    require(bool(paths), "Name at least one source.")
    if len(paths) == 1 and layout.is_store(paths[0]) and not names_a_tape(target):
        raise UndercroftError(
            f"{paths[0]} is a store already, and can be used as it is. To join stores, name several."
        )
    extras = [observations] if isinstance(observations, str) else list(observations)
    taped = [tapes for path in paths if (tapes := find_tapes(path))]
    if names_a_tape(target) and len(taped) == len(paths) and seeds is None:
        tapes = join_tapes(target, taped).of_tasks(character)
        kept = meeting(where, tapes.tape.episodes, game_in(tapes.tape))
        require(bool(kept), "No game meets those conditions.")
        return _copy_tapes(tapes.keeping(kept), extras, target)

    # Tapes of one game can give the same fields, whichever each was made with.
    extras += [name for tapes in taped for name in tapes.tape.extras]
    extras += [name for path in paths if layout.is_store(path) for name in extras_of(path)]
    planned = [plan_source(path, character, extras, extras_asked_for=bool(observations)) for path in paths]
    game = one_game([game for game, _ in planned], "A store")
    plan = join_plans([plan for _, plan in planned])
    if seeds is not None:
        plan = with_seeds(plan, Path(seeds))
    if where:
        plan = importing_only(where, plan, game)
    if names_a_tape(target):
        return _import_as_tape(plan, game, target, workers)
    return import_once_each(plan, game, target, workers)


def located(source: StrPath) -> Path:
    """A dataset can be named by its id, as Minari's are. A file or folder of one's own comes first."""
    path = Path(source)
    return path if os.path.lexists(path) or is_builtin(path) else family().locate(path) or path


def extras_of(store_path: Path) -> list[str]:
    with closing(Store(store_path)) as store:
        return [
            field.name for field in Environments.of(game_in(store)).extra_fields if field.name in store.fields
        ]


def plan_source(
    source: Path,
    character: Characters,
    extras: Sequence[str] = (),
    *,
    extras_asked_for: bool = False,
) -> tuple[Game, ImportPlan]:
    """Its game, and how to import it."""
    if tapes := find_tapes(source):
        return game_in(tapes.tape), plan_replays(tapes.of_tasks(character), extras)
    require(source.exists(), f"{source} does not exist.")
    require(
        not extras_asked_for,
        f"Only a tape's replay can add observations, and {source} is not a tape. "
        "Make one with `undercroft data export --format tape`.",
    )
    named = [character] if isinstance(character, str) else list(character or ())
    if layout.is_store(source):
        return plan_copies(source, named)
    if found := family().plan_import(source):
        task_names(found[0], named)  # it raises for another game's task
        return found
    for name in game_names():
        if (plan := Formats.of(load_game(name)).plan_import(source, named)) is not None:
            advice = "left out: its folder is read for its recordings. Name this tape as a source too"
            strays = [Notice(str(path), advice) for path in tapes_under(source)] if source.is_dir() else []
            return load_game(name), replace(plan, notices=[*plan.notices, *strays])
    raise UndercroftError(
        f"{source} is not a store, and holds no recordings in a known format "
        "(a tape, a Minari dataset, Katakomba's HDF5, or NLD's or MineRL's trajectories in a folder or zip)."
    )


def import_once_each(plan: ImportPlan, game: Game, out: Path, workers: int | None = None) -> ImportSummary:
    """Doubles can be told only once they are converted, as their formats may differ."""
    with publishing(out) as draft:
        summary = run_import(plan, game, draft, workers)
        with Dataset(Store(draft)) as imported:
            kept = imported.select(first_copies(identities(imported, game)))
            if doubles := len(imported) - len(kept):
                whole = draft.rename(draft.with_name(f"{draft.name}.with-doubles"))
                with store_writer(draft, game, plan.fields) as writer:
                    for episode in kept.episodes:
                        writer.copy(whole, episode)
                summary.notices.append(Notice(out.name, doubles_note(doubles)))
            return ImportSummary(len(kept), kept.steps, draft.stat().st_size, summary.notices)


def _copy_tapes(tapes: Tapes, extras: Sequence[str], out: Path) -> ImportSummary:
    game = game_in(tapes.tape)
    fields = recorded_fields(game, [*tapes.tape.extras, *extras])
    names = tuple(field.name for field in fields if field not in game.fields)
    write_tape(out, replace(tapes.tape, extras=names))
    return _summary_of_tape(out, tapes.notices)


def _import_as_tape(plan: ImportPlan, game: Game, out: Path, workers: int | None) -> ImportSummary:
    with scratch_beside(out) as scratch:
        store = scratch / "imported.store"
        notices = import_once_each(plan, game, store, workers).notices
        with Dataset(Store(store)) as dataset:
            notices += export_tape(dataset, game, out, workers or usable_cores())
    return _summary_of_tape(out, notices)


def _summary_of_tape(path: Path, notices: list[Notice]) -> ImportSummary:
    episodes = read_tape(path).episodes
    return ImportSummary(len(episodes), sum(e.steps for e in episodes), path.stat().st_size, notices)


def say_notices(notices: Sequence[Notice]) -> None:
    for line in notice_lines(notices):
        say(line)


def notice_lines(notices: Sequence[Notice]) -> list[str]:
    """Only the first few sources of each message are named."""
    counts: Counter[str] = Counter()
    lines = []
    for source, message in notices:
        counts[message] += 1
        if counts[message] <= _MOST_ALIKE:
            lines.append(f"  {source}: {message}")
    more = {message: count - _MOST_ALIKE for message, count in counts.items() if count > _MOST_ALIKE}
    return lines + [f"  and {count:,} more: {message}" for message, count in more.items()]


def plan_copies(path: Path, tasks: Sequence[str]) -> tuple[Game, ImportPlan]:
    """The store's game, and how to copy its games of `tasks`: all, if none is named."""
    with closing(Store(path)) as store:
        game = checked_game(store)
    wanted = task_names(game, tasks)
    recordings = []
    for place, episode in enumerate(store.episodes):
        facts = episode.metadata
        if not wanted or game.episode_task(facts) in wanted:
            gameid = facts.get("gameid", place)
            copy = partial(_copy, path, episode)
            recordings.append(Recording(f"game {gameid} of {path}", episode.steps, copy, fatal=True))
    return game, ImportPlan(tuple(store.fields.values()), recordings, [path])


def _copy(path: Path, episode: Episode, encoder: EpisodeEncoder) -> Converted:
    return encoder.copy(path, episode), []
