"""What an algorithm is: its settings, its heads, its loss, and how it plays. The loop does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from undercroft.nn.network import Outputs
from undercroft.system.settings import NoSettings

Losses = dict[str, Tensor]
"""`loss`, which is minimised, and anything else to log. Each is `[batch, time]`; the loop takes the means."""


@dataclass(frozen=True)
class Batch:
    """One batch as a loss sees it. Every tensor is `[batch, time, ...]`."""

    outputs: Outputs
    actions: Tensor


class Algorithm(ABC):
    Config: ClassVar[type[Any]] = NoSettings
    """A frozen dataclass. Its fields become flags of `train`, and their docstrings the help."""

    def __init__(self, config: Any, action_sizes: Sequence[int]) -> None:
        self.config = config
        self.action_sizes = tuple(action_sizes)
        self.num_actions = sum(action_sizes)

    @abstractmethod
    def heads(self, width: int) -> Mapping[str, nn.Module]:
        """The modules that read the core's `width` features. Their names are the keys of `Outputs`."""

    @abstractmethod
    def loss(self, batch: Batch) -> Losses: ...

    @abstractmethod
    def play(self, outputs: Outputs) -> Tensor:
        """Logits over actions. Sampled play draws from their softmax; greedy play takes the largest."""
