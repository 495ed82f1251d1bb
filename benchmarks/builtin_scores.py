"""The built-in games' scores by role, beside AutoAscend's means in Katakomba's paper, as a table for the docs."""

import statistics
from pathlib import Path

from undercroft.data.tapes import find_tapes
from undercroft.evaluation.results import standard_error
from undercroft.nethack import TASKS


def row(name, episodes):
    scores = [episode.metadata["points"] for episode in episodes]
    papers = statistics.fmean(TASKS[episode.task].mean_score for episode in episodes)
    ours = f"{statistics.fmean(scores):,.0f} ± {standard_error(scores):,.0f}"
    return f"| {name} | {len(scores)} | {ours} | {papers:,.0f} |"


def main():
    episodes = find_tapes(Path("builtin")).tape.episodes
    others = [episode for episode in episodes if episode.task != "mon-hum-neu"]
    print("| Tasks | Games | Mean score ± s.e. | The paper's |\n|---|--:|--:|--:|")
    print(row("`mon-hum-neu`", [episode for episode in episodes if episode.task == "mon-hum-neu"]))
    print(row("The other 37", others))
    for role in sorted({episode.task[:3] for episode in others}):
        print(row(f"Of those, `{role}`", [episode for episode in others if episode.task.startswith(role)]))


if __name__ == "__main__":
    main()
