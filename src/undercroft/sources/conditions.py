"""Conditions on games' metadata, such as `points>=1000`."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from undercroft.data.schema import Episode
from undercroft.data.tape import TapedEpisode
from undercroft.errors import UndercroftError, unknown
from undercroft.system.progress import say

Stored = TypeVar("Stored", Episode, TapedEpisode)

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
    "~": operator.contains,
}
_CONDITION = re.compile(rf"\s*(\w+)\s*({'|'.join(_COMPARISONS)})\s*(.*?)\s*")


class _Condition(NamedTuple):
    text: str
    key: str
    symbol: str
    wanted: str

    def holds(self, value: Any) -> bool:
        compare = _COMPARISONS[self.symbol]
        if value is None:  # a game that lacks the key does not have that value, and has no other
            return self.symbol == "!="
        if isinstance(value, str) or self.symbol == "~":
            return compare(str(value).lower(), self.wanted.lower())
        try:
            # A float cannot hold every seed.
            return compare(value, int(self.wanted) if self.wanted.isdecimal() else float(self.wanted))
        except TypeError:  # its value is a list, say
            return False
        except ValueError:
            raise UndercroftError(
                f"In {self.text!r}, {self.key} is a number and {self.wanted!r} is not."
            ) from None


def meeting(texts: Sequence[str], episodes: Sequence[Stored]) -> list[Stored]:
    """The games that meet every condition."""
    known = {name for episode in episodes for name in _facts(episode)}
    kept = list(episodes)
    for condition in [_parse(text, known) for text in texts]:
        values = [_facts(episode).get(condition.key) for episode in kept]
        if condition.symbol in ("<", "<=", ">", ">=") and (lacking := values.count(None)):
            say(f"{condition.text!r} leaves out the games that have no {condition.key}: {lacking:,}.")
        kept = [episode for episode, value in zip(kept, values, strict=True) if condition.holds(value)]
    return kept


def _facts(episode: Episode | TapedEpisode) -> dict[str, Any]:
    return episode.metadata | {"steps": episode.steps, "end": episode.end}


def _parse(text: str, known: set[str]) -> _Condition:
    if not (match := _CONDITION.fullmatch(text)):
        raise UndercroftError(f"{text!r} is not a condition. Write one like 'points>=1000' or 'death~newt'.")
    key = match[1] if match[1] in known else match[1].lower()
    if key not in known:
        raise unknown("metadata key", key, known)
    return _Condition(text, key, match[2], match[3])
