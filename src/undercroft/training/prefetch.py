"""Running a source ahead of the learner, and getting its trajectories onto the device."""

import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from undercroft.data.trajectory import Source, SourceWrapper, Trajectory

_BATCHES_AHEAD = 3
_WORTH_A_THREAD = 0.002
"""In seconds a batch. A quicker source costs less than passing Python's lock between two threads does."""


class DeviceTransfer:
    """`send` is called where trajectories are made, and `receive` where they are used.

    With `overlap`, on a GPU, the observations and extras go from pinned memory on a stream of their own, while an
    earlier trajectory is still being learned from. The rest is small, and can be read on the host until it is received.
    """

    def __init__(self, device: torch.device, *, overlap: bool, firsts_too: bool) -> None:
        self._device = device
        self.is_to_cpu = device.type == "cpu"
        self._firsts_too = firsts_too
        self._stream = torch.cuda.Stream(device) if overlap and device.type == "cuda" else None

    def send(self, trajectory: Trajectory[Tensor]) -> Trajectory[Tensor]:
        if self._stream is None:
            return trajectory
        torch.cuda.set_device(self._stream.device)  # each thread has its own, and it starts as the first GPU
        pinned = trajectory.map(lambda tensor: tensor.pin_memory())
        with torch.cuda.stream(self._stream):
            observations = self._copied(pinned.observations)
            extras = self._copied(pinned.extras)
        self._stream.synchronize()  # only this thread waits, and only for the copy
        return replace(pinned, observations=observations, extras=extras)

    def receive(self, trajectory: Trajectory[Tensor]) -> Trajectory[Tensor]:
        if self.is_to_cpu:
            return trajectory
        # No thread sends games in play ahead. The GPU is still at the last update, so a copy overlaps even from here.
        if self._stream is not None and not trajectory.actions.is_pinned():
            trajectory = self.send(trajectory)
        received = trajectory.map(self._arrive)
        return received if self._firsts_too else replace(received, is_first=trajectory.is_first)

    def _copied(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: tensor.to(self._device, non_blocking=True) for name, tensor in tensors.items()}

    def _arrive(self, tensor: Tensor) -> Tensor:
        if tensor.is_cuda:  # or its memory could go to the next copy while an update is still reading it
            tensor.record_stream(torch.cuda.current_stream(self._device))
        return tensor.to(self._device, non_blocking=True)


class Timed(SourceWrapper):
    """In the place of `Prefetched`, for games in play. They are ahead already, and must not see an update's half."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._first: list[Trajectory[Any]] = []
        self.seconds_waited = 0.0

    def start(self) -> None:
        """Starting workers and replaying the games in progress is not training time."""
        self._first = self._first or [next(self.source)]

    def __next__(self) -> Trajectory[Any]:
        asked = time.monotonic()
        trajectory = self._first.pop() if self._first else next(self.source)
        self.seconds_waited += time.monotonic() - asked
        return trajectory


class Prefetched(SourceWrapper):
    """One thread runs the source, which fixes the order. The position is that after the last trajectory *taken*."""

    def __init__(self, source: Source, transfer: DeviceTransfer) -> None:
        super().__init__(source)
        self._transfer = transfer
        self._position = source.state_dict()
        self._thread = ThreadPoolExecutor(1, "prefetch")
        self._uses_thread = True
        self._coming: deque[Future[tuple[Trajectory[Tensor], dict[str, Any]]]] = deque()
        self.seconds_waited = 0.0

    def start(self) -> None:
        """The first are made here and now, since refilling a buffer is long, and is not training time."""
        seconds = []
        while len(self._coming) < _BATCHES_AHEAD:
            started = time.monotonic()
            self._coming.append(self._produce_now())
            seconds.append(time.monotonic() - started)
        if seconds:
            self._uses_thread = not self._transfer.is_to_cpu or min(seconds) > _WORTH_A_THREAD

    def __next__(self) -> Trajectory[Tensor]:
        self.start()
        asked = time.monotonic()
        trajectory, self._position = self._coming.popleft().result()
        self._coming.append(self._thread.submit(self._produce) if self._uses_thread else self._produce_now())
        self.seconds_waited += time.monotonic() - asked
        return trajectory

    def state_dict(self) -> dict[str, Any]:
        return self._position

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        assert not self._coming
        super().load_state_dict(state)
        self._position = self.source.state_dict()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        super().close()

    def _produce_now(self) -> Future[tuple[Trajectory[Tensor], dict[str, Any]]]:
        future: Future[tuple[Trajectory[Tensor], dict[str, Any]]] = Future()
        try:
            future.set_result(self._produce())
        except Exception as error:  # it belongs to that batch, which the run may never reach
            future.set_exception(error)
        return future

    def _produce(self) -> tuple[Trajectory[Tensor], dict[str, Any]]:
        return self._transfer.send(next(self.source)), self.source.state_dict()
