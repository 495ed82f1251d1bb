"""The results that come with a game, and which of them can stand beside a user's. docs/formats.md has the file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from undercroft.evaluation.seeds import game_seeds
from undercroft.game import game_of_task
from undercroft.report.caveats import listed
from undercroft.report.evaluation_record import EVALUATION_SEEDS, EvaluationRecord
from undercroft.report.metrics import tasks_of
from undercroft.system.files import read_json

FORMAT = "undercroft-baselines"
VERSION = 1

_RULES = ("environment", "max_steps", "no_progress_steps")
"""What a protocol says of the game. How the player samples, and what it sees, are its own affair, and are shown."""


def read_baselines(path: Path) -> list[EvaluationRecord]:
    return [
        EvaluationRecord(
            source=Path(f"baseline {result['name']}"),
            algorithm=f"baseline {result['name']}",
            seed=str(result["train_seed"] if result["updates"] else "none"),
            step=result["updates"],
            games=[_game(result["columns"], row) for row in result["games"]],
            protocol=result["protocol"] | {"seeds": EVALUATION_SEEDS, "eval_seed": _eval_seed(result)},
            trained=bool(result["updates"]),
            is_baseline=True,
        )
        for result in read_json(path)["results"]
    ]


def _eval_seed(result: Mapping[str, Any]) -> int:
    """The --seed whose range of game seeds has its games."""
    first = game_seeds("eval", 0, 1)[0]
    size = game_seeds("eval", 1, 1)[0] - first
    return (_game(result["columns"], result["games"][0])["seed"] - first) // size


def _game(columns: Sequence[str], row: Sequence[Any]) -> dict[str, Any]:
    return {name: value for name, value in zip(columns, row, strict=True) if value is not None}


def comparable_baselines(evaluations: Sequence[EvaluationRecord], notes: list[str]) -> list[EvaluationRecord]:
    """Those that played every task that is compared, under the same rules. Only their games of those tasks count."""
    results = [evaluation for evaluation in evaluations if evaluation.final]
    tasks = _compared_tasks(results)
    game = game_of_task(min(tasks)) if tasks else None
    path = game.builtin_baselines() if game else None
    if path is None:
        notes.append("There are no baselines for these results' tasks.")
        return []
    chosen = []
    left_out: dict[str, list[str]] = {}
    for baseline in read_baselines(path):
        if obstacle := _obstacle(baseline, tasks, [result.protocol for result in results]):
            left_out.setdefault(obstacle, []).append(baseline.algorithm)
        else:
            chosen.append(replace(baseline, games=[one for one in baseline.games if one["task"] in tasks]))
    notes += [f"Left out: {', '.join(dict.fromkeys(names))}. {why}" for why, names in left_out.items()]
    notes += _other_games(chosen, results)
    return chosen


def _other_games(baselines: Sequence[EvaluationRecord], results: Sequence[EvaluationRecord]) -> list[str]:
    """A note for each set of the baselines' games that some player has not played."""
    notes = []
    for seed in sorted({baseline.protocol["eval_seed"] for baseline in baselines}):
        played = {
            result.source
            for result in results
            if (result.protocol.get("seeds"), result.protocol.get("eval_seed")) == (EVALUATION_SEEDS, seed)
        }
        if others := sorted({result.algorithm for result in results if result.source not in played}):
            notes.append(
                f"The baselines played the games of --seed {seed}, and {listed(others)} played other games, "
                f"so some of the difference is luck. To play the same ones: undercroft eval RUN --seed {seed}"
            )
    return notes


def _compared_tasks(results: Sequence[EvaluationRecord]) -> set[str]:
    algorithms = {result.algorithm for result in results}
    played = [tasks_of(result for result in results if result.algorithm == name) for name in algorithms]
    return set.intersection(*played) if played else set()


def _obstacle(baseline: EvaluationRecord, tasks: set[str], protocols: Sequence[Mapping[str, Any]]) -> str:
    """Why it is not comparable with any of the results, if it is not."""
    if not tasks <= tasks_of([baseline]):
        return "They did not play all of these tasks."
    differences = [
        [rule for rule in _RULES if protocol.get(rule, baseline.protocol[rule]) != baseline.protocol[rule]]
        for protocol in protocols
    ]
    if not all(differences):
        return ""
    rule = differences[0][0]
    return (
        f"They were played with {rule.replace('_', ' ')} {baseline.protocol[rule]}, and these results with "
        f"{protocols[0][rule]}. `undercroft eval RUN` plays by their rules."
    )
