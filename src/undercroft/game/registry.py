"""Finding games: the installed ones by their entry points, and any other through the family that makes it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Protocol

from undercroft.config.fields import as_json
from undercroft.config.files import parse_keywords
from undercroft.errors import UndercroftError, require, unknown
from undercroft.game.base import Family, Game
from undercroft.game.parts import Benchmark, Environments, Variants

DEFAULT_GAME = "nethack"

GameOptions = Mapping[str, Any] | Sequence[str] | str | None
"""Keyword arguments, or words such as `is_slippery=false`."""


class NamesGame(Protocol):
    """A store, a tape, a run or an evaluation."""

    @property
    def game(self) -> str: ...

    @property
    def game_definition(self) -> Mapping[str, Any] | None: ...


@cache
def game_names() -> tuple[str, ...]:
    return tuple(sorted({*entry_points(group="undercroft.games").names, *family().named_games}))


@cache
def load_game(name: str) -> Game:
    """An installed one."""
    for entry in entry_points(group="undercroft.games", name=name):
        return _ready(entry.load()())
    if name in family().named_games:
        return _ready(family().named_games[name]())
    raise unknown("game", name, game_names())


@cache
def family(name: str = "gym") -> Family:
    for entry in entry_points(group="undercroft.families", name=name):
        return entry.load()()
    raise UndercroftError(
        f"Games of the family {name} cannot be made. Install Undercroft again, or upgrade it."
    )


def game_in(holder: NamesGame) -> Game:
    if (definition := holder.game_definition) is None:
        return load_game(holder.game)
    return _ready(family(str(definition.get("family"))).restore(holder.game, definition))


def choose_game(
    choice: Any,
    options: GameOptions = None,
    stored: Game | None = None,
    source: object = "",
    *,
    is_agent: bool = False,
) -> Game:
    """The game that the user has named, if any. It must suit the `stored` one, which is that of `source`."""
    keywords = as_json(parse_keywords(options, "game_options"))
    is_defined = stored is not None and definition_of(stored) is not None
    if isinstance(choice, Game):
        game = choice
    elif isinstance(choice, str) and choice.strip().lower() in game_names():
        game = load_game(choice.strip().lower())
    elif choice is None and not (keywords and is_defined):
        game = stored or load_game(DEFAULT_GAME)
    else:
        game, keywords = _ready(family().make(choice, keywords, stored)), {}
    require(not keywords, f"{game.name} takes no game_options. They are for a Gymnasium environment.")
    if stored is not None:
        require_fit(stored, game, source, is_agent=is_agent)
    return game


def require_fit(stored: Game, game: Game, source: object, *, is_agent: bool = False) -> None:
    """Data and agents of the one must be of use in the other."""
    if _signature(stored) != _signature(game):
        spaces = (
            ", whose observations or actions differ" if definition_of(stored) and definition_of(game) else ""
        )
        if is_agent:
            raise UndercroftError(f"{source} plays {stored.name}, not {game.name}{spaces}.")
        raise UndercroftError(f"{source} holds games of {stored.name}, not of {game.name}{spaces}.")


def one_game(games: Sequence[Game], holder: str) -> Game:
    """Data can be joined only if it was played under the same rules."""
    kinds = {
        (game.name, Variants.of(game).variant, repr(game.fields), _signature(game)): game for game in games
    }
    names = sorted({game.name for game in games})
    if len(names) == 1:
        names = [f"{name} ({variant})" for name, variant, *_ in kinds]
    require(len(kinds) == 1, f"{holder} holds one game, and these are of {' and '.join(names)}.")
    return best_described(games)


def best_described(games: Sequence[Game]) -> Game:
    """The first that has reference scores, or else the first."""
    return max(games, key=lambda game: bool(Benchmark.of(game).reference_scores(game.default_task)))


def definition_of(game: Game) -> Mapping[str, Any] | None:
    return Variants.of(game).definition


def game_key(game: Game) -> str:
    """For the name of something in the cache."""
    return json.dumps([game.name, definition_of(game)], sort_keys=True)


def _signature(game: Game) -> str:
    return Variants.of(game).signature if definition_of(game) else game.name


def _ready(game: Any) -> Game:
    game.play = Environments.of(game).PlayConfig()
    game.observe_every = 1
    game.shown = ()
    return game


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
