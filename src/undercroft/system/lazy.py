"""Package exports that load on first use, so that importing a package does not import torch or nle."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def lazy_exports(package: str, exports: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """A module-level `__getattr__`, given the names that each submodule provides."""

    def load(name: str) -> Any:
        for module, names in exports.items():
            if name in names:
                return getattr(importlib.import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load
