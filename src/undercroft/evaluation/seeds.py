"""Game seeds. Each purpose has a range of its own, so no game is both tuned on and reported."""

from typing import Literal

from undercroft.errors import require

Purpose = Literal["eval", "training", "record"]

_RANGES = {"eval": 1, "training": 2, "record": 3}
_ONLINE_RANGE = 4
_MAX_SEED = 10**9
MAX_GAMES = 10**6


def game_seeds(purpose: Purpose, seed: int, games: int) -> range:
    """All are under 2**53, so they survive any JSON reader."""
    require(0 <= seed < _MAX_SEED, f"The seed must be from 0 to {_MAX_SEED - 1}.")
    require(0 < games <= MAX_GAMES, f"episodes must be from 1 to {MAX_GAMES}.")
    first = (_RANGES[purpose] * _MAX_SEED + seed) * MAX_GAMES
    return range(first, first + games)


def first_online_seed(train_seed: int) -> int:
    """The games that a run learns from count up from it. The next training seed's begin a billion later."""
    return _ONLINE_RANGE * _MAX_SEED * MAX_GAMES + train_seed % MAX_GAMES * _MAX_SEED
