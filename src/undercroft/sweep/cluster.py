"""Running jobs on a Ray cluster that is already up. Ray places them; each is then a process like a local one."""

import os
import socket
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from undercroft.errors import UndercroftError
from undercroft.sweep import process
from undercroft.sweep.process import Order
from undercroft.system.cache import cache_folder
from undercroft.system.progress import say
from undercroft.system.ray_cluster import joined
from undercroft.system.workers import ready
from undercroft.version import __version__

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
                self._ray.wait(
                    list(self._running), num_returns=len(self._running), timeout=process.SAVING_SECONDS
                )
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
    with closing(process.start(order, environment)) as worker:
        try:
            while not worker.connection.poll(0):  # Ray's cancellation cannot interrupt a long wait
                time.sleep(0.2)
        except KeyboardInterrupt:
            worker.ask_to_stop()
            with suppress(KeyboardInterrupt):
                ready([worker], process.SAVING_SECONDS)
            raise
        return process.outcome(worker, order)
