"""Scores, together with the protocol under which they were earned."""

import math
import statistics
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from undercroft.data.counts import count_causes
from undercroft.data.schema import START_STEP
from undercroft.errors import UndercroftError, require
from undercroft.game import Outcomes
from undercroft.game.parts import lowered_limit
from undercroft.game.registry import game_in
from undercroft.runs.documents import EVALUATION_FORMAT, LARGEST_NUMBER, VERSION

_MOST_CRASHED = 0.05


def standard_error(values: Sequence[float]) -> float | None:
    """Of their mean. A single value has none."""
    return statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None


def require_score(number: int, episode: dict[str, Any]) -> None:
    require(
        abs(episode["score"]) <= LARGEST_NUMBER,  # which NaN is not
        f"Game {number + 1} scored {episode['score']}, so there is no mean. Check how the game keeps score.",
    )


def require_few_crashes(crashed: Sequence[dict[str, Any]], games: int, *, kept: bool) -> None:
    """Long games crash more often than short ones, so a mean of the others is off by more than a few would show."""
    if len(crashed) > _MOST_CRASHED * games:
        remedy = " The finished games are kept." if kept else ""
        raise UndercroftError(
            f"{len(crashed)} of {games} games crashed ({crashed[-1]['reason']}), so there is no score. "
            f"Check the free memory, and the room in {tempfile.gettempdir()} (TMPDIR).{remedy}"
        )


@dataclass(frozen=True)
class Evaluation:
    game: str
    policy: str
    purpose: str
    """`eval`, `training` or `record`. Each draws its games from its own range of seeds."""
    step: int | None
    """The checkpoint that played, if a run's did."""
    seed: int
    protocol: dict[str, Any]
    episodes: list[dict[str, Any]]
    """For each game: `task`, `seed`, `score`, `normalized_score`, `steps`, `end`, `cause`, and the game's own.
    With `start_from`, it also has `start_episode`, `start_step`, `start_score` and `repeat`; `score` and `steps` are
    still those of the whole game.
    `seen` is whether the policy or an ancestor learned from its world, or None if that cannot be told."""
    worker_failures: int
    seconds: float
    store: str | None = None
    """Where the games were kept, if they were."""
    weights: str | None = None
    """The SHA-256 of the safetensors file that played, if a network did."""
    tape: str | None = None
    """The tape of the games, as a path within the run folder, if they can be taped."""
    lineage: list[dict[str, Any]] = field(default_factory=list)
    """The stages of a network's training, oldest first."""
    crashed: list[dict[str, Any]] = field(default_factory=list)
    """Games that kept killing their workers, as they were last heard of. They count in no statistic."""
    game_definition: Mapping[str, Any] | None = field(default=None, repr=False)

    @property
    def step_limit(self) -> int | None:
        """The limit under which the games were played, if it is below the game's own."""
        return lowered_limit(game_in(self), self.protocol, self.episodes)

    @property
    def score_name(self) -> str:
        start = " of the start" if START_STEP in self.protocol else ""
        return "score" if self.step_limit is None else f"score within {self.step_limit:,} steps{start}"

    @property
    def mean_score(self) -> float:
        return statistics.fmean(episode["score"] for episode in self.episodes)

    @property
    def standard_error(self) -> float | None:
        """Over worlds, since the repeats of one are not independent."""
        worlds = defaultdict(list)
        for episode in self.episodes:
            worlds[episode["task"], episode["seed"]].append(episode["score"])
        return standard_error([statistics.fmean(scores) for scores in worlds.values()])

    def score_text(self) -> str:
        """The mean score and its standard error, with the decimals that two figures of the error need."""
        scale = self.standard_error or abs(self.mean_score) or 1
        digits = max(0, 1 - math.floor(math.log10(scale)))
        error = "" if self.standard_error is None else f" ± {self.standard_error:,.{digits}f}"
        return f"{self.mean_score:,.{digits}f}{error}"

    def means(self) -> dict[str, float | None]:
        game = game_in(self)
        names = (
            "score",
            "normalized_score",
            *Outcomes.of(game).metrics,
            *Outcomes.of(game).final_metrics,
            "steps",
            *(["start_score"] if START_STEP in self.protocol else []),
        )
        columns: dict[str, list[Any]] = {
            name: [episode.get(name) for episode in self.episodes] for name in names
        }
        means = {f"mean_{n}": None if None in v else statistics.fmean(v) for n, v in columns.items()}
        return {**means, **Outcomes.of(game).summarise(self.episodes)}

    def to_json(self) -> dict[str, Any]:
        summary = self.means() | {
            "standard_error": self.standard_error,
            "whole_games": self.step_limit is None,
            "median_score": statistics.median(episode["score"] for episode in self.episodes),
            "ends": dict(Counter(episode["end"] for episode in self.episodes).most_common()),
            "causes": count_causes(self.episodes),
        }
        own = {name: value for name, value in vars(self).items() if name != "game_definition"}
        return {"format": EVALUATION_FORMAT, "version": VERSION} | summary | own
