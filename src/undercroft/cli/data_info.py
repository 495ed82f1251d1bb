from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from undercroft.cli.parsing import Printing, parse
from undercroft.cli.printing import counts, print_facts, print_json
from undercroft.sources.inspection import store_info
from undercroft.system.progress import format_bytes


@dataclass(frozen=True)
class Info(Printing):
    store: Annotated[Positional[Path], arg(metavar="STORE")]


def main(arguments: Sequence[str]) -> None:
    command = parse(Info, "data info", arguments)
    info = store_info(command.store)
    if command.json:
        print_json(info)
        return
    scored = info["mean_score"] is not None
    print_facts(
        {
            "game": info["game"],
            "episodes": f"{info['episodes']:,}",
            "steps": f"{info['steps']:,}",
            "size": f"{format_bytes(info['bytes'])} ({format_bytes(info['unpacked_bytes'])} unpacked)",
            "score": f"mean {info['mean_score']:,.0f}, median {info['median_score']:,.0f}"
            if scored
            else "unknown",
            "tasks": counts(info["tasks"]),
            "ends": counts(info["ends"]),
            "fields": ", ".join(info["fields"]),
        }
    )
