"""The NetHack Learning Dataset's layout: ttyrec files beside the xlogfiles that name them."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from undercroft.data.conversion import Converted, ImportPlan, Notice, Recording
from undercroft.data.schema import HAS_REWARDS
from undercroft.data.source_files import SourceFile
from undercroft.data.writer import EpisodeEncoder
from undercroft.errors import UndercroftError, require
from undercroft.nethack import xlog
from undercroft.nethack.fields import ACTION_OF_KEY, KATAKOMBA_FIELDS, SCORES, STRATEGIES, UNKNOWN_ACTION
from undercroft.nethack.importers.ttyrec import (
    VERSIONS,
    Glimpse,
    Line,
    Ttyrec,
    character_of,
    ends_with,
    game_extents,
    match_lines,
)

_TTYREC = re.compile(r"\.ttyrec([2-9])\.bz2$", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*\.)(\d+)\.ttyrec\d\.bz2")  # NLE's nle.PROCESS.EPISODE.ttyrec3.bz2


@dataclass(frozen=True)
class _Recorded:
    """A recording, or one game of it, with the xlogfile lines that are its own."""

    file: SourceFile
    version: int
    gameid: int
    lines: Sequence[Line]
    unnamed_lines: Sequence[Line] = ()
    """Lines that name no recording, and may be those of this file's later games."""
    extent: range | None = None
    """Which of the file's bytes, if not all."""
    remarks: Sequence[str] = ()

    @contextmanager
    def opened(self) -> Iterator[Ttyrec]:
        with self._on_disk() as path, tempfile.TemporaryFile() as tape:
            try:
                ttyrec = Ttyrec(path, self.version, tape)
            except PermissionError as error:
                raise UndercroftError("there is no permission to read it") from error
            yield ttyrec

    @contextmanager
    def _on_disk(self) -> Iterator[Path]:
        if self.extent is None:
            with self.file.on_disk() as path:
                yield path
            return
        # NLE's converter takes a path, and starts at that file's first game.
        with tempfile.NamedTemporaryFile() as copy, self.file.open() as whole:
            whole.seek(self.extent.start)
            copy.write(whole.read(len(self.extent)))
            copy.flush()
            yield Path(copy.name)


def is_recording(name: str) -> bool:
    return bool(_TTYREC.search(name))


def is_log(name: str) -> bool:
    return name.lower().endswith("xlogfile")


def plan_nld(files: Sequence[SourceFile], tasks: Sequence[str], *, one_recording: bool) -> ImportPlan:
    unlogged = {file.name: file for file in files if is_recording(file.name.name)}
    names = list(unlogged)
    games: list[tuple[SourceFile, list[Line]]] = []
    unnamed: dict[PurePosixPath, list[Line]] = {}
    notices: list[Notice] = []

    def wanted(lines: Sequence[Line], later: Sequence[Line] = ()) -> bool:
        return not tasks or not lines or any(xlog.task_of(line) in tasks for line in (*lines, *later))

    for log in [file for file in files if is_log(file.name.name)]:
        for name, lines in _read_log(log, unnamed, notices).items():
            if name in unlogged:
                games.append((unlogged.pop(name), lines))
            elif wanted(lines) and not one_recording:
                notices.append(Notice(str(name), f"named in {log.name.name}, but the recording is missing"))
    games += [(file, []) for file in unlogged.values()]
    _pass_on_unnamed_lines(names, unnamed)

    recordings, versions = [], set()
    for gameid, (file, lines) in enumerate(games, start=1):  # numbered as NLE's database numbers them
        later = unnamed.get(file.name, [])
        if not wanted(lines, later):
            continue
        version = int(_TTYREC.findall(file.name.name)[0])
        if file.size == 0:
            notices.append(Notice(str(file.name), "skipped: the file is empty"))
        elif version not in VERSIONS:
            notices.append(Notice(str(file.name), f"skipped: ttyrec version {version} is not known"))
        else:
            recorded = _Recorded(file, version, gameid, lines, later)
            convert = partial(_convert, recorded, tasks)
            split = partial(_split, recorded, tasks)
            recordings.append(Recording(str(file.name), file.size, convert, split=split))
            versions.add(version)
    extras = [field for field, since in ((SCORES, 3), (STRATEGIES, 4)) if max(versions, default=0) >= since]
    return ImportPlan(
        (*KATAKOMBA_FIELDS, *extras), recordings, sorted({file.path for file in files}), notices
    )


def _read_log(
    log: SourceFile, unnamed: dict[PurePosixPath, list[Line]], notices: list[Notice]
) -> dict[PurePosixPath, list[Line]]:
    """The lines that name each recording. The others go into `unnamed`, under the recording last named.

    With `save_ttyrec_every=N`, NLE writes N games to a file, and only the first one's line names it.
    """
    if log.size == 0:
        notices.append(Notice(str(log.name), "the file is empty"))
    named: dict[PurePosixPath, list[Line]] = {}
    recording = log.name  # until a line names one
    with log.open() as file:
        for number, text in enumerate(file, start=1):
            if not text.strip():
                continue
            try:
                line = xlog.parse_line(text.decode("latin-1"))
            except ValueError as error:
                notices.append(Notice(str(log.name), f"line {number} is unreadable ({error})"))
                continue
            if name := line.pop("ttyrecname", ""):
                recording = log.name.parent / name
                named.setdefault(recording, []).append(line)
                unnamed.setdefault(recording, [])
            elif "endtime" in line:
                unnamed.setdefault(recording, []).append(line)
            else:
                notices.append(Notice(str(log.name), f"line {number} names no recording"))
    return named


