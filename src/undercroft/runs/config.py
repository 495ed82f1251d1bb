"""The settings that every training run has, in groups by who reads them. Presets and algorithms add to them."""

import math
from dataclasses import dataclass
from typing import Literal

from undercroft.data.dataset import Mode
from undercroft.errors import UndercroftError, require
from undercroft.system.settings import adjustable, check_limits, check_ranges

_CORES = ("lstm", "lru", "none")


@dataclass(frozen=True)
class ModelConfig:
    """The network's shape. It is saved with the weights."""

    encoder: str = ""
    """The name of one of the game's encoders, or a .py file with your own."""
    trunk_dim: int = 0
    """If not 0, a layer this wide comes before the core, and the heads read it as well as the core."""
    core: str = "lstm"
    """The agent's memory: lstm, lru (a Linear Recurrent Unit), none, or a .py file with your own."""
    rnn_hidden_dim: int = 512
    """The core's width."""
    rnn_layers: int = 1
    """The core's depth."""
    rnn_dropout: float = 0.0
    """Dropout between the core's layers."""
    use_prev_action: bool = True
    """Give the network its previous action."""

    def _check(self) -> None:
        if not self.core.endswith(".py") and self.core not in _CORES:
            raise UndercroftError(
                f"core must be one of {', '.join(_CORES)}, or a .py file, not {self.core!r}."
            )
        check_ranges(
            self, positive="rnn_hidden_dim rnn_layers", non_negative="trunk_dim", fractions="rnn_dropout"
        )
        check_limits(self, trunk_dim=16_384, rnn_hidden_dim=16_384, rnn_layers=64)
        require(
            self.rnn_layers * self.rnn_hidden_dim**2 <= 2**28,
            "The core is too large: over 2 billion weights.",
        )


@dataclass(frozen=True)
class DataConfig:
    """What the batches are."""

    sampler: Literal["sequential", "clips", "replay", "uniform"] = "sequential"
    """Rows that walk through games; or single steps, from random clips, a replay buffer, or all the unpacked data."""
    buffer_size: int = 500_000
    """The steps that the replay buffer holds."""
    buffer_readers: int = 8
    """How many games of each task are being read into it at a time."""
    batch_size: int = 64
    """Rows in a batch."""
    seq_len: int = 16
    """Steps in a row of a batch. Memory is carried on from batch to batch."""
    start: Literal["beginning", "random"] = "beginning"
    """Where in a game each row starts."""
    jump_chance: float = 0.0
    """The chance, for each row and batch, of moving to a new random start."""
    start_within: int | None = None
    """Draw random starts from only this many opening steps of each game."""
    holdout: float = 0.0
    """The share of games kept out of training, to measure loss and accuracy on."""
    data_mode: Mode = adjustable("compressed")
    """How the dataset is held."""

    @property
    def batch_steps(self) -> int:
        return self.batch_size * self.seq_len

    def _check(self) -> None:
        check_ranges(
            self,
            positive="batch_size seq_len start_within buffer_size buffer_readers",
            fractions="jump_chance holdout",
        )
        require(self.holdout < 1, "holdout must be less than 1.")
        require(
            self.sampler != "uniform" or self.data_mode != "compressed",
            "The sampler uniform reads steps in any order. Add --data-mode memmap, or in_memory.",
        )


@dataclass(frozen=True)
class BudgetConfig:
    """When training stops."""

    update_steps: int | None = None
    """Stop after this many updates."""
    max_minutes: float | None = None
    """Stop after this much training time. Import, checkpoints and evaluation do not count."""
    epochs: float = 1.0
    """With neither limit above, stop after as many steps as this many passes over the data."""

    def _check(self) -> None:
        check_ranges(self, positive="update_steps max_minutes epochs")


@dataclass(frozen=True)
class OptimizerConfig:
    """How the weights move."""

    learning_rate: float = 3e-4
    """AdamW's peak learning rate."""
    schedule: Literal["constant", "linear"] = "constant"
    """`linear` takes the learning rate to zero over the run's steps or minutes."""
    warmup_steps: int = 0
    """Updates over which the learning rate first rises from zero."""
    weight_decay: float = 0.0
    """AdamW's weight decay. Biases and normalisation gains have none."""
    l2: float = 0.0
    """Add this times the sum of the squared weights to the loss. Biases and gains are left out."""
    adam_epsilon: float = 1e-8
    """Added to the root of AdamW's second moment."""
    clip_grad_norm: float | None = None
    """Scale gradients down to this norm."""
    train_seed: int = 42
    """Seeds the weights and the order of the data."""

    def _check(self) -> None:
        check_ranges(
            self,
            positive="learning_rate clip_grad_norm adam_epsilon",
            non_negative="warmup_steps weight_decay l2 train_seed",
        )


