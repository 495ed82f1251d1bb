"""What the players did, beyond their scores."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from undercroft.data.counts import cause_of, count_causes
from undercroft.data.opening import open_dataset
from undercroft.data.replayer import Replay, environment_of
from undercroft.data.schema import Arrays
from undercroft.data.tapes import find_tapes
from undercroft.errors import UndercroftError
from undercroft.game import Game, Outcomes
from undercroft.game.base import action_names
from undercroft.game.registry import game_of_task
from undercroft.report.pooling import data_identities
from undercroft.report.results import EvaluationRecord, Groups
from undercroft.stats.samples import in_range

# How far they got, and which actions they were shown and weighed


@dataclass(frozen=True)
class Behaviour:
    milestones: dict[str, dict[str, float]]
    """For each player, the share of its games that reached each."""
    action_shares: dict[str, dict[str, float]]
    """For each dataset, the share of its steps at which each action was taken."""
    rare_actions: dict[str, dict[str, list[int]]]
    """For each action and agent, a histogram of the probabilities given to it when it was feasible."""


def study_behaviour(groups: Groups, teachers: Groups, tasks: Collection[str]) -> Behaviour:
    games = {
        name: [game for evaluation in evaluations for game in evaluation.games if game["task"] in tasks]
        for name, evaluations in {**groups, **teachers}.items()
    }
    return Behaviour(
        {name: shares for name, played in games.items() if (shares := _milestones(played))},
        _action_shares(
            {f"data of {name}": evaluations for name, evaluations in groups.items()} | dict(teachers)
        ),
        _rare_actions(games),
    )


def _milestones(games: list[dict[str, Any]]) -> dict[str, float]:
    rules = game_of_task(games[0]["task"]) if games else None
    if rules is None or any("milestones" not in game for game in games):
        return {}
    reached = Counter(milestone for game in games for milestone in set(game["milestones"]))
    return {milestone: reached[milestone] / len(games) for milestone in Outcomes.of(rules).milestones}


def _action_shares(sources: Groups) -> dict[str, dict[str, float]]:
    """Each distinct dataset once."""
    identities = data_identities(evaluation for evaluations in sources.values() for evaluation in evaluations)
    datasets: dict[str, tuple[str, EvaluationRecord]] = {}
    for name, evaluations in sources.items():
        for evaluation in evaluations:
            if evaluation.action_counts and evaluation.data:
                fingerprint = evaluation.data.fingerprint
                datasets.setdefault(identities.get(fingerprint, fingerprint), (name, evaluation))
    shares = {}
    for name, evaluation in datasets.values():
        rules, counts = game_of_task(evaluation.games[0]["task"]), evaluation.action_counts
        if rules and len(counts) == len(action_names(rules)):
            steps = sum(counts) / len(rules.action_heads)
            label = f"{name}, {evaluation.source.name}" if name in shares else name
            by_action = {action: n / steps for action, n in zip(action_names(rules), counts, strict=True)}
            shares["data" if len(datasets) == 1 else label] = by_action
    return shares


def _rare_actions(games: Mapping[str, Iterable[dict[str, Any]]]) -> dict[str, dict[str, list[int]]]:
    totals: dict[str, dict[str, list[int]]] = {}
    for name, played in games.items():
        for game in played:
            for action, counts in game.get("rare_actions", {}).items():
                by_agent = totals.setdefault(action, {})
                by_agent[name] = np.add(by_agent.get(name, 0), counts).tolist()
    return dict(sorted(totals.items()))


# Why their games ended, how long the games lasted, and how often they did what keeps a game going


IDLE = "idle"
RATE_TIME = 1000
_TRUNCATED = ("step_limit", "cut")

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
    clock = Outcomes.of(game).clock if game else None
    if game is None or clock is None:
        return Failures(game, causes, {}, {})

    survival = {name: curve for name, games in agents.items() if (curve := survival_curve(games, clock))}
    if survival:
        survival |= {
            name: curve for name, games in references.items() if (curve := survival_curve(games, clock))
        }
    rates = {name: found for name, games in agents.items() if (found := _rates(games, games, clock))}
    for name, stores in teachers.items() if rates else ():
        if found := _rates(*_count_teachers_behaviour(game, stores, tasks, notes), clock):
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
    """Kaplan and Meier's estimate: a game truncated at a limit of steps counts for as long as it was played."""
    timed = [game for game in games if "end" in game and in_range(game.get(clock))]
    if not timed:
        return {}
    times, places = np.unique([float(game[clock]) for game in timed], return_inverse=True)
    ended = np.bincount(places, [game["end"] not in _TRUNCATED for game in timed])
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


# What an evaluation counts as it plays, counted afterwards from a sample of a teacher's games


COUNTED_GAMES = 200
# The clock takes screens, and a tape's must be replayed.
WATCHED_GAMES = 8
WATCHED_STEPS = 5120

Item = TypeVar("Item")
Records = list[dict[str, Any]]


def _count_teachers_behaviour(
    game: Game, stores: Sequence[EvaluationRecord], tasks: Collection[str], notes: list[str]
) -> tuple[Records, Records]:
    """Some games' records with their `behaviour`, and the `steps` and `idle_steps` of the openings of a few."""
    games = [(store.source, one) for store in stores for one in store.games if one["task"] in tasks]
    counted: Records = []
    watched: Records = []
    try:
        for source, records in _sample(games, COUNTED_GAMES).items():
            actions = _actions(source, [record["number"] for record in records])
            for record, taken in zip(records, actions, strict=True):
                counted.append(record | {"behaviour": Outcomes.of(game).count_behaviour(taken)})
        for source, records in _sample(games, WATCHED_GAMES).items():
            for opening in _openings(game, source, [record["number"] for record in records]):
                if (shown := Outcomes.of(game).read_clock(opening)) is not None and shown.max() >= 0:
                    waits = np.diff(np.maximum.accumulate(shown)) == 0  # a hidden clock is taken to stand
                    watched.append({"steps": len(waits), "idle_steps": int(waits.sum())})
    except UndercroftError as error:
        notes.append(f"Some of the teacher's rates are left out: {error}")
        return counted, []
    return counted, watched


def _sample(games: Sequence[tuple[Path, Item]], most: int) -> dict[Path, list[Item]]:
    """Evenly spaced, and by their source."""
    count = min(most, len(games))
    sample: dict[Path, list[Item]] = {}
    for source, game in (games[place * len(games) // count] for place in range(count)):
        sample.setdefault(source, []).append(game)
    return sample


def _actions(source: Path, numbers: Sequence[int]) -> Iterator[np.ndarray]:
    if tapes := find_tapes(source):
        yield from (tapes.tape.episodes[number].actions() for number in numbers)
        return
    with open_dataset(source) as dataset:
        yield from (dataset[number]["actions"] for number in numbers)


def _openings(game: Game, source: Path, numbers: Sequence[int]) -> Iterator[Arrays]:
    if tapes := find_tapes(source):
        versions = f"It was made with {tapes.tape.environment}, and this is {environment_of(game)}."
        for number in numbers:
            opening = tapes.tape.episodes[number].cut(WATCHED_STEPS)
            spans = Replay(game, opening, f"episode {number} of {source}", versions).spans(game.fields)
            parts = [{name: span.arrays[name].copy() for name in game.observations} for span in spans]
            yield {name: np.concatenate([part[name] for part in parts]) for name in game.observations}
        return
    with open_dataset(source) as dataset:
        yield from (dataset.read(number, 0, WATCHED_STEPS, game.observations) for number in numbers)
