"""What a game, or a researcher, supplies to turn observations into vectors."""

from collections.abc import Collection, Sequence

import numpy as np
from torch import Tensor, nn


class Encoder(nn.Module):
    """Encodes each observation by itself. Memory and the previous action are added after it."""

    width: int
    """The size of the vector that `forward` gives for an observation."""

    def prepare(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Turn `[steps, ...]` observations into the arrays that `forward` takes.

        In training this runs in the background, so it is the place for work that needs no weights.
        """
        return observations

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        """`[steps, width]`, from what `prepare` returned."""
        raise NotImplementedError

    def initialize(self) -> None:
        """Fill in anything that is saved with the weights. Called for a new run, never for a loaded one."""

    def initialize_heads(self, heads: nn.ModuleDict, action_sizes: Sequence[int]) -> None:
        """Called after `initialize`, for a design that also says how the heads should start."""

    def unpenalized(self) -> Collection[nn.Parameter]:
        """Weights that the setting `l2` leaves out."""
        return ()
