from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from undercroft.cli.parsing import parse
from undercroft.cli.playing import SETTINGS_NOTE, Playing, with_game_flags, without_play_settings
from undercroft.cli.printing import print_evaluation, print_json
from undercroft.evaluation.evaluate import evaluate


@dataclass(frozen=True)
class Eval(Playing):
    run: Annotated[Positional[str], arg(metavar="RUN")]
    """A run folder, an exported file, `builtin:monk` or `builtin:all`; a .py file; `autoascend`,
    `demonstrator` or `random`."""
    out: Path | None = None
    """Also keep the games here, as a store or a .tape. A run keeps a tape of its own in any case."""


def main(arguments: Sequence[str]) -> None:
    arguments, settings = without_play_settings(arguments)
    command = parse(with_game_flags(Eval), "eval", arguments, note=SETTINGS_NOTE)
    evaluation = evaluate(command.run, out=command.out, **command.options(), **settings)
    if command.json:
        print_json(evaluation.to_json())
    else:
        print_evaluation(evaluation)
