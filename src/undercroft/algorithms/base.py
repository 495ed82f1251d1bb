"""What an algorithm is: its settings, its heads, its loss, and how it plays. The loop does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Protocol

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from undercroft.config.fields import Fraction, NonNegative, Positive, Settings
from undercroft.data.schema import Derive
from undercroft.data.trajectory import Trajectory
from undercroft.errors import require
from undercroft.nn.network import Outputs

Losses = dict[str, Tensor]
"""`loss`, which is minimised, and anything else to log. Each is `[batch, time]`; the loop takes the means."""


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a loss asks the learner for, beyond the network's outputs and the recorded actions."""

    fields: Sequence[str] = ()
    """For `batch.fields`: any stored field, or `returns_to_go`, `steps_taken`, `steps_to_go` or `dataset`."""
    derived: Mapping[str, Derive] = field(default_factory=dict)
    """More for `batch.fields`: each a function from a game's fields and its metadata to an array `[steps, ...]`."""
    metadata: Sequence[str] = ()
    """For `batch.metadata`: keys that hold numbers."""
    next_step: bool = False
    """Gives `next_outputs`, and `next_target_outputs`."""
    target_rate: float | None = None
    """Gives `target_outputs`, of a network that moves this far toward the trained one after each update."""
    starting_network: bool = False
    """Gives `starting_outputs`, of a frozen copy of the network as the run began."""
    best_share: float = 1.0
    """Only this share of each task's games is learned from: those with the highest returns."""

    def __post_init__(self) -> None:
        for name in ("fields", "metadata"):
            require(
                not isinstance(getattr(self, name), str), f"Needs' {name} is a list of names, not one name."
            )
        require(0 < self.best_share <= 1, f"best_share must be above 0 and at most 1, not {self.best_share}.")
        require(
            0 <= (self.target_rate or 0) <= 1, f"target_rate must be from 0 to 1, not {self.target_rate}."
        )

    @property
    def copies(self) -> list[str]:
        return ["target"] * (self.target_rate is not None) + ["starting"] * self.starting_network


@dataclass(frozen=True)
class Batch:
    """One batch as a loss sees it. Every tensor is `[batch, time, ...]`."""

    outputs: Outputs
    actions: Tensor
    heads: nn.ModuleDict
    action_shares: Callable[[], Tensor] | None = field(default=None, kw_only=True)
    """Gives, on the CPU, the share of the training steps at which each option of each head was taken."""
    is_fresh: Tensor = field(default_factory=lambda: torch.tensor(False), kw_only=True)
    """Whether a step is of the agent's own play, and not of the data."""
    # Each of these is empty unless the algorithm's `Needs` ask for it. Only `outputs` carries a gradient.
    fields: dict[str, Tensor] = field(default_factory=dict, kw_only=True)
    metadata: dict[str, Tensor] = field(default_factory=dict, kw_only=True)
    """That of each step's game, or NaN where the game has none."""
    next_outputs: Outputs = field(default_factory=dict, kw_only=True)
    target_outputs: Outputs = field(default_factory=dict, kw_only=True)
    next_target_outputs: Outputs = field(default_factory=dict, kw_only=True)
    target_heads: nn.ModuleDict = field(default_factory=nn.ModuleDict, kw_only=True)
    starting_outputs: Outputs = field(default_factory=dict, kw_only=True)


@dataclass(frozen=True)
class TDBatch(Batch):
    """The batch of an algorithm whose config is a `TDConfig`."""

    next_outputs: Outputs
    target_outputs: Outputs
    next_target_outputs: Outputs
    target_heads: nn.ModuleDict
    rewards: Tensor
    """Normalised and clipped. With `n_step`, their discounted sum up to the step that `next_outputs` are of."""
    discounts: Tensor
    """gamma to the power of the steps up to that one, or 0 if the game is over by then."""
    has_target: Tensor
    """0 at the last step of a game that was truncated, since what came next is not known; else 1."""

    def td_error(self, values: Tensor, next_values: Tensor) -> Tensor:
        """`values - (r + gamma * next_values)`, minding the ends of games. No gradient reaches the target."""
        return (values - self.rewards - self.discounts * next_values.detach()) * self.has_target


@dataclass(frozen=True)
class TDConfig(Settings):
    """Derive a config from this to get rewards, the next step and a target network."""

    gamma: Fraction = 0.999
    """The discount."""
    tau: Fraction = 0.005
    """How far the target network moves toward the trained one after each update."""
    normalize_rewards: bool = True
    """Divide rewards by the running root mean square of their discounted sums."""
    clip_range: Positive = 10.0
    """Then clip them to plus or minus this."""
    n_step: Annotated[int, Field(gt=0, le=1024)] = 1
    """A target sums the rewards of this many steps, or up to the game's end, before it bootstraps."""


