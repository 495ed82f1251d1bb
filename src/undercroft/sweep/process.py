"""One job in one process, with its output in a log file."""

from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from undercroft.errors import UndercroftError
from undercroft.sweep.jobs import Job
from undercroft.system.workers import THREAD_LIMITS, Worker, WorkerDiedError, WorkerFailedError

SAVING_SECONDS = 60.0
"""How long a run that is told to stop has to save a checkpoint."""


@dataclass(frozen=True)
class Order:
    job: Job
    log: Path
    cpus: int
    gpus: float


def start(order: Order, environment: dict[str, str]) -> Worker:
    order.log.parent.mkdir(parents=True, exist_ok=True)
    threads = dict.fromkeys(THREAD_LIMITS, str(order.cpus))
    with order.log.open("a") as log:
        return Worker(_work, order, environment=environment | threads, log=log, grace=SAVING_SECONDS)


def outcome(worker: Worker, order: Order) -> str | None:
    """What went wrong, if anything. The log gets it too."""
    try:
        return worker.receive()
    except (UndercroftError, OSError) as error:
        failure = in_full = str(error)
    except WorkerFailedError as error:
        failure, in_full = str(error).strip().splitlines()[-1], str(error)
    except WorkerDiedError as death:
        failure = in_full = f"Its process died ({death})."
    with suppress(OSError), order.log.open("a") as log:
        print(f"error: {in_full}", file=log)
    return failure


def _work(connection: Connection, order: Order) -> None:
    order.job(order.cpus, order.gpus > 0)
    connection.send(None)
