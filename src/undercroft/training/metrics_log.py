"""What a run writes in metrics.jsonl, and shows as it goes."""

import math
from collections.abc import Mapping

from undercroft.config.settings import LoggingConfig
from undercroft.errors import UndercroftError
from undercroft.play.live_games import LiveGames
from undercroft.runs.checkpoints import checkpoint_steps
from undercroft.runs.folder import RunFolder
from undercroft.training.budget import Budget
from undercroft.training.learner import Metrics, mean_metrics
from undercroft.training.loggers import Loggers
from undercroft.training.process_group import ProcessGroup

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
