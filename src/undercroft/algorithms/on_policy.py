"""What an algorithm that learns from the games that it has just played declares, and is given."""

from dataclasses import dataclass

from torch import Tensor

from undercroft.algorithms.base import Batch
from undercroft.system.settings import check_limits, check_ranges


@dataclass(frozen=True)
class OnPolicyConfig:
    """Derive a config from this to get fresh games, a critic and advantages."""

    gamma: float = 0.99
    """The discount for each tick of the game's clock, which in NetHack is a turn. With no clock, for each step."""
    gae_lambda: float = 0.95
    """How far an advantage looks ahead, before it trusts the critic."""
    minibatches: int = 4
    """A batch is learned from in this many parts."""
    passes: int = 1
    """How many times a batch is learned from."""
    certainty: float = 1.0
    """For a network with no memory: of the steps whose action was likelier than this, learn from only one in eight,
    at eight times the weight."""
    critic_learning_rate: float = 1e-3
    """It is constant."""
    critic_warmup: float = 0.05
    """With --init, only the critic learns for this share of the run."""
    reward_power: float = 1.0
    """Shaping: the size of each reward is raised to this power."""
    death_penalty: float = 0.0
    """Shaping: this is then taken off the reward of a step that loses the game, as by dying or by stalling."""
    idle_penalty: float = 0.0
    """Shaping: and this, off that of a step in which the game's clock stands still."""
    rashness_penalty: float = 0.0
    """Shaping: and this, for each unit by which a step raises the game's measure of rashness."""

    def __post_init__(self) -> None:
        check_ranges(
            self,
            positive="minibatches passes critic_learning_rate",
            non_negative="death_penalty idle_penalty rashness_penalty",
            fractions="gamma gae_lambda certainty critic_warmup reward_power",
        )
        check_limits(self, minibatches=65_536, passes=1000)
        check_limits(
            self, critic_learning_rate=1, death_penalty=1e30, idle_penalty=1e30, rashness_penalty=1e30
        )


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
