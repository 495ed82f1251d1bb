"""The unit that every reader produces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

EVALUATION_SEEDS = "evaluation"
VALIDATION_SEEDS = "validation"
"""What a protocol has under `seeds` for the games of `eval`, and for those that are played during training."""


class TrainingData(NamedTuple):
    """Each of these is empty if it is not known."""

    steps: int = 0
    fingerprint: str = ""
    identity: str = ""
    """The same for the same episodes, in any order or container."""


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
    """With the set of seeds: `seeds`, any `eval_seed`, and `seen` if the player learned from these worlds."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Whatever about the training bears on the result, besides the seed."""
    data: TrainingData | None = None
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
    step_limit: int | None = None
    """The limit at which its games were stopped, if that is below the game's own."""
    experiment: str | None = None
    """A name for its settings, which is all that an exported network says of them."""
    earlier_data: tuple[str, ...] = ()
    """The data of each stage of training that it started from, oldest first."""
    earlier_updates: int = 0
    """Those that `step` does not count: of the earlier stages or, for an exported network, of all."""
    method: str = ""
    """Its name without the protocol, once it has been pooled."""

    @property
    def tasks(self) -> set[str]:
        return {game["task"] for game in self.games}

    @property
    def updates(self) -> int | None:
        """Of its whole lineage."""
        return (self.earlier_updates or None) if self.step is None else self.earlier_updates + self.step
