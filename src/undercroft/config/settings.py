"""The settings that every run has, in the groups that `train --help` shows. An algorithm and a game add their own."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from undercroft.config.fields import (
    Fraction,
    NonNegative,
    NonNegativeInt,
    Positive,
    PositiveInt,
    Settings,
    adjustable,
)
from undercroft.errors import require

CORES = ("lstm", "lru", "none")
USUAL_ENV_STEPS = 4_000_000
ON_POLICY_SHARE = 0.75

_MOST_WIDTH = 16_384
_MOST_CORE_SQUARES = 2**28
_MOST_BATCH_STEPS = 2**24
_MOST_TAPED_STEPS = 5_000_000


@dataclass(frozen=True)
class BudgetConfig(Settings):
    """When training stops. The first limit that is reached ends the run."""

    update_steps: PositiveInt | None = None
    """Stop after this many updates."""
    max_minutes: Positive | None = None
    """Stop after this much training time. Import, checkpoints and evaluation do not count."""
    epochs: Annotated[float, Field(gt=0, le=1e15)] | None = 1.0
    """With no other limit, stop after this many epochs over the data."""


@dataclass(frozen=True)
class OptimizerConfig(Settings):
    """AdamW and its batches."""

    train_seed: Annotated[int, Field(ge=0, lt=2**64)] = 42
    """Seeds the weights and the order of the data."""
    learning_rate: Positive = 3e-4
    """The peak learning rate."""
    batch_size: PositiveInt = 64
    """Rows in a batch."""
    seq_len: PositiveInt = 16
    """Steps in a row of a batch. The recurrent state is carried on from batch to batch."""
    schedule: Literal["constant", "linear"] = "constant"
    """`linear` takes the learning rate to zero over the run."""
    warmup_steps: NonNegativeInt = 0
    """Updates over which the learning rate first rises from zero."""
    weight_decay: NonNegative = 0.0
    """AdamW's weight decay. Biases and normalisation gains have none."""
    l2: NonNegative = 0.0
    """Add this times the sum of the squared weights to the loss."""
    adam_epsilon: Positive = 1e-8
    """Added to the root of AdamW's second moment."""
    clip_grad_norm: Positive | None = None
    """Scale gradients down to this norm."""


@dataclass(frozen=True)
class ModelConfig(Settings):
    """The network's shape. It is saved with the weights."""

    encoder: str = ""
    """The name of one of the game's encoders, or a .py file with your own."""
    core: str = "lstm"
    """The agent's memory: lstm, lru (a Linear Recurrent Unit), none, or a .py file with your own."""
    trunk_dim: Annotated[int, Field(ge=0, le=_MOST_WIDTH)] = 0
    """If not 0, a layer this wide comes before the core, and the heads read it as well as the core."""
    use_prev_action: bool = True
    """Give the network its previous action."""
    rnn_hidden_dim: Annotated[int, Field(gt=0, le=_MOST_WIDTH)] = 512
    """The core's width."""
    rnn_layers: Annotated[int, Field(gt=0, le=64)] = 1
    """The core's depth."""
    rnn_dropout: Fraction = 0.0
    """Dropout between the core's layers."""


@dataclass(frozen=True)
class DataConfig(Settings):
    """How batches are drawn from recorded games."""

    data_weights: tuple[Positive, ...] = ()
    """With several --data, each one's share of a batch's rows. By default, each step is as likely as any other."""
    max_episodes: PositiveInt | None = None
    """Use only this many games of each dataset. A smaller number gives some of the same games."""
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of games kept out of training, to measure loss and accuracy on."""
    sampler: Literal["sequential", "clips", "replay", "uniform"] = "sequential"
    """Rows that walk through games; or single steps, from random clips, a replay buffer, or all the data."""
    data_mode: Literal["compressed", "in_memory", "memmap"] = adjustable("compressed")
    """Decode the data as it is read, or unpack it once into memory or onto disk."""
    start: Literal["beginning", "random"] = "beginning"
    """Where in a game a sequential row starts."""
    jump_chance: Fraction = 0.0
    """The chance, for each sequential row and batch, of moving to a new random start."""
    start_within: PositiveInt | None = None
    """Draw random starts from only this many opening steps of each game."""
    clone_before_start: bool = False
    """In games recorded with --start-from, also clone the actions before the start. Otherwise they are only context,
    except to an algorithm that learns by TD."""
    task_mix: Literal["equal", "by_steps"] = "equal"
    """Whether a sampler of single steps gives each task an equal share, or the share of its steps."""
    open_clips: Annotated[int, Field(gt=0, le=2**20)] = 192
    """How many clips, of up to 256 steps each, the sampler `clips` draws a batch from."""
    buffer_size: Annotated[int, Field(gt=0, le=10**9)] = 500_000
    """The steps that a replay buffer holds, of the sampler `replay` or of the agent's own play."""
    buffer_readers: Annotated[int, Field(gt=0, le=2**16)] = 8
    """How many games of each task the sampler `replay` reads at a time."""


