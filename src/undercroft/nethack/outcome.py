"""How a game really ended, by NetHack's own files and library. They are asked before the next reset."""

import ctypes
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from undercroft.nethack import xlog
from undercroft.nethack.library import loaded_library

if TYPE_CHECKING:
    from undercroft.nethack.env import NetHackChallenge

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
