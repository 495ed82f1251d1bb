"""The two kinds of work in a sweep. Each runs in a process of its own, wherever it is sent."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from undercroft.errors import DamagedError
from undercroft.game import load_game
from undercroft.runs.checkpoints import checkpoint_steps
from undercroft.runs.folder import RunFolder
from undercroft.sources.opening import open_dataset
from undercroft.sources.published import published_store
from undercroft.system.files import read_json, write_json


@dataclass(frozen=True)
class DataJob:
    """Download or convert one dataset into the cache."""

    game: str
    tasks: tuple[str, ...]
    source: str | None

    @property
    def name(self) -> str:
        return f"data/{'+'.join(self.tasks) or 'all'}"

    def __call__(self, cpus: int, has_gpu: bool) -> None:
        source = self.source or published_store(load_game(self.game), self.tasks)
        open_dataset(source, character=self.tasks).close()


@dataclass(frozen=True)
class RunJob:
    """Train, or go on training, and then evaluate."""

    name: str
    sweep_folder: Path
    algorithm: str
    arguments: dict[str, Any]
    data: DataJob
    evaluations: tuple[dict[str, Any], ...]

    @property
    def folder(self) -> Path:
        return self.sweep_folder / "runs" / self.name

    def is_finished(self) -> bool:
        """As it is asked for now: after a change to the spec it runs again, to do what is missing or to object."""
        with suppress(OSError, DamagedError):
            return read_json(self._receipt) == self._order()
        return False

    def __call__(self, cpus: int, has_gpu: bool) -> None:
        from undercroft.evaluation.evaluate import evaluate
        from undercroft.training.train import train

        device: dict[str, Any] = {"device": "cuda" if has_gpu else "cpu"}
        arguments = device | {"eval_processes": cpus} | self.arguments
        train(self.algorithm, out=self.folder, data=self.data.source, character=self.data.tasks, **arguments)
        for options in self.evaluations:
            every = options.get("checkpoint") == "all"
            for step in checkpoint_steps(RunFolder(self.folder)) if every else [options.get("checkpoint")]:
                # The code in the run folder is a copy of what the spec names.
                evaluate(
                    self.folder,
                    **device | {"workers": cpus, "trust_code": True} | options | {"checkpoint": step},
                )
        write_json(self._receipt, self._order())

    @property
    def _receipt(self) -> Path:
        return self.folder / "sweep-receipt.json"

    def _order(self) -> dict[str, Any]:
        code = Path(self.algorithm).read_bytes() if self.algorithm.endswith(".py") else b""
        order = (
            sorted(self.arguments.items()),
            self.data,
            [sorted(e.items()) for e in self.evaluations],
            code,
        )
        return {"version": 1, "order": hashlib.sha256(repr(order).encode()).hexdigest()}


Job = DataJob | RunJob
