"""People's games, in the layout of NLD-NAO: a folder of recordings for each player, beside xlogfiles and a blacklist.

No line names its recordings. A game that was saved has one for each session, and they are found by player and time.
"""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from undercroft.data.conversion import Converted, ImportPlan, Notice, Recording
from undercroft.data.schema import HAS_ACTIONS, HAS_REWARDS
from undercroft.data.source_files import SourceFile
from undercroft.data.writer import EpisodeEncoder
from undercroft.errors import require
from undercroft.nethack import xlog
from undercroft.nethack.fields import KATAKOMBA_FIELDS, MAX_RECORDED_STEPS, ROWS, UNKNOWN_ACTION
from undercroft.nethack.importers.sessions import Session

UNKNOWN_END = "unknown"

_RECORDING = re.compile(r".*\.ttyrec1?(\.bz2|\.gz|\.xz)?", re.IGNORECASE)
_TIME_IN_NAME = re.compile(r"(\d{4})-(\d\d)-(\d\d)\.(\d\d)[:_](\d\d)[:_](\d\d)")
_BLACKLIST = "blacklist.txt"
_CLOCK_SLACK_SECONDS = 300
"""A recording begins before its game does, by the time that it takes to choose a character."""
_FEWEST_TURNS = 10
"""People quit at once to get another character. NLD-NAO does not count those games."""
_OF_A_CHARACTER = ("version", "role", "race")
_LEAST_SCORED = 0.99
"""The share of a game's steps that must show the score, for it to have rewards."""
_DEPTH = re.compile(rb"Dlvl:(\d{1,2})")
_MAX_REWARD = np.iinfo(np.int32).max


class _Timed(NamedTuple):
    seconds: int
    file: SourceFile


@dataclass
class _Game:
    metadata: dict[str, Any]
    is_logged: bool
    sessions: list[Session] = field(default_factory=list)


def is_recording(name: str) -> bool:
    return bool(_RECORDING.fullmatch(name))


def is_index(name: str) -> bool:
    """An xlogfile, such as xlogfile.full.txt or xlogfile.nh363, or the blacklist."""
    return name.lower().startswith("xlogfile") or name.lower() == _BLACKLIST


def plan_nao(files: Sequence[SourceFile], tasks: Sequence[str]) -> ImportPlan:
    notices: list[Notice] = []
    by_player = _recordings_by_player(files, notices)
    logs = [file for file in files if is_index(file.name.name) and file.name.name.lower() != _BLACKLIST]
    candidates = _candidate_lines(logs, by_player, notices)
    games = [game for recordings in by_player.values() for game in _games_of(recordings, candidates)]

    recordings = []
    for gameid, game in enumerate(games, start=1):
        name = str(game.sessions[0].file.name)
        if tasks and xlog.task_of(game.metadata) not in tasks:
            continue
        end = xlog.ending(game.metadata)[0] if game.is_logged else UNKNOWN_END
        if end in ("quit", "escaped") and game.metadata.get("turns", np.inf) <= _FEWEST_TURNS:
            notices.append(Notice(name, f"skipped: the player left within {_FEWEST_TURNS} turns"))
            continue
        game.metadata = {"gameid": gameid} | game.metadata
        recordings.append(
            Recording(
                name,
                sum(session.file.size for session in game.sessions),
                partial(_convert, game),
                split=partial(_split, game, tasks),
                known={"points": None} | game.metadata | {"end": end},
            )
        )
    return ImportPlan(KATAKOMBA_FIELDS, recordings, sorted({file.path for file in files}), notices)


def _player_of(file: SourceFile) -> str:
    return (file.name.parent.name or file.path.absolute().parent.name).lower()


def _listed_as(player: str, name: str) -> tuple[str, str]:
    """Some file systems have no colons, and a file may have been unpacked."""
    return player.lower(), name.replace(":", "_").partition(".ttyrec")[0]


