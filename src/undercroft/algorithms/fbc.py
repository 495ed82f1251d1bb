"""Filtered cloning (%BC in Chen et al., 2021): behavioural cloning of only the games with the highest returns.

It learns no values, so it is the baseline that value learning has to beat on data of mixed quality.
"""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from undercroft.algorithms import Needs
from undercroft.algorithms.bc import BC, BCConfig


@dataclass(frozen=True)
class FBCConfig(BCConfig):
    best_share: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The share of each task's games that is cloned."""


class FBC(BC):
    Config = FBCConfig

    @property
    def needs(self) -> Needs:
        return Needs(best_share=self.config.best_share)
