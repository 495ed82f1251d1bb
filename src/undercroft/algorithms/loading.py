"""Finding an algorithm by its name."""

import importlib

from undercroft.algorithms.base import Algorithm
from undercroft.errors import unknown

BUILT_IN = ("bc",)


def load_algorithm(name: str) -> type[Algorithm]:
    if name not in BUILT_IN:
        raise unknown("algorithm", name, BUILT_IN)
    return getattr(importlib.import_module(f"undercroft.algorithms.{name}"), name.upper())
