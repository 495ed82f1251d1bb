"""The settings of which recorded steps are learned from most, and in what form."""

from dataclasses import dataclass
from typing import Literal

from undercroft.errors import require
from undercroft.system.settings import adjustable, check_limits, check_ranges


@dataclass(frozen=True)
class StepConfig:
    """Which steps are learned from most, and in what form."""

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
    smote: float = 0.0
    """The chance of moving a rare step's encoding part of the way to that of a near one with the same action."""
    prior_correction: float = adjustable(1.0)
    """In play, take this much of the favour back off the logits. 1 restores the data's shares of the actions."""

    def __post_init__(self) -> None:
        check_ranges(
            self,
            positive="open_clips",
            non_negative="lead_up prior_correction",
            fractions="rare_share rare_power smote",
        )
        check_limits(self, open_clips=2**20, lead_up=10_000, prior_correction=100)
        require(self.rare_share > 0 or not self.smote, "smote needs to know what is rare. Add --rare-share.")