def _recordings_by_player(files: Sequence[SourceFile], notices: list[Notice]) -> dict[str, list[_Timed]]:
    """Each player's are in the order of time."""
    blacklisted = set()
    for blacklist in (file for file in files if file.name.name.lower() == _BLACKLIST):
        with blacklist.open() as lines:
            entries = ["", *lines.read().decode("utf-8-sig", "replace").split()]
        blacklisted |= {_listed_as(*f"/{entry}".split("/")[-2:]) for entry in entries}

    by_player: dict[str, list[_Timed]] = defaultdict(list)
    taken = set()
    for file in (file for file in files if is_recording(file.name.name)):
        player = _player_of(file)
        key = _listed_as(player, file.name.name)
        if key in blacklisted:
            notices.append(Notice(str(file.name), "skipped: it is in the blacklist"))
        elif file.size == 0:
            notices.append(Notice(str(file.name), "skipped: the file is empty"))
        elif (file.name.parent, key) in taken:
            notices.append(Notice(str(file.name), "left out: it is a second copy of a recording"))
        else:
            taken.add((file.name.parent, key))
            by_player[player].append(_Timed(_start_of(file), file))
    return {player: sorted(timed, key=lambda one: one.seconds) for player, timed in by_player.items()}


def _start_of(file: SourceFile) -> int:
    if match := _TIME_IN_NAME.match(file.name.name):
        try:
            year, month, day, hour, minute, second = map(int, match.groups())
            return int(datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp())
        except ValueError:
            pass  # no such date
    return Session(file).opening().get("starttime", 0)


def _candidate_lines(
    logs: Sequence[SourceFile], by_player: dict[str, list[_Timed]], notices: list[Notice]
) -> dict[SourceFile, list[dict[str, Any]]]:
    """For each recording, the lines of the games that it may be a part of. The other lines are not kept."""
    times = {player: [one.seconds for one in recordings] for player, recordings in by_player.items()}
    candidates = defaultdict(list)
    for log in logs:
        for line in _lines_of(log, notices):
            player = line["name"].lower()
            its_times = times.get(player, ())
            # The game began in the last session before its start. Any earlier one is another game's.
            first = bisect.bisect_right(its_times, line["starttime"])
            if first and its_times[first - 1] >= line["starttime"] - _CLOCK_SLACK_SECONDS:
                first -= 1
            for place in range(first, bisect.bisect_right(its_times, line["endtime"])):
                candidates[by_player[player][place].file].append(line)
    return candidates


def _lines_of(log: SourceFile, notices: list[Notice]) -> Iterator[dict[str, Any]]:
    unreadable = []
    with log.open() as file:
        for number, text in enumerate(file, start=1):
            try:
                line = xlog.parse_line(text.decode("utf-8-sig", "replace"))
            except ValueError:
                line = {}
            if {"name", "starttime", "endtime"} <= line.keys():
                yield line
            elif text.strip():
                unreadable.append(number)
    if unreadable:
        message = (
            f"lines that have no readable name and times: {len(unreadable):,}, from line {unreadable[0]}"
        )
        notices.append(Notice(str(log.name), message))


def _games_of(
    recordings: Sequence[_Timed], candidates: dict[SourceFile, list[dict[str, Any]]]
) -> list[_Game]:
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
    """The games that follow in its last file, named `FILE#2` and so on; or none if there is only one game."""
    own, *later = whole.sessions[-1].games()
    games = [replace(whole, sessions=[*whole.sessions[:-1], own])]
    for session in later:
        facts = {"gameid": whole.metadata["gameid"], "name": _player_of(session.file)} | session.opening()
        del facts["restored"]
        games.append(_Game(facts, is_logged=False, sessions=[session]))
    return [
        Recording(f"{own.file.name}#{number}", 0, partial(_convert, game))
        for number, game in enumerate(games if later else (), start=1)
        if not tasks or xlog.task_of(game.metadata) in tasks
    ]


def _convert(game: _Game, encoder: EpisodeEncoder) -> Converted:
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
    metadata["recordings"] = [session.file.name.name for session in game.sessions]
    if not game.is_logged:
        remarks.append("has no xlogfile line, so its ending is unknown")
        metadata |= {"maxlvl": deepest} if deepest else {}
        return encoder.finish(metadata, end=UNKNOWN_END, terminal=False), remarks
    end, terminal = xlog.ending(metadata)
    last = game.sessions[-1]
    if not last.shows_the_end and (
        last.fault or last.last_seconds < metadata["endtime"] - _CLOCK_SLACK_SECONDS
    ):
        remarks.append("its recordings stop before the game's end, so it is marked as truncated")
        terminal = False
    return encoder.finish(metadata, end=end, terminal=terminal), remarks + xlog.unusual_rules(metadata)


def _reward(score: int | None, next_score: int | None) -> int:
    """Falls in score are clipped, as in Katakomba's data."""
    return 0 if score is None or next_score is None else min(max(next_score - score, 0), _MAX_REWARD)
