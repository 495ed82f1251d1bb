"""Tapes as a source of data, `builtin` among them: finding them, and planning their replays."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from undercroft.data.conversion import ImportPlan, Notice, Recording
from undercroft.data.identity import doubles_note, first_copies, taped_identity
from undercroft.data.replayer import Replay, environment_of
from undercroft.data.source_files import files_under
from undercroft.data.tape import SUFFIX, Tape, TapedEpisode, check_count, is_tape, names_a_tape, read_tape
from undercroft.errors import DamagedError, UndercroftError, require, unknown
from undercroft.game import Formats, Game
from undercroft.game.base import task_names
from undercroft.game.parts import builtin_files, recorded_fields
from undercroft.game.registry import DEFAULT_GAME, game_in, game_names, load_game, one_game
from undercroft.system.files import StrPath
from undercroft.system.machine import usable_cores
from undercroft.system.progress import ProgressBar
from undercroft.system.workers import WorkerDiedError, run_jobs

BUILTIN = "builtin"


def builtin_tapes(game: Game) -> list[Path]:
    return builtin_files(game, f"tapes/*{SUFFIX}")


def builtin_sets(game: Game) -> dict[str, Path]:
    return {f"{BUILTIN}:{path.stem}": path for path in builtin_files(game, f"sets/*{SUFFIX}")}


def is_builtin(source: StrPath) -> bool:
    """A file or folder of one's own with that name comes first."""
    name = os.fspath(source)
    is_set = name.startswith(f"{BUILTIN}:") and name in builtin_sets(load_game(DEFAULT_GAME))
    return (name == BUILTIN or is_set) and not os.path.lexists(source)


class Tapes(NamedTuple):
    """The games of one tape, or of several as one."""

    source: Path
    files: list[Path]
    tape: Tape
    doubles: int = 0
    """How many games were left out, as an earlier tape has them."""
    others: Sequence[Path] = ()
    """The files beside them that are not tapes."""

    @property
    def notices(self) -> list[Notice]:
        advice = "left out: it is not a tape, and its folder is read for its tapes"
        notices = [Notice(str(path), advice) for path in self.others]
        if self.doubles:
            notices.append(Notice(str(self.source), doubles_note(self.doubles)))
        return notices

    def of_tasks(self, names: str | Sequence[str] | None) -> "Tapes":
        tasks = task_names(game_in(self.tape), names)
        present = {episode.task for episode in self.tape.episodes}
        if missing := [task for task in tasks if task not in present]:
            raise UndercroftError(
                f"{self.source} has no games of {', '.join(missing)}. It has: {', '.join(sorted(present))}."
            )
        return self.keeping([e for e in self.tape.episodes if not tasks or e.task in tasks])

    def keeping(self, episodes: Sequence[TapedEpisode]) -> "Tapes":
        return self._replace(tape=replace(self.tape, episodes=episodes))

    def without_doubles(self) -> "Tapes":
        episodes = self.tape.episodes
        seeds = {(episode.task, episode.seed) for episode in episodes}
        if len(seeds) == len(episodes):  # so no actions need be unpacked
            return self
        places = first_copies([taped_identity(episode) for episode in episodes])
        distinct = self.keeping([episodes[place] for place in places])
        return distinct._replace(doubles=self.doubles + len(episodes) - len(places))


def find_tapes(source: Path, *, keep_doubles: bool = False) -> Tapes | None:
    """Those of `builtin`, a tape, or a folder with tapes at any depth. None for any other source."""
    if is_builtin(source):
        game = load_game(DEFAULT_GAME)
        return read_tapes(
            source, builtin_tapes(game) if str(source) == BUILTIN else [builtin_sets(game)[str(source)]]
        )
    if str(source).startswith(f"{BUILTIN}:") and not os.path.lexists(source):
        raise unknown("dataset", str(source), (BUILTIN, *builtin_sets(load_game(DEFAULT_GAME))))
    if not source.is_dir():
        return read_tapes(source, [source]) if is_tape(source) else None
    files = tapes_under(source)
    if not files:
        return None
    others = sorted(set(_visible_files(source)) - set(files))
    only_below = all(path.parent != source for path in files)
    if (
        only_below
        and others
        and any(Formats.of(load_game(name)).plan_import(source, ()) for name in game_names())
    ):
        return None  # it is a folder of recordings
    for path in files:
        if not is_tape(path):
            fault = "is not a tape" if path.stat().st_size else "is empty"
            raise DamagedError(f"{path} {fault}. Copy it again, or move it out of {source}.")
    tapes = read_tapes(source, files)._replace(others=others)
    return tapes if keep_doubles else tapes.without_doubles()


def tapes_under(folder: Path) -> list[Path]:
    """The files that are tapes, or are named as tapes."""
    return [path for path in _visible_files(folder) if names_a_tape(path) or is_tape(path)]


def _visible_files(folder: Path) -> list[Path]:
    """Hidden ones are unfinished outputs, or a file manager's."""
    return [
        path
        for path in files_under(folder)
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def read_tapes(source: Path, files: list[Path]) -> Tapes:
    return Tapes(source, files, _as_one(source, [read_tape(file) for file in files]))


def join_tapes(name: Path, parts: Sequence[Tapes]) -> Tapes:
    files = [file for part in parts for file in part.files]
    others = [file for part in parts for file in part.others]
    tape = _as_one(name, [part.tape for part in parts])
    return Tapes(name, files, tape, sum(part.doubles for part in parts), others).without_doubles()


def _as_one(source: Path, tapes: Sequence[Tape]) -> Tape:
    games = sorted({tape.game for tape in tapes})
    require(len(games) == 1, f"{source} has tapes of {' and '.join(games)}. Name one.")
    if any(tape.game_definition for tape in tapes):
        one_game(list(map(game_in, tapes)), "A tape")
    extras = tuple(dict.fromkeys(name for tape in tapes for name in tape.extras))
    episodes = [episode for tape in tapes for episode in tape.episodes]
    return replace(tapes[0], extras=extras, episodes=episodes)


def plan_replays(tapes: Tapes, observations: Sequence[str] = ()) -> ImportPlan:
    game = game_in(tapes.tape)
    fields = recorded_fields(game, [*tapes.tape.extras, *observations])
    recordings = [
        Recording(replay.name, replay.episode.steps, partial(replay.encode, fields), fatal=True)
        for replay in replays_of(tapes)
    ]
    return ImportPlan(fields, recordings, tapes.files, tapes.notices)


def verify_replays(tapes: Tapes) -> int:
    """Replay every game, keeping nothing. Returns the number of checksums that were met."""
    replays = replays_of(tapes)
    checks = 0
    with ProgressBar("Replaying", sum(check_count(replay.episode.steps) for replay in replays)) as bar:
        for number, outcome in run_jobs([replay.verify for replay in replays], usable_cores()):
            if isinstance(outcome, WorkerDiedError):
                raise UndercroftError(f"The replay of {replays[number].name} crashed ({outcome}).")
            checks += check_count(replays[number].episode.steps)
            bar.update(checks)
    return checks


def replays_of(tapes: Tapes) -> list[Replay]:
    game = game_in(tapes.tape)
    here = environment_of(game)
    versions = f"It was made with {tapes.tape.environment}, and this is {here}"
    versions += ", but perhaps another build of it." if here == tapes.tape.environment else "."
    replays = []
    for episode in tapes.tape.episodes:
        number = f" {episode.metadata['gameid']}" if "gameid" in episode.metadata else ""
        name = f"game{number} ({episode.task}, seed {episode.seed}) of {tapes.source}"
        replays.append(Replay(game, episode, name, versions))
    return replays
