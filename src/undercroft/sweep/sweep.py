"""Running a sweep."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from undercroft.data.published import list_data
from undercroft.errors import UndercroftError, require
from undercroft.sweep.cluster import RayPool
from undercroft.sweep.jobs import RunJob
from undercroft.sweep.local import LocalPool
from undercroft.sweep.plan import plan_runs
from undercroft.sweep.schedule import Schedule
from undercroft.sweep.spec import read_spec
from undercroft.system.files import StrPath, claimed, write_json

_LOCK = ".undercroft-sweep"


def run_sweep(
    spec: StrPath,
    out: StrPath,
    *,
    ray: str | None = None,
    dry_run: bool = False,
    changes: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Train and evaluate every run of a YAML spec, and report on them. The same call again does what is left.

    Returns `runs`, each with its `name`, `path`, `state`, `attempts`, `error` and `log`; the `downloads` that
    they needed; and the path of the `report`, or None with a `report_error`. A failed run raises nothing.

    Args:
        ray: The address of a Ray cluster, or `auto`. By default the runs are local processes.
        dry_run: Only check the spec, and say what there is to do.
        changes: Entries that replace the spec's, such as `{"seeds": [0], "update_steps": 9, "eval.episodes": 2}`.
    """
    folder, read = Path(out).absolute(), read_spec(Path(spec), changes or {})
    options, runs = read.options, plan_runs(read, folder)
    ours = not folder.exists() or (folder / _LOCK).exists() or (folder.is_dir() and not any(folder.iterdir()))
    require(ours, f"{out} exists already and is not a sweep's folder. Choose another output.")
    schedule = Schedule(runs, folder, options)
    summary: dict[str, Any] = {
        "downloads": _downloads([r for r in runs if not r.is_finished()]),
        "report": None,
    }
    if dry_run:
        return summary | {"runs": _standings(schedule, runs)}
    with claimed(folder / _LOCK, f"Another sweep is running in {out}. Stop it, or wait."):
        if not schedule.is_over:
            pool = RayPool(ray, options.cpus, options.gpus) if ray else LocalPool(options.cpus, options.gpus)
            with closing(pool):
                schedule.run(pool)
        summary |= {"runs": _standings(schedule, runs)} | _report(
            [r for r in runs if r.is_finished()], folder
        )
        write_json(folder / "sweep.json", {"version": 1} | summary)
    return summary


def _standings(schedule: Schedule, runs: Sequence[RunJob]) -> list[dict[str, Any]]:
    standings = []
    for run in runs:
        entry = schedule.runs[run.name]
        state = "begun" if entry.state == "waiting" and run.folder.exists() else entry.state
        standings.append(
            {"name": run.name, "path": str(run.folder), "state": state}
            | {"attempts": entry.attempts, "error": entry.error, "log": str(entry.log)}
        )
    return standings


def _downloads(runs: Sequence[RunJob]) -> list[dict[str, Any]]:
    wanted = {task for run in runs if run.uses_data and run.data.source is None for task in run.data.tasks}
    published = list_data(runs[0].data.game) if wanted else []
    return [
        {"task": d["task"], "bytes": d["download_bytes"]}
        for d in published
        if d["task"] in wanted and not d["path"]
    ]


def _report(runs: Sequence[RunJob], folder: Path) -> dict[str, Any]:
    from undercroft.report.build import make_report

    try:
        require(bool(runs), "No run has finished.")
        report = make_report([run.folder for run in runs], folder / "report")
    except UndercroftError as error:
        return {"report_error": str(error)}
    return {"report": report["page"], "verdict": report["verdict"]}
