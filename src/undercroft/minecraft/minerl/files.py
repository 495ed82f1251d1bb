"""A trajectory's two files.

rendered.npz is read in the key spellings of 2019, of the Zenodo zips, and of MineRL 0.4.4. recording.mp4 is cut into
a store's chunks at its keyframes, without being encoded again.
"""

import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np

from undercroft.data import video
from undercroft.data.schema import Arrays
from undercroft.errors import DamagedError, UndercroftError
from undercroft.game import Field
from undercroft.minecraft.actions import from_input
from undercroft.minecraft.rules import BUTTONS, COMMANDS, HELD, ITEMS, MAX_COUNT, MAX_DAMAGE, held_number

MAX_BYTES = 1 << 30
"""Unpacked. The longest real recordings come to about 20 MB."""
VECTOR_OBF = (
    "it is MineRL's VectorObf variant, whose actions and inventory are scrambled into 64 numbers. "
    "Use the same recordings from the environment without VectorObf in its name"
)


class Trajectory(NamedTuple):
    steps: Arrays
    """T of each field that is not an observation."""
    states: Arrays
    """T + 1 of `inventory` and `held`."""
    has_inventory: bool


def read_trajectory(data: bytes) -> Trajectory:
    arrays = _load(data)
    if "action.vector" in arrays:
        raise UndercroftError(VECTOR_OBF)
    ticks = np.size(arrays.get("reward", ()))
    if not ticks:
        raise DamagedError("its rendered.npz has no rewards")
    reader, has_inventory = _Reader(arrays), any(key.startswith("observation.inventory") for key in arrays)
    buttons = np.stack([reader.integers(f"action.{name}", (ticks,), 1) for name in BUTTONS], -1)
    camera = reader.numbers("action.camera", (ticks, 2)).astype(np.float32)
    commands = {name: np.zeros(ticks, int) for name in COMMANDS}
    states = {"inventory": np.zeros((ticks + 1, len(ITEMS)), int), "held": np.zeros((ticks + 1, 3), int)}
    if has_inventory or "action.craft" in arrays:
        commands = {
            name: reader.choices(f"action.{name}", ticks, options) for name, options in COMMANDS.items()
        }
        states = {"inventory": reader.inventory(ticks + 1), "held": reader.held(ticks + 1)}
    steps = {
        "actions": from_input(buttons, camera, commands),
        "buttons": buttons,
        "camera": camera,
        "rewards": reader.numbers("reward", (ticks,)).astype(np.float32),
        "dones": np.arange(ticks) == ticks - 1,
    }
    return Trajectory(steps, states, has_inventory)


def _load(data: bytes) -> Arrays:
    """With one spelling: `action.forward`, `observation.inventory.log`, `observation.type`."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES:,} bytes")
            return {
                _standard(name): np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)
                for name in archive.namelist()
                if name.endswith(".npy")
            }
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        EOFError,
        RuntimeError,
        MemoryError,
        SyntaxError,
        TokenError,
    ) as error:
        raise DamagedError(f"its rendered.npz cannot be read ({error})") from error


def _standard(member: str) -> str:
    dotted = re.sub(r"^(action|observation)_|\$", r"\1.", member.removesuffix(".npy"))
    return dotted.replace("equipped_items.mainhand.", "")


class _Reader:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays

    def numbers(self, key: str, shape: tuple[int, ...]) -> np.ndarray:
        array = self._shaped(key, shape)
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise DamagedError(f"its {key} has values that are not numbers")
        return array

    def integers(self, key: str, shape: tuple[int, ...], most: int, least: int = 0) -> np.ndarray:
        array = self.numbers(key, shape).astype(float)
        if array.min() < least or array.max() > most or (array % 1).any():
            raise DamagedError(f"its {key} has values that are not whole numbers from {least} to {most}")
        return array.astype(int)

    def choices(self, key: str, length: int, options: Sequence[str]) -> np.ndarray:
        """Names, or in 2019 their numbers. An item that the options lack is `other`, or else `none`."""
        array = self._shaped(key, (length,))
        if array.dtype.kind not in "US":
            return self.integers(key, (length,), len(options) - 1)
        names, numbers = np.unique(array.astype(str), return_inverse=True)
        unlisted = options.index("other" if "other" in options else "none")
        return np.array([options.index(name) if name in options else unlisted for name in names])[numbers]

    def inventory(self, length: int) -> np.ndarray:
        if "observation.inventory" in self._arrays:
            return self.integers("observation.inventory", (length, len(ITEMS)), MAX_COUNT)
        return np.stack(
            [self.integers(f"observation.inventory.{i}", (length,), MAX_COUNT) for i in ITEMS], -1
        )

    def held(self, length: int) -> np.ndarray:
        kind = np.array([held_number(name) for name in HELD])[self.choices("observation.type", length, HELD)]
        wear = [
            self.integers(f"observation.{key}", (length,), MAX_DAMAGE, -1) for key in ("damage", "maxDamage")
        ]
        return np.stack((kind, *wear), -1).clip(0)

    def _shaped(self, key: str, shape: tuple[int, ...]) -> np.ndarray:
        if key not in self._arrays:
            raise DamagedError(f"its rendered.npz has no {key}")
        if self._arrays[key].shape not in (shape, (*shape, 1)):
            raise DamagedError(f"its {key} has the shape {self._arrays[key].shape}, not {shape}")
        return self._arrays[key].reshape(shape)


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
