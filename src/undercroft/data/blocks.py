"""Decoded steps, and copying pieces of them into a batch.

Blocks are passed to compiled code as addresses, so that a field of a whole batch is one call, with no Python
for each row. That is safe because the pieces keep their blocks alive, their ranges are checked here, and a
`RowTable`'s numbers were checked when it was decoded.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from undercroft.data.schema import Arrays

_USUAL_WIDTH = 80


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
    blocks, *bounds = zip(*pieces, strict=True)
    places = np.frombuffer(b"".join([block.places for block in blocks]), np.int64).reshape(len(blocks), -1, 2)
    starts, stops = np.array(bounds, np.int64)
    steps = _count_steps(starts, stops, places[:, 0, 0])
    for number, (name, column) in enumerate(blocks[0].columns.items(), start=1):
        if name not in out:
            continue
        if len(out[name]) != steps:
            raise ValueError("The pieces do not fit their blocks, or do not fill the array.")
        target = out[name].reshape(steps, -1).view(np.uint8)
        if isinstance(column, RowTable):
            _copy_rows(places[:, number], starts, stops, column.rows.shape[1], column.rows.strides[0], target)
        else:
            _copy_steps(places[:, number], starts, stops, target)


@intrinsic
def _memcpy(typing_context: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = [builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2]]
        cgutils.raw_memcpy(builder, *pointers, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def _int32_at(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], cgutils.int32_t.as_pointer()))

    return types.int32(types.int64), generate


@njit(cache=True)
def _count_steps(starts: np.ndarray, stops: np.ndarray, lengths: np.ndarray) -> int:
    """-1 if a range leaves its block."""
    steps = 0
    for piece in range(len(starts)):
        if not 0 <= starts[piece] <= stops[piece] <= lengths[piece]:
            return -1
        steps += stops[piece] - starts[piece]
    return steps


@njit(cache=True, nogil=True)
def _copy_steps(places: np.ndarray, starts: np.ndarray, stops: np.ndarray, out: np.ndarray) -> None:
    target, step_bytes = np.int64(out.ctypes.data), out.shape[1]
    for piece in range(len(starts)):
        size = (stops[piece] - starts[piece]) * step_bytes
        _memcpy(target, places[piece, 0] + starts[piece] * step_bytes, size)
        target += size


@njit(cache=True, nogil=True)
def _copy_rows(
    places: np.ndarray, starts: np.ndarray, stops: np.ndarray, width: int, stride: int, out: np.ndarray
) -> None:
    target, height = np.int64(out.ctypes.data), out.shape[1] // width
    for piece in range(len(starts)):
        numbers, rows = places[piece, 0], places[piece, 1]
        for place in range(starts[piece] * height, stops[piece] * height):
            source = rows + _int32_at(numbers + 4 * place) * stride
            if width == _USUAL_WIDTH:  # a size known when compiling turns the call into a few moves
                _memcpy(target, source, _USUAL_WIDTH)
            else:
                _memcpy(target, source, width)
            target += width
