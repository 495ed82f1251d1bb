"""Decoded steps, and copying pieces of them into a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from undercroft.data.schema import Arrays


class RowTable(NamedTuple):
    numbers: np.ndarray
    """int32 [steps, rows a step], each within `rows`."""
    rows: np.ndarray
    """uint8 [distinct rows, bytes a row]."""


Column = np.ndarray | RowTable
"""One field of one block: its contiguous array, or rows still to be looked up."""


class Block:
    """Some fields of steps `start` to `stop` of one episode."""

    def __init__(self, start: int, stop: int, columns: dict[str, Column]) -> None:
        self.start, self.stop, self.columns = start, stop, columns
        pairs = [column if isinstance(column, RowTable) else (column, column) for column in columns.values()]
        places = [(stop - start, 0), *((steps.ctypes.data, rows.ctypes.data) for steps, rows in pairs)]
        self.places = np.array(places, np.int64).tobytes()


Piece = tuple[Block, int, int]
"""A block, and a range of steps counted from the block's start."""


def gather(pieces: Sequence[Piece], out: Arrays) -> None:
    """Fill each field's array with the pieces, one after another. The blocks must have the same fields."""
    from undercroft.data import rows  # numba takes longer to import than a store does to open

    blocks, *bounds = zip(*pieces, strict=True)
    places = np.frombuffer(b"".join([block.places for block in blocks]), np.int64).reshape(len(blocks), -1, 2)
    starts, stops = np.array(bounds, np.int64)
    steps = rows.count_steps(starts, stops, places[:, 0, 0])
    for number, (name, column) in enumerate(blocks[0].columns.items(), start=1):
        if name not in out:
            continue
        if len(out[name]) != steps:
            raise ValueError("The pieces do not fit their blocks, or do not fill the array.")
        target = out[name].reshape(steps, -1).view(np.uint8)
        if isinstance(column, RowTable):
            rows.copy_rows(
                places[:, number], starts, stops, column.rows.shape[1], column.rows.strides[0], target
            )
        else:
            rows.copy_steps(places[:, number], starts, stops, target)
