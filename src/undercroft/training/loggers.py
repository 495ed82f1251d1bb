"""Mirroring a run folder to W&B or TensorBoard. The folder is the record; a logger may fail or hang."""

import json
import queue
import re
import shutil
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from undercroft.errors import UndercroftError, install_command, require
from undercroft.runs.folder import RunFolder
from undercroft.runs.lineage import Lineage
from undercroft.system.files import publishing
from undercroft.system.progress import say

_CLOSING_SECONDS = 120.0
_LOGIN_SECONDS = 30.0

Record = Mapping[str, Any]


class Logger(Protocol):
    has_history: bool
    """Whether it already holds what was logged before this start."""

    def log(self, record: Record, games: Sequence[Record]) -> None:
        """A line of metrics.jsonl and, if it reports an evaluation, that evaluation's games."""

    def close(self) -> None: ...


class _Wandb:
    def __init__(self, run: RunFolder) -> None:
        settings = run.read_spec().settings
        id_file = run.path / "wandb" / "run-id"
        earlier = _read_wandb_id(id_file)
        self.has_history = earlier is not None
        identity = earlier or uuid.uuid4().hex
        self._run = _start_wandb(
            project=settings["project"],
            group=settings["group"] and f"{settings['group']}-v{settings['version']}",
            name=settings["name"] or run.path.resolve().name,
            id=identity,
            resume="allow",
            dir=run.path,
            config=_flat_config(run),
            allow_val_change=True,
        )
        with publishing(id_file, replace=True) as draft:
            draft.write_text(identity)
        self._run.define_metric("*", step_metric="step")  # its own counter cannot go back on a resume

    def log(self, record: Record, games: Sequence[Record]) -> None:
        scores = {f"{_evaluation_in(record)}/scores": [game["score"] for game in games]} if games else {}
        self._run.log({**record} | scores)

    def close(self) -> None:
        self._run.finish()


def _read_wandb_id(path: Path) -> str | None:
    """Without a whole one, the logger is a new W&B run, which is given all the history."""
    with suppress(OSError):
        if whole := re.fullmatch(rb"[0-9a-f]{32}", path.read_bytes().strip()):
            return whole[0].decode()
    return None


def _start_wandb(**arguments: Any) -> Any:
    """A run beside any that the caller has, which leaves W&B's settings for the process as they were."""
    import wandb

    shared = wandb.setup().settings
    mode, timeout = shared.mode, shared.login_timeout
    require(mode != "disabled", "W&B is disabled")
    shared.login_timeout = timeout or _LOGIN_SECONDS  # logging in reads this, and not what `init` is given
    try:
        run = wandb.init(**arguments, reinit="create_new", settings=wandb.Settings(console="off", quiet=True))
    finally:
        shared.login_timeout = timeout
    if run.disabled:  # which is how W&B answers a timeout, for every later run of the process too
        run.finish()
        shared.mode = mode
        raise UndercroftError("nobody logged in. Run: wandb login")
    return run


class _TensorBoard:
    has_history = False

    def __init__(self, run: RunFolder) -> None:
        from torch.utils.tensorboard import SummaryWriter

        shutil.rmtree(run.path / "tensorboard", ignore_errors=True)  # written afresh from metrics.jsonl
        self._writer = SummaryWriter(str(run.path / "tensorboard"), flush_secs=10)
        self._writer.add_text("config", f"    {json.dumps(_flat_config(run))}", 0)

    def log(self, record: Record, games: Sequence[Record]) -> None:
        for name, value in record.items():
            if "/" in name:
                self._writer.add_scalar(name, value, record["step"])
        if scores := [game["score"] for game in games]:
            kind = _evaluation_in(record)
            self._writer.add_histogram(f"{kind}/scores", np.array(scores, float), record["step"])
            self._writer.add_text(f"{kind}/raw_scores", json.dumps(scores), record["step"])

    def close(self) -> None:
        self._writer.close()


KINDS: dict[str, Callable[[RunFolder], Logger]] = {"wandb": _Wandb, "tensorboard": _TensorBoard}


def require_installed(names: Sequence[str]) -> None:
    for name in names:
        require(find_spec(name) is not None, f"--log {name} needs {name}. Run: {install_command(name)}")


class Loggers:
    """Feeds each logger in a thread of its own, and drops it at its first error. The run folder is the record."""

    def __init__(self, names: Sequence[str], run: RunFolder) -> None:
        self._run = run
        self._queues: dict[str, queue.SimpleQueue[Any]] = {name: queue.SimpleQueue() for name in names}
        history = [self._with_games(record) for record in run.read_metrics()] if names else []
        self._threads = [
            threading.Thread(target=self._feed, args=(name, history), name=name, daemon=True)
            for name in self._queues
        ]
        for thread in self._threads:
            thread.start()

    def log(self, record: Record) -> None:
        for waiting in self._queues.values():
            waiting.put(self._with_games(record))

    def close(self) -> None:
        for waiting in self._queues.values():
            waiting.put(None)
        for thread in self._threads:
            thread.join(_CLOSING_SECONDS)
            if thread.is_alive():
                say(f"Gave up waiting for {thread.name}. {self._run.path} has everything.")

    def _with_games(self, record: Record) -> tuple[Record, Sequence[Record]]:
        found = []
        if _evaluation_in(record):
            with suppress(UndercroftError):  # one of a newer format
                found = self._run.read_evaluations(f"training-{record['step']:09d}")
        return record, found[-1]["episodes"] if found else []

    def _feed(self, name: str, history: Sequence[tuple[Record, Sequence[Record]]]) -> None:
        try:
            logger = KINDS[name](self._run)
            for entry in () if logger.has_history else history:
                logger.log(*entry)
            while (entry := self._queues[name].get()) is not None:
                logger.log(*entry)
            logger.close()
        except Exception as error:
            say(
                f"Logging to {name} has stopped ({error}). Training goes on, and {self._run.path} has everything."
            )


def _evaluation_in(record: Record) -> str | None:
    """`eval`, or the name that states a limit on the games' steps."""
    return next((name.partition("/")[0] for name in record if name.startswith("eval")), None)


def _flat_config(run: RunFolder) -> dict[str, Any]:
    spec = dict(vars(run.read_spec()))
    spec["dataset"] = {name: value for name, value in spec["dataset"].items() if not name.endswith("_worlds")}
    if origin := spec["init_from"]:
        spec["init_from"] = origin | {"lineage": Lineage.before(origin).summary()}
    return spec.pop("settings") | spec
