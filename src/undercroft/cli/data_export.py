from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from undercroft.cli.parsing import Printing, parse
from undercroft.cli.printing import print_json
from undercroft.sources.exporting import export_data
from undercroft.sources.importing import notice_lines


@dataclass(frozen=True)
class Export(Printing):
    store: Annotated[Positional[Path], arg(metavar="STORE")]
    format: str
    """tape (seeds and actions), katakomba (an HDF5 file), minerl (a folder of trajectories) or minari (a folder)."""
    out: Path
    workers: int | None = None
    """Processes that replay a tape's games; by default, one for each core."""


def main(arguments: Sequence[str]) -> None:
    command = parse(Export, "data export", arguments)
    notices = export_data(command.store, command.out, format=command.format, workers=command.workers)
    if command.json:
        print_json({"out": command.out, "format": command.format, "notices": [n._asdict() for n in notices]})
        return
    print(f"Wrote {command.out}.")
    for line in notice_lines(notices):
        print(line)
