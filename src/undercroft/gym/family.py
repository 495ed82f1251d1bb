"""Finding the game that a user names, that a file defines, or whose data a Minari dataset holds."""

import difflib
import inspect
import re
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id
from pydantic import ValidationError

from undercroft.data.conversion import ImportPlan
from undercroft.errors import DamagedError, UndercroftError, require, unknown
from undercroft.game import Game
from undercroft.game.base import Family
from undercroft.game.registry import game_names
from undercroft.gym import envs
from undercroft.gym.crafter import Crafter
from undercroft.gym.envs import Code, Recipe, explained
from undercroft.gym.game import UNNAMED, Definition, GymGame
from undercroft.system.own_modules import run_file

_DATASET_ID = re.compile(r"([-\w]+/)*[-\w]+-v\d+")
_MINARI_FILES = ("main_data.hdf5", "0")
"""One file for all episodes, or with Arrow a folder for each."""


class Gymnasium(Family):
    named_games = {"crafter": Crafter}  # noqa: RUF012

    def make(self, choice: Any, options: Mapping[str, Any], like: Game | None) -> Game:
        earlier = like if isinstance(like, GymGame) else None
        if isinstance(choice, tuple | list):
            require(len(choice) == 2, "Give the observation space and the action space.")
            return _game(UNNAMED, Recipe(), *choice)
        if isinstance(choice, gymnasium.Env):
            recipe = Recipe.of_spec(choice.spec) if choice.spec else Recipe()
            return _game(recipe.id or UNNAMED, recipe, choice.observation_space, choice.action_space)
        if choice is None:
            assert earlier is not None
            earlier.env_protocol()  # it raises for code that is not trusted
            name, recipe = earlier.name, earlier.recipe
        else:
            name, recipe = _named(str(choice))
        if earlier and earlier.name == name:  # naming it again leaves its options and wrappers as they were
            kept = {"module": recipe.module or earlier.recipe.module, "code": recipe.code}
            recipe = (
                earlier.recipe.model_copy(update=kept)
                if bool(recipe.code) == bool(earlier.recipe.code)
                else recipe
            )
        game = _tried(name, recipe, options)
        if earlier and (earlier.name == UNNAMED or repr(earlier) == repr(game)):
            scores = {"reference_scores": earlier.defined.reference_scores}
            return GymGame(name, game.defined.model_copy(update=scores))
        return game

    def restore(self, name: str, definition: Mapping[str, Any]) -> Game:
        try:
            return GymGame(name, Definition.model_validate(definition))
        except (ValidationError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            fault = " ".join(str(error).split())[:200]
            raise DamagedError(f"The stored definition of {name} is damaged ({fault}).") from error

    def locate(self, source: Path) -> Path | None:
        if not _DATASET_ID.fullmatch(source.as_posix()):
            return None
        from undercroft.gym.minari import find_dataset  # it is slow to import, and every command comes here

        return find_dataset(source)

    def plan_import(self, source: Path) -> tuple[Game, ImportPlan] | None:
        for folder in (source / "data", source):
            if (folder / "metadata.json").is_file() and any(
                (folder / name).exists() for name in _MINARI_FILES
            ):
                from undercroft.gym.minari import plan_import

                return plan_import(source, folder)
        return None


def _named(choice: str) -> tuple[str, Recipe]:
    if match := re.fullmatch(r"(.*\.py)(?::(\w+))?", choice):
        path = Path(match[1]).expanduser()
        require(path.is_file(), f"{path} does not exist.")
        with explained(f"Running {path}"):
            code = Code.read(path, match[2] or _function_in(path))
            require(callable(getattr(run_file(path), code.function, None)), f"{path} has no {code.function}.")
        envs.give_consent(code.digest, path)
        return path.stem + (f".{match[2]}" if match[2] not in (None, "make_env") else ""), Recipe(code=code)

    module, _, name = choice.rpartition(":")
    if module:
        if (package := Path(module.partition(".")[0])).is_dir():
            envs.give_consent(str(package.resolve()), package)
        with explained(f"Importing {module}"):
            envs.import_module(module)
    recipe = Recipe.of_spec(_registered(name), module or None)
    assert recipe.id is not None
    return recipe.id, recipe


def _function_in(path: Path) -> str:
    module = run_file(path)
    names = [
        name
        for name, member in vars(module).items()
        if inspect.isfunction(member) and member.__module__ == module.__name__ and not name.startswith("_")
    ]
    if hasattr(module, "make_env") or len(names) != 1:
        require(hasattr(module, "make_env"), f"{path} must define make_env, or be named as {path}:FUNCTION.")
        return "make_env"
    return names[0]


def _registered(name: str) -> EnvSpec:
    try:
        namespace, short, version = parse_env_id(name)
        newest = find_highest_version(namespace, short) if version is None else None
    except gymnasium.error.Error:
        newest = None
    if spec := gymnasium.registry.get(name if newest is None else f"{name}-v{newest}"):
        return spec
    by_folded = {known.lower(): known for known in (*gymnasium.registry, *game_names())}
    if difflib.get_close_matches(name.lower(), game_names(), cutoff=0.7):
        raise unknown("game", name, game_names())
    nearest = difflib.get_close_matches(name.lower(), by_folded, n=1, cutoff=0.8)
    hint = f"Did you mean {by_folded[nearest[0]]!r}? " if nearest else ""
    raise UndercroftError(
        f"Unknown game {name!r}. {hint}Choose from: {', '.join(game_names())}, a Gymnasium id, or a .py file. "
        f"If a package registers the id, write PACKAGE:{name}."
    )


def _tried(name: str, recipe: Recipe, options: Mapping[str, Any]) -> GymGame:
    """The environment is made once, which checks the options and gives the spaces."""
    options = dict(options)
    require(
        "render_mode" not in options, "render_mode is set by `watch`. Leave it out of the game's options."
    )
    limit = recipe.step_limit if recipe.code else options.pop("max_episode_steps", recipe.step_limit)
    require(limit is None or (type(limit) is int and limit > 0), f"max_episode_steps cannot be {limit!r}.")
    recipe = recipe.model_copy(update={"options": recipe.options | options, "step_limit": limit})
    require(
        recipe.has_consent(),
        f"{name} is made by code that you have not named. Name its file, by --game FILE.py.",
    )
    with explained(f"Making {name}"), closing(envs.make_env(recipe)) as env:
        if recipe.code:
            recipe = recipe.model_copy(update={"step_limit": env.spec and env.spec.max_episode_steps})
        game = _game(name, recipe, env.observation_space, env.action_space)
        shown = game.spaces.copied(env.reset(seed=0)[0])
        game.check_observations({key: array[None] for key, array in shown.items()})
        return game


def _game(name: str, recipe: Recipe, observation_space: Any, action_space: Any) -> GymGame:
    return GymGame(name, Definition.of(recipe, observation_space, action_space))
