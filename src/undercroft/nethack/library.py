"""What NLE has no call for, done to the copy of NetHack's library and files that it keeps for each game."""

import ctypes
import mmap
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import c_int, c_long, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from undercroft.nethack import xlog

if TYPE_CHECKING:
    from undercroft.nethack.env import NetHackChallenge


_EARLIEST = 1_600_000_000
_SPREAD = 100_000_000  # the latest start time is far below 2**31, as NetHack casts it to an int
_PROTECTIONS = {b"r--p": mmap.PROT_READ, b"r-xp": mmap.PROT_READ | mmap.PROT_EXEC}
_MAP_FAILED = c_void_p(-1).value
_MREMAP_MAYMOVE, _MREMAP_FIXED = 1, 2
_GETENV_WARNING = b"Warning: NetHack asked for env variable"

_libc = ctypes.CDLL(None)
_libc.dlclose.argtypes = [c_void_p]
if sys.platform == "linux":
    _libc.mmap.argtypes = [c_void_p, c_size_t, c_int, c_int, c_int, c_long]
    _libc.mremap.argtypes = [c_void_p, c_size_t, c_size_t, c_int, c_void_p]
    _libc.mprotect.argtypes = [c_void_p, c_size_t, c_int]
    _libc.munmap.argtypes = [c_void_p, c_size_t]
    _libc.memcmp.argtypes = [c_void_p, c_void_p, c_size_t]
    _libc.mmap.restype = _libc.mremap.restype = c_void_p


def start_time_of(seed: int) -> int:
    """The time at which a game with this seed begins, which NetHack calls `ubirthday`.

    Shopkeepers' names, the prices of glass gems and the species in anthills follow it, so a seed alone does not fix
    a game. Tapes hold their own, so a change here cannot alter a replay. It would alter seeded evaluations.
    """
    return _EARLIEST + zlib.crc32(str(seed).encode()) % _SPREAD


def set_start_time(library_path: str, seconds: int) -> None:
    """Nothing on the first level depends on it, so it can be set once that level is made."""
    with loaded_library(library_path) as library:
        ctypes.c_int64.in_dll(library, "ubirthday").value = seconds


@contextmanager
def loaded_library(library_path: str) -> Iterator[ctypes.CDLL]:
    """`library_path` names one game's copy of NetHack, which NLE loads afresh at each reset."""
    library = ctypes.CDLL(library_path, os.RTLD_NOLOAD)
    try:
        yield library
    finally:
        _libc.dlclose(library._handle)  # NLE ends the process if the library is still open at its next reset


class _Mapping(NamedTuple):
    address: int
    size: int
    protection: int
    offset: int


def share_pages(copy: str, original: str) -> None:
    """Swap the read-only pages of the loaded library `copy` for those of `original`, where they are the same.

    Else a few dozen games, each with its own copy of the code, overflow the processor's cache. One page stays
    private, to empty the warning about ROGUEOPTS that NLE prints, from C, when a hero reaches the Rogue level.
    On a system that does not allow this, nothing changes.
    """
    if sys.platform != "linux":
        return
    with suppress(OSError), open(original, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        warning = _offset_of(_GETENV_WARNING, original)
        for mapping in _read_only_mappings(copy):
            if mapping.offset + mapping.size <= size:  # reading past a file's end would kill the process
                _swap_if_equal(mapping, file.fileno())
            if mapping.offset <= warning < mapping.offset + mapping.size:
                _empty_warning(mapping.address + warning - mapping.offset, mapping.protection)


def _empty_warning(address: int, protection: int) -> None:
    page = address - address % mmap.PAGESIZE
    is_there = ctypes.string_at(address, len(_GETENV_WARNING)) == _GETENV_WARNING
    if is_there and _libc.mprotect(page, mmap.PAGESIZE, protection | mmap.PROT_WRITE) == 0:
        ctypes.memset(address, 0, 1)
        _libc.mprotect(page, mmap.PAGESIZE, protection)


@cache
def _offset_of(text: bytes, path: str) -> int:
    return Path(path).read_bytes().find(text)


def _read_only_mappings(path: str) -> Iterator[_Mapping]:
    status = os.stat(path)
    identity = f" {os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x} {status.st_ino} ".encode()
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        if identity in line:
            span, permissions, offset = line.split()[:3]
            start, stop = (int(address, 16) for address in span.split(b"-"))
            if permissions in _PROTECTIONS:
                yield _Mapping(start, stop - start, _PROTECTIONS[permissions], int(offset, 16))


def _swap_if_equal(mapping: _Mapping, descriptor: int) -> None:
    address, size, protection, offset = mapping
    # Mapped to one side first, so that a refusal leaves the library whole.
    shared = _libc.mmap(None, size, protection, mmap.MAP_PRIVATE, descriptor, offset)
    if shared == _MAP_FAILED:
        return
    is_equal = _libc.memcmp(shared, address, size) == 0  # not where the loader has written addresses
    if not is_equal or _libc.mremap(shared, size, size, _MREMAP_MAYMOVE | _MREMAP_FIXED, address) != address:
        _libc.munmap(shared, size)


_NEEDED = ("nhdat", "perm", "record", "logfile")


class GameFolder:
    """The temporary folder in which one copy of NetHack keeps its levels and its logs. A cleaner may remove it."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self.xlogfile = self.path / "xlogfile"
        # NLE has none here if it writes ttyrec files, as the xlogfile then lies beside those.
        self._logs = ["record", "xlogfile"] if self.xlogfile.exists() else ["record"]
        # NetHack saves only when it panics. On a full disk that save panics too, which aborts the process.
        (self.path / "save").rmdir()

    def is_whole(self) -> bool:
        return all((self.path / name).exists() for name in (*_NEEDED, *self._logs))

    def clear_logs(self) -> None:
        """Else a game's last screen would list the scores before it, and its cause could be another game's."""
        for name in self._logs:
            os.truncate(self.path / name, 0)
        (self.path / "paniclog").unlink(missing_ok=True)

    def logs_a_bug(self) -> bool:
        """Whether a panic was a bug of NetHack's, which ends that game every time, and no fault of the disk's."""
        log = self.path / "paniclog"
        panic = re.search(r": panic (.*)\n", log.read_text("latin-1") if log.exists() else "")
        return panic is not None and not re.search(r"file|write", panic[1])


def last_death(env: "NetHackChallenge") -> str:
    """From the line that a game adds to the xlogfile if it really ends. A truncated game adds none."""
    try:
        line = env._folder.xlogfile.read_text("latin-1")
    except FileNotFoundError:  # the game was whole when it ended, so only its cause is lost
        return ""
    return xlog.parse_line(line).get("death", "") if line.endswith("\n") else ""  # a full disk cuts it short


def max_depth(env: "NetHackChallenge") -> int:
    """What the xlogfile calls `maxlvl`, from the function that gives it, which answers for a truncated game too."""
    with loaded_library(env.nethack.dlpath) as library:
        library.deepest_lev_reached.restype = ctypes.c_byte
        leaving_out_the_quest = True
        return library.deepest_lev_reached(leaving_out_the_quest)
