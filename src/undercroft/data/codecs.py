"""How a field's steps become bytes and back. Each field names its codec."""

import importlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np

from undercroft.data import video
from undercroft.data.blocks import Column
from undercroft.game import Field

CHUNK_STEPS = 4096


class Codec(NamedTuple):
    """Both take all the fields of a section."""

    pack: Callable[[Sequence[np.ndarray]], bytes]
    unpack: Callable[[bytes, Sequence[Field], int], Sequence[Column]]
    chunk_steps: int = CHUNK_STEPS


def _pack_plain(arrays: Sequence[np.ndarray]) -> bytes:
    return b"".join(array.tobytes() for array in arrays)


def _unpack_plain(payload: bytes, fields: Sequence[Field], steps: int) -> list[np.ndarray]:
    arrays, offset = [], 0
    for field in fields:
        arrays.append(np.ndarray((steps, *field.shape), field.dtype, payload, offset))
        offset += steps * field.step_bytes
    if offset != len(payload):
        raise ValueError("it is not as long as its fields")
    return arrays


def _rows() -> ModuleType:
    return importlib.import_module("undercroft.data.rows")  # it needs numba, which opening a store does not


CODECS = {
    "plain": Codec(_pack_plain, _unpack_plain),
    "rows": Codec(lambda arrays: _rows().pack(arrays), lambda *chunk: _rows().unpack(*chunk)),
    "video": Codec(video.pack, video.unpack, video.CHUNK_STEPS),
}
