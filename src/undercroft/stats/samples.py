"""From labelled records to the flat arrays that the statistics work on."""

import itertools
import warnings
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from undercroft.errors import UndercroftError, require, unknown

# The numbers that the statistics and the figures can work with


LARGEST = 1e30
"""Far above any score, and small enough that sums of its fourth power are still floats."""
MOST_RESAMPLES = 1_000_000
IN_RANGE = f"a finite number between {-LARGEST:g} and {LARGEST:g}"
_NUMBERS = (float, int, Real)  # the first two are the quick ones to test for


def in_range(value: object) -> bool:
    return isinstance(value, _NUMBERS) and bool(abs(value) <= LARGEST)  # type: ignore[operator]


def require_in_range(what: str, value: object) -> None:
    require(in_range(value), f"{what} must be {IN_RANGE}, not {value!r}.")


def require_resamples(resamples: int) -> None:
    require(
        isinstance(resamples, Integral) and 0 < resamples <= MOST_RESAMPLES,
        f"resamples must be a whole number, at least 1 and at most {MOST_RESAMPLES:,}.",
    )


# Runs and samples


Records = Iterable[Mapping[str, Any]]
Resample = Literal["seeds", "episodes"]

ENOUGH_SEEDS = 3


class FewSeedsWarning(UserWarning):
    """With one training seed an interval is over games only, and with two it is very wide."""


@dataclass
class Run:
    """The games of one training seed on one task."""

    scores: list[float] = field(default_factory=list)
    episodes: list[Any] = field(default_factory=list)
    """The seed of each game, or None."""
    network: Any = None
    """Runs of different tasks that have the same one are one trained network."""

    @property
    def is_seeded(self) -> bool:
        """Whether every game has a seed, and none has another's."""
        return len(set(self.episodes) - {None}) == len(self.scores)


Scores = dict[str, dict[str, Run]]
"""One algorithm's runs, by task and then by training seed."""


