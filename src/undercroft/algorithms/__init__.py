"""The algorithms, one to a file, and what a file of your own needs."""

from undercroft.algorithms.base import (
    Algorithm,
    Batch,
    Losses,
    Needs,
    OnPolicyBatch,
    OnPolicyConfig,
    RolloutLearner,
    TDBatch,
    TDConfig,
)
from undercroft.config.fields import (
    Fraction,
    NonNegative,
    Positive,
    PositiveInt,
    Settings,
    adjustable,
    check_limits,
    check_ranges,
)
from undercroft.data.trajectory import Trajectory
from undercroft.nn.cores import Core, LRUCore, LSTMCore
from undercroft.nn.encoder import Encoder, Reader
from undercroft.nn.network import Outputs, by_head, pick
from undercroft.nn.optimizer import Optimizer

__all__ = [
    "Algorithm",
    "Batch",
    "Core",
    "Encoder",
    "Fraction",
    "LRUCore",
    "LSTMCore",
    "Losses",
    "Needs",
    "NonNegative",
    "OnPolicyBatch",
    "OnPolicyConfig",
    "Optimizer",
    "Outputs",
    "Positive",
    "PositiveInt",
    "Reader",
    "RolloutLearner",
    "Settings",
    "TDBatch",
    "TDConfig",
    "Trajectory",
    "adjustable",
    "by_head",
    "check_limits",
    "check_ranges",
    "pick",
]
