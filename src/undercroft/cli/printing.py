"""Results on standard output."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from undercroft.evaluation.results import Evaluation


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, default=str))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)


def print_facts(facts: Mapping[str, str]) -> None:
    width = max(map(len, facts))
    print("\n".join(f"{name:<{width}}  {value}" for name, value in facts.items()))


def counts(counted: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counted.items())


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def evaluation_facts(evaluation: "Evaluation") -> dict[str, str]:
    summary = evaluation.to_json()
    facts = {"score ± s.e.": evaluation.score_text(), "median score": _figure(summary["median_score"])}
    for name, mean in evaluation.means().items():
        if name != "mean_score" and mean is not None:
            facts[name.removeprefix("mean_").replace("_", " ")] = _figure(mean)
    facts["ends"] = counts(summary["ends"])
    if evaluation.worker_failures:
        facts["workers replaced"] = str(evaluation.worker_failures)
    return facts


def print_evaluation(evaluation: "Evaluation") -> None:
    tasks = ", ".join(dict.fromkeys(episode["task"] for episode in evaluation.episodes))
    player = evaluation.policy + ("" if evaluation.step is None else f" at update {evaluation.step}")
    protocol = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in evaluation.protocol.items())
    games = f"{len(evaluation.episodes)} of {tasks}, seed {evaluation.seed}"
    print_facts({"player": player, "games": games} | evaluation_facts(evaluation) | {"protocol": protocol})
