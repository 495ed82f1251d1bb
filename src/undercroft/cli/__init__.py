"""The command line. Each command is a function `NAME_main(arguments)`, whose module is imported only when it is run."""

import atexit
import errno
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from undercroft.errors import UndercroftError, unknown
from undercroft.system.interrupts import exit_by_unwinding
from undercroft.system.machine import keeping_everything
from undercroft.version import __version__

COMMANDS = {
    "quickstart": "Clone a teacher, evaluate and report, with nothing to download",
    "data list": "List the built-in games and the published datasets",
    "data download": "Fetch published datasets and convert them",
    "data import": "Convert recordings or tapes to a store",
    "data info": "Show what a store holds",
    "data verify": "Check every checksum of a store",
    "data subset": "Make a store of some of another's games",
    "data export": "Write a store as a tape, or in Katakomba's, MineRL's or Minari's format",
    "data label": "Infer the keys of NetHack games that have only screens",
    "data train-labeller": "Train a model of your own for that",
    "record": "Save a policy's games as a store or a tape",
    "train": "Train an agent, or resume its training",
    "eval": "Score an agent on seeded games",
    "estimate": "Estimate an agent's discounted return from recorded games, without playing",
    "export": "Write a run's agent as one small file, or as an arena's bot",
    "report": "Compare results: statistics, figures, tables and one HTML page",
    "watch": "Replay a stored game or an agent's, in the terminal or as a film",
    "sweep": "Run many tasks, algorithms and seeds, here or on a Ray cluster, and report on them",
}
_MODULES = {
    "agents": ("eval", "record", "watch", "export"),
    "data": ("data",),
    "experiments": ("quickstart", "sweep", "report"),
    "train": ("train", "estimate"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not crash an ASCII terminal
    if arguments is None:
        atexit.register(gc.freeze)  # or Python spends half a second searching torch for garbage as it exits
    previous = signal.signal(signal.SIGTERM, exit_by_unwinding)
    try:
        _dispatch(words)
    except UndercroftError as error:
        return _fail(str(error))
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        return _fail(f"{error.strerror or error}{place}. {_remedy(error)}")
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _dispatch(words: list[str]) -> None:
    if words == ["--version"]:
        print(f"undercroft {__version__}")
        return
    depth = 2 if words[:1] == ["data"] else 1
    if len(words) < depth or words[depth - 1] in ("-h", "--help"):
        print(_overview("data " if depth == 2 else ""))
        return
    command = " ".join(words[:depth])
    if command not in COMMANDS:
        raise unknown("command", command, COMMANDS)
    (name,) = (name for name, commands in _MODULES.items() if words[0] in commands)
    with keeping_everything():
        module = importlib.import_module(f"{__name__}.{name}")
    getattr(module, f"{words[depth - 1].replace('-', '_')}_main")(words[depth:])


def _overview(prefix: str) -> str:
    rows = "\n".join(f"  {name:<21}{job}" for name, job in COMMANDS.items() if name.startswith(prefix))
    return (
        "usage: undercroft COMMAND [OPTIONS]\n\nTrain game-playing agents from recorded play.\n\n"
        f"{rows}\n\n`undercroft COMMAND --help` lists a command's options."
    )


def _remedy(error: OSError) -> str:
    from undercroft.system.cache import MOVE_THE_CACHE, is_cache_path

    unwritable = error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.ENOSPC, errno.EDQUOT)
    if unwritable and isinstance(error.filename, str | os.PathLike) and is_cache_path(error.filename):
        return MOVE_THE_CACHE
    return "Check the path, its permissions and the free space."


def _fail(message: str) -> int:
    from undercroft.system.progress import printable

    print(f"error: {printable(message)}", file=sys.stderr)
    return 2
