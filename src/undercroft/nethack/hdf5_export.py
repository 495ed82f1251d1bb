"""Writing Katakomba's HDF5 layout."""

from contextlib import closing
from pathlib import Path

from undercroft.data.dataset import Dataset
from undercroft.data.hdf5 import episode_groups, write_arrays, write_attributes
from undercroft.nethack import xlog
from undercroft.nethack.fields import KATAKOMBA_FIELDS
from undercroft.nethack.importers.hdf5 import END_ATTRIBUTE, TERMINAL_ATTRIBUTE


def write_hdf5(dataset: Dataset, path: Path) -> None:
    names = dataset.gameids
    if len(set(names)) < len(names) or not all(name.isdecimal() for name in names):
        names = [str(number + 1) for number in range(len(names))]
    episodes = dataset.episodes
    with closing(episode_groups(dataset, path, names)) as groups:
        for index, group in groups:
            episode = episodes[index]
            write_arrays(dataset, index, {field.name: group for field in KATAKOMBA_FIELDS})
            write_attributes(group, episode.metadata)
            if xlog.ending(episode.metadata) != (episode.end, episode.terminal):
                group.attrs.update({END_ATTRIBUTE: episode.end, TERMINAL_ATTRIBUTE: episode.terminal})
