"""NetHack's kinds of recording, and telling which of them a path holds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import h5py

from undercroft.data.conversion import ImportPlan, Notice
from undercroft.data.source_files import SourceFile, files_under, list_files
from undercroft.data.tape import is_tape, names_a_tape
from undercroft.errors import UndercroftError
from undercroft.nethack.importers import nao
from undercroft.nethack.importers.hdf5 import plan_hdf5
from undercroft.nethack.importers.nld import is_log, is_recording, plan_nld

_HDF5_SUFFIXES = (".hdf5", ".h5")


def plan_import(source: Path, tasks: Callable[[], Sequence[str]]) -> ImportPlan | None:
    """`tasks` is asked only once the files are known to be NetHack's."""
    if source.is_file() and (source.suffix.lower() in _HDF5_SUFFIXES or h5py.is_hdf5(source)):
        return plan_hdf5([source], tasks())
    root = source if source.is_dir() else source.parent
    paths = files_under(source) if source.is_dir() else [source]
    if one_recording := is_recording(source.name):
        paths += [path for path in source.parent.glob("*") if is_log(path.name)]
    files = list_files(root, paths)
    tables = [file for file in files if not file.member and file.path.suffix.lower() in _HDF5_SUFFIXES]
    nld_files = [file for file in files if is_recording(file.name.name) or is_log(file.name.name)]
    # People's games are left out beside bots', which would lose their scores to them.
    has_bots = any(is_recording(file.name.name) for file in nld_files)
    people = [] if has_bots else [file for file in files if nao.is_recording(file.name.name)]
    if tables and (nld_files or people):
        raise UndercroftError(
            f"{source} holds both HDF5 files and ttyrec recordings, which may be the same games. "
            "Name the folder of one kind."
        )
    if people:
        indexes = [file for file in files if nao.is_index(file.name.name)]
        if not any(nao.is_xlogfile(file.name.name) for file in indexes):
            indexes += _indexes_above(source)
        read = _without_copies([*people, *indexes], root)
        plan = nao.plan_nao(read, tasks())
    elif nld_files:
        read = _without_copies(nld_files, root)
        plan = plan_nld(read, tasks(), one_recording=one_recording)
    elif tables:
        read = tables
        plan = plan_hdf5([table.path for table in tables], tasks())
    else:
        return None
    places = {(file.path, file.member) for file in read}
    unread = [file for file in files if (file.path, file.member) not in places]
    unread.sort(key=lambda file: file.name)
    left_out = [_left_out(file, bool(people)) for file in unread if _needs_notice(file)]
    return replace(plan, notices=[*plan.notices, *left_out])


def _indexes_above(source: Path) -> list[SourceFile]:
    """For one player's folder or one recording: the xlogfiles and the blacklist of the tree that it is in."""
    for folder in source.absolute().parents[: 1 if source.is_dir() else 2]:
        if paths := sorted(path for path in folder.glob("*") if nao.is_index(path.name) and path.is_file()):
            return list_files(folder.parent, paths)
    return []


def _without_copies(files: Sequence[SourceFile], root: Path) -> list[SourceFile]:
    """In the order of their names. A log and its recordings may be in different zips."""
    if len({(file.name, file.size) for file in files}) > len({file.name for file in files}):
        # One name for different files: the zips are separate collections, not parts or copies of one.
        files = [replace(f, name=PurePosixPath(f.path.relative_to(root), f.member or "")) for f in files]
    by_name = {file.name: file for file in files}
    return [by_name[name] for name in sorted(by_name)]


def _needs_notice(file: SourceFile) -> bool:
    """Not a hidden file, a zip's entry for a folder, or a tape, which the caller names."""
    if any(part.startswith(".") for part in file.name.parts):
        return False
    return not (file.member.endswith("/") if file.member else names_a_tape(file.path) or is_tape(file.path))


def _left_out(file: SourceFile, among_people: bool) -> Notice:
    name = file.name.name
    if nao.is_recording(name) and not among_people:
        return Notice(str(file.name), "left out: it has no keys, as the others have. Import it by itself")
    if nao.is_recording(name) or is_recording(name) or (nao.is_index if among_people else is_log)(name):
        return Notice(str(file.name), "left out: it is a second copy, with the same name and size")
    return Notice(str(file.name), "left out: it is no ttyrec recording, xlogfile or unzipped HDF5 file")
