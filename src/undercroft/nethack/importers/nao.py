"""People's games, in the layout of NLD-NAO: a folder of recordings for each player, beside xlogfiles and a blacklist.

No line names its recordings. A game that was saved has one for each session, and they are found by player and time.
"""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from undercroft.data.conversion import Converted, ImportPlan, Notice, Recording
from undercroft.data.schema import HAS_ACTIONS, HAS_REWARDS
from undercroft.data.source_files import SourceFile
from undercroft.data.writer import EpisodeEncoder
from undercroft.errors import DamagedError, require
from undercroft.nethack import xlog
from undercroft.nethack.fields import KATAKOMBA_FIELDS, MAX_RECORDED_STEPS, ROWS, UNKNOWN_ACTION
from undercroft.nethack.importers.sessions import UNPACKING_ERRORS, Session, unpacked

UNKNOWN_END = "unknown"

_RECORDING = re.compile(r".*\.ttyrec1?(\.bz2|\.gz|\.xz)?", re.IGNORECASE)
_TIME_IN_NAME = re.compile(r"(\d{4})-(\d\d)-(\d\d)\.(\d\d)[:_](\d\d)[:_](\d\d)")
_BLACKLIST = "blacklist.txt"
_CLOCK_SLACK_SECONDS = 300
"""A recording begins before its game does, by the time that it takes to choose a character."""
_FEWEST_TURNS = 10
"""People quit at once to get another character. NLD-NAO does not count those games."""
_LONGEST_SESSION_SECONDS = 24 * 3600
_USUAL_KEYS = ("version", "role", "race", "align", "gender", "points", "maxlvl")
_OF_A_CHARACTER = ("version", "role", "race")
_LEAST_SCORED = 0.99
"""The share of a game's steps that must show the score, for it to have rewards."""
_DEPTH = re.compile(rb"Dlvl:(\d{1,2})")
_MAX_REWARD = np.iinfo(np.int32).max


_LinesByFile = dict[SourceFile, list[dict[str, Any]]]


class _Timed(NamedTuple):
    seconds: int
    file: SourceFile


@dataclass
class _Game:
    metadata: dict[str, Any]
    is_logged: bool
    sessions: list[Session] = field(default_factory=list)
    later_lines: list[dict[str, Any]] = field(default_factory=list)
    """Of games that have no recording of their own, and so may follow in this one's last."""

    @property
    def end(self) -> str:
        return xlog.ending(self.metadata)[0] if self.is_logged else UNKNOWN_END

    def known(self) -> dict[str, Any]:
        return {"points": None} | self.metadata | {"end": self.end}


def is_recording(name: str) -> bool:
    return bool(_RECORDING.fullmatch(name))


def is_xlogfile(name: str) -> bool:
    """Such as xlogfile.full.txt or xlogfile.nh363."""
    return name.lower().startswith("xlogfile")


def is_index(name: str) -> bool:
    return is_xlogfile(name) or name.lower() == _BLACKLIST


def plan_nao(files: Sequence[SourceFile], tasks: Sequence[str]) -> ImportPlan:
    notices: list[Notice] = []
    by_player = _recordings_by_player(files, notices)
    logs = [file for file in files if is_xlogfile(file.name.name)]
    candidates, later_lines = _candidate_lines(logs, by_player, notices)
    games = [game for recordings in by_player.values() for game in _games_of(recordings, candidates)]

    recordings = []
    for gameid, game in enumerate(games, start=1):
        game.metadata = {"gameid": gameid} | game.metadata
        game.later_lines = later_lines.get(game.sessions[-1].file, [])
        is_alone = game.is_logged and not game.later_lines
        if not is_alone or _is_wanted(game, tasks):
            size = sum(session.file.size for session in game.sessions)
            convert, split = partial(_convert, game, tasks), partial(_split, game, tasks)
            known = game.known() if is_alone else {}
            recordings.append(
                Recording(str(game.sessions[0].file.name), size, convert, split=split, known=known)
            )
    keys = {*_USUAL_KEYS, *(key for game in games for key in game.metadata)}
    return ImportPlan(KATAKOMBA_FIELDS, recordings, sorted({file.path for file in files}), notices, keys=keys)


def _is_wanted(game: _Game, tasks: Sequence[str]) -> bool:
    return not tasks or xlog.task_of(game.metadata) in tasks


def _player_of(file: SourceFile) -> str:
    """The name of its folder, or else of its zip."""
    outside = file.path.stem if file.member else file.path.absolute().parent.name
    return (PurePosixPath(file.member or "").parent.name or outside).lower()


def _listed_as(player: str, name: str) -> tuple[str, str]:
    """Some file systems have no colons, and a file may have been unpacked."""
    return player.lower(), name.replace(":", "_").partition(".ttyrec")[0]


