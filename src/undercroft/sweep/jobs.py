"""The two kinds of work in a sweep. Each runs in a process of its own, wherever it is sent."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from undercroft.data.opening import open_with_extras
from undercroft.data.published import published_store
from undercroft.errors import DamagedError
from undercroft.game.registry import load_game
from undercroft.runs.checkpoints import checkpoint_steps, find_checkpoint
from undercroft.runs.folder import RunFolder
from undercroft.system.files import read_json, write_json
from undercroft.system.own_modules import modules_of

ALL_CHECKPOINTS = "all"

_RECEIPT = "sweep-receipt.json"
_LOCK_SECONDS = 180


@dataclass(frozen=True)
class DataJob:
    """Download or convert one dataset into the cache."""

    game: str
    tasks: tuple[str, ...]
    source: str | tuple[str, ...] | None
    extras: tuple[str, ...] = field(default=(), repr=False)  # receipts are made of the repr
    """What a tape's replay is to give besides."""
    label: str = field(default="", repr=False)
    """What tells it from the sweep's other datasets of these tasks."""

    @property
    def name(self) -> str:
        return f"data/{'+'.join(self.tasks) or 'all'}{self.label}"

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source,) if isinstance(self.source, str) else self.source or ()

    def __call__(self, cpus: int, has_gpu: bool) -> None:
        for source in self.sources or [published_store(load_game(self.game), self.tasks)]:
            open_with_extras(Path(source), self.tasks, self.extras).close()


@dataclass(frozen=True)
class RunJob:
    """Train, or go on training, and then evaluate."""

    name: str
    sweep_folder: Path
    algorithm: str
    arguments: dict[str, Any]
    data: DataJob
    evaluations: tuple[dict[str, Any], ...]
    uses_data: bool = True
    """If not, `data` gives only its tasks."""
    after: str | None = None
    """The name of the run that it starts from."""

    @property
    def folder(self) -> Path:
        return self.sweep_folder / "runs" / self.name

    def is_finished(self) -> bool:
        """As it is asked for now: after a change to the spec it runs again, to do what is missing or to object."""
        return self._order() in self._done()

    def __call__(self, cpus: int, has_gpu: bool) -> None:
        from undercroft.evaluation.evaluate import evaluate
        from undercroft.training.configure import require_nothing_dropped
        from undercroft.training.train import train

        run, device = RunFolder(self.folder), dict[str, Any](device="cuda" if has_gpu else "cpu")
        if run.exists():  # an earlier try may still be saving, and a dead NFS client's lock lasts about 90 s
            with run.claimed(patience=_LOCK_SECONDS):
                pass
        arguments: dict[str, Any] = device | {"eval_processes": cpus} | self.arguments
        if self.after:  # by its name alone, so that a sweep's folder can move
            arguments["init"] = self.sweep_folder / "runs" / self.after
        if checkpoint_steps(run):
            require_nothing_dropped(self.folder, run.read_spec(), arguments)
        source = self.data.source if self.uses_data else None
        train(self.algorithm, out=self.folder, data=source, character=self.data.tasks, **arguments)
        for options in self.evaluations:
            for step in _checkpoints(run, options.get("checkpoint")):
                chosen = options | {"checkpoint": step}
                if (
                    name := _digest(find_checkpoint(run, step).digest, sorted(chosen.items()))
                ) not in self._done():
                    # The code in the run folder is a copy of what the spec names.
                    arguments = device | {"workers": cpus, "trust_code": True} | chosen
                    evaluate(self.folder, **arguments)
                    self._record(name)
        self._record(self._order())

    def _done(self) -> list[str]:
        with suppress(OSError, DamagedError, LookupError, TypeError):
            return list(read_json(self.folder / _RECEIPT)["done"])
        return []

    def _record(self, name: str) -> None:
        write_json(self.folder / _RECEIPT, {"version": 1, "done": [*self._done(), name]})

    def _order(self) -> str:
        files = [
            Path(name)
            for name in (self.algorithm, *(str(self.arguments.get(part)) for part in ("encoder", "core")))
            if name.endswith(".py")
        ]
        evaluations = [sorted(options.items()) for options in self.evaluations]
        code = [source for file in files for source in (file.read_bytes(), *modules_of(file).values())]
        return _digest(sorted(self.arguments.items()), self.data, evaluations, code)


def _checkpoints(run: RunFolder, wanted: int | str | None) -> list[Any]:
    """`all` leaves out those that only an interruption saved."""
    if wanted != ALL_CHECKPOINTS:
        return [wanted]
    steps, period = checkpoint_steps(run), run.read_spec().settings["checkpoint_every"]
    return [step for step in steps if step % period == 0 or step == steps[-1]]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


Job = DataJob | RunJob
