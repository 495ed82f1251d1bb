"""Writing Katakomba's HDF5 layout."""

from pathlib import Path

import h5py

from undercroft.data.dataset import Dataset
from undercroft.data.hdf5 import write_arrays
from undercroft.nethack import xlog
from undercroft.nethack.fields import KATAKOMBA_FIELDS
from undercroft.nethack.importers.hdf5 import END_ATTRIBUTE, TERMINAL_ATTRIBUTE
from undercroft.system.progress import ProgressBar


def write_hdf5(dataset: Dataset, path: Path) -> None:
    names = dataset.gameids
    if len(set(names)) < len(names) or not all(name.isdecimal() for name in names):
        names = [str(number + 1) for number in range(len(names))]
    with h5py.File(path, "w", track_order=True) as file, ProgressBar("Exporting", len(dataset)) as bar:
        for index, (name, episode) in enumerate(zip(names, dataset.episodes, strict=True)):
            group = file.create_group(name)
            write_arrays(dataset, index, {field.name: group for field in KATAKOMBA_FIELDS})
            group.attrs.update(episode.metadata)
            if xlog.ending(episode.metadata) != (episode.end, episode.terminal):
                group.attrs.update({END_ATTRIBUTE: episode.end, TERMINAL_ATTRIBUTE: episode.terminal})
            bar.update(index + 1)
