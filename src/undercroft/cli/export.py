from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from undercroft.cli.parsing import Printing, parse
from undercroft.cli.printing import print_json
from undercroft.runs.exporting import export_policy
from undercroft.system.progress import format_bytes


@dataclass(frozen=True)
class Export(Printing):
    run: Annotated[Positional[Path], arg(metavar="RUN")]
    out: Path
    """The file to write, such as agent.safetensors."""
    checkpoint: int | Literal["best"] | None = None
    """An update, or `best` by held-out loss or else by score in training; by default, the newest."""


def export_main(arguments: Sequence[str]) -> None:
    command = parse(Export, "export", arguments)
    export_policy(command.run, command.out, checkpoint=command.checkpoint)
    size = command.out.stat().st_size
    if command.json:
        print_json({"out": command.out, "bytes": size})
    else:
        print(f"Wrote {command.out}: {format_bytes(size)}.")
