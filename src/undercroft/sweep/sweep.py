"""Running a sweep: each job after those that it needs, failures tried again, and none stopping the others."""

import json
import os
import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rich import box
from rich.table import Table
from rich.text import Text

from undercroft.data.published import list_data
from undercroft.errors import DamagedError, UndercroftError, require
from undercroft.runs.checkpoints import checkpoint_steps
from undercroft.runs.documents import MetricsLine, validated
from undercroft.runs.folder import RunFolder
from undercroft.sweep.jobs import DataJob, Job, RunJob
from undercroft.sweep.plan import plan_runs
from undercroft.sweep.pools import LocalPool, Order, Pool, RayPool
from undercroft.sweep.spec import Options, read_spec
from undercroft.system.files import StrPath, claimed, write_json
from undercroft.system.progress import live_view, say

# Where each job stands, and the live table that shows it


State = Literal["waiting", "running", "finished", "failed"]

_MOST_ROWS = 20
_TAIL_BYTES = 8192
_SCORE = re.compile(r"eval(?:_within_(\d+)_steps)?/mean_score")


@dataclass
class Entry:
    job: Job
    log: Path
    state: State = "waiting"
    attempts: int = 0
    error: str | None = None
    not_before: float = 0.0
    reached: int = 0
    """The newest checkpoint when it last failed."""
    fruitless: int = 0
    """Its failures since it last got further."""


def status_table(entries: list[Entry]) -> Table:
    runs = Counter(entry.state for entry in entries if isinstance(entry.job, RunJob))
    title = f"{runs['finished']} of {runs.total()} runs finished"
    if runs["failed"]:
        title += f", {runs['failed']} failed"
    table = Table(
        "job", "state", "update", "loss", "score", title=title, box=box.SIMPLE_HEAD, title_justify="left"
    )
    table.title_style, table.columns[0].overflow, table.min_width = "bold", "fold", len(title)
    # On Ray a job that has been handed over may still be queued, and has then written no log.
    active = [entry for entry in entries if entry.state == "running" and entry.log.exists()]
    shown = (active + [entry for entry in entries if entry.state == "failed"])[:_MOST_ROWS]
    for entry in shown:
        latest = _latest_metrics(entry.job.folder) if isinstance(entry.job, RunJob) else {}
        state = entry.state + f" (try {entry.attempts})" * (entry.attempts > 1)
        figures = (("step", ","), ("train/loss", ".3f"))
        cells = [format(latest[key], form) if key in latest else "" for key, form in figures]
        table.add_row(Text(entry.job.name), state, *cells, _score(latest))
    return table


def _score(latest: dict[str, Any]) -> str:
    for name in reversed(latest):
        if match := _SCORE.fullmatch(name):
            return f"{latest[name]:,.1f}" + (f" within {int(match[1]):,} steps" if match[1] else "")
    return ""


def _latest_metrics(run: Path) -> dict[str, Any]:
    latest: dict[str, Any] = {}
    with suppress(OSError), (run / "metrics.jsonl").open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        for line in file:
            with suppress(ValueError, DamagedError):  # the first and the last may be parts of lines
                record = json.loads(line)
                validated(MetricsLine, record, run)
                latest |= record
    return latest


# The schedule


_DATASETS_AT_ONCE = 2
_PAUSE_SECONDS = 1.0


class Schedule:
    def __init__(self, runs: Sequence[RunJob], folder: Path, options: Options) -> None:
        def entry(job: DataJob | RunJob) -> Entry:
            return Entry(job, folder / "logs" / f"{job.name}.log")

        self._options = options
        self.runs = {run.name: entry(run) for run in runs}
        for run in filter(RunJob.is_finished, runs):
            self.runs[run.name].state = "finished"
        waiting = [run for run in runs if self.runs[run.name].state == "waiting"]
        self._data = {run.data: entry(run.data) for run in waiting if run.uses_data}
        self._entries = [*self._data.values(), *self.runs.values()]

    @property
    def is_over(self) -> bool:
        return all(entry.state in ("finished", "failed") for entry in self._entries)

    def run(self, pool: Pool) -> None:
        with live_view() as show:
            while not self.is_over:
                self._hand_out(pool)
                show(lambda: status_table(self._entries))
                if not any(entry.state == "running" for entry in self._entries):
                    time.sleep(0.1)
                    continue
                for order, failure in pool.finished(timeout=0.5):
                    job = order.job
                    self._settle(
                        self._data[job] if isinstance(job, DataJob) else self.runs[job.name], failure
                    )

    def _hand_out(self, pool: Pool) -> None:
        """Runs go first, so that no dataset is fetched long before there is room for its runs."""
        options = self._options
        runs = [
            e
            for e in self.runs.values()
            if isinstance(e.job, RunJob) and _is_due(e) and self._can_begin(e.job)
        ]
        room = _DATASETS_AT_ONCE - sum(entry.state == "running" for entry in self._data.values())
        for entry in (*runs, *[entry for entry in self._data.values() if _is_due(entry)][:room]):
            entry.log.parent.mkdir(parents=True, exist_ok=True)
            gpus = options.gpus if isinstance(entry.job, RunJob) else 0
            if pool.submit(Order(entry.job, entry.log, options.cpus, gpus)):
                entry.state, entry.attempts = "running", entry.attempts + 1

    def _can_begin(self, run: RunJob) -> bool:
        return all(entry.state == "finished" for entry in self._needed_by(run))

    def _needed_by(self, run: RunJob) -> list[Entry]:
        return ([self._data[run.data]] if run.uses_data else []) + (
            [self.runs[run.after]] if run.after else []
        )

    def _settle(self, entry: Entry, failure: str | None) -> None:
        entry.error = failure
        reached = (
            max(checkpoint_steps(RunFolder(entry.job.folder)), default=0)
            if isinstance(entry.job, RunJob)
            else 0
        )
        entry.fruitless, entry.reached = 1 + entry.fruitless * (reached <= entry.reached), reached
        if failure is None:
            entry.state = "finished"
            if isinstance(entry.job, RunJob):
                done = sum(run.state == "finished" for run in self.runs.values())
                say(f"Finished {entry.job.name} ({done} of {len(self.runs)})")
        elif entry.fruitless <= self._options.retries:
            entry.state, entry.not_before = "waiting", time.monotonic() + _PAUSE_SECONDS * entry.fruitless**2
            say(f"{entry.job.name} failed, and will be tried again: {failure}")
        else:
            entry.state = "failed"
            say(f"{entry.job.name} failed: {failure}")
            self._fail_what_needs(entry)

    def _fail_what_needs(self, failed: Entry) -> None:
        is_data = isinstance(failed.job, DataJob)
        what = (
            "Its data could not be prepared" if is_data else f"It starts from {failed.job.name}, which failed"
        )
        for run in self.runs.values():
            assert isinstance(run.job, RunJob)
            if run.state == "waiting" and any(entry is failed for entry in self._needed_by(run.job)):
                run.state = "failed"
                run.error = f"{what}: {failed.error}"
                run.log = failed.log
                self._fail_what_needs(run)


def _is_due(entry: Entry) -> bool:
    return entry.state == "waiting" and entry.not_before <= time.monotonic()


# The whole sweep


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
