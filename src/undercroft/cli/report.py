from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from undercroft.cli.parsing import Printing, Switch, parse
from undercroft.system.machine import keeping_everything


@dataclass(frozen=True)
class Report(Printing):
    sources: Annotated[Positional[tuple[Path, ...]], arg(metavar="SOURCE [SOURCE ...]")]
    """Run folders, Katakomba's result folders, folders of either, CSV tables, or the JSON of `eval`.
    A store, a tape or `builtin` among them is drawn as the teacher."""
    out: Path
    """The folder to write. An earlier report there is replaced."""
    metric: Literal["normalized", "score", "depth"] | None = None
    """By default normalized if every task has a reference score, and otherwise score."""
    protocol: Annotated[tuple[str, ...], arg(metavar="KEY=VALUE [KEY=VALUE ...]")] = ()
    """Report only the results whose protocol has these values: --protocol eval_seed=31 play=sampled."""
    resample: Literal["seeds", "episodes"] = "seeds"
    """Give intervals over training seeds, or treat each game as a run, as the Katakomba paper does."""
    gap_to: float | None = None
    """What the optimality gap is measured to. By default 100 for normalised scores, and otherwise there is no gap."""
    thresholds: tuple[float, ...] = ()
    """For the performance profile; by default, round numbers that span the scores."""
    seed: int = 0
    """For the intervals that are found by random draws."""
    rename: Annotated[tuple[str, ...], arg(metavar="OLD=NEW [OLD=NEW ...]")] = ()
    """Other names for algorithms, or for the teacher: --rename cql=CQL teacher=AutoAscend."""
    order: Annotated[tuple[str, ...], arg(metavar="NAME [NAME ...]")] = ()
    """These algorithms come first, in this order."""
    baselines: Switch = False
    """Add the results that come with Undercroft, where they have the same tasks and rules."""


def report_main(arguments: Sequence[str]) -> None:
    options = dict(vars(parse(Report, "report", arguments)))
    as_json = options.pop("json")
    with keeping_everything():  # searching a report for garbage takes a tenth of its time
        # After parsing, so that --help does not wait for these.
        from undercroft.cli.printing import print_json
        from undercroft.report.build import make_report
        from undercroft.system.progress import say

        summary = make_report(**options)
    for note in summary["notes"]:
        say(f"note: {note}")
    if as_json:
        print_json(summary)
    else:
        print(f"{summary['verdict']}\nWrote {summary['page']}.")
