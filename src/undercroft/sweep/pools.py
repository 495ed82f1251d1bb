"""Where a sweep's jobs run: each in a process of its own, with its output in a log file."""

import os
import socket
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol

from undercroft.errors import UndercroftError, require
from undercroft.sweep.jobs import Job
from undercroft.system.cache import cache_folder
from undercroft.system.machine import usable_cores
from undercroft.system.progress import say
from undercroft.system.workers import THREAD_LIMITS, Worker, WorkerDiedError, WorkerFailedError, joined, ready
from undercroft.version import __version__

_SAVING_SECONDS = 60.0
"""How long a run that is told to stop has to save a checkpoint."""


@dataclass(frozen=True)
class Order:
    job: Job
    log: Path
    cpus: int
    gpus: float


class Pool(Protocol):
    def submit(self, order: Order) -> bool: ...

    def finished(self, timeout: float) -> list[tuple[Order, str | None]]: ...

    def close(self) -> None: ...


def _start(order: Order, environment: dict[str, str]) -> Worker:
    order.log.parent.mkdir(parents=True, exist_ok=True)
    threads = dict.fromkeys(THREAD_LIMITS, str(order.cpus))
    with order.log.open("a") as log:
        return Worker(_work, order, environment=environment | threads, log=log, grace=_SAVING_SECONDS)


def _outcome(worker: Worker, order: Order) -> str | None:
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


# On this machine, as many at a time as its cores and GPUs allow


class LocalPool:
    def __init__(self, cpus: int, gpus: float) -> None:
        self._cores, self._devices = usable_cores(), _usable_gpus() if gpus else []
        require(cpus <= self._cores, f"Each run is to have {cpus} cpus, and this machine has {self._cores}.")
        require(
            bool(self._devices) or not gpus,
            "Each run is to have a GPU, and this machine has none that torch can use. Add --set gpus=0.",
        )
        self._running: dict[Worker, tuple[Order, str]] = {}

    def submit(self, order: Order) -> bool:
        """False if there is no room for it now."""
        running = self._running.values()
        if sum(other.cpus for other, _ in running) + order.cpus > self._cores:
            return False
        loads = {device: sum(other.gpus for other, on in running if on == device) for device in self._devices}
        device = min(loads, key=lambda name: loads[name]) if order.gpus else ""
        if order.gpus and loads[device] + order.gpus > 1 + 1e-6:
            return False
        self._running[_start(order, {"CUDA_VISIBLE_DEVICES": device})] = order, device
        return True

    def finished(self, timeout: float) -> list[tuple[Order, str | None]]:
        results = []
        for worker in ready(self._running, timeout):
            order = self._running[worker][0]
            results.append((order, _outcome(worker, order)))
            worker.close()
            del self._running[worker]
        return results

    def close(self) -> None:
        try:
            for worker in self._running:
                worker.ask_to_stop()
            deadline = time.monotonic() + _SAVING_SECONDS
            for worker in self._running:
                ready([worker], max(0, deadline - time.monotonic()))
        finally:
            for worker in self._running:
                worker.close()


def _usable_gpus() -> list[str]:
    from undercroft.nn.device import gpu_count, has_kernels

    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    usable = [index for index in range(gpu_count()) if has_kernels(index)]
    return [named.split(",")[index] if named else str(index) for index in usable]


# On a Ray cluster that is already up. Ray places the jobs, and each is then a process like a local one


_CHECK_SECONDS = 60
_PASSED_ON = ("UNDERCROFT_", "KATAKOMBA_", "MINERL_DATA_ROOT", "HF_", "WANDB_")


class RayPool:
    def __init__(self, address: str, cpus: int, gpus: float) -> None:
        self._connection = ExitStack()
        self._ray = ray = self._connection.enter_context(joined(address))
        self._running: dict[Any, Order] = {}
        self._task = ray.remote(max_retries=0)(_run_on_node)
        self._needs, self._checked = {"CPU": cpus, "GPU": gpus}, time.monotonic()
        if not self._has_a_node():
            self.close()
            raise UndercroftError(
                f"No node of the cluster has the {cpus} cpus and {gpus:g} gpus that a run is to have."
            )

    def submit(self, order: Order) -> bool:
        task = self._task.options(num_cpus=order.cpus, num_gpus=order.gpus, name=order.job.name)
        self._running[task.remote(order, environment_for_nodes(), os.getcwd(), __version__)] = order
        return True

    def finished(self, timeout: float) -> list[tuple[Order, str | None]]:
        if time.monotonic() - self._checked > _CHECK_SECONDS:
            self._checked = time.monotonic()
            if not self._has_a_node():
                say("No node of the cluster can take a run now. Waiting for one to join.")
        results = []
        time.sleep(timeout)  # inside Ray's own wait, a SIGTERM would exit with the status of a failed run
        for reference in self._ray.wait(list(self._running), num_returns=len(self._running), timeout=0)[0]:
            try:
                failure = self._ray.get(reference)
            except self._ray.exceptions.RayError as error:
                failure = f"Ray lost it ({type(error).__name__}): {str(error).strip().splitlines()[-1]}"
            results.append((self._running.pop(reference), failure))
        return results

    def _has_a_node(self) -> bool:
        offers = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        return any(all(offer.get(kind, 0) >= need for kind, need in self._needs.items()) for offer in offers)

    def close(self) -> None:
        try:
            for reference in self._running:
                self._ray.cancel(reference)
            if self._running:
                self._ray.wait(list(self._running), num_returns=len(self._running), timeout=_SAVING_SECONDS)
        finally:
            self._connection.close()


def environment_for_nodes() -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)}
    environment.pop("WANDB_SERVICE", None)  # the address of a process on this machine
    environment["UNDERCROFT_CACHE_DIR"] = str(cache_folder().absolute())
    return environment


def _run_on_node(order: Order, environment: dict[str, str], folder: str, version: str) -> str | None:
    if version != __version__:
        return f"{socket.gethostname()} has Undercroft {__version__}, not {version}."
    if not order.log.parent.is_dir():
        return (
            f"{socket.gethostname()} does not see {order.log.parent}. The output must be on shared storage."
        )
    if Path(folder).is_dir():
        os.chdir(folder)
    with closing(_start(order, environment)) as worker:
        try:
            while not worker.connection.poll(0):  # Ray's cancellation cannot interrupt a long wait
                time.sleep(0.2)
        except KeyboardInterrupt:
            worker.ask_to_stop()
            with suppress(KeyboardInterrupt):
                ready([worker], _SAVING_SECONDS)
            raise
        return _outcome(worker, order)