def _pass_on_unnamed_lines(names: Sequence[PurePosixPath], unnamed: dict[PurePosixPath, list[Line]]) -> None:
    """No line names a file whose first game was abandoned. Its lines follow those of the file before it."""
    numbered = [
        (match[1], int(match[2]), name) for name in names if (match := _NUMBERED.fullmatch(str(name)))
    ]
    latest: dict[str, list[Line]] = {}
    for process, _, name in sorted(numbered):
        before = latest.get(process, unnamed.get(PurePosixPath(f"{process}xlogfile"), []))
        latest[process] = unnamed.setdefault(name, before)


def _split(whole: _Recorded, tasks: Sequence[str]) -> list[Recording]:
    """The file's games, named `FILE#1` and so on; or none if it is one game."""
    try:
        with whole.file.on_disk() as path:
            extents = game_extents(path)
    except PermissionError:
        return []  # converting it says so
    if len(extents) < 2:
        return []
    games = [replace(whole, extent=extent) for extent in extents]
    glimpses = [_glimpse(game) for game in games]
    later = [line for line in whole.unnamed_lines if any(ends_with(game, line) for game in glimpses if game)]
    candidates = [*whole.lines, *later]
    lines = match_lines(glimpses, candidates)
    remarks = []
    if spare := len(candidates) - sum(line is not None for line in lines):
        remarks.append(
            f"its file holds {len(games)} games, and {spare} of its xlogfile lines fit no one game"
        )
    recordings = []
    for number, (game, line) in enumerate(zip(games, lines, strict=True), start=1):
        game = replace(game, lines=[] if line is None else [line], remarks=remarks if number == 1 else ())
        recordings.append(Recording(f"{whole.file.name}#{number}", 0, partial(_convert, game, tasks)))
    return recordings


def _glimpse(game: _Recorded) -> Glimpse | None:
    try:
        with game.opened() as ttyrec:
            character = character_of(xlog.parse_welcome(ttyrec.opening))
            return Glimpse(character, ttyrec.end_time) if len(ttyrec.keys) else None
    except UndercroftError:
        return None


def _own_line(lines: Sequence[Line], welcome: dict[str, Any]) -> Line | None:
    """Several lines name one game if it was recorded over others. Its own is the last of its character."""
    alike = [line for line in lines if character_of(line) == character_of(welcome)]
    return (alike or lines)[-1] if lines else None


def _convert(game: _Recorded, tasks: Sequence[str], encoder: EpisodeEncoder) -> Converted:
    version = game.version
    remarks = list(game.remarks)
    with game.opened() as ttyrec:
        require(len(ttyrec.keys) > 0, "it has no keys" if ttyrec.complete else "it has no whole step")
        welcome = xlog.parse_welcome(ttyrec.opening)
        entry = _own_line(game.lines, welcome)
        if len(game.lines) > 1:
            remarks.append(
                f"holds one game, and {len(game.lines)} xlogfile lines name it: the last that fits is used"
            )
        metadata = {"gameid": game.gameid} | (entry or welcome)
        if tasks and xlog.task_of(metadata) not in tasks:
            require(
                xlog.task_of(metadata) is not None, "it has no xlogfile line, and its character is unknown"
            )
            return None, remarks
        remarks += xlog.unusual_rules(metadata, ttyrec.opening)
        arrays = _step_arrays(ttyrec)
        steps = 0
        for screens in ttyrec.screens():
            span = slice(steps, steps + len(screens["tty_chars"]))
            encoder.extend(screens | {name: array[span] for name, array in arrays.items()})
            steps = span.stop

    if entry is None:
        remarks.append(
            "has no xlogfile line: imported with what the recording shows, and marked as truncated"
        )
        if version >= 3:
            metadata["points"] = int(ttyrec.scores.max())
    if not ttyrec.complete:
        remarks.append(f"stops mid-stream: imported its first {steps} steps, and marked as truncated")
    if version < 3:
        remarks.append("has no scores (ttyrec version 2), and so no rewards")
        metadata[HAS_REWARDS] = False
    if len(strange := ttyrec.keys[arrays["actions"] == UNKNOWN_ACTION]):
        remarks.append(
            f"{len(strange)} steps have keys outside NLE's actions (codes {np.unique(strange).tolist()}): "
            f"their action is {UNKNOWN_ACTION}, and training ignores them"
        )
    end, terminal = xlog.ending(entry) if entry and ttyrec.complete else ("cut", False)
    return encoder.finish(metadata, end=end, terminal=terminal), remarks


def _step_arrays(ttyrec: Ttyrec) -> dict[str, np.ndarray]:
    steps = len(ttyrec.keys)
    # As Katakomba has them: falls in score are clipped, and the last reward repeats the one before.
    gains = np.diff(ttyrec.scores).clip(0)
    return {
        "actions": ACTION_OF_KEY[ttyrec.keys],
        "rewards": np.append(gains, gains[-1] if steps > 1 else 0),
        "dones": np.arange(steps) == steps - 1,
        "scores": ttyrec.scores,
        "strategies": ttyrec.strategies,
    }
