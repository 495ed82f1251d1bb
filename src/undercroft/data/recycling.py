"""Arrays whose memory is used again once nothing refers to them.

A large new array arrives as untouched pages, and faulting those in takes longer than filling a batch does.
"""

import weakref
from collections import deque

import numpy as np

from undercroft.data.schema import Field

_SMALLEST_WORTH_KEEPING = 1 << 17
_SPARES = 4


class Recycler:
    def __init__(self) -> None:
        self._spares: dict[int, deque[np.ndarray]] = {}

    def empty(self, field: Field, steps: int) -> np.ndarray:
        size = steps * field.step_bytes
        if size < _SMALLEST_WORTH_KEEPING:
            return field.empty(steps)
        spares = self._spares.setdefault(size, deque(maxlen=_SPARES))
        memory = spares.pop() if spares else np.empty(size, np.uint8)
        # Through a memoryview, so that every later view keeps `owner` alive rather than `memory`.
        owner = np.frombuffer(memory.data, field.dtype)
        weakref.finalize(owner, spares.append, memory)
        return owner.reshape(steps, *field.shape)
