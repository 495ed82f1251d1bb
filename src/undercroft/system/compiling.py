"""Numba's `njit`, with a cache that works in a read-only install, and a word about the wait on first use."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import config, event

from undercroft.system.cache import cache_folder
from undercroft.system.progress import say
from undercroft.system.workers import COMPILING_ANNOUNCED

_is_cached: dict[Any, bool] = {}


def njit(*, cache: bool, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(**options)(function)  # noqa: TID251
        if not config.DISABLE_JIT:
            _is_cached[compiled] = cache and _enable_caching(compiled)
        return compiled

    return decorate


def _enable_caching(compiled: Any) -> bool:
    """Numba tries NUMBA_CACHE_DIR, the source's folder and the user's home, and raises if it can write to none."""
    with suppress(RuntimeError):
        compiled.enable_caching()
        return True
    chosen = config.CACHE_DIR
    try:
        config.CACHE_DIR = str(cache_folder().absolute() / "numba")
        compiled.enable_caching()
    except RuntimeError:
        return False
    finally:
        config.CACHE_DIR = chosen
    return True


class _Announcer(event.Listener):  # type: ignore[misc]
    """Numba tells it only of what is not in the cache."""

    def on_start(self, started: event.Event) -> None:
        compiled = started.data["dispatcher"]
        if compiled not in _is_cached or os.environ.get(COMPILING_ANNOUNCED):
            return
        os.environ[COMPILING_ANNOUNCED] = "1"
        advice = "Set UNDERCROFT_CACHE_DIR to a writable folder, or it is done every time."
        say(f"Compiling, which can take a minute. {'It is done once.' if _is_cached[compiled] else advice}")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
