"""NetHack: the Katakomba benchmark's tasks, environment, data formats and networks."""

from typing import TYPE_CHECKING

from undercroft.nethack.tasks import TASKS
from undercroft.system.lazy import lazy_exports

if TYPE_CHECKING:
    from undercroft.nethack.env import NetHackChallenge
else:
    __getattr__ = lazy_exports(__name__, {"env": ["NetHackChallenge"]})

__all__ = ["TASKS", "NetHackChallenge"]
