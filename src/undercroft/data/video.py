"""The `video` codec, for a field of RGB pictures. docs/reference/formats.md describes its bytes.

Imported video keeps its H.264 packets as they came, so nothing is lost and nothing grows. Pictures that never
were video are kept as they are, for zstd to compress.
"""

import struct
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from undercroft.errors import import_optional
from undercroft.game import Field

CHUNK_STEPS = 256
MAX_PACKETS = 4096

_STILLS, _H264 = b"\0", b"\1"
_COUNTS = struct.Struct("<II")


def load_av() -> ModuleType:
    return import_optional("av", "Reading or writing video", "video")


def pack(arrays: Sequence[np.ndarray]) -> bytes:
    (pictures,) = arrays
    return _STILLS + pictures.tobytes()


def pack_h264(extradata: bytes, packets: Sequence[bytes], skip: int) -> bytes:
    """`packets` begin at a keyframe. The steps are the pictures that follow the first `skip`."""
    parts = [extradata, *packets]
    sizes = np.array([len(part) for part in parts], "<u4")
    return b"".join((_H264, _COUNTS.pack(skip, len(packets)), sizes.tobytes(), *parts))


def unpack(payload: bytes, fields: Sequence[Field], steps: int) -> list[np.ndarray]:
    (field,) = fields
    if field.dtype != "uint8" or field.shape[2:] != (3,):
        raise ValueError("its field is not one of RGB pictures")
    if payload[:1] == _STILLS:
        return [np.frombuffer(payload, np.uint8, offset=1).reshape(steps, *field.shape)]
    if payload[:1] != _H264 or len(payload) < 1 + _COUNTS.size:
        raise ValueError("it holds no known kind of video")
    skip, count = _COUNTS.unpack_from(payload, 1)
    if not skip + steps <= count <= MAX_PACKETS:
        raise ValueError("it declares an impossible number of pictures")
    sizes = np.frombuffer(payload, "<u4", count + 1, 1 + _COUNTS.size)
    ends = 1 + _COUNTS.size + sizes.nbytes + sizes.cumsum(dtype=np.int64)
    extradata, *packets = (payload[end - size : end] for end, size in zip(ends, sizes, strict=True))
    frames = _decode(extradata, packets, field.shape)
    if len(frames) != count:
        raise ValueError(f"{count} packets gave {len(frames)} pictures")
    return [to_rgb(frames[skip : skip + steps], field.shape)]


def to_rgb(frames: Sequence[Any], shape: tuple[int, ...]) -> np.ndarray:
    pictures = np.empty((len(frames), *shape), np.uint8)
    reformatter = load_av().video.reformatter.VideoReformatter()
    for picture, frame in zip(pictures, frames, strict=True):
        if (frame.height, frame.width) != shape[:2]:
            raise ValueError(f"a picture is {frame.width} x {frame.height}, not {shape[1]} x {shape[0]}")
        picture[:] = reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()
    return pictures


def _decode(extradata: bytes, packets: Sequence[bytes], shape: tuple[int, ...]) -> list[Any]:
    av = load_av()
    decoder = av.CodecContext.create("h264", "r")
    # Such small pictures are slower on several threads.
    decoder.extradata = extradata
    decoder.thread_count = 1
    decoder.options = {"err_detect": "explode", "max_pixels": str((shape[0] + 64) * (shape[1] + 64))}
    try:
        return [frame for packet in (*map(av.Packet, packets), None) for frame in decoder.decode(packet)]
    except av.FFmpegError as error:
        raise ValueError(error.strerror) from error
