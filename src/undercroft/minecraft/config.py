"""The settings of training and of play that only Minecraft has."""

from dataclasses import dataclass
from typing import Literal

from undercroft.errors import require
from undercroft.system.settings import added, check_ranges


@dataclass(frozen=True)
class MinecraftConfig:
    drop_no_ops: bool = True
    """Leave out the ticks at which the agent would do nothing."""
    undersample: float = 0.0
    """The chance of leaving out a tick that has no craft, smelt, place or equip."""
    only_won: bool = added(False)
    """Leave out the games that did not reach their task's goal in its time. The sandbox's is an iron pickaxe."""
    max_reward: float | None = added(None)
    """Keep only the ticks whose next reward is at most this. 256 stops at the iron pickaxe."""
    treechop_inventory: bool = added(False)
    """Give Treechop's ticks the inventories of other tasks' players while those were gathering logs."""
    augmentation: Literal["weak", "strong"] = "weak"
    """The strength of noise, contrast and brightness: the paper's final setting, or its first."""
    noise: bool = True
    """Add normal noise to each pixel and channel."""
    contrast: bool = True
    """Multiply each picture by a number near 1."""
    brightness: bool = True
    """Add a number near 0 to each channel of each picture."""
    flip: bool = True
    """Mirror half of the pictures, and their turns with them."""

    def __post_init__(self) -> None:
        check_ranges(self, positive="max_reward", fractions="undersample")
        require(
            self.augmentation == "weak" or self.noise or self.contrast or self.brightness,
            "Strong augmentation has no effect with noise, contrast and brightness all off. Turn one on.",
        )


@dataclass(frozen=True)
class MinecraftPlay:
    env: Literal["sandbox", "minerl"] = "sandbox"
    """Minecraft: play Undercroft's sandbox, or the real game through MineRL 0.4.4."""
    minerl_python: str | None = None
    """Minecraft: the Python interpreter in which MineRL is installed."""
    assist: bool = False
    """Minecraft: let a script do the crafting, placing of stations and equipping."""

    def __post_init__(self) -> None:
        require(
            (self.env == "minerl") == (self.minerl_python is not None),
            "--env minerl and --minerl-python PATH go together: MineRL runs in an interpreter of its own.",
        )