@dataclass(frozen=True)
class PlayConfig:
    """How the agent plays, and the games that it plays during training."""

    greedy: bool = adjustable(False)
    """Play the likeliest action instead of sampling. `eval` follows this unless told otherwise."""
    sample_temperature: float = adjustable(1.0)
    """Divides the logits when sampling."""
    eval_every: int = adjustable(10_000)
    """Updates between evaluations; there is also one at the end. 0 turns them off."""
    eval_episodes: int = adjustable(50)
    """Games in each of those evaluations, rounded up to be the same for each task. 0 turns them off."""
    eval_max_steps: int | None = adjustable(None)
    """Truncate those games after this many steps. The results are named for the limit, and choose no checkpoint."""
    eval_seed: int = adjustable(50)
    """Chooses those games. They never coincide with the games of `eval`."""
    eval_processes: int | None = adjustable(None)
    """Worker processes for them, at most one a core; by default, up to 8, or 2 for a network that plays on a GPU."""

    def way_of_playing(self, greedy: bool | None, temperature: float | None) -> tuple[bool, float]:
        """Whether to play greedily and at what temperature, given what the user asked for, if anything."""
        require(
            not (greedy and temperature is not None), "Greedy play has no temperature. Choose one of them."
        )
        if temperature is None:
            return self.greedy if greedy is None else greedy, self.sample_temperature
        require(0 < temperature < math.inf, "The temperature must be more than 0. For the argmax, be greedy.")
        return False, temperature

    def _check(self) -> None:
        check_ranges(
            self,
            positive="sample_temperature eval_max_steps eval_processes",
            non_negative="eval_every eval_episodes eval_seed",
        )


@dataclass(frozen=True)
class DeviceConfig:
    """Where, and how, the network runs."""

    device: str = adjustable("auto")
    """auto, cpu, cuda or cuda:N."""
    accelerate: tuple[Literal["fused", "overlap", "compile", "graphs"], ...] = adjustable(())
    """For a GPU: a fused optimiser; pinned, overlapped transfers; torch.compile; that with CUDA graphs."""
    precision: Literal["float32", "bf16"] = "float32"
    """bf16 runs the network under autocast. The weights, the losses and play stay in float32."""


@dataclass(frozen=True)
class LoggingConfig:
    """What is written, and how often."""

    log_every: int = adjustable(100)
    """Updates between lines of metrics.jsonl."""
    checkpoint_every: int = adjustable(1000)
    """Updates between checkpoints. Held-out games are measured at each."""
    keep_checkpoints: int = adjustable(3)
    """Keep only this many of the newest checkpoints, and the best. 0 keeps all."""
    log: tuple[Literal["wandb", "tensorboard"], ...] = adjustable(())
    """Mirror the config, metrics and raw scores there."""
    project: str = adjustable("undercroft")
    """W&B's project."""
    group: str | None = adjustable(None)
    """W&B's group, to which -v and the version are added."""
    version: int = adjustable(0)
    """The version of that group."""
    name: str | None = adjustable(None)
    """W&B's name for the run; by default, its folder's."""

    def _check(self) -> None:
        check_ranges(self, positive="log_every checkpoint_every", non_negative="keep_checkpoints")


@dataclass(frozen=True)
class TrainConfig(
    LoggingConfig, DeviceConfig, PlayConfig, OptimizerConfig, BudgetConfig, DataConfig, ModelConfig
):
    """All of them, flat, as flags and config files have them."""

    def __post_init__(self) -> None:
        if self.core.strip().lower() in _CORES:
            object.__setattr__(self, "core", self.core.strip().lower())
        for group in (ModelConfig, DataConfig, BudgetConfig, OptimizerConfig, PlayConfig, LoggingConfig):
            group._check(self)
        require(
            self.sampler == "sequential"
            or (self.core, self.seq_len, self.use_prev_action) == ("none", 1, False),
            f"The sampler {self.sampler} draws single steps, so it needs core none, seq_len 1 and no "
            "use_prev_action. For an agent with memory, use the sampler sequential.",
        )
