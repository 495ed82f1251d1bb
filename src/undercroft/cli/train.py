"""The flags of `train` depend on the algorithm, the game and the preset, so those are read first."""

import argparse
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import OmitArgPrefixes, arg

from undercroft.algorithms.loading import BUILT_IN
from undercroft.cli.parsing import Printing, parse
from undercroft.cli.printing import print_facts, print_json
from undercroft.errors import require
from undercroft.training.recipe import Recipe, make_recipe
from undercroft.training.train import choose_game, train


@dataclass(frozen=True)
class Train(Printing):
    out: Path
    """The run folder. The same command again resumes the run."""
    data: Path
    """A store, or anything that `data import` reads."""
    character: Annotated[tuple[str, ...], arg(metavar="TASK [TASK ...]")] = ()
    """Train on, and play, only these tasks."""
    game: str | None = None
    """By default, the data's."""
    preset: str = "small"
    """The source of the defaults below."""


def main(arguments: Sequence[str]) -> None:
    named = bool(arguments) and not arguments[0].startswith("-")
    require(
        named or bool({"-h", "--help"} & set(arguments)),
        f"Name the algorithm first: train ALGO. {_ALGORITHMS}",
    )
    algorithm, flags = (arguments[0], arguments[1:]) if named else ("bc", arguments)
    command = parse(_with_settings(_early_recipe(algorithm, flags)), "train", flags, "ALGO", _ALGORITHMS)
    settings = {name: value for group in _GROUPS for name, value in vars(getattr(command, group)).items()}
    result = train(
        algorithm,
        out=command.out,
        data=command.data,
        character=command.character,
        game=command.game,
        preset=command.preset,
        **settings,
    )
    if command.json:
        print_json(vars(result))
        return
    facts = {"run": str(result.run), "updates": f"{result.step:,} in {result.seconds / 60:.1f} minutes"}
    print_facts(facts | {name: f"{value:,.3f}" for name, value in result.metrics.items() if name in _SHOWN})


_ALGORITHMS = f"ALGO is {', '.join(BUILT_IN)}."
_GROUPS = ("training", "algorithm_settings", "game_settings")
_SHOWN = ("train/loss", "train/accuracy", "held_out/loss", "held_out/accuracy", "eval/mean_score")


def _early_recipe(algorithm: str, arguments: Sequence[str]) -> Recipe:
    parser = argparse.ArgumentParser("undercroft train", add_help=False, allow_abbrev=False)
    for flag in ("--game", "--data", "--preset"):
        parser.add_argument(flag)
    early = parser.parse_known_args(arguments)[0]
    return make_recipe(choose_game(early.game, early.data), algorithm, early.preset or "small", {})


def _with_settings(recipe: Recipe) -> type[Any]:
    groups = [
        (group, OmitArgPrefixes[type(config)], dataclasses.field(default=config))  # type: ignore[misc]
        for group, config in zip(_GROUPS, recipe.configs, strict=True)
    ]
    return dataclasses.make_dataclass("Train", groups, bases=(Train,), frozen=True)
