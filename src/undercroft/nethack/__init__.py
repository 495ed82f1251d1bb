"""NetHack: the Katakomba benchmark's tasks, environment, data formats and networks."""

from typing import TYPE_CHECKING

import gymnasium

from undercroft.nethack.tasks import TASKS
from undercroft.system.lazy import lazy_exports

if TYPE_CHECKING:
    from undercroft.nethack.encoders.cells import CellEncoder
    from undercroft.nethack.encoders.chaotic_dwarf import ChaoticDwarf
    from undercroft.nethack.encoders.logbook.encoder import Logbook
    from undercroft.nethack.encoders.logbook.reader import LogbookReader
    from undercroft.nethack.env import NetHackChallenge
    from undercroft.nethack.legacy.notebook import Notebook, NotebookReader
    from undercroft.nethack.pictures import SCREEN_SHAPE, render_screen_image
    from undercroft.nethack.wrapper import OfflineNetHackChallengeWrapper
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "encoders.cells": ["CellEncoder"],
            "encoders.chaotic_dwarf": ["ChaoticDwarf"],
            "encoders.logbook.encoder": ["Logbook"],
            "encoders.logbook.reader": ["LogbookReader"],
            "legacy.notebook": ["Notebook", "NotebookReader"],
            "env": ["NetHackChallenge"],
            "pictures": ["SCREEN_SHAPE", "render_screen_image"],
            "wrapper": ["OfflineNetHackChallengeWrapper"],
        },
    )

gymnasium.register("undercroft/NetHackChallenge-v0", "undercroft.nethack.env:NetHackChallenge")

__all__ = [
    "SCREEN_SHAPE",
    "TASKS",
    "CellEncoder",
    "ChaoticDwarf",
    "Logbook",
    "LogbookReader",
    "NetHackChallenge",
    "Notebook",
    "NotebookReader",
    "OfflineNetHackChallengeWrapper",
    "render_screen_image",
]
