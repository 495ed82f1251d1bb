"""Why the players' games ended, how long they lasted, and how often they did what keeps a game going."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from undercroft.game import Game, game_of_task
from undercroft.report.metrics import Groups
from undercroft.report.teacher_rates import count_teachers_behaviour
from undercroft.sources.causes import cause_of, count_causes
from undercroft.stats.limits import in_range

IDLE = "idle"
RATE_TIME = 1000
_STOPPED_FROM_OUTSIDE = ("step_limit", "cut")

Games = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Failures:
    game: Game | None
    causes: dict[str, dict[str, int]]
    """For each player, the number of games of each cause."""
    survival: dict[str, dict[str, list[float]]]
    """For each player, the share of its games that are `still_going` after each `time` of the game's clock."""
    rates: dict[str, dict[str, float]]
    """For each player, each behaviour's count in `RATE_TIME` of that clock, and its share of `idle` steps."""


def study_failures(groups: Groups, teachers: Groups, tasks: Collection[str], notes: list[str]) -> Failures:
    """A teacher is shown only beside an agent."""
    agents, references = (
        {
            name: [g for one in played for g in one.games if g["task"] in tasks]
            for name, played in side.items()
        }
        for side in (groups, teachers)
    )
    rules = set(map(game_of_task, tasks))
    game = rules.pop() if len(rules) == 1 else None
    causes = _causes(agents, references)
    if game is None or game.clock is None:
        return Failures(game, causes, {}, {})
    clock = game.clock

    survival = {name: curve for name, games in agents.items() if (curve := survival_curve(games, clock))}
    if survival:
        survival |= {
            name: curve for name, games in references.items() if (curve := survival_curve(games, clock))
        }
    rates = {name: found for name, games in agents.items() if (found := _rates(games, games, clock))}
    for name, stores in teachers.items() if rates else ():
        if found := _rates(*count_teachers_behaviour(game, stores, tasks, notes), clock):
            rates[name] = found
    return Failures(game, causes, survival, rates)


def _causes(agents: Mapping[str, Games], teachers: Mapping[str, Games]) -> dict[str, dict[str, int]]:
    """None, if they say no more than the ends do."""
    known = {
        name: games for name, games in {**agents, **teachers}.items() if any("cause" in g for g in games)
    }
    telling = any(
        cause_of(g) != cause_of({"end": g["end"]}) for games in known.values() for g in games if "end" in g
    )
    if not (telling and known.keys() & agents.keys()):
        return {}
    return {name: count_causes(g for g in games if "end" in g) for name, games in known.items()}


def survival_curve(games: Games, clock: str) -> dict[str, list[float]]:
    """Kaplan and Meier's estimate: a game that was stopped from outside counts for as long as it was played."""
    timed = [game for game in games if "end" in game and in_range(game.get(clock))]
    if not timed:
        return {}
    times, places = np.unique([float(game[clock]) for game in timed], return_inverse=True)
    ended = np.bincount(places, [game["end"] not in _STOPPED_FROM_OUTSIDE for game in timed])
    at_risk = np.bincount(places)[::-1].cumsum()[::-1]
    return {"time": times.tolist(), "still_going": np.cumprod(1 - ended / at_risk).tolist()}


def _rates(counted: Games, watched: Games, clock: str) -> dict[str, float]:
    """From those of the first that have their `behaviour`, and those of the second that have `idle_steps`."""
    counted = [game for game in counted if "behaviour" in game and in_range(game.get(clock))]
    totals: Counter[str] = Counter()
    for game in counted:
        totals.update(game["behaviour"])
    time = sum(game[clock] for game in counted)
    rates = {name: RATE_TIME * count / time for name, count in totals.items() if time >= 1}
    watched = [game for game in watched if "idle_steps" in game and game.get("steps")]
    if watched:
        rates[IDLE] = sum(game["idle_steps"] for game in watched) / sum(game["steps"] for game in watched)
    return rates
