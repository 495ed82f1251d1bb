"""Getting a batch onto the device."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from undercroft.nn.network import Inputs


class Sample(NamedTuple):
    inputs: Inputs
    steps: dict[str, Tensor]
    """[batch, seq_len] each: the `actions`, the `weights` of their losses, and what a `TDBatch` adds."""

    def map(self, change: Callable[[Tensor], Tensor], firsts_too: bool) -> "Sample":
        features, previous, is_first = self.inputs
        inputs = Inputs(
            {name: change(tensor) for name, tensor in features.items()},
            change(previous),
            change(is_first) if firsts_too else is_first,
        )
        return Sample(inputs, {name: change(tensor) for name, tensor in self.steps.items()})


class Courier:
    """`send` is called where samples are made, and `receive` where they are used.

    With `overlap`, on a GPU, a sample goes from pinned memory on a stream of its own, while an earlier one is
    still being learned from. Otherwise nothing moves until it is received.
    """

    def __init__(self, device: torch.device, *, overlap: bool, firsts_too: bool) -> None:
        self._device, self._firsts_too = device, firsts_too
        self._stream = torch.cuda.Stream(device) if overlap and device.type == "cuda" else None

    def send(self, sample: Sample) -> Sample:
        if self._stream is None:
            return sample
        torch.cuda.set_device(self._stream.device)  # each thread has its own, and it starts as the first GPU
        with torch.cuda.stream(self._stream):
            sent = sample.map(lambda t: t.pin_memory().to(self._device, non_blocking=True), self._firsts_too)
        self._stream.synchronize()  # only this thread waits, and only for the copy
        return sent

    def receive(self, sample: Sample) -> Sample:
        return sample.map(self._arrive, self._firsts_too)

    def _arrive(self, tensor: Tensor) -> Tensor:
        if tensor.is_cuda:  # or its memory could go to the next copy while an update is still reading it
            tensor.record_stream(torch.cuda.current_stream(self._device))
        return tensor.to(self._device, non_blocking=True)
