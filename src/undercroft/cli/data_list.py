from collections.abc import Sequence
from dataclasses import dataclass

from undercroft.cli.parsing import Printing, parse
from undercroft.cli.printing import print_json, print_table
from undercroft.game import DEFAULT_GAME
from undercroft.sources.published import list_data
from undercroft.system.progress import format_bytes, printable


@dataclass(frozen=True)
class List(Printing):
    game: str = DEFAULT_GAME
    """nethack or minecraft."""


def main(arguments: Sequence[str]) -> None:
    command = parse(List, "data list", arguments)
    datasets = list_data(command.game)
    if command.json:
        print_json(datasets)
        return
    rows = [
        [
            data["task"],
            data["category"] or "",
            f"{data['steps'] / 1e6:.1f}M" if data["steps"] else "",
            format_bytes(data["download_bytes"]),
            f"{data['reference_score']:,.0f}" if data["reference_score"] else "",
            printable(str(data["path"] or "no")),
            _builtin(data["builtin_episodes"], data["builtin_steps"]),
        ]
        for data in datasets
    ]
    print_table(["task", "category", "steps", "download", "teacher's score", "here", "builtin"], rows)


def _builtin(games: int, steps: int) -> str:
    return f"{games} games, {steps / 1e6:.2f}M steps" if games else ""
