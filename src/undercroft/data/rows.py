"""The `rows` codec, for arrays such as terminal screens whose rows repeat from step to step.

A chunk holds each distinct row once. Decoding recovers only the row numbers; `blocks.gather` copies the rows
themselves straight into the batch. docs/reference/formats.md gives the layout.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from undercroft.data.blocks import RowTable
from undercroft.game import Field
from undercroft.system.compiling import njit

_USUAL_WIDTH = 80


def pack(arrays: Sequence[np.ndarray]) -> bytes:
    steps, height = arrays[0].shape[:2]
    frames = [np.ascontiguousarray(array).view(np.uint8).reshape(steps, height, -1) for array in arrays]
    changed = np.zeros((steps, height), np.uint8)
    for frame in frames:
        _mark_changes(frame.view(np.uint64) if frame.shape[2] % 8 == 0 else frame, changed)
    # Listing one screen row's changes together puts alike rows side by side, which zstd rewards.
    heights, times = np.nonzero(changed.T)
    candidates = np.concatenate(
        [frame.reshape(steps * height, -1).take(times * height + heights, 0) for frame in frames], axis=1
    )
    rows, numbers = distinct_rows(candidates)
    seen = np.maximum.accumulate(np.append(0, numbers[:-1] + 1))
    planes = (seen - numbers).astype("<u4").view(np.uint8).reshape(-1, 4).T
    return np.packbits(changed).tobytes() + planes.tobytes() + rows.tobytes()


def unpack(payload: bytes, fields: Sequence[Field], steps: int) -> list[RowTable]:
    height = fields[0].shape[0]
    mask_bytes = -(-steps * height // 8)
    if mask_bytes > len(payload) or any(field.shape[0] != height for field in fields):
        raise ValueError("its rows do not match its fields")
    data = np.frombuffer(payload, np.uint8)
    changed = np.unpackbits(data[:mask_bytes], count=steps * height).reshape(steps, height)
    table_start = mask_bytes + 4 * np.count_nonzero(changed)
    planes = data[mask_bytes:table_start].reshape(4, np.count_nonzero(changed))
    edges = [0, *itertools.accumulate(field.step_bytes // height for field in fields)]
    rows = data[table_start:].reshape(-1, edges[-1])
    numbers = np.empty((steps, height), np.int32)
    if not _number_rows(changed, planes, len(rows), numbers):
        raise ValueError("a row number points outside its table")
    return [RowTable(numbers, rows[:, left:right]) for left, right in itertools.pairwise(edges)]


@njit(cache=True, nogil=True)
def _mark_changes(frames: np.ndarray, changed: np.ndarray) -> None:
    steps, height, width = frames.shape
    changed[0] = 1
    for step in range(1, steps):
        for row in range(height):
            for column in range(width):
                if frames[step, row, column] != frames[step - 1, row, column]:
                    changed[step, row] = 1
                    break


@njit(cache=True, nogil=True)
def _number_rows(changed: np.ndarray, planes: np.ndarray, table_size: int, numbers: np.ndarray) -> bool:
    """Fill `numbers`, or return False if the data would give one that is out of range."""
    steps, height = changed.shape
    resolved = np.empty(planes.shape[1], np.int32)
    seen = 0
    for change in range(planes.shape[1]):
        back = np.int64(0)
        for plane in range(4):
            back |= np.int64(planes[plane, change]) << (8 * plane)
        if not 0 <= seen - back < table_size:
            return False
        resolved[change] = seen - back
        seen += back == 0
    counts = np.zeros(height, np.int32)
    for step in range(steps):
        for row in range(height):
            counts[row] += changed[step, row]
    latest = (np.cumsum(counts) - counts - 1).astype(np.int32)  # each row's place in `resolved`
    if not changed[0].all():
        return False
    for step in range(steps):
        for row in range(height):
            latest[row] += changed[step, row]
            numbers[step, row] = resolved[np.uint32(latest[row])]
    return True


def distinct_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in order of first appearance, and each row's number among them.

    It hashes them, which is many times faster than `np.unique(axis=0)`.
    """
    raw = np.ascontiguousarray(table).reshape(len(table), -1).view(np.uint8)
    if raw.shape[1] % 8:
        raw = np.pad(raw, ((0, 0), (0, -raw.shape[1] % 8)))
    firsts, numbers = _number(raw.view(np.uint64))
    return table.take(firsts, 0), numbers


@njit(cache=True, nogil=True)
def _number(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    firsts, numbers = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    size = 1
    while size < 2 * len(rows):
        size *= 2
    slots = np.full(size, -1, np.int32)
    seen = 0
    for row in range(len(rows)):
        mixed = np.uint64(0)
        for word in range(rows.shape[1]):
            mixed = (mixed ^ rows[row, word]) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        slot = np.int64(mixed * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & (size - 1)
        while slots[slot] >= 0:
            difference = np.uint64(0)
            for word in range(rows.shape[1]):
                difference |= rows[row, word] ^ rows[firsts[slots[slot]], word]
            if not difference:
                break
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot], firsts[seen] = seen, row
            seen += 1
        numbers[row] = slots[slot]
    return firsts[:seen], numbers


# The loops behind `blocks.gather`. Blocks come as addresses, so that a field of a whole batch is one call, with no
# Python for each row. That is safe because the pieces keep their blocks alive, `count_steps` checks their ranges,
# and a `RowTable`'s numbers were checked when it was decoded.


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
def count_steps(starts: np.ndarray, stops: np.ndarray, lengths: np.ndarray) -> int:
    """-1 if a range leaves its block."""
    steps = 0
    for piece in range(len(starts)):
        if not 0 <= starts[piece] <= stops[piece] <= lengths[piece]:
            return -1
        steps += stops[piece] - starts[piece]
    return steps


@njit(cache=True, nogil=True)
def copy_steps(places: np.ndarray, starts: np.ndarray, stops: np.ndarray, out: np.ndarray) -> None:
    target, step_bytes = np.int64(out.ctypes.data), out.shape[1]
    for piece in range(len(starts)):
        size = (stops[piece] - starts[piece]) * step_bytes
        _memcpy(target, places[piece, 0] + starts[piece] * step_bytes, size)
        target += size


@njit(cache=True, nogil=True)
def copy_rows(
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
