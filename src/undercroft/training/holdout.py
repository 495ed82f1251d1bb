"""Which games a run learns from, and which it holds out. That follows from their worlds, never their positions."""

import hashlib
from typing import Any

from undercroft.data.dataset import Dataset
from undercroft.data.identity import dataset_identity, doubles_note, first_copies, identities
from undercroft.errors import require
from undercroft.game import Game
from undercroft.runs.lineage import Lineage
from undercroft.system.progress import say

_FEWEST_TO_SPARE_ONE = 4


def split_games(stored: Dataset, game: Game, share: float, ancestors: Lineage) -> dict[str, Any]:
    """What a run's spec says of its games. It learns from those that are neither held out nor doubles."""
    games = identities(stored, game)
    worlds = {identity.world for identity in games}
    unused = choose_held_out(worlds, share, ancestors)
    require(
        unused != worlds,
        "The starting policy held out every one of these games, and they stay held out. Add other games.",
    )
    # Short games without seeds repeat by chance, and how often they do is part of what is learned.
    distinct = sorted({*first_copies(games), *(n for n, game in enumerate(games) if not game.has_seed)})
    if doubles := sorted(set(range(len(games))) - set(distinct)):
        say(f"In the data, {doubles_note(len(doubles))}.")
    if share and not unused and worlds <= ancestors.learned:
        say("The starting policy has learned from all of these games, so none is held out.")
    held_out = [place for place in distinct if games[place].world in unused]
    return {
        "identity": dataset_identity(games),
        "learned_worlds": sorted(worlds - unused),
        "held_out_worlds": sorted(unused),
        "held_out": stored.select(held_out).gameids,
        "held_out_places": held_out,
        "double_places": doubles,
    }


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
