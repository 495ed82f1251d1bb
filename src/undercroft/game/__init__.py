"""What a game must have, and the optional parts that it may offer. docs/how-to/own-game.md shows how to write one."""

from undercroft.game.base import (
    ActionHead,
    Field,
    Game,
    GameInterruptedError,
    PlayerFailedError,
    ScriptedPlayer,
)
from undercroft.game.parts import (
    Benchmark,
    Catalogue,
    Drawing,
    Environments,
    Formats,
    NativeForms,
    OnlineTraining,
    Outcomes,
    PlayLimits,
    QuickstartSizes,
    Scripts,
    Training,
    Variants,
)

__all__ = [
    "ActionHead",
    "Benchmark",
    "Catalogue",
    "Drawing",
    "Environments",
    "Field",
    "Formats",
    "Game",
    "GameInterruptedError",
    "NativeForms",
    "OnlineTraining",
    "Outcomes",
    "PlayLimits",
    "PlayerFailedError",
    "QuickstartSizes",
    "ScriptedPlayer",
    "Scripts",
    "Training",
    "Variants",
]
