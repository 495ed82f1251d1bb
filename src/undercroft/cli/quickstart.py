import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from undercroft.cli.parsing import Printing, parse
from undercroft.cli.printing import evaluation_facts, print_json, print_table
from undercroft.game import DEFAULT_GAME
from undercroft.quickstart import run_quickstart


@dataclass(frozen=True)
class Quickstart(Printing):
    out: Path | None = None
    """The folder to work in: quickstart, or quickstart-minecraft. The same command again goes on from there."""
    game: str = DEFAULT_GAME
    """nethack or minecraft."""
    scale: float = 1.0
    """Multiplies the number of games and the training time. Below 1 it shortens the games too."""


def main(arguments: Sequence[str]) -> None:
    command = parse(Quickstart, "quickstart", arguments)
    outcome = run_quickstart(command.out, game=command.game, scale=command.scale)
    results = outcome.evaluations
    if command.json:
        print_json(
            {name: evaluation.to_json() for name, evaluation in results.items()} | {"report": outcome.report}
        )
        return
    columns = [evaluation_facts(evaluation) for evaluation in results.values()]
    print_table(
        ["", *results],
        [[fact, *(c.get(fact, "").replace(", ", "\n") for c in columns)] for fact in columns[1]],
    )
    clone = results["clone"]
    print(f"\nMeans over the same {len(clone.episodes)} games, cut at {clone.protocol['max_steps']:,} steps.")
    print(f"Open {outcome.report}, or see the clone play: undercroft watch {shlex.quote(str(outcome.run))}")
