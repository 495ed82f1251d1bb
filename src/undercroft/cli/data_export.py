from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from undercroft.cli.parsing import Printing, parse
from undercroft.cli.printing import print_json
from undercroft.sources.exporting import export_data


@dataclass(frozen=True)
class Export(Printing):
    store: Annotated[Positional[Path], arg(metavar="STORE")]
    format: str
    """katakomba (an HDF5 file), minerl (a folder of trajectories) or minari (a folder)."""
    out: Path


def main(arguments: Sequence[str]) -> None:
    command = parse(Export, "data export", arguments)
    export_data(command.store, command.out, format=command.format)
    if command.json:
        print_json({"out": command.out, "format": command.format})
    else:
        print(f"Wrote {command.out}.")
