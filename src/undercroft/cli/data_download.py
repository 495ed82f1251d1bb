from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from tyro.conf import Positional, arg

from undercroft.cli.parsing import Printing, parse
from undercroft.cli.printing import print_facts, print_json
from undercroft.errors import require
from undercroft.sources.published import download_data


@dataclass(frozen=True)
class Download(Printing):
    tasks: Annotated[Positional[tuple[str, ...]], arg(metavar="TASK [TASK ...]")]
    """Names from `data list`."""
    game: str | None = None
    """By default, the tasks'."""


def main(arguments: Sequence[str]) -> None:
    command = parse(Download, "data download", arguments)
    require(bool(command.tasks), "Name at least one task. `undercroft data list` shows them.")
    stores = {task: str(path) for task, path in download_data(command.tasks, command.game).items()}
    (print_json if command.json else print_facts)(stores)
