from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import Positional, arg

from undercroft.cli.parsing import Printing, Switch, parse
from undercroft.cli.printing import counts, print_json, print_table
from undercroft.config.files import parse_yaml
from undercroft.errors import require
from undercroft.system.progress import format_bytes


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


def sweep_main(arguments: Sequence[str]) -> None:
    command = parse(Sweep, "sweep", arguments)
    changes = dict(map(_change, command.set))
    from undercroft.sweep.sweep import run_sweep  # after parsing, so that --help does not wait for torch

    result = run_sweep(command.spec, command.out, ray=command.ray, dry_run=command.dry_run, changes=changes)
    if command.json:
        print_json(result)
    else:
        _print(result, command.dry_run)
    if "report_error" in result or any(run["state"] == "failed" for run in result["runs"]):
        raise SystemExit(1)


def _change(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    require(bool(key and equals), f"--set takes KEY=VALUE, not {text!r}.")
    return key, value if key == "data" else parse_yaml(value, f"The value in {text!r}")


def _print(result: dict[str, Any], dry_run: bool) -> None:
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