def _recordings_by_player(files: Sequence[SourceFile], notices: list[Notice]) -> dict[str, list[_Timed]]:
    """Each player's are in the order of time."""
    blacklisted = set()
    for blacklist in (file for file in files if file.name.name.lower() == _BLACKLIST):
        with blacklist.open() as lines:
            try:
                entries = lines.read().decode("utf-8-sig").replace("\\", "/").split()
            except UnicodeDecodeError as error:
                raise DamagedError(f"{blacklist.name} is not text in UTF-8. Save it as that.") from error
        blacklisted |= {_listed_as(*f"/{entry}".split("/")[-2:]) for entry in entries}

    copies = defaultdict(list)
    for file in (file for file in files if is_recording(file.name.name)):
        player, name = _listed_as(_player_of(file), file.name.name)
        if (player, name) in blacklisted:
            notices.append(Notice(str(file.name), "skipped: it is in the blacklist"))
        elif file.size == 0:
            notices.append(Notice(str(file.name), "skipped: the file is empty"))
        else:
            copies[player, _time_in_name(file) or (file.name.parent, name)].append(file)

    by_player: dict[str, list[_Timed]] = defaultdict(list)
    for (player, _), alike in copies.items():
        file, *others = sorted(alike, key=_records_in, reverse=True) if len(alike) > 1 else alike
        notices += [
            Notice(str(other.name), "left out: it is a second copy of a recording") for other in others
        ]
        seconds = _time_in_name(file) or Session(file).opening().get("starttime", 0)
        by_player[player].append(_Timed(seconds, file))
    return {player: sorted(timed, key=lambda one: one.seconds) for player, timed in by_player.items()}


def _records_in(file: SourceFile) -> int:
    return sum(1 for _ in Session(file).records())


def _time_in_name(file: SourceFile) -> int | None:
    if match := _TIME_IN_NAME.match(file.name.name):
        year, month, day, hour, minute, second = map(int, match.groups())
        with suppress(ValueError):  # no such date
            return int(datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp())
    return None


def _candidate_lines(
    logs: Sequence[SourceFile], by_player: dict[str, list[_Timed]], notices: list[Notice]
) -> tuple[_LinesByFile, _LinesByFile]:
    """For each recording, the lines of games that it may be a part of, and of those that may follow in it.

    The other lines are not kept.
    """
    times = {player: [one.seconds for one in recordings] for player, recordings in by_player.items()}
    candidates, later_lines = defaultdict(list), defaultdict(list)
    for log in logs:
        for line in _lines_of(log, notices):
            player = line["name"].lower()
            its_times = times.get(player, ())
            # The game began in the last session before its start. Any earlier one is another game's.
            first = bisect.bisect_right(its_times, line["starttime"])
            if first and its_times[first - 1] >= line["starttime"] - _CLOCK_SLACK_SECONDS:
                first -= 1
            places = range(first, bisect.bisect_right(its_times, line["endtime"]))
            for place in places:
                candidates[by_player[player][place].file].append(line)
            if len(places) <= 1 and (last := places.stop - 1) >= 0:
                seconds, file = by_player[player][last]
                is_soon = line["starttime"] - seconds < _LONGEST_SESSION_SECONDS
                if is_soon and (not places or len(candidates[file]) > 1):
                    later_lines[file].append(line)
    return candidates, later_lines


def _lines_of(log: SourceFile, notices: list[Notice]) -> Iterator[dict[str, Any]]:
    unreadable = []
    try:
        with unpacked(log) as file:
            for number, text in enumerate(file, start=1):
                if line := _parsed(text):
                    yield line
                elif text.strip():
                    unreadable.append(number)
    except UNPACKING_ERRORS as error:
        raise DamagedError(f"{log.name} cannot be read ({error}). Copy it again, or move it away.") from error
    if unreadable:
        message = (
            f"lines that have no readable name and times: {len(unreadable):,}, from line {unreadable[0]}"
        )
        notices.append(Notice(str(log.name), message))


def _parsed(text: bytes) -> dict[str, Any] | None:
    try:
        line = xlog.parse_line(text.decode("utf-8-sig", "replace"))
    except ValueError:
        return None
    return line if {"name", "starttime", "endtime"} <= line.keys() else None


def _games_of(recordings: Sequence[_Timed], candidates: _LinesByFile) -> list[_Game]:
    """One player's."""
    games: list[_Game] = []
    logged: dict[tuple[int, int], _Game] = {}
    unlogged: dict[str | None, _Game] = {}  # by version, as a player can have a saved game of each
    for _, file in recordings:
        session = Session(file)
        if lines := candidates.get(file):
            line = _own_line(session, lines)
            game = logged.setdefault((line["starttime"], line["endtime"]), _Game(line, is_logged=True))
            unlogged.pop(line.get("version"), None)
        else:
            facts = {"name": _player_of(file)} | session.opening()
            earlier = unlogged.get(facts.get("version"))
            goes_on = facts.pop("restored") and earlier and _is_one_character(earlier.metadata, facts)
            game = earlier if earlier and goes_on else _Game(facts, is_logged=False)
            if "role" in facts:  # not a session in which no game began
                unlogged[facts.get("version")] = game
        if not game.sessions:
            games.append(game)
        game.sessions.append(session)
    return games


