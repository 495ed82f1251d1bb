"""A result, which every reader produces, and what can be measured of it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from undercroft.errors import require, unknown
from undercroft.game import Benchmark
from undercroft.game.parts import normalized
from undercroft.game.registry import game_of_task
from undercroft.runs.documents import TRAINING_SEEDS

EVALUATION_SEEDS = "evaluation"
VALIDATION_SEEDS = "validation"
"""What a protocol has under `seeds` for the games of `eval`, and for those that are played during training."""


class TrainingData(NamedTuple):
    """Each of these is empty if it is not known."""

    steps: int = 0
    fingerprint: str = ""
    identity: str = ""
    """The same for the same episodes, in any order or container."""
    name: str = ""
    games: frozenset[str] = frozenset()
    """Those that it was given, before it held any out or chose the best."""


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
    is_baseline: bool = False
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
    """The limit at which its games were truncated, if that is below the game's own."""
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
    def is_seen(self) -> bool:
        """Whether the player learned from these worlds."""
        return bool(self.protocol.get("seen")) or self.protocol.get("seeds") == TRAINING_SEEDS

    @property
    def updates(self) -> int | None:
        """Of its whole lineage."""
        return (self.earlier_updates or None) if self.step is None else self.earlier_updates + self.step


# Metrics


Metric = Literal["normalized", "score", "depth"]
Groups = Mapping[str, Sequence[EvaluationRecord]]

TITLES = {"normalized": "Normalised score", "score": "Score", "depth": "Depth"}


def title_of(metric: Metric, groups: Groups) -> str:
    """What an axis or a table of these results is called."""
    return with_limits(TITLES[metric], (e.step_limit for evaluations in groups.values() for e in evaluations))


def tasks_of(evaluations: Iterable[EvaluationRecord]) -> set[str]:
    return {game["task"] for evaluation in evaluations for game in evaluation.games}


def reference_scores(game: Mapping[str, Any]) -> Sequence[float] | None:
    """For a game's record: the scores that normalise to 0 and to 100."""
    return game.get("reference_scores") or _installed_references(game["task"])


def normalized_score(game: Mapping[str, Any]) -> float | None:
    return normalized(game["score"], reference_scores(game))


@cache
def _installed_references(task: str) -> tuple[float, float] | None:
    return Benchmark.of(game).reference_scores(task) if (game := game_of_task(task)) else None


def share_references(evaluations: Iterable[EvaluationRecord], notes: list[str]) -> None:
    """Those that a dataset brought hold for every result of its task, unless two datasets disagree."""
    by_task = defaultdict(list)
    for evaluation in evaluations:
        for game in evaluation.games:
            by_task[game["task"]].append(game)
    for task, games in by_task.items():
        stated = {tuple(game.pop("reference_scores")) for game in games if game.get("reference_scores")}
        if len(stated) > 1:
            notes.append(
                f"The results of {task} have different reference scores, so they are not normalised."
            )
        elif stated and len(set(references := stated.pop())) == 2:
            for game in games:
                game["reference_scores"] = references


def unreferenced_tasks(evaluations: Iterable[EvaluationRecord]) -> list[str]:
    return sorted({game["task"] for one in evaluations for game in one.games if not reference_scores(game)})


def without_depth(groups: Groups) -> list[str]:
    return [
        name
        for name, evaluations in groups.items()
        if any("depth" not in g for e in evaluations for g in e.games)
    ]


def choose_metric(wanted: Metric | None, groups: Groups, notes: list[str]) -> Metric:
    if wanted is not None and wanted not in TITLES:
        raise unknown("metric", wanted, TITLES)
    tasks = tasks_of(evaluation for evaluations in groups.values() for evaluation in evaluations)
    unreferenced = unreferenced_tasks(
        evaluation for evaluations in groups.values() for evaluation in evaluations
    )
    if wanted == "normalized":
        require(
            not unreferenced,
            f"There is no reference score for {', '.join(unreferenced)}. Use --metric score.",
        )
    if wanted == "depth":
        lacking = without_depth(groups)
        require(not lacking, f"Some games of {', '.join(lacking)} have no depth. Use another --metric.")
    if wanted is None and 0 < len(unreferenced) < len(tasks):
        notes.append(f"Scores are raw, since there is no reference score for {', '.join(unreferenced)}.")
    return wanted or ("score" if unreferenced else "normalized")


def records(groups: Groups, metric: Metric, tasks: Collection[str] | None = None) -> list[dict[str, Any]]:
    found = []
    for name, evaluations in groups.items():
        for evaluation in evaluations:
            played = tasks_of([evaluation])
            network = {"network": str(evaluation.source)} if len(played) > 1 else {}
            for game in evaluation.games:
                task = game["task"]
                if tasks is None or task in tasks:
                    score = normalized_score(game) if metric == "normalized" else game[metric]
                    found.append(
                        {"algorithm": name, "task": task, "seed": evaluation.seed, "step": evaluation.step}
                        | {"score": score}
                        | ({"episode": game["seed"]} if "seed" in game else {})
                        | network
                    )
    return found


# A score of games that were truncated below the game's own limit states that limit wherever it appears


def within(limits: Iterable[int]) -> str:
    return f"within {' or '.join(f'{limit:,}' for limit in sorted(set(limits)))} steps"


def with_limits(title: str, limits: Iterable[int | None]) -> str:
    """The title of an axis or a table that shows results under these limits."""
    distinct = set(limits)
    lower = [limit for limit in distinct if limit]
    if not lower:
        return title
    return f"{title} (some {within(lower)})" if None in distinct else f"{title} {within(lower)}"
