"""The `info` of a step, in a form that Minari's `DataCollector` can record."""

from collections import OrderedDict
from typing import Any


class StepInfo(OrderedDict[str, Any]):
    """An ordinary mapping, with the same keys at reset and at every step. A game's last step adds `end`.

    Minari refuses a plain dict that gains a key. It keeps a subclass whole until the episode is over, and then
    stores OrderedDicts by the keys of the first.
    """

    def __repr__(self) -> str:
        return repr(dict(self))