def _own_line(session: Session, lines: Sequence[dict[str, Any]]) -> dict[str, Any]:
    if len({line.get("version") for line in lines}) > 1:
        version = session.opening().get("version")
        lines = [line for line in lines if line.get("version") == version] or lines
    return min(lines, key=lambda line: line["endtime"])


def _is_one_character(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return all(first[key] == second[key] for key in _OF_A_CHARACTER if key in first and key in second)


def _split(whole: _Game, tasks: Sequence[str]) -> list[Recording]:
    """The games that its sessions turn out to hold. Where a file has several, the later are `FILE#2` and so on."""
    games = [replace(whole, sessions=[])]
    for session in whole.sessions:
        for number, run in enumerate(session.runs()):
            earlier = games[-1]
            facts = {"gameid": whole.metadata["gameid"], "name": _player_of(run.file)} | run.opening()
            goes_on = facts.pop("restored") and _is_one_character(earlier.metadata, facts)
            is_over = any(one.shows_the_end for one in earlier.sessions)
            # An xlogfile line has already said which files are its game's.
            is_placed = number == 0 and (whole.is_logged or not is_over)
            if not is_placed and "role" in facts and (is_over or not goes_on):
                games.append(_later_game(facts, whole.later_lines))
            games[-1].sessions.append(run)
    names = [
        f"{game.sessions[0].file.name}{f'#{n}' if n > 1 else ''}" for n, game in enumerate(games, start=1)
    ]
    return [
        Recording(name, 0, partial(_convert, game, tasks), known=game.known())
        for name, game in zip(names, games, strict=True)
    ]


def _later_game(facts: dict[str, Any], lines: Sequence[dict[str, Any]]) -> _Game:
    begun = [line for line in lines if 0 <= line["starttime"] - facts["starttime"] <= _CLOCK_SLACK_SECONDS]
    if not begun:
        return _Game(facts, is_logged=False)
    return _Game({"gameid": facts["gameid"]} | min(begun, key=lambda line: line["starttime"]), is_logged=True)


def _convert(game: _Game, tasks: Sequence[str], encoder: EpisodeEncoder) -> Converted:
    if not _is_wanted(game, tasks):
        return None, []
    has_left = game.end in ("quit", "escaped") and game.metadata.get("turns", np.inf) <= _FEWEST_TURNS
    require(not has_left, f"the player left within {_FEWEST_TURNS} turns")
    recorded = itertools.chain.from_iterable(session.steps() for session in game.sessions)
    steps = scored_steps = deepest = 0
    for step, following in itertools.pairwise(itertools.chain(recorded, [None])):
        assert step is not None
        require(steps < MAX_RECORDED_STEPS, f"it is over the limit of {MAX_RECORDED_STEPS:,} steps")
        reward = _reward(step.score, following.score) if following else 0
        encoder.append(step.screen | {"actions": UNKNOWN_ACTION, "rewards": reward, "dones": not following})
        steps += 1
        scored_steps += step.score is not None
        if depth := _DEPTH.search(step.screen["tty_chars"][ROWS - 1].tobytes()):
            deepest = max(deepest, int(depth[1]))

    faults = [f"{session.file.name.name}: {session.fault}" for session in game.sessions if session.fault]
    require(steps > 0, "; ".join(faults) or "it shows no game in NetHack's tty interface")
    remarks = [f"imported as far as it could be read ({fault})" for fault in faults]
    metadata = game.metadata | {HAS_ACTIONS: False, HAS_REWARDS: scored_steps >= _LEAST_SCORED * steps}
    metadata["recordings"] = list(dict.fromkeys(session.file.name.name for session in game.sessions))
    if not game.is_logged:
        remarks.append(
            "no xlogfile line has its time and its folder's name as the player, so its ending is unknown"
        )
        metadata |= {"maxlvl": deepest} if deepest else {}
        return encoder.finish(metadata, end=UNKNOWN_END, terminal=False), remarks
    end, terminal = xlog.ending(metadata)
    last = game.sessions[-1]
    stops_early = (
        last.fault or last.ends_with_a_save or last.last_seconds < metadata["endtime"] - _CLOCK_SLACK_SECONDS
    )
    if stops_early and not any(session.shows_the_end for session in game.sessions):
        remarks.append("its recordings stop before the game's end, so it is marked as truncated")
        terminal = False
    return encoder.finish(metadata, end=end, terminal=terminal), remarks + xlog.unusual_rules(metadata)


def _reward(score: int | None, next_score: int | None) -> int:
    """Falls in score are clipped, as in Katakomba's data."""
    return 0 if score is None or next_score is None else min(max(next_score - score, 0), _MAX_REWARD)
