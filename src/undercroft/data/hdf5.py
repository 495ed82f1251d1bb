"""Copying an episode into HDF5 arrays, in bounded memory."""

from collections.abc import Collection, Mapping

import h5py

from undercroft.data.dataset import Dataset
from undercroft.system.progress import say

_CHUNK_BYTES = 1 << 18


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
