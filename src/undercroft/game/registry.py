"""Finding the installed games, by their entry points."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points

from undercroft.errors import UndercroftError, unknown
from undercroft.game.base import Game
from undercroft.game.parts import Environments

DEFAULT_GAME = "nethack"


@cache
def game_names() -> tuple[str, ...]:
    return tuple(sorted(entry_points(group="undercroft.games").names))


@cache
def load_game(name: str) -> Game:
    for entry in entry_points(group="undercroft.games", name=name):
        game = entry.load()()
        game.play = Environments.of(game).PlayConfig()
        game.observe_every = 1
        game.shown = ()
        return game
    raise unknown("game", name, game_names())


@cache
def game_of_task(task: str) -> Game | None:
    for game in map(load_game, game_names()):
        with suppress(UndercroftError):
            game.task(task)
            return game
    return None


def game_of_tasks(names: str | Sequence[str] | None) -> Game:
    """The game that the first of them belongs to, or else the default game, whose error will say so."""
    first = names if isinstance(names, str) else next(iter(names), "") if isinstance(names, Iterable) else ""
    return (game_of_task(str(first).split(",")[0]) if first else None) or load_game(DEFAULT_GAME)
