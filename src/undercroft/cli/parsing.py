"""From arguments to a command's dataclass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import tyro

from undercroft.cli import COMMANDS

Command = TypeVar("Command")
Switch = tyro.conf.FlagCreatePairsOff[bool]


@dataclass(frozen=True, kw_only=True)
class Printing:
    json: Switch = False
    """Print the result as JSON, and nothing else, on standard output."""


def parse(
    kind: type[Command], name: str, arguments: Sequence[str], operand: str = "", note: str = ""
) -> Command:
    return tyro.cli(
        kind,
        prog=f"undercroft {name} {operand}".strip(),
        description=f"{COMMANDS[name]}. {note}".strip(),
        args=list(arguments),
    )
