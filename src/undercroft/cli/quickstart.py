import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from undercroft.cli.parsing import Printing, parse
from undercroft.cli.printing import evaluation_facts, print_json, print_table
from undercroft.game.registry import DEFAULT_GAME
from undercroft.quickstart import run_quickstart


@dataclass(frozen=True)
class Quickstart(Printing):
    out: Path | None = None
    """The folder to work in: quickstart, or quickstart-minecraft. The same command again goes on from there."""
    game: str = DEFAULT_GAME
    """nethack or minecraft."""
    scale: float = 1.0
    """Multiplies the number of games and the training time. Below 1 it shortens the games too."""
    teacher: str | None = None
    """Whose games to clone: autoascend, from the built-in tapes, or demonstrator. By default the first that works."""
    device: str = "auto"
    """Where the network runs: auto, cpu, cuda or cuda:N."""


def quickstart_main(arguments: Sequence[str]) -> None:
    command = parse(Quickstart, "quickstart", arguments)
    outcome = run_quickstart(
        command.out, game=command.game, scale=command.scale, teacher=command.teacher, device=command.device
    )
    results = outcome.evaluations
    if command.json:
        print_json(
            {name: evaluation.to_json() for name, evaluation in results.items()}
            | {"report": outcome.report, "teacher": outcome.teacher}
        )
        return
    columns = [evaluation_facts(evaluation) for evaluation in results.values()]
    print_table(
        ["", *results],
        [[fact, *(c.get(fact, "").replace(", ", "\n") for c in columns)] for fact in columns[1]],
    )
    clone = results["clone"]
    games = "whole games" if clone.step_limit is None else f"games, truncated at {clone.step_limit:,} steps"
    print(f"\nMeans over the same {len(clone.episodes)} {games}.")
    if teacher := outcome.teacher:
        opening, whole = (
            "{mean_score:,.0f} ± {standard_error:,.0f}".format(**teacher[when])
            for when in ("at_the_cut", "whole_games")
        )
        print(
            f"The teacher, {teacher['name']}, scored {whole} in {teacher['episodes']} whole games, "
            f"and {opening} within the openings of them that were cloned."
        )
    print(f"Open {outcome.report}, or see the clone play: undercroft watch {shlex.quote(str(outcome.run))}")
