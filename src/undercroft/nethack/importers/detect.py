"""Telling which format a path holds."""

from collections.abc import Callable, Sequence
from pathlib import Path

import h5py

from undercroft.data.conversion import ImportPlan
from undercroft.data.source_files import files_under
from undercroft.errors import UndercroftError
from undercroft.nethack.importers.hdf5 import plan_hdf5
from undercroft.nethack.importers.nld import find_files, plan_nld

_HDF5_SUFFIXES = (".hdf5", ".h5")


def plan_import(source: Path, tasks: Callable[[], Sequence[str]]) -> ImportPlan | None:
    """`tasks` is asked only once the files are known to be NetHack's."""
    if source.is_file() and (source.suffix in _HDF5_SUFFIXES or h5py.is_hdf5(source)):
        return plan_hdf5([source], tasks())
    tables = [path for path in files_under(source) if path.suffix in _HDF5_SUFFIXES]
    recordings = find_files(source)
    if tables and recordings:
        raise UndercroftError(
            f"{source} holds both HDF5 files and ttyrec recordings, which may be the same games. "
            "Name the folder of one kind."
        )
    if recordings:
        return plan_nld(recordings, tasks(), one_recording=source.suffix == ".bz2")
    return plan_hdf5(tables, tasks()) if tables else None
