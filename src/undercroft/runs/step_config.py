"""The settings of which recorded steps are learned from most, and in what form."""

from dataclasses import dataclass
from typing import Literal

from undercroft.errors import require
from undercroft.system.settings import adjustable, check_limits, check_ranges, field_names


@dataclass(frozen=True)
class StepConfig:
    """Which steps are learned from most, in what form, and what play makes of that."""

    action_set: str | None = None
    """Another form of the game's actions. Minecraft has `joint` and `amiranashvili`, which are each one head."""
    open_clips: int = 192
    """How many clips, of up to 256 steps each, the sampler `clips` draws a batch from."""
    task_mix: Literal["equal", "by_steps"] = "equal"
    """Whether samplers of single steps give each task an equal share, or that of its steps."""
    rare_share: float = 0.0
    """An action that is taken at under this share of the steps is rare, and is favoured. 0 favours none."""
    rare_power: float = 0.5
    """A rare action's step counts (rare_share / its share) to this power times."""
    lead_up: int = 8
    """So many steps before it share as much extra weight again."""
    change_weight: float = 1.0
    """With rare_share: a step at which the action changes counts at least so many times."""
    smote: float = 0.0
    """The chance of moving a rare step's encoding part of the way to that of a near one with the same action."""
    prior_correction: float = adjustable(1.0)
    """In play, take this much of the favour back off the logits. 1 restores the data's shares of the actions."""
    random_moves: float = adjustable(0.0)
    """In sampled play, the chance that a head's choice is a random move, and never a command. It leads out of ruts."""
    react: bool = adjustable(False)
    """In Minecraft's play, take the likeliest action as soon as the inventory changes, even between choices."""

    def __post_init__(self) -> None:
        check_ranges(
            self,
            positive="open_clips",
            non_negative="lead_up prior_correction",
            fractions="rare_share rare_power smote random_moves",
        )
        check_limits(self, open_clips=2**20, lead_up=10_000, change_weight=10_000, prior_correction=100)
        require(self.change_weight >= 1, f"change_weight must be at least 1, not {self.change_weight}.")
        require(self.rare_share > 0 or not self.smote, "smote needs to know what is rare. Add --rare-share.")

    @property
    def of_play(self) -> dict[str, float]:
        """Those that a run with these settings states in its protocol, and takes as flags of play."""
        used = {"prior_correction": self.rare_share, "random_moves": self.random_moves, "react": self.react}
        return {name: getattr(self, name) for name in used if used[name] and name in field_names(type(self))}
