"""Minecraft's own settings, and its presets."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from undercroft.config.fields import Fraction, Positive, Settings, adjustable
from undercroft.errors import require

_MEMORYLESS = {"core": "none", "use_prev_action": False, "seq_len": 1, "sampler": "replay"}
PRESETS: dict[str, dict[str, Any]] = {
    "small": _MEMORYLESS
    | {
        "encoder": "gist",
        "sampler": "clips",
        "batch_size": 128,
        "buffer_size": 150_000,
        "buffer_readers": 16,
        "learning_rate": 2e-3,
        "schedule": "linear",
        "warmup_steps": 50,
        "weight_decay": 0.1,
        "clip_grad_norm": 1.0,
        "noise": False,
        "contrast": False,
        "brightness": False,
        "epochs": 5.0,
        "holdout": 0.03,
        "checkpoint_every": 5000,
        "eval_every": 0,
        "rare_share": 0.02,
        "lead_up": 0,
        "change_weight": 5.0,
        "random_moves": 0.02,
        "react": True,
    },
    # Kanervisto, Karttunen and Hautamäki (2020), as their code has it.
    "paper": _MEMORYLESS
    | {
        "encoder": "impala",
        "batch_size": 32,
        "buffer_size": 500_000,
        "learning_rate": 5e-5,
        "adam_epsilon": 1e-7,
        "l2": 1e-5,
        "label_smoothing": 0.005,
        "epochs": 25.0,
        "log_every": 1000,
        "checkpoint_every": 10_000,
        "eval_every": 0,
    },
    # Amiranashvili, Dorka, Burgard, Koltun and Brox (2020), as their code has it.
    "amiranashvili": _MEMORYLESS
    | {
        "encoder": "deep_impala",
        "action_set": "amiranashvili",
        "sampler": "clips",
        "task_mix": "by_steps",
        "only_won": True,
        "max_reward": 256.0,
        "treechop_inventory": True,
        "batch_size": 32,
        "learning_rate": 6.25e-5,
        "adam_epsilon": 1.5e-4,
        "l2": 5e-6,  # its gradient is that of Adam's weight decay of 1e-5
        "noise": False,
        "contrast": False,
        "brightness": False,
        "update_steps": 3_000_000,
        "log_every": 1000,
        "checkpoint_every": 10_000,
        "eval_every": 0,
    },
}
# Values need one head, and the step after each.
_TD = {"sampler": "clips", "action_set": "joint", "num_heads": 32}
TD_SETTINGS: dict[str, dict[str, Any]] = {"small": _TD, "paper": _TD}
ONLINE_SETTINGS: dict[str, Any] = {
    "learning_rate": 1e-4,
    "gamma": 0.997,
    "reward_power": 0.5,
    "rare_share": 0.0,
    "eval_every": 125,
    "eval_episodes": 16,
}


@dataclass(frozen=True)
class MinecraftConfig(Settings):
    """Which recorded ticks are learned from, and in what form."""

    action_set: Literal["joint", "amiranashvili"] | None = None
    """The actions as one head of 130, in place of ten heads; `amiranashvili` has that paper's pace too."""
    drop_no_ops: bool = True
    """Leave out the ticks at which the agent would do nothing."""
    undersample: Fraction = 0.0
    """The chance of leaving out a tick that has no craft, smelt, place or equip."""
    only_won: bool = False
    """Leave out the games that did not reach their task's goal in its time. The sandbox's is an iron pickaxe."""
    max_reward: Positive | None = None
    """Keep only the ticks whose next reward is at most this. 256 stops at the iron pickaxe."""
    treechop_inventory: bool = False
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
        super().__post_init__()
        require(
            self.augmentation == "weak" or self.noise or self.contrast or self.brightness,
            "Strong augmentation has no effect with noise, contrast and brightness all off. Turn one on.",
        )


@dataclass(frozen=True)
class RareActionConfig(Settings):
    """Favouring the few steps that decide a game, and what play makes of that."""

    rare_share: Fraction = 0.0
    """An action that is taken at under this share of the recorded steps is rare, and is favoured. 0 favours none."""
    rare_power: Fraction = 0.5
    """A rare action's step counts (rare_share / its share) to this power times."""
    lead_up: Annotated[int, Field(ge=0, le=10_000)] = 8
    """So many steps before a rare one share as much extra weight again."""
    change_weight: Annotated[float, Field(ge=1, le=10_000)] = 1.0
    """With rare_share, a step at which the action changes counts at least so many times."""
    smote: Fraction = 0.0
    """The chance of moving a rare step's encoding part of the way to that of a near one with the same action."""
    prior_correction: Annotated[float, Field(ge=0, le=100)] = adjustable(1.0)
    """In play, take this much of the rise in each action's share back off its logit."""
    random_moves: Fraction = adjustable(0.0)
    """In sampled play, the chance that a head's choice is a random move, and never a command."""
    react: bool = adjustable(False)
    """In play, take the likeliest action as soon as the inventory changes, even between choices."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.rare_share > 0 or not self.smote, "smote needs to know what is rare. Add --rare-share.")


@dataclass(frozen=True)
class MinecraftPlay:
    """Where Minecraft is played, and with what help."""

    env: Literal["sandbox", "minerl"] = "sandbox"
    """Play Undercroft's sandbox, or the real game through MineRL 0.4.4."""
    minerl_python: str | None = None
    """The Python interpreter in which MineRL is installed."""
    assist: bool = False
    """Let a script do the crafting, placing of stations and equipping."""

    def __post_init__(self) -> None:
        require(
            (self.env == "minerl") == (self.minerl_python is not None),
            "--env minerl and --minerl-python PATH go together: MineRL runs in an interpreter of its own.",
        )
