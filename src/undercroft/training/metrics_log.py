"""What a run writes about itself: metrics.jsonl as it goes, and system.json at each start."""

import math
import os
import platform
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from undercroft.config.settings import LoggingConfig
from undercroft.errors import DamagedError, UndercroftError
from undercroft.play.live_games import LiveGames
from undercroft.runs.checkpoints import checkpoint_steps
from undercroft.runs.folder import RunFolder, keep_damaged
from undercroft.system.files import read_json, write_json
from undercroft.system.machine import usable_cores
from undercroft.training.budget import Budget
from undercroft.training.learner import Metrics, mean_metrics
from undercroft.training.loggers import Loggers
from undercroft.training.process_group import ProcessGroup
from undercroft.version import __version__

_SHOWN = {"train/loss": "loss", "held_out/loss": "held-out", "held_out/accuracy": "accuracy"}


class MetricsLog:
    def __init__(
        self,
        run: RunFolder,
        config: LoggingConfig,
        budget: Budget,
        group: ProcessGroup,
        batch_steps: int,
        live: LiveGames | None = None,
    ) -> None:
        self._live = live
        self._run = run
        self._budget = budget
        self._group = group
        self._batch_steps = batch_steps
        self._loggers = Loggers(config.log if group.is_rank_zero else (), run)
        self._latest: dict[str, float] = {}
        self._updates: list[Metrics] = []
        self._seconds_before = budget.seconds
        self._waited_before = 0.0

    def add(self, metrics: Metrics) -> None:
        self._updates.append(metrics)

    def write_updates(self, learning_rate: float, seconds_waited: float) -> None:
        """A line with the means of the updates since the last. The whole group must ask together."""
        means = self._group.mean(mean_metrics(self._updates))
        if not all(map(math.isfinite, means.values())):
            raise diverged(self._run, self._budget.step)
        elapsed = self._budget.seconds - self._seconds_before
        timing = {
            "steps_per_second": len(self._updates) * self._batch_steps / elapsed,
            "data_wait": (seconds_waited - self._waited_before) / elapsed,
        }
        self.write("train", means | {"learning_rate": learning_rate} | timing)
        if self._live:
            self.write("online", self._live.metrics())
        self._updates = []
        self._seconds_before = self._budget.seconds
        self._waited_before = seconds_waited

    def write(self, kind: str, values: Mapping[str, float]) -> None:
        record = {"step": self._budget.step, "seconds": round(self._budget.seconds, 3)}
        record |= {f"{kind}/{name}": value for name, value in values.items()}
        self._latest |= record
        if self._group.is_rank_zero:
            self._run.append_metrics(record)
            self._loggers.log(record)

    def status(self) -> str:
        if self._live:
            return self._live.status()
        parts = [
            f"{label} {self._latest[name]:.3f}" for name, label in _SHOWN.items() if name in self._latest
        ]
        return ", ".join((f"update {self._budget.step}", *parts))

    def close(self) -> None:
        self._loggers.close()


def diverged(run: RunFolder, step: int) -> UndercroftError:
    saved = checkpoint_steps(run)
    return UndercroftError(
        f"Training diverged (NaN or infinity) by update {step}. "
        + (f"The checkpoint of update {saved[-1]} is kept. " if saved else "")
        + "Try a lower learning_rate or clip_grad_norm, in a new run."
    )


def record_provenance(run: RunFolder, step: int, device: torch.device) -> None:
    """Add an entry to system.json, which has one for each time that training started or resumed."""
    path = run.path / "system.json"
    entry: dict[str, Any] = {
        "from_step": step,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "undercroft": __version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cores": usable_cores(),
        "threads": torch.get_num_threads(),
        "memory_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "packages": _packages(),
    }
    write_json(path, [*_earlier_entries(path), entry])


@cache
def _packages() -> dict[str, str]:
    described = (found.metadata for found in metadata.distributions())
    packages = {about["Name"]: about["Version"] for about in described if "Name" in about}
    packages["torch"] = str(torch.__version__)  # this names the build, which a wheel's own version may not
    return dict(sorted(packages.items()))


def _earlier_entries(path: Path) -> list[Any]:
    if not path.exists():
        return []
    with suppress(DamagedError):
        if isinstance(entries := read_json(path), list):
            return entries
    keep_damaged(path, f"{path} is damaged, and begins again.")
    return []
