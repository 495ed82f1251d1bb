"""The errors that a user can put right. The command line prints them as one line and exits with 2."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class UndercroftError(Exception):
    """Bad input or an impossible request. The message names the cause and the remedy."""


class DamagedError(UndercroftError):
    """A file does not hold what its format or its checksums say that it should."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UndercroftError:
    """The error for a name that is not among the `known` ones."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
    return UndercroftError(f"Unknown {kind} {name!r}. {hint}")


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UndercroftError(message)


def install_command(extra: str | None = None) -> str:
    return f"pip install 'undercroft-rl[{extra}]'" if extra else "pip install undercroft-rl"


def import_optional(module: str, purpose: str, extra: str | None = None) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UndercroftError(
            f"{purpose} needs {module}, which failed to import ({error}). Run: {install_command(extra)}"
        ) from error
