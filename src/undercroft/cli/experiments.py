"""The commands that end in a report: `quickstart`, `sweep` and `report`."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from tyro.conf import Positional, arg

from undercroft.cli.parsing import Keywords, Printing, Switch, parse
from undercroft.cli.printing import counts, evaluation_facts, print_json, print_table
from undercroft.config.files import parse_yaml
from undercroft.errors import require
from undercroft.game.registry import DEFAULT_GAME
from undercroft.system.machine import keeping_everything
from undercroft.system.progress import format_bytes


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
    from undercroft.quickstart import run_quickstart  # after parsing, so that --help does not wait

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


@dataclass(frozen=True)
class Sweep(Printing):
    spec: Annotated[Positional[Path], arg(metavar="SPEC.yaml")]
    out: Path
    """The folder for the runs, their logs and the report. The same command again does what is left."""
    ray: Annotated[str | None, arg(metavar="ADDRESS")] = None
    """Run on this Ray cluster (HOST:PORT, or auto) instead of in local processes."""
    dry_run: Switch = False
    """Only check the spec, and list the runs and the downloads."""
    set: Annotated[tuple[str, ...], arg(metavar="KEY=VALUE [KEY=VALUE ...]")] = ()
    """Replace entries of the spec, as in: --set seeds=[0] update_steps=100 eval.episodes=5 gpus=0.5"""
    game: str | None = None
    """Replace the spec's game, with anything that `train` takes."""
    game_options: Keywords = ()
    """Replace its keyword arguments."""


def sweep_main(arguments: Sequence[str]) -> None:
    command = parse(Sweep, "sweep", arguments)
    changes = dict(map(_change, command.set))
    changes |= {name: value for name in ("game", "game_options") if (value := getattr(command, name))}
    from undercroft.sweep.sweep import run_sweep  # after parsing, so that --help does not wait for torch

    result = run_sweep(command.spec, command.out, ray=command.ray, dry_run=command.dry_run, changes=changes)
    if command.json:
        print_json(result)
    else:
        _print_sweep(result, command.dry_run)
    if "report_error" in result or any(run["state"] == "failed" for run in result["runs"]):
        raise SystemExit(1)


def _change(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    require(bool(key and equals), f"--set takes KEY=VALUE, not {text!r}.")
    return key, value if key == "data" else parse_yaml(value, f"The value in {text!r}")


def _print_sweep(result: dict[str, Any], dry_run: bool) -> None:
    runs, downloads = result["runs"], result["downloads"]
    if dry_run:
        print_table(["run", "state"], [[run["name"], run["state"]] for run in runs])
        for download in downloads:
            print(f"To download: {download['task']}, {format_bytes(download['bytes'])}")
    for run in runs:
        if run["state"] == "failed":
            print(f"{run['name']} failed: {run['error']}\n  See {run['log']}")
    print(f"Runs: {counts(Counter(run['state'] for run in runs))}.")
    if dry_run:
        print(
            f"Downloads: {len(downloads)}, {format_bytes(sum(download['bytes'] for download in downloads))}."
        )
    elif result["report"]:
        print(f"{result['verdict']}\nWrote {result['report']}.")
    else:
        print(f"There is no report. {result['report_error']}")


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
    columns: Annotated[tuple[str, ...], arg(metavar="NAME [NAME ...]")] = ()
    """The statistics of tables/paper.tex, in order: mean, iqm, median, median_game or gap."""
    baselines: Switch = False
    """Add the results that come with Undercroft, where they have the same tasks and rules."""


def report_main(arguments: Sequence[str]) -> None:
    options = dict(vars(parse(Report, "report", arguments)))
    as_json = options.pop("json")
    with keeping_everything():  # searching a report for garbage takes a tenth of its time
        # After parsing, so that --help does not wait for these.
        from undercroft.report.build import make_report
        from undercroft.system.progress import say

        summary = make_report(**options)
    for note in summary["notes"]:
        say(f"note: {note}")
    if as_json:
        print_json(summary)
    else:
        print(f"{summary['verdict']}\nWrote {summary['page']}.")
