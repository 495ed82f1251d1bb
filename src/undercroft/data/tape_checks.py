"""The checksums by which a tape knows that its replay is the game that was played."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from isal.isal_zlib import crc32

from undercroft.data.schema import Arrays, Field

CHECK_STEPS = 128
ACTION_SET = "action_set"
"""The key of a setup that names the form of the actions, if it is not the usual one."""
OBSERVE_EVERY = "observe_every"
"""A key of a game's setup. Its player looked at one step in so many, and the others may not have been drawn."""


def check_count(steps: int) -> int:
    return -(-steps // CHECK_STEPS)


class Checksums:
    """Each field has a CRC-32 of all its steps so far. A checksum is their sum, taken every `CHECK_STEPS`.

    So steps give the same checksums whether they come one by one, as in play, or in spans, as from a store.
    """

    def __init__(self, fields: Sequence[Field], every: int = 1) -> None:
        self._every = every
        self._types = {field.name: np.dtype(field.dtype) for field in fields}
        self._crcs = dict.fromkeys(self._types, 0)
        self.steps = 0
        self.taken: list[int] = []

    def append(self, step: Mapping[str, Any]) -> None:
        self._add(None if self.steps % self._every else step, 1)

    def extend(self, span: Arrays) -> None:
        start = 0
        steps = len(span["rewards"])
        while start < steps:
            stop = min(steps, start + CHECK_STEPS - self.steps % CHECK_STEPS)
            observed = slice(start + -self.steps % self._every, stop, self._every)
            self._add({name: span[name][observed] for name in self._types}, stop - start)
            start = stop

    def so_far(self) -> list[int]:
        """Those of a game that ends here."""
        return [*self.taken, self._checksum()] if self.steps % CHECK_STEPS else list(self.taken)

    def finish(self) -> list[int]:
        self.taken = self.so_far()
        return self.taken

    def _add(self, values: Mapping[str, Any] | None, steps: int) -> None:
        crcs = self._crcs
        if values is not None:
            for name, dtype in self._types.items():
                crcs[name] = crc32(np.ascontiguousarray(values[name], dtype), crcs[name])
        self.steps += steps
        if self.steps % CHECK_STEPS == 0:
            self.taken.append(self._checksum())

    def _checksum(self) -> int:
        return sum(self._crcs.values()) % 2**32
