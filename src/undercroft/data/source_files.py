"""The files that an import reads, alike whether they lie in folders or in zips."""

import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO

from undercroft.errors import DamagedError


@dataclass(frozen=True)
class SourceFile:
    """A file on disk, or a member of a zip."""

    name: PurePosixPath
    size: int
    path: Path
    member: str | None = None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with (
                self.path.open("rb") if self.member is None else _open_member(self.path, self.member) as file
            ):
                yield file
        except (zipfile.BadZipFile, zlib.error, EOFError, PermissionError, NotImplementedError) as error:
            raise DamagedError(f"{self.name} cannot be read ({error})") from error

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        if self.member is None:
            yield self.path
            return
        with tempfile.NamedTemporaryFile() as copy, self.open() as file:
            shutil.copyfileobj(file, copy)
            copy.flush()
            yield Path(copy.name)


def _open_member(path: Path, member: str) -> IO[bytes]:
    try:
        return _zip(path).open(member)
    except KeyError:
        raise DamagedError(f"{member} is no longer in {path}, which changed while it was read") from None


@lru_cache(maxsize=1)
def _zip(path: Path) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)  # reading the directory of a large zip for each game would dominate


def list_files(root: Path, paths: Iterable[Path]) -> list[SourceFile]:
    """The files, named from `root`. A zip's members are named as if it had been unpacked in place."""
    _zip.cache_clear()  # an open zip serves one listing, as the file may have changed since the last
    files = []
    for path in paths:
        name = PurePosixPath(path.relative_to(root))
        if path.suffix.lower() != ".zip":
            files.append(SourceFile(name, path.stat().st_size, path))
            continue
        try:
            with zipfile.ZipFile(path) as archive:
                members = archive.infolist()
        except zipfile.BadZipFile as error:
            raise DamagedError(f"{path} is not a whole zip ({error}). Download it again.") from error
        files += [SourceFile(name.parent / m.filename, m.file_size, path, m.filename) for m in members]
    return [file for file in files if not file.name.name.startswith("._")]  # macOS adds these to zips


def files_under(folder: Path) -> list[Path]:
    """Every file at any depth, sorted. Linked folders are followed, each once. What cannot be read is an error."""

    def refuse(error: OSError) -> None:
        raise DamagedError(f"{error.filename} cannot be read ({error.strerror}). Mend it, or move it away.")

    files, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders.sort()
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        files += [Path(parent, name) for name in names]
    for path in files:
        if not path.exists() and path.is_symlink():
            raise DamagedError(f"{path} is a link to a file that is not there. Mend it, or move it away.")
    return sorted(path for path in files if path.is_file())
