"""The `rows` codec, for arrays such as terminal screens whose rows repeat from step to step.

A chunk holds each distinct row once. Decoding recovers only the row numbers; `blocks.gather` copies the rows
themselves straight into the batch. docs/formats.md gives the layout.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from undercroft.data.blocks import RowTable
from undercroft.data.distinct import distinct_rows
from undercroft.game import Field
from undercroft.system.compiling import njit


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