@dataclass(frozen=True)
class EvaluationConfig(Settings):
    """How the agent plays, and its evaluations during training."""

    greedy: bool = adjustable(False)
    """Play the likeliest action instead of sampling. `eval` follows this unless told otherwise."""
    sample_temperature: Positive = adjustable(1.0)
    """Divides the logits when sampling."""
    eval_every: NonNegativeInt = adjustable(10_000)
    """Updates between evaluations; there is also one at the end. 0 turns them off."""
    eval_episodes: NonNegativeInt = adjustable(50)
    """Games in each evaluation, rounded up to be the same for each task. 0 turns them off."""
    eval_max_steps: PositiveInt | None = adjustable(None)
    """Truncate those games after this many steps. The results are named for the limit, and choose no checkpoint."""
    eval_seed: NonNegativeInt = adjustable(50)
    """Chooses those games. They are never the games of `eval`."""
    eval_processes: PositiveInt | None = adjustable(None)
    """Worker processes for them; by default, one for each core, up to 8."""

    @property
    def evaluates(self) -> bool:
        return bool(self.eval_every and self.eval_episodes)

    def way_of_playing(self, greedy: bool | None, temperature: float | None) -> tuple[bool, float]:
        """Whether to play greedily and at what temperature, given what the user asked for, if anything."""
        require(
            not (greedy and temperature is not None), "Greedy play has no temperature. Choose one of them."
        )
        if temperature is None:
            return self.greedy if greedy is None else greedy, self.sample_temperature
        require(0 < temperature < math.inf, "The temperature must be more than 0. For the argmax, be greedy.")
        return False, temperature


@dataclass(frozen=True)
class LoggingConfig(Settings):
    """What is written, and how often."""

    log_every: PositiveInt = adjustable(100)
    """Updates between lines of metrics.jsonl."""
    checkpoint_every: PositiveInt = adjustable(1000)
    """Updates between checkpoints. Held-out games are measured at each."""
    keep_checkpoints: NonNegativeInt = adjustable(3)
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


@dataclass(frozen=True)
class DeviceConfig(Settings):
    """Where, and how, the network runs."""

    device: str = adjustable("auto")
    """auto, cpu, cuda or cuda:N."""
    accelerate: tuple[Literal["fused", "overlap", "compile", "graphs"], ...] = adjustable(())
    """For a GPU: a fused optimiser; pinned, overlapped transfers; torch.compile; that with CUDA graphs."""
    precision: Literal["float32", "bf16"] = "float32"
    """bf16 runs the network under autocast. The weights, the losses and play stay in float32."""


@dataclass(frozen=True)
class TrainConfig(
    DeviceConfig, LoggingConfig, EvaluationConfig, DataConfig, ModelConfig, OptimizerConfig, BudgetConfig
):
    """All of those groups, flat, as flags and config files have them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.core.strip().lower() in CORES:
            object.__setattr__(self, "core", self.core.strip().lower())
        require(
            self.core in CORES or self.core.endswith(".py"),
            f"core must be one of {', '.join(CORES)}, or a .py file, not {self.core!r}.",
        )
        require(
            self.rnn_layers * self.rnn_hidden_dim**2 <= _MOST_CORE_SQUARES,
            "The core is too large: over 2 billion weights.",
        )
        require(
            self.batch_steps <= _MOST_BATCH_STEPS,
            f"batch_size {self.batch_size:,} times seq_len {self.seq_len:,} is over the limit of "
            f"{_MOST_BATCH_STEPS:,} steps in a batch. Lower one of them.",
        )
        require(
            self.sampler != "uniform" or self.data_mode != "compressed",
            "The sampler uniform reads steps in any order. Add --data-mode memmap, or in_memory.",
        )
        require(
            self.sampler == "sequential"
            or (self.core, self.seq_len, self.use_prev_action) == ("none", 1, False),
            f"The sampler {self.sampler} draws single steps, so it needs core none, seq_len 1 and no "
            "use_prev_action. For an agent with memory, use the sampler sequential.",
        )

    @property
    def batch_steps(self) -> int:
        return self.batch_size * self.seq_len


@dataclass(frozen=True)
class OnlineConfig(Settings):
    """The games that the agent plays to learn from."""

    env_steps: PositiveInt | None = None
    """Stop after this many steps of those games. A run that has no other limit plays four million."""
    online_share: Fraction | None = None
    """The share of a batch's rows that are of the agent's own play. If unset, an offline algorithm has none, and
    ppo has all of them, or three quarters beside --data."""
    online_max_steps: Annotated[int, Field(gt=0, le=_MOST_TAPED_STEPS)] | None = None
    """Truncate each of those games this many steps after its start."""
    start_from: str | None = None
    """A tape, or a store with seeds. The agent takes over its games in turn, in place of playing new ones."""
    start_step: int = 0
    """The step at which it takes them over. A negative number counts from each game's end."""
    online_workers: PositiveInt | None = adjustable(None)
    """Worker processes that play them; by default, up to one for each core."""

    def share(self, *, on_policy: bool, has_data: bool) -> float:
        if self.online_share is not None or not on_policy:
            return self.online_share or 0
        return ON_POLICY_SHARE if has_data else 1


@dataclass(frozen=True)
class OffPolicyConfig(OnlineConfig):
    """Games that the agent plays, to learn from beside the recorded ones."""

    replay_ratio: Annotated[float, Field(ge=0.01, le=1e9)] = 2.0
    """How many times a step of those games is learned from, on average."""
    rollout_steps: PositiveInt = 128
    """How many steps each game is played for, before its player is given the newest weights."""


def check_device_name(name: str) -> None:
    require(
        bool(re.fullmatch(r"auto|cpu|cuda(:\d+)?", name)),
        f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.",
    )
