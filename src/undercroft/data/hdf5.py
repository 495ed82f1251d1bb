"""Copying an episode into HDF5 arrays, in bounded memory."""

import io
import json
from collections.abc import Collection, Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py

from undercroft.data.dataset import Dataset
from undercroft.system.progress import ProgressBar, say

_CHUNK_BYTES = 1 << 18


class _Sink(io.FileIO):
    """HDF5 can crash the process after a write fails, so it is never told. `failure` keeps the error."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        try:
            while left and self.failure is None:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return memoryview(data).nbytes

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0


def episode_groups(
    dataset: Dataset, path: Path, names: Sequence[str]
) -> Generator[tuple[int, h5py.Group], None, None]:
    """Make the file, and yield each episode's number with an empty group for it."""
    with _Sink(path, "w+") as sink:
        with h5py.File(sink, "w", track_order=True) as file, ProgressBar("Exporting", len(dataset)) as bar:
            for index, name in enumerate(names):
                if sink.failure is None:
                    yield index, file.create_group(name)
                    bar.update(index + 1)
        if sink.failure is not None:
            raise sink.failure


def write_attributes(group: h5py.Group, metadata: Mapping[str, Any]) -> None:
    """A value that HDF5 has no type for is written as JSON."""
    for key, value in metadata.items():
        try:
            group.attrs[key] = value
        except (TypeError, ValueError):
            group.attrs[key] = json.dumps(value)


def write_arrays(
    dataset: Dataset, index: int, groups: Mapping[str, h5py.Group], with_final: Collection[str] = ()
) -> None:
    """Write each named field into its group. Those `with_final` get the final observation as one more step,
    or repeat their last step where there is none."""
    steps, arrays = dataset.episodes[index].steps, {}
    for name, group in groups.items():
        field, length = dataset.fields[name], steps + (name in with_final)
        # Chunks of whole steps, so that reading a few steps unpacks little else.
        chunks = (min(length, max(1, _CHUNK_BYTES // field.step_bytes)), *field.shape)
        arrays[name] = group.create_dataset(
            name, (length, *field.shape), field.dtype, chunks=chunks, compression="gzip"
        )
    start = unknown_actions = 0
    for span in dataset.spans(index, groups):
        for name, values in span.items():
            arrays[name][start : start + len(values)] = values
        start += len(values)
        unknown_actions += int((span["actions"] < 0).sum())
    final = dataset.final_observation(index)
    for name in with_final:
        arrays[name][steps] = span[name][-1] if final is None else final[name]
    if unknown_actions:
        say(f"Game {dataset.gameids[index]} has {unknown_actions} unknown actions, which are written as -1.")
