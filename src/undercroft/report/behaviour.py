"""What the players did, beyond their scores: how far they got, and which actions they were shown and weighed."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from undercroft.game import game_of_task
from undercroft.report.evaluation_record import EvaluationRecord
from undercroft.report.metrics import Groups
from undercroft.report.pooling import data_identities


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
    return {milestone: reached[milestone] / len(games) for milestone in rules.milestones}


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
        if rules and len(counts) == len(rules.action_names):
            steps = sum(counts) / len(rules.action_heads)
            label = f"{name}, {evaluation.source.name}" if name in shares else name
            by_action = {action: n / steps for action, n in zip(rules.action_names, counts, strict=True)}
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
