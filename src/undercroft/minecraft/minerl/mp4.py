"""Cutting recording.mp4 into a store's chunks at its keyframes, without encoding it again."""

import io
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from undercroft.data import video
from undercroft.errors import DamagedError
from undercroft.game import Field


class VideoChunk(NamedTuple):
    payload: bytes
    """As the `video` codec packs it."""
    steps: int
    last_picture: np.ndarray


def video_chunks(data: bytes, ticks: int, field: Field) -> Iterator[VideoChunk]:
    """The pictures of `ticks` steps. The video's surplus is at its start, and its last picture is no step's."""
    av = video.load_av()
    try:
        with av.open(io.BytesIO(data), format="mp4") as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise ValueError("it has no pictures of a known codec")
            stream = container.streams.video[0]
            stream.thread_count = 1
            packets = [packet for packet in container.demux(stream) if packet.size]
            # The header's count includes packets that an edit list hides, and which decode to no picture.
            shown = [packet for packet in packets if not packet.is_discard]
            if len(shown) <= ticks:
                raise DamagedError(f"its video has {len(shown)} frames, and {ticks} steps need {ticks + 1}")
            cuts = _cuts(packets) if stream.codec_context.name == "h264" else None
            if cuts is None:
                yield from _as_stills(stream, packets, range(len(shown) - ticks - 1, len(shown) - 1), field)
            else:
                wanted = set(sorted(packet.pts for packet in shown)[-ticks - 1 : -1])
                for start, stop in itertools.pairwise(cuts):
                    yield from _as_packets(stream.codec_context.extradata, packets[start:stop], wanted, field)
    except (av.FFmpegError, ValueError) as error:
        raise DamagedError(f"its video does not decode ({getattr(error, 'strerror', error)})") from error


def _cuts(packets: list[Any]) -> list[int] | None:
    """Where chunks can begin and end; or None, if the video cannot be cut short enough."""
    if any(packet.pts is None for packet in packets) or len({p.pts for p in packets}) < len(packets):
        return None
    earliest_to_come = np.minimum.accumulate([packet.pts for packet in reversed(packets)])[::-1]
    starts = [
        n for n, packet in enumerate(packets) if packet.is_keyframe and packet.pts == earliest_to_come[n]
    ]
    cuts = [0]
    for start in starts:
        if start - cuts[-1] >= video.CHUNK_STEPS // 2:
            cuts.append(start)
    cuts.append(len(packets))
    return cuts if max(np.diff(cuts)) <= video.MAX_PACKETS else None


def _as_packets(extradata: bytes, packets: list[Any], wanted: set[int], field: Field) -> Iterator[VideoChunk]:
    places = [place for place, pts in enumerate(sorted(packet.pts for packet in packets)) if pts in wanted]
    if places:
        if places[-1] - places[0] >= len(places):
            raise ValueError("an edit list cuts into it")
        payload = video.pack_h264(extradata or b"", [bytes(packet) for packet in packets], places[0])
        (pictures,) = video.unpack(payload, [field], len(places))  # so nothing is stored that cannot be read
        yield VideoChunk(payload, len(places), pictures[-1])


def _as_stills(stream: Any, packets: list[Any], wanted: range, field: Field) -> Iterator[VideoChunk]:
    frames = (frame for packet in (*packets, None) for frame in stream.decode(packet))
    steps, done = itertools.islice(frames, wanted.start, wanted.stop), 0
    while some := list(itertools.islice(steps, video.CHUNK_STEPS)):
        pictures, done = video.to_rgb(some, field.shape), done + len(some)
        yield VideoChunk(video.pack([pictures]), len(some), pictures[-1])
    if done + sum(1 for _ in frames) != len(wanted) + 1:
        raise ValueError("some of its packets give no picture")
