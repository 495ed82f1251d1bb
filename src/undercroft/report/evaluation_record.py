"""The unit that every reader produces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class EvaluationRecord:
    """The games that one player, at one point of its training, played under one protocol."""

    source: Path
    algorithm: str
    seed: str
    """The training seed."""
    step: int | None
    games: list[dict[str, Any]]
    """`task` and the raw `score`; where known, the rest of its record, and the `store` and `tape` that keep it.
    A teacher's has its `number` in the source."""
    protocol: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    """Whatever about the training bears on the result, besides the seed."""
    data: tuple[int, str] | None = None
    """The training data's number of steps, and its fingerprint."""
    final: bool = True
    """Whether it is the player's result."""
    on_curve: bool = False
    """Whether it is a point of a learning curve."""
    is_baseline: bool = field(default=False, kw_only=True)
    trained: bool = True
    action_counts: Sequence[int] = ()
    """In its training data or, for a teacher, in its own games."""
    losses: Mapping[str, Sequence[tuple[int, float]]] = field(default_factory=dict)
    """The `training` and `held-out` losses that its run logged, each with its update."""
    weights: str | None = None
    started_from: str | None = None
    """The digests of the weights that played, and of those that its run began with."""
    began_as_start: bool = False
    """Whether its run's update 0 plays as that starting policy does."""
    env_steps: int = 0
    """How many steps its run has played to learn from."""
    online_scores: Sequence[tuple[int, float]] = ()
    evaluated_scores: Sequence[tuple[int, float]] = ()
    """The mean scores of those games, and of the run's evaluations, each with the game steps before it."""
