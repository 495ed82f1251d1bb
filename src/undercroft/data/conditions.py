"""`--where`: conditions on what is known of a game, such as `points>=1000`."""

import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from undercroft.data.conversion import Converted, ImportPlan, Recording
from undercroft.data.schema import HAS_ACTIONS, HAS_REWARDS, Episode
from undercroft.data.tape import TapedEpisode
from undercroft.data.writer import EpisodeEncoder
from undercroft.errors import UndercroftError, require, unknown
from undercroft.game import Game
from undercroft.system.progress import say

Stored = TypeVar("Stored", Episode, TapedEpisode)
Where = str | Sequence[str]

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
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_OF_EVERY_GAME = ("steps", "end", "depth", "ascended", HAS_ACTIONS, HAS_REWARDS)


class Condition(NamedTuple):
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
        if isinstance(value, bool):
            require(self.wanted.lower() in _TRUTHS, f"In {self.text!r}, {self.key} is true or false.")
            return compare(value, _TRUTHS[self.wanted.lower()])
        try:
            # A float cannot hold every seed.
            return compare(value, int(self.wanted) if self.wanted.isdecimal() else float(self.wanted))
        except TypeError:  # its value is a list, say
            return False
        except ValueError:
            raise UndercroftError(
                f"In {self.text!r}, {self.key} is a number and {self.wanted!r} is not."
            ) from None


def meeting(where: Where, episodes: Sequence[Stored], game: Game) -> list[Stored]:
    """The games that meet every condition."""
    kept = [(episode, _stored_facts(episode, game)) for episode in episodes]
    for condition in _parse(where, {name for _, facts in kept for name in facts}):
        values = [facts.get(condition.key) for _, facts in kept]
        if condition.symbol in ("<", "<=", ">", ">=") and (lacking := values.count(None)):
            say(f"{condition.text!r} leaves out the games that have no {condition.key}: {lacking:,}.")
        kept = [one for one, value in zip(kept, values, strict=True) if condition.holds(value)]
    return [episode for episode, _ in kept]


def importing_only(where: Where, plan: ImportPlan, game: Game) -> ImportPlan:
    """A recording that is known to fail a condition is not read. The others are tested once they are converted."""
    conditions = _parse(where, plan.keys)
    wanted = [_tested(one, conditions, game) for one in plan.recordings if _may_meet(one, conditions, game)]
    require(bool(wanted), "No game meets those conditions.")
    return replace(plan, recordings=wanted)


def _may_meet(recording: Recording, conditions: Sequence[Condition], game: Game) -> bool:
    facts = _facts(recording.known, game)
    return all(condition.holds(facts[condition.key]) for condition in conditions if condition.key in facts)


def _unwanted(encoder: EpisodeEncoder) -> Converted:
    return None, []


def _tested(recording: Recording, conditions: Sequence[Condition], game: Game) -> Recording:
    if not _may_meet(recording, conditions, game):
        return replace(recording, convert=_unwanted)
    convert = partial(_convert_if_met, recording.convert, conditions, game)
    split = recording.split and partial(_split_and_test, recording.split, conditions, game)
    return replace(recording, convert=convert, split=split)


def _split_and_test(
    split: Callable[[], Sequence[Recording]], conditions: Sequence[Condition], game: Game
) -> list[Recording]:
    return [_tested(recording, conditions, game) for recording in split()]


def _convert_if_met(
    convert: Callable[[EpisodeEncoder], Converted],
    conditions: Sequence[Condition],
    game: Game,
    encoder: EpisodeEncoder,
) -> Converted:
    encoded, remarks = convert(encoder)
    if encoded is None:
        return None, remarks
    facts = _stored_facts(encoded.episode, game)
    if all(condition.holds(facts.get(condition.key)) for condition in conditions):
        return encoded, remarks
    encoded.path.unlink()
    return None, []


def _stored_facts(episode: Episode | TapedEpisode, game: Game) -> dict[str, Any]:
    usual = {HAS_ACTIONS: True, HAS_REWARDS: True}
    return _facts(usual | episode.metadata | {"steps": episode.steps, "end": episode.end}, game)


def _facts(known: Mapping[str, Any], game: Game) -> dict[str, Any]:
    """`depth` is the deepest level, since a game that is won ends above the first."""
    facts: dict[str, Any] = {"ascended": known["end"] == "ascended"} if "end" in known else {}
    results = game.episode_results(known) if known else {}
    if (depth := results.get("max_depth", results.get("depth"))) is not None:
        facts["depth"] = depth
    return facts | dict(known)


def _parse(where: Where, keys: Collection[str] | None) -> list[Condition]:
    """`keys` are all that the games have, if those are known."""
    conditions = []
    for text in [where] if isinstance(where, str) else where:
        if not (match := _CONDITION.fullmatch(text)):
            raise UndercroftError(
                f"{text!r} is not a condition. Write one like 'points>=1000' or 'death~newt'."
            )
        key = match[1] if match[1] in (keys or ()) else match[1].lower()
        if keys is not None and key not in (*keys, *_OF_EVERY_GAME):
            raise unknown("metadata key", key, {*keys, *_OF_EVERY_GAME})
        conditions.append(Condition(text, key, match[2], match[3]))
    return conditions