@dataclass(frozen=True)
class OnPolicyConfig(Settings):
    """Derive a config from this to learn from whole rollouts of the agent's own play. A game may tune these."""

    gamma: Fraction = 0.99
    """The discount for each tick of the game's clock, which in NetHack is a turn. With no clock, for each step."""
    gae_lambda: Fraction = 0.95
    """How far an advantage looks ahead, before it trusts the critic."""
    minibatches: Annotated[int, Field(gt=0, le=65_536)] = 4
    """A rollout is learned from in this many parts."""
    update_epochs: Annotated[int, Field(gt=0, le=1000)] = 1
    """How many times a rollout is learned from."""
    certainty: Fraction = 1.0
    """Steps whose action had a probability above this are subsampled 1 in 8 and reweighted, which saves time,
    if the network is feed-forward. They do not shorten an advantage's view."""
    critic_learning_rate: Annotated[float, Field(gt=0, le=1)] = 1e-3
    """The critic's learning rate, which is constant."""
    critic_warmup: Fraction = 0.05
    """With --init, only the critic learns for this share of the run."""
    reward_power: Fraction = 1.0
    """Reward shaping: the size of each reward is raised to this power."""
    death_penalty: NonNegative = 0.0
    """Reward shaping: the cost of a step that loses the game, as by dying or by stalling."""
    idle_penalty: NonNegative = 0.0
    """Reward shaping: the cost of a step in which the game's clock stands still. The nth in a row costs n times it."""
    rashness_penalty: NonNegative = 0.0
    """Reward shaping: the cost of each unit by which a step raises the game's measure of rashness."""


@dataclass(frozen=True)
class OnPolicyBatch(Batch):
    """The batch of an algorithm whose config is an `OnPolicyConfig`. `is_fresh` is false in the rows of `--data`.

    The loop adds the loss's mean over the fresh steps to its mean over the recorded ones.
    """

    log_probabilities: Tensor
    """Of the whole action taken, by the network as it is now. It carries a gradient."""
    played_log_probabilities: Tensor
    """The same, by the network that played."""
    advantages: Tensor
    """Generalised advantage estimates, divided by their recent root mean square."""
    progress: float
    """The share of the run that is over."""


class RolloutLearner(Protocol):
    """What an on-policy update is given to work with. It holds the network, the optimiser and the device."""

    device: torch.device
    is_recurrent: bool
    starts_trained: bool
    """Whether the run began from another policy's weights."""
    progress: float
    """The share of the run that was over as this update began."""
    is_last_update: bool

    def learn(self, minibatch: Trajectory[np.ndarray]) -> dict[str, Tensor]:
        """One gradient step on the algorithm's loss. A recurrent network goes on from the minibatch before."""

    def carry_state(self, minibatch: Trajectory[np.ndarray]) -> None:
        """Take the recurrent state through these steps, and learn nothing."""

    def rewind_state(self) -> None:
        """Put the recurrent state back to where this rollout began."""


def _td_config(config: Any) -> TDConfig | None:
    return config if isinstance(config, TDConfig) else None


class Algorithm(ABC):
    Config: ClassVar[type[Any]] = Settings
    """A frozen dataclass. Its fields become flags of `train`, and their docstrings the help."""
    Update: ClassVar[type[Any] | None] = None
    """For an on-policy algorithm: what turns a rollout into gradient steps. By default, `PPOUpdate`."""
    _td_of_old_run: TDConfig | None = None

    def __init__(self, config: Any, action_sizes: Sequence[int]) -> None:
        require(
            len(action_sizes) == 1 or not _td_config(config),
            f"{type(self).__name__} needs one action head, and this game has {len(action_sizes)}. "
            "Use bc, or an action_set with one head.",
        )
        self.config = config
        self.action_sizes = tuple(action_sizes)
        self.num_actions = sum(action_sizes)

    @property
    def needs(self) -> Needs:
        """To add to a `TDConfig`'s, return `dataclasses.replace(super().needs, ...)`."""
        return Needs(next_step=True, target_rate=self.td_config.tau) if self.td_config else Needs()

    @property
    def td_config(self) -> TDConfig | None:
        return self._td_of_old_run or _td_config(self.config)

    @property
    def lookahead(self) -> int:
        """How many steps a batch has beyond those that are learned from."""
        return self.td_config.n_step if self.td_config else int(self.needs.next_step)

    def play_inputs(self, scores: np.ndarray) -> Mapping[str, np.ndarray]:
        """In play, the encoder's `extra_inputs` that no game can show, from each game's score so far: `[games]`."""
        return {}

    @abstractmethod
    def heads(self, width: int) -> Mapping[str, nn.Module]:
        """The modules that read the core's `width` features. Their names are the keys of `Outputs`."""

    @abstractmethod
    def loss(self, batch: Any) -> Losses:
        """`batch` is a `Batch`: for a `TDConfig` a `TDBatch`, and for an `OnPolicyConfig` an `OnPolicyBatch`."""

    @abstractmethod
    def play(self, outputs: Outputs) -> Tensor:
        """Logits over actions. Sampled play draws from their softmax; greedy play takes the largest."""
