"""The processes that train one run together under torchrun. Usually there is just the one."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from undercroft.errors import UndercroftError, require
from undercroft.nn.device import choose_device
from undercroft.system.machine import usable_cores
from undercroft.system.progress import silenced

_PATIENCE = timedelta(days=2)
"""The others wait while the first process evaluates."""

Result = TypeVar("Result")


class ProcessGroup:
    """All that is said here goes by gloo on the host, so none of it waits for a GPU."""

    def __init__(self, device: torch.device, host_group: Any = None) -> None:
        self.device, self._group = device, host_group
        self.rank, self.size = (
            (distributed.get_rank(), distributed.get_world_size()) if host_group else (0, 1)
        )

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def rows(self, batch_size: int) -> slice:
        """This process's share of each batch."""
        require(
            batch_size % self.size == 0,
            f"batch_size {batch_size} does not divide among {self.size} processes.",
        )
        return slice(self.rank * batch_size // self.size, (self.rank + 1) * batch_size // self.size)

    def on_rank_zero(self, work: Callable[[], Result]) -> Result:
        """Only rank 0 does it. All get its result, or its error."""
        if self.size == 1:
            return work()
        box: list[Any] = [None, None]
        if self.is_rank_zero:
            try:
                box[0] = work()
            except (UndercroftError, OSError) as error:
                box[1] = error
        distributed.broadcast_object_list(box, group=self._group, device=torch.device("cpu"))
        if box[1] is not None:
            raise box[1]
        return box[0]

    def seed(self, seed: int) -> None:
        """Only the generators that this process draws from. `torch.manual_seed` would seed every GPU's."""
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            with torch.cuda.device(self.device):
                torch.cuda.manual_seed(seed)

    def generators_kept(self) -> AbstractContextManager[None]:
        """Those generators are afterwards as they were before."""
        return torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else [])

    def seed_update(self, seed: int, step: int) -> None:
        """Each process needs its own dropout, and a checkpoint holds only one generator."""
        if self.size > 1:
            self.seed(hash((seed, step, self.rank)) % 2**32)

    def greatest(self, *values: float) -> list[float]:
        return self._reduced(values, distributed.ReduceOp.MAX) if self.size > 1 else list(values)

    def mean(self, values: Mapping[str, float]) -> dict[str, float]:
        if self.size == 1:
            return dict(values)
        sums = self._reduced(values.values(), distributed.ReduceOp.SUM)
        return {name: total / self.size for name, total in zip(values, sums, strict=True)}

    def joined(self, rows: Tensor) -> Tensor:
        """Every process's rows, in order."""
        return rows if self.size == 1 else torch.cat(self.gathered(rows.cpu().clone()))

    def gathered(self, value: Result) -> list[Result]:
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        distributed.all_gather_object(values, value, self._group)
        return values

    def _reduced(self, values: Any, operation: Any) -> list[float]:
        tensor = torch.tensor(list(values), dtype=torch.float64)
        distributed.all_reduce(tensor, operation, self._group)
        return tensor.tolist()


@contextmanager
def process_group(device_name: str) -> Iterator[ProcessGroup]:
    """Under torchrun, each process takes the GPU of its local rank, and only the first speaks."""
    with _own_share_of_threads(), _joined(device_name) as group, group.generators_kept():
        yield group


@contextmanager
def _joined(device_name: str) -> Iterator[ProcessGroup]:
    device = choose_device(device_name)
    if not distributed.is_torchelastic_launched() or int(os.environ["WORLD_SIZE"]) == 1:
        yield ProcessGroup(device)
        return
    if device.type == "cuda":
        require(
            ":" not in device_name,
            "Under torchrun each process has its own GPU, so the device is cuda, with no number.",
        )
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    ours = not distributed.is_initialized()
    if ours:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    group = ProcessGroup(device, distributed.new_group(backend="gloo", timeout=_PATIENCE))
    with silenced(not group.is_rank_zero):
        yield group
    if ours:  # not after an error, when it could wait for others that are waiting for this one
        distributed.destroy_process_group()


@contextmanager
def _own_share_of_threads() -> Iterator[None]:
    """torch counts the machine's cores whatever a container's quota, and torchrun leaves each process just one."""
    before = torch.get_num_threads()
    if _torchrun_chose_one_thread():
        cores = usable_cores(physical=True)
        share = max(1, cores // int(os.environ["LOCAL_WORLD_SIZE"]))
    elif "OMP_NUM_THREADS" in os.environ:
        share = before
    else:
        share = min(before, usable_cores())
    if share == before:
        yield
        return
    torch.set_num_threads(share)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _torchrun_chose_one_thread() -> bool:
    """It does so when the user has not chosen, which the environment that it was started with shows."""
    if distributed.is_torchelastic_launched() and os.environ.get("OMP_NUM_THREADS") == "1":
        with suppress(OSError):
            return b"OMP_NUM_THREADS=" not in Path(f"/proc/{os.getppid()}/environ").read_bytes()
    return False
