"""Katakomba's HDF5 files: a group for each game, with six arrays and the xlogfile line as attributes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

from undercroft.data.conversion import Converted, ImportPlan, Notice, Recording
from undercroft.data.dataset import Dataset
from undercroft.data.exporting import episode_groups, write_arrays, write_attributes
from undercroft.data.layout import CHUNK_STEPS
from undercroft.data.writer import EpisodeEncoder
from undercroft.errors import DamagedError, UndercroftError, require
from undercroft.nethack import xlog
from undercroft.nethack.fields import KATAKOMBA_FIELDS, KEYS, MAX_RECORDED_STEPS

END_ATTRIBUTE, TERMINAL_ATTRIBUTE = "undercroft_end", "undercroft_terminal"
"""Written by our export where the xlogfile line does not tell how a game ended."""

_MAX_CHUNK_BYTES = 1 << 30
_MAX_SPAN_STEPS = 65_536  # 250 MB of screens


def plan_hdf5(paths: Sequence[Path], tasks: Sequence[str]) -> ImportPlan:
    recordings, notices = [], []
    for path in paths:
        with _opened(path) as file:
            for key in file:
                name = f"{path.name}/{key}"
                try:
                    steps = _checked_length(file, key)
                except UndercroftError as error:
                    notices.append(Notice(name, f"skipped: {error}"))
                    continue
                if not tasks or xlog.task_of(_metadata(file[key], key)) in tasks:
                    recordings.append(Recording(name, steps, partial(_convert, path, key)))
    return ImportPlan(KATAKOMBA_FIELDS, recordings, paths, notices)


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise DamagedError(f"{path} does not open as HDF5 ({error}). Download or copy it again.") from error
    with file:
        try:
            yield file
        except (KeyError, RuntimeError, TypeError, ValueError) as error:  # h5py's ways of saying so
            raise DamagedError(f"{path} is damaged ({error}). Download or copy it again.") from error


def _member(group: h5py.Group, name: str) -> Any:
    link = group.get(name, getlink=True)
    require(link is not None, f"it has no {name}, so it is not in Katakomba's layout")
    require(isinstance(link, h5py.HardLink), f"{name} is a link, and links are not followed")
    return group[name]


def _checked_length(file: h5py.File, key: str) -> int:
    group = _member(file, key)
    require(isinstance(group, h5py.Group), "it is not a group, so it is not in Katakomba's layout")
    lengths = set()
    for field in KATAKOMBA_FIELDS:
        array = _member(group, field.name)
        fits = isinstance(array, h5py.Dataset) and array.ndim > 0 and array.shape[1:] == field.shape
        require(fits and array.dtype.kind in "biuf", f"{field.name} is not numbers of shape {field.shape}")
        require(not (array.external or array.is_virtual), f"{field.name} is kept in another file")
        chunk_bytes = math.prod(array.chunks or ()) * array.dtype.itemsize
        require(
            chunk_bytes <= _MAX_CHUNK_BYTES,
            f"{field.name} has chunks over the limit of {_MAX_CHUNK_BYTES:,} bytes",
        )
        require(
            array.shape[0] <= MAX_RECORDED_STEPS,
            f"it declares more than the limit of {MAX_RECORDED_STEPS:,} steps",
        )
        lengths.add(len(array))
    require(len(lengths) == 1, f"its arrays differ in length: {sorted(lengths)}")
    require(0 not in lengths, "it has no steps")
    return lengths.pop()


def _metadata(group: h5py.Group, key: str) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, bytes):
            return value.decode("latin-1")
        return value if isinstance(value, str | int | float) else str(value)

    return {"gameid": int(key) if key.isdecimal() else key} | {k: plain(v) for k, v in group.attrs.items()}


def _convert(path: Path, key: str, encoder: EpisodeEncoder) -> Converted:
    with _opened(path) as file:
        group = file[key]
        steps = len(group["actions"])
        # An HDF5 chunk is thousands of steps of a small patch; spans that follow them unpack each once.
        chunk_steps = (group["tty_chars"].chunks or (1,))[0]
        span = min(-(-CHUNK_STEPS // chunk_steps) * chunk_steps, _MAX_SPAN_STEPS)
        for start in range(0, steps, span):
            try:
                arrays = {
                    field.name: read_steps(group[field.name], start, min(start + span, steps))
                    for field in KATAKOMBA_FIELDS
                }
            except (OSError, ValueError) as error:
                raise DamagedError(f"it cannot be read from step {start} ({error})") from error
            actions, dones = arrays["actions"], arrays["dones"]
            require(actions.min() >= -1 and actions.max() < len(KEYS), "it has actions outside NLE's 121")
            is_last = np.arange(start, start + len(dones)) == steps - 1
            require(np.array_equal(dones, is_last), "its dones are not true at the last step alone")
            encoder.extend(arrays)
        metadata = _metadata(group, key)
    end, terminal = xlog.ending(metadata)
    end, terminal = str(metadata.pop(END_ATTRIBUTE, end)), bool(metadata.pop(TERMINAL_ATTRIBUTE, terminal))
    return encoder.finish(metadata, end=end, terminal=terminal), xlog.unusual_rules(metadata)


def read_steps(array: h5py.Dataset, start: int, stop: int) -> np.ndarray:
    """`array[start:stop]`. Damage raises `OSError` or `ValueError`.

    Screens come in chunks that are thousands of steps of a narrow patch. HDF5 takes several times longer to inflate
    those and scatter their rows than the rest of an import does.
    """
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


def write_hdf5(dataset: Dataset, path: Path) -> None:
    names = dataset.gameids
    if len(set(names)) < len(names) or not all(name.isdecimal() for name in names):
        names = [str(number + 1) for number in range(len(names))]
    episodes = dataset.episodes
    with closing(episode_groups(dataset, path, names)) as groups:
        for index, group in groups:
            episode = episodes[index]
            write_arrays(dataset, index, group, {field.name: field.name for field in KATAKOMBA_FIELDS})
            write_attributes(group, episode.metadata)
            if xlog.ending(episode.metadata) != (episode.end, episode.terminal):
                group.attrs.update({END_ATTRIBUTE: episode.end, TERMINAL_ATTRIBUTE: episode.terminal})
