"""Reading screens from HDF5 chunks that are thousands of steps of a narrow patch.

HDF5 takes several times longer to inflate such chunks and scatter their rows than the rest of an import does.
"""

import itertools
import math

import h5py
import numpy as np
from isal import isal_zlib


def read_steps(array: h5py.Dataset, start: int, stop: int) -> np.ndarray:
    """`array[start:stop]`. Damage raises `OSError` or `ValueError`."""
    only_gzip = array.compression == "gzip" and array.id.get_create_plist().get_nfilters() == 1
    if array.ndim != 3 or not only_gzip or start % array.chunks[0] or array.chunks[0] > stop - start:
        return array[start:stop]
    shape, (depth, height, width) = (stop - start, *array.shape[1:]), array.chunks
    counts = [-(-size // side) for size, side in zip(shape, array.chunks, strict=True)]
    if array.id.get_num_chunks() < -(-len(array) // depth) * counts[1] * counts[2]:  # some were never written
        return array[start:stop]
    size, patches = math.prod(array.chunks) * array.dtype.itemsize, []
    for time, row, column in itertools.product(*map(range, counts)):
        left_raw, data = array.id.read_direct_chunk((start + time * depth, row * height, column * width))
        patches.append(data if left_raw else _inflate(data, size))
    run = np.dtype((np.void, width * array.dtype.itemsize))  # a patch's row, copied as one item
    runs = np.frombuffer(b"".join(patches), run).reshape(*counts, depth, height).transpose(0, 3, 1, 4, 2)
    whole = np.ascontiguousarray(runs).view(array.dtype).reshape(counts[0] * depth, counts[1] * height, -1)
    return whole[: shape[0], : shape[1], : shape[2]]


def _inflate(data: bytes, size: int) -> bytes:
    inflater = isal_zlib.decompressobj()
    try:
        patch = inflater.decompress(data, size + 1)
    except isal_zlib.error as error:  # type: ignore[misc]
        raise ValueError(f"a chunk does not inflate: {error}") from error
    if not inflater.eof or len(patch) != size:
        raise ValueError("a chunk is cut short, or too long")
    return patch
