"""What is known about one game: its xlogfile line or, failing that, its opening message."""

import re
from collections.abc import Mapping
from typing import Any

_INTEGERS = {
    *("points", "deathdnum", "deathlev", "maxlvl", "hp", "maxhp", "deaths", "deathdate", "birthdate"),
    *("uid", "turns", "realtime", "starttime", "endtime"),
}
_WELCOME = re.compile(r"You are a (lawful|neutral|chaotic) (?:(male|female) )?(\w+) (\w+)")
_WELCOME_BACK = re.compile(r"the (?:(lawful|neutral|chaotic) )?(?:(male|female) )?(\w+) (\w+), welcome back")
_RACES = {"human": "Hum", "elven": "Elf", "dwarven": "Dwa", "gnomish": "Gno", "orcish": "Orc"}
_WIZARD_MODE, _EXPLORE_MODE = 1, 2  # bits of a line's `flags`
_STATUS_WITHOUT_TURNS = re.compile(r"Dlvl:1 [^\x1b]* Xp:1/0\x1b")


def parse_line(line: str) -> dict[str, Any]:
    """The line's fields, typed and with `while` folded into `death` as in NLE's database."""
    separator = "\t" if "\t" in line.strip() else ":"  # before version 3.6
    entry: dict[str, Any] = dict(part.partition("=")[::2] for part in line.strip().split(separator))
    for key in _INTEGERS & entry.keys():
        entry[key] = int(entry[key])
    if "while" in entry:
        entry["death"] = f"{entry.get('death', '')} while {entry.pop('while')}"
    return entry


def parse_welcome(text: str) -> dict[str, Any]:
    match = _WELCOME.search(text) or _WELCOME_BACK.search(text)
    if not match or match[3] not in _RACES:
        return {}
    known = {"role": match[4][:3], "race": _RACES[match[3]]}
    return known | {
        key: word[:3].title() for key, word in (("align", match[1]), ("gender", match[2])) if word
    }


def unusual_rules(metadata: Mapping[str, Any], opening: str = "") -> list[str]:
    """Remarks on a game that was not played by the benchmark's rules. `opening` is its first terminal output."""
    try:
        flags = int(str(metadata.get("flags", 0)), 0)
    except ValueError:
        flags = 0
    remarks = []
    if flags & _WIZARD_MODE or " wizard, welcome to NetHack" in opening:
        remarks.append("was played in wizard mode (NetHack's debug mode), in which the hero cannot die")
    elif flags & _EXPLORE_MODE:
        remarks.append("was played in explore mode, in which the hero cannot die")
    # MiniHack's xlogfile lines are like NLE's. Its options hide the turn counter, which NLE's show.
    if _STATUS_WITHOUT_TURNS.search(opening) or "Welcome to MiniHack" in opening:
        remarks.append("looks like a game of MiniHack, whose levels and rewards are not NetHack's")
    return [f"{remark}. It is imported all the same" for remark in remarks]


def task_of(metadata: Mapping[str, Any]) -> str | None:
    parts = [metadata.get(key) for key in ("role", "race", "align")]
    return "-".join(map(str, parts)).lower() if all(parts) else None


def ending(metadata: Mapping[str, Any]) -> tuple[str, bool]:
    """How the game ended, and whether that is terminal. NLE logs a game that it truncates as `quit`."""
    first_word = str(metadata.get("death", "")).partition(" ")[0]
    if first_word in ("quit", "panic", "trickery"):
        return "quit", False
    return (first_word if first_word in ("ascended", "escaped") else "death"), True
