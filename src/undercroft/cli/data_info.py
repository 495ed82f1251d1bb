from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import Positional, arg

from undercroft.cli.parsing import Printing, parse
from undercroft.cli.printing import cause_facts, counts, figure, print_facts, print_json
from undercroft.game import load_game
from undercroft.sources.inspection import store_info
from undercroft.system.progress import format_bytes, printable

_MOST_ACTIONS = 8


@dataclass(frozen=True)
class Info(Printing):
    store: Annotated[Positional[Path], arg(metavar="STORE")]


def main(arguments: Sequence[str]) -> None:
    command = parse(Info, "data info", arguments)
    info = store_info(command.store)
    if command.json:
        print_json(info)
        return
    size = f"{format_bytes(info['bytes'])} ({format_bytes(info['unpacked_bytes'])} unpacked)"
    facts = {
        "game": info["game"],
        "episodes": f"{info['episodes']:,}",
        "doubles": f"{info['doubles']:,} (repeats of another game)" if info["doubles"] else "",
        "steps": f"{info['steps']:,}",
        "size": size,
        "score": _scores(info),
        "games by depth": "  ".join(f"{depth}: {games:,}" for depth, games in info["depths"].items()),
        "tasks": counts(info["tasks"]),
        "ends": counts(info["ends"]),
        **cause_facts(info["game"], info["causes"], info["ends"]),
        "actions": _actions(info),
        "fields": ", ".join(info["fields"]),
    }
    print_facts({name: printable(value) for name, value in facts.items() if value})


def _scores(info: Mapping[str, Any]) -> str:
    if info["mean_score"] is None:
        return "unknown"
    at = {percent: figure(score) for percent, score in info["score_percentiles"].items()}
    return (
        f"mean {figure(info['mean_score'])}, median {at['50']}, "
        f"middle half {at['25']} to {at['75']}, all {at['0']} to {at['100']}"
    )


def _actions(info: Mapping[str, Any]) -> str:
    """As shares of the steps. With several heads, each one's first option is to do nothing, and is left out."""
    heads = load_game(info["game"]).action_heads
    idle = {f"{head.name}={head.options[0]}" for head in heads}
    taken = [(name, count) for name, count in (info["actions"] or {}).items() if name not in idle]
    shown = [f"{name} {count / info['steps']:.1%}" for name, count in taken[:_MOST_ACTIONS]]
    return "  ".join(shown + [f"and {len(taken) - _MOST_ACTIONS} more"] * (len(taken) > _MOST_ACTIONS))
