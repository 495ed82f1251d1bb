"""The NetHack Learning Dataset's layout: ttyrec files beside the xlogfiles that name them."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from undercroft.data.importing import Converted, ImportPlan, Notice, Recording
from undercroft.data.source_files import SourceFile, files_under, list_files
from undercroft.data.writer import EpisodeEncoder
from undercroft.errors import UndercroftError, require
from undercroft.nethack import xlog
from undercroft.nethack.fields import KATAKOMBA_FIELDS, SCORES, STRATEGIES
from undercroft.nethack.importers.ttyrec import VERSIONS, Ttyrec
from undercroft.nethack.keys import ACTION_OF_KEY, UNKNOWN_ACTION

_TTYREC = re.compile(r"\.ttyrec(\d?)\.bz2$")


def find_files(source: Path) -> list[SourceFile]:
    """The recordings and xlogfiles in a folder, a zip, or a folder of zips; or one recording and its log."""
    if _TTYREC.search(source.name):
        root, paths = source.parent, [source, *source.parent.glob("*xlogfile")]
    elif source.is_dir():
        root, paths = source, files_under(source)
    else:
        root, paths = source.parent, [source]
    # A log and its recordings may be in different zips.
    files = [
        f for f in list_files(root, paths) if _TTYREC.search(f.name.name) or f.name.name.endswith("xlogfile")
    ]
    if len({(file.name, file.size) for file in files}) > len({file.name for file in files}):
        # One name for different files: the zips are separate collections, not parts or copies of one.
        files = [replace(f, name=PurePosixPath(f.path.relative_to(root), f.member or "")) for f in files]
    by_name = {file.name: file for file in files}
    return [by_name[name] for name in sorted(by_name)]


def plan_nld(files: Sequence[SourceFile], tasks: Sequence[str], *, one_recording: bool) -> ImportPlan:
    unlogged = {file.name: file for file in files if _TTYREC.search(file.name.name)}
    games: list[tuple[SourceFile, dict[str, Any] | None]] = []
    notices: list[Notice] = []

    def wanted(entry: dict[str, Any] | None) -> bool:
        return not tasks or entry is None or xlog.task_of(entry) in tasks

    for log in [file for file in files if file.name not in unlogged]:
        entries = list(_log_entries(log, notices))
        for name, lines in Counter(name for name, _ in entries).items():
            if lines > 1:  # it was recorded over
                notices.append(
                    Notice(str(name), f"named by {lines} lines of {log.name.name}: the last is used")
                )
        for name, entry in dict(entries).items():
            if name in unlogged:
                games.append((unlogged.pop(name), entry))
            elif wanted(entry) and not one_recording:
                notices.append(Notice(str(name), f"named in {log.name.name}, but the recording is missing"))
    games += [(file, None) for file in unlogged.values()]

    recordings, versions = [], set()
    for gameid, (file, known) in enumerate(games, start=1):  # numbered as NLE's database numbers them
        if not wanted(known):
            continue
        version = int(_TTYREC.findall(file.name.name)[0] or 1)
        if file.size == 0:
            notices.append(Notice(str(file.name), "skipped: the file is empty"))
        elif version < 2:
            notices.append(Notice(str(file.name), "skipped: it has no keys (ttyrec version 1)"))
        elif version not in VERSIONS:
            notices.append(Notice(str(file.name), f"skipped: ttyrec version {version} is not known"))
        else:
            convert = partial(_convert, file, version, gameid, known, tasks)
            recordings.append(Recording(str(file.name), file.size, convert))
            versions.add(version)
    extras = [field for field, since in ((SCORES, 3), (STRATEGIES, 4)) if max(versions, default=0) >= since]
    return ImportPlan(
        (*KATAKOMBA_FIELDS, *extras), recordings, sorted({file.path for file in files}), notices
    )


def _log_entries(log: SourceFile, notices: list[Notice]) -> Iterator[tuple[PurePosixPath, dict[str, Any]]]:
    if log.size == 0:
        notices.append(Notice(str(log.name), "the file is empty"))
    with log.open() as file:
        for number, line in enumerate(file, start=1):
            if not line.strip():
                continue
            try:
                entry = xlog.parse_line(line.decode("latin-1"))
                yield log.name.parent / entry.pop("ttyrecname"), entry
            except KeyError:
                notices.append(Notice(str(log.name), f"line {number} names no recording"))
            except ValueError as error:
                notices.append(Notice(str(log.name), f"line {number} is unreadable ({error})"))


def _convert(
    file: SourceFile,
    version: int,
    gameid: int,
    entry: dict[str, Any] | None,
    tasks: Sequence[str],
    encoder: EpisodeEncoder,
) -> Converted:
    with file.on_disk() as path, tempfile.TemporaryFile() as tape:
        try:
            ttyrec = Ttyrec(path, version, tape)
        except PermissionError as error:
            raise UndercroftError("there is no permission to read it") from error
        require(len(ttyrec.keys) > 0, "it has no keys" if ttyrec.complete else "it has no whole step")
        metadata = {"gameid": gameid} | (entry or xlog.parse_welcome(ttyrec.opening))
        if tasks and xlog.task_of(metadata) not in tasks:
            require(
                xlog.task_of(metadata) is not None, "it has no xlogfile line, and its character is unknown"
            )
            return None, []
        arrays = _step_arrays(ttyrec)
        steps = 0
        for screens in ttyrec.screens():
            span = slice(steps, steps + len(screens["tty_chars"]))
            encoder.extend(screens | {name: array[span] for name, array in arrays.items()})
            steps = span.stop

    remarks = []
    if entry is None:
        remarks.append("has no xlogfile line: imported with what the recording shows, and marked as cut")
        if version >= 3:
            metadata["points"] = int(ttyrec.scores.max())
    if not ttyrec.complete:
        remarks.append(f"stops mid-stream: imported its first {steps} steps, and marked as cut")
    if version < 3:
        remarks.append("has no scores (ttyrec version 2): its rewards are 0")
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
