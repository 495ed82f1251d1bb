"""Which games a run learns from, and which it holds out. That follows from their worlds, never their positions."""

import hashlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

from undercroft.runs.lineage import Lineage
from undercroft.sources.identity import Identity, first_copies

_FEWEST_TO_SPARE_ONE = 4


class Split(NamedTuple):
    """Places in a dataset. A double is in neither."""

    learned: list[int]
    held_out: list[int]


def split_games(games: Sequence[Identity], held_out_worlds: Collection[str]) -> Split:
    places = first_copies(games)
    return Split(
        [place for place in places if games[place].world not in held_out_worlds],
        [place for place in places if games[place].world in held_out_worlds],
    )


def choose_held_out(worlds: set[str], share: float, ancestors: Lineage) -> set[str]:
    """What an ancestor held out stays held out, and what one learned from cannot be.

    Any other world is held out if its draw is under `share`, whatever the training seed and the rest of the data.
    """
    inherited = worlds & ancestors.held_out
    free = sorted(worlds - inherited - ancestors.learned, key=_draw)
    drawn = [world for world in free if _draw(world) < share]
    if share and not (inherited or drawn) and len(worlds) >= _FEWEST_TO_SPARE_ONE:
        drawn = free[:1]
    if len(inherited) + len(drawn) == len(worlds):  # something must be left to learn from
        drawn = drawn[:-1]
    return inherited | set(drawn)


def _draw(world: str) -> float:
    """Uniform from 0 to 1."""
    return int.from_bytes(hashlib.sha256(world.encode()).digest()[:8]) / 2**64
