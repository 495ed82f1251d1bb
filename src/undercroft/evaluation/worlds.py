"""Which worlds are played. Each purpose has a range of seeds of its own, so no game is both tuned on and reported."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from undercroft.data.identity import world_of
from undercroft.data.opening import list_episodes, prepare_store
from undercroft.data.seed_tables import is_seed
from undercroft.data.tapes import find_tapes
from undercroft.errors import require
from undercroft.game import Game
from undercroft.game.registry import require_fit
from undercroft.runs.documents import TRAINING_SEEDS
from undercroft.runs.lineage import Lineage
from undercroft.system.progress import say

Purpose = Literal["eval", "training", "record"]

_RANGES = {"eval": 1, "training": 2, "record": 3}
_ONLINE_RANGE = 4
MAX_SEED = 10**9
MAX_GAMES = 10**6


def game_seeds(purpose: Purpose, seed: int, games: int) -> range:
    """All are under 2**53, so they survive any JSON reader."""
    require(0 <= seed < MAX_SEED, f"The seed must be from 0 to {MAX_SEED - 1}.")
    require(0 < games <= MAX_GAMES, f"episodes must be from 1 to {MAX_GAMES}.")
    first = (_RANGES[purpose] * MAX_SEED + seed) * MAX_GAMES
    return range(first, first + games)


def first_online_seed(train_seed: int) -> int:
    """The games that a run learns from count up from it. The next training seed's begin a billion later."""
    return _ONLINE_RANGE * MAX_SEED * MAX_GAMES + train_seed % MAX_GAMES * MAX_SEED


World = tuple[str, int]
"""A task and a seed."""


def drawn_worlds(
    purpose: Purpose, seed: int, count: int, tasks: Sequence[str], lineage: Lineage
) -> list[World]:
    """The tasks take turns. Only a recording may play a world that the policy learned from or held out."""
    seeds = game_seeds(purpose, seed, MAX_GAMES)
    known = set() if purpose == "record" else lineage.learned | lineage.held_out

    def new_worlds(turn: int) -> Iterator[World]:
        worlds = ((tasks[turn], seed) for seed in seeds[turn :: len(tasks)])
        return (world for world in worlds if world_of(*world) not in known)

    turns = itertools.cycle([new_worlds(turn) for turn in range(len(tasks))])
    worlds = list(itertools.islice(map(next, turns), count))
    require(
        len(worlds) == count,
        f"The seed {seed} has too few games that are new to this policy. Choose another.",
    )
    if [world[1] for world in worlds] != list(seeds[:count]):
        say(
            f"The policy was trained with games of the seed {seed}, so later games are played in their place."
        )
    return worlds


def stored_worlds(
    path: Path, game: Game, tasks: Sequence[str], most: int, lineage: Lineage, *, of_a_part: bool = False
) -> tuple[list[World], dict[str, Any]]:
    """Also gives what the protocol says of them. Of data that the policy learned from, held-out games are left out.

    If it learned from only a part of its data, so is the rest.
    """
    stored, episodes = list_episodes(path if find_tapes(path) else prepare_store(path))
    require_fit(stored, game, path)
    found = [(game.episode_task(e.metadata), getattr(e, "seed", e.metadata.get("seed"))) for e in episodes]
    require(any(task in tasks for task, _ in found), f"{path} has no games of {', '.join(tasks)}.")
    worlds = list(
        dict.fromkeys((task, seed) for task, seed in found if task and task in tasks and is_seed(seed))
    )
    require(
        bool(worlds),
        f"No game of {path} has a seed. `record` keeps them, and `data import --seeds` adds them.",
    )
    if any(lineage.has_seen(*world) for world in worlds):
        worlds = [world for world in worlds if world_of(*world) not in lineage.held_out]
        worlds = [world for world in worlds if lineage.has_seen(*world) or not of_a_part]
    if len(worlds) < most:
        say(f"{path} has {len(worlds)} games to play.")
    if all(lineage.has_seen(*world) for world in worlds[:most]):
        return worlds[:most], {"seeds": TRAINING_SEEDS}
    # Two files can have one name.
    digest = hashlib.sha256(repr(sorted(worlds)).encode()).hexdigest()[:8]
    return worlds[:most], {"seeds": f"of {path.name}", "seed_set": digest}