@dataclass(frozen=True)
class Sample:
    """One algorithm's games. They lie by task, and within a task by run."""

    scores: np.ndarray
    weights: np.ndarray
    """They sum to 1. Tasks count equally, and so do the runs of a task."""
    run_starts: np.ndarray
    """Each run's first game, and then the number of games."""
    task_starts: np.ndarray
    """Each task's first run, and then the number of runs."""
    strata: list[np.ndarray]
    """Each is the numbers of the runs, [tasks, networks], of tasks that the same several networks played."""
    episodes: np.ndarray
    """The games' distinct labels. One task and game seed has one label, in every algorithm's sample."""
    episode_of: np.ndarray
    """Each game's place in `episodes`."""

    @property
    def tasks(self) -> int:
        return len(self.task_starts) - 1

    @property
    def task_bounds(self) -> np.ndarray:
        """Each task's first game, and then the number of games."""
        return self.run_starts[self.task_starts]

    @cached_property
    def distributions(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each task, its sorted scores, and the share of its games before each place among them."""
        found = []
        for start, stop in itertools.pairwise(self.task_bounds):
            order = start + np.argsort(self.scores[start:stop], kind="stable")
            below = np.concatenate([[0], np.cumsum(self.weights[order])])
            found.append((self.scores[order], below / below[-1]))
        return found

    @cached_property
    def own_ranks(self) -> np.ndarray:
        return self.ranks_among(self)

    def ranks_among(self, other: "Sample") -> np.ndarray:
        """For each game, the share of the other's games of its task that it beats. A tie counts half."""
        by_task = np.split(self.scores, self.task_bounds[1:-1])
        doubled = [
            below[rising.searchsorted(scores)] + below[rising.searchsorted(scores, "right")]
            for scores, (rising, below) in zip(by_task, other.distributions, strict=True)
        ]
        return np.concatenate(doubled) / 2


def by_algorithm(records: Records) -> dict[str, Scores]:
    runs: dict[tuple[str, str, str], tuple[Run, Any]] = {}
    for number, record in enumerate(records):
        try:
            key = str(record["algorithm"]), str(record["task"]), str(record["seed"])
            score = float(record["score"])
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise UndercroftError(
                f"Record {number} must be a mapping with algorithm, task, seed and a numeric score, not {record!r}."
            ) from error
        if not abs(score) <= LARGEST:
            raise UndercroftError(f"Record {number} has the score {score}, which is not {IN_RANGE}.")
        if key not in runs:
            runs[key] = Run(network=_label(record.get("network"))), record.get("step")
        run, step = runs[key]
        if step != record.get("step"):
            raise UndercroftError(
                f"The records of {key[0]} on {key[1]} are from several steps. Choose one step."
            )
        run.scores.append(score)
        run.episodes.append(_label(record.get("episode")))
    require(bool(runs), "There are no records.")
    grouped: dict[str, Scores] = {}
    for (algorithm, task, seed), (run, _) in runs.items():
        grouped.setdefault(algorithm, {}).setdefault(task, {})[seed] = run
    return grouped


def _label(value: object) -> str | None:
    return None if value is None or value != value else str(value)  # a data frame's gaps are NaN


def require_same_tasks(grouped: Mapping[str, Mapping[str, Any]]) -> None:
    every_task = {task for scores in grouped.values() for task in scores}
    for algorithm, scores in grouped.items():
        missing = ", ".join(sorted(every_task - scores.keys()))
        require(not missing, f"{algorithm} has no games of {missing}. Compare algorithms on the same tasks.")


def warn_of_few_seeds(grouped: Mapping[str, Mapping[str, Any]]) -> None:
    if few := [name for name, scores in grouped.items() if min(map(len, scores.values())) < ENOUGH_SEEDS]:
        message = (
            f"Fewer than {ENOUGH_SEEDS} training seeds for {', '.join(few)}: "
            "with one, an interval is over games only, and with two it is very wide."
        )
        warnings.warn(message, FewSeedsWarning, stacklevel=4)


def make_sample(name: str, scores: Scores, resample: Resample = "seeds") -> Sample:
    """Sorted throughout, so that the order of the records has no effect."""
    if resample not in ("seeds", "episodes"):
        raise unknown("resample", resample, ("seeds", "episodes"))
    tasks = []
    for task in sorted(scores):
        runs = [scores[task][seed] for seed in sorted(scores[task])]
        if resample == "episodes":
            runs = [Run([score for run in runs for score in run.scores])]
        tasks.append(sorted(runs, key=lambda run: run.network or ""))

    values: list[float] = []
    weights: list[float] = []
    labels: list[str] = []
    for task_number, runs in enumerate(tasks):
        for run in runs:
            if run.is_seeded:
                by_seed = sorted(zip(run.episodes, run.scores, strict=True))
                values += [score for _, score in by_seed]
                labels += [f"{task_number} {episode}" for episode, _ in by_seed]
            else:
                values += sorted(run.scores)
                labels += [f"{place}:{name}" for place in range(len(labels), len(values))]
            weights += [1 / (len(tasks) * len(runs) * len(run.scores))] * len(run.scores)
    task_starts = np.cumsum([0, *map(len, tasks)])
    episodes, episode_of = np.unique(labels, return_inverse=True)
    return Sample(
        scores=np.array(values, float),
        weights=np.array(weights),
        run_starts=np.cumsum([0, *(len(run.scores) for runs in tasks for run in runs)]),
        task_starts=task_starts,
        strata=_strata(tasks, task_starts),
        episodes=episodes,
        episode_of=episode_of,
    )


def _strata(tasks: list[list[Run]], task_starts: np.ndarray) -> list[np.ndarray]:
    strata: dict[object, list[range]] = {}
    for number, runs in enumerate(tasks):
        if len(runs) > 1:
            networks = tuple(run.network for run in runs)
            key = number if None in networks else networks
            strata.setdefault(key, []).append(range(task_starts[number], task_starts[number + 1]))
    return list(map(np.array, strata.values()))


# Bringing runs that were evaluated at different steps to the same ones


def curve_steps(runs: Collection[Collection[int]]) -> list[int]:
    """The steps of the run that has the most, within the stretch that every run covers, and its two ends."""
    first = max(map(min, runs))
    last = min(map(max, runs))
    if first > last:
        return []
    inside = [sorted(step for step in steps if first <= step <= last) for steps in runs]
    return sorted({first, *max(sorted(inside), key=len), last})


def run_at(step: int, evaluations: Mapping[int, Run]) -> Run:
    """A run at a step within its span: each rank's score, on the line between the evaluations either side."""
    if step in evaluations:
        return evaluations[step]
    steps = sorted(evaluations)
    place = bisect_left(steps, step)
    before, after = steps[place - 1 : place + 1]
    share = (step - before) / (after - before)
    games = min(len(evaluations[before].scores), len(evaluations[after].scores))
    earlier = _ranked(evaluations[before].scores, games)
    later = _ranked(evaluations[after].scores, games)
    return Run((earlier + share * (later - earlier)).tolist(), network=evaluations[before].network)


def _ranked(scores: Sequence[float], count: int) -> np.ndarray:
    """The means of `count` equal slices of the sorted scores."""
    rising = np.sort(scores)
    if count == len(scores):
        return rising
    edges = np.linspace(0, len(scores), count + 1)
    totals = np.interp(edges, np.arange(len(scores) + 1), np.cumsum([0, *rising]))
    return np.diff(totals) / np.diff(edges)
