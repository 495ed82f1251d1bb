"""Where each job stands, and the live table that shows it."""

import json
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rich import box
from rich.table import Table
from rich.text import Text

from undercroft.errors import DamagedError
from undercroft.runs.documents import MetricsLine, validated
from undercroft.sweep.jobs import Job, RunJob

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
