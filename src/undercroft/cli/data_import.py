from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from undercroft.cli.parsing import Printing, parse
from undercroft.cli.printing import print_json
from undercroft.sources.importing import import_data, notice_lines
from undercroft.system.progress import format_bytes


@dataclass(frozen=True)
class Import(Printing):
    source: Annotated[Positional[tuple[Path, ...]], arg(metavar="SOURCE [SOURCE ...]")]
    """`builtin`; tapes; Katakomba's HDF5 files; NLD's folders, zips or recordings; MineRL's folders or zips;
    or stores to join."""
    out: Path
    """The store to write, or the tape if it ends in .tape."""
    character: tuple[str, ...] = ()
    """Keep only the games of these tasks."""
    workers: int | None = None
    """Processes to use; by default, one for each core."""
    seeds: Path | None = None
    """A CSV table with the columns recording and seed, for `eval --seeds-from` and for tapes."""
    observations: Annotated[tuple[str, ...], arg(metavar="NAME [NAME ...]")] = ()
    """Further fields, from a tape's replay. NetHack has inv_strs, inv_letters, inv_oclasses, inv_glyphs,
    blstats, glyphs and message."""


def main(arguments: Sequence[str]) -> None:
    command = parse(Import, "data import", arguments)
    summary = import_data(
        command.source,
        command.out,
        character=command.character,
        workers=command.workers,
        seeds=command.seeds,
        observations=command.observations,
    )
    if command.json:
        print_json(vars(summary) | {"notices": [notice._asdict() for notice in summary.notices]})
        return
    print(
        f"Wrote {command.out}: {summary.episodes} games, {summary.steps:,} steps, {format_bytes(summary.bytes)}."
    )
    for line in notice_lines(summary.notices):
        print(line)
