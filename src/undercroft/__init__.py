"""Train game-playing agents from recorded play, and say honestly how good they are.

The names in `__all__` here, and in `undercroft.nethack`, `.minecraft`, `.algorithms`, `.game` and `.stats`, are the
public API. Those here are listed in __init__.pyi, and each is imported when it is first used.
"""

import sys

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

if "gymnasium" in sys.modules:  # it is too slow to import for `--help`
    from undercroft import minecraft, nethack  # noqa: F401 (each registers its Gymnasium id)
