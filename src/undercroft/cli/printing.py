"""Results on standard output."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from undercroft.system.progress import printable

if TYPE_CHECKING:
    from undercroft.evaluation.results import Evaluation


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, default=str))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)


def print_facts(facts: Mapping[str, str]) -> None:
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name:<{width}}  " + printable(str(value)).replace("\n", "\n" + " " * (width + 2)))


def counts(counted: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counted.items())


def commonest(counted: Mapping[str, int], most: int = 6) -> str:
    """A line for each of the first few."""
    shown = list(counted.items())[:most]
    width = max(len(f"{count:,}") for _, count in shown)
    lines = [f"{count:>{width},} {' '.join(name.split())}" for name, count in shown]
    return "\n".join(lines + [f"and {len(counted) - most:,} more"] * (len(counted) > most))


def cause_facts(game: str, causes: Mapping[str, int], ends: Mapping[str, int]) -> dict[str, str]:
    """Nothing, where the causes say no more than the ends do."""
    from undercroft.data.counts import count_parts
    from undercroft.game.registry import game_names, load_game

    if causes.keys() == {end.replace("_", " ") for end in ends}:
        return {}
    return {"causes": commonest(count_parts(load_game(game) if game in game_names() else None, causes))}


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def evaluation_facts(evaluation: "Evaluation") -> dict[str, str]:
    summary = evaluation.to_json()
    facts = {
        f"{evaluation.score_name} ± s.e.": evaluation.score_text(),
        "median": figure(summary["median_score"]),
    }
    for name, mean in evaluation.means().items():
        if name != "mean_score" and mean is not None:
            facts[name.removeprefix("mean_").replace("_", " ")] = figure(mean)
    facts["ends"] = counts(summary["ends"])
    if seen := sum(bool(episode.get("seen")) for episode in evaluation.episodes):
        facts["seen in training"] = f"{seen} of these worlds"
    if evaluation.crashed:
        facts["left out"] = f"{len(evaluation.crashed)} that crashed"
    if evaluation.worker_failures:
        facts["workers replaced"] = str(evaluation.worker_failures)
    return facts


def print_evaluation(evaluation: "Evaluation") -> None:
    tasks = ", ".join(dict.fromkeys(episode["task"] for episode in evaluation.episodes))
    player = evaluation.policy + ("" if evaluation.step is None else f" at update {evaluation.step}")
    protocol = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in evaluation.protocol.items())
    games = f"{len(evaluation.episodes)} of {tasks}, seed {evaluation.seed}"
    summary = evaluation.to_json()
    causes = cause_facts(evaluation.game, summary["causes"], summary["ends"])
    stages = ", then ".join(f"{s['algorithm']} for {s['updates']:,} updates" for s in evaluation.lineage)
    facts = {"player": player} | ({"trained by": stages} if stages else {}) | {"games": games}
    facts |= evaluation_facts(evaluation) | causes
    print_facts(facts | {"protocol": protocol})
