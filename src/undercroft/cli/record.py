from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from undercroft.cli.parsing import parse
from undercroft.cli.playing import SETTINGS_NOTE, Playing, with_game_flags, without_play_settings
from undercroft.cli.printing import print_evaluation, print_json
from undercroft.evaluation.evaluate import record


@dataclass(frozen=True)
class Record(Playing):
    out: Path
    """The store to write, or the tape if it ends in .tape. The same command again goes on after a stop."""
    policy: str = "demonstrator"
    """Any policy that `eval` takes, such as a run folder, `builtin:monk`, `autoascend` or `demonstrator`."""


def main(arguments: Sequence[str]) -> None:
    arguments, settings = without_play_settings(arguments)
    command = parse(with_game_flags(Record), "record", arguments, note=SETTINGS_NOTE)
    evaluation = record(command.policy, command.out, **command.options(), **settings)
    if command.json:
        print_json(evaluation.to_json())
    else:
        print_evaluation(evaluation)
        print(f"Wrote {command.out}.")
