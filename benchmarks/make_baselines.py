"""Puts results into the file that `report --baselines` reads, in place of any that have the same name.

make_baselines.py bc runs/bc-seed0 runs/bc-seed1 --training "undercroft train bc --data builtin"
make_baselines.py random random.json
"""

import argparse
import json
from pathlib import Path

from undercroft.game.registry import load_game
from undercroft.report.inputs import FORMAT, VERSION, read_inputs
from undercroft.system.files import publishing

COLUMNS = [
    *("task", "seed", "score", "depth", "max_depth", "experience_level", "progression"),
    *("turns", "steps", "end", "cause"),
]


def result_of(name, source, training, of_its_data):
    """Of a run, its last evaluation that was sampled."""
    sampled = [e for e in read_inputs(source).evaluations if e.final and e.protocol["play"] != "greedy"]
    if len(sampled) != 1:
        raise SystemExit(f"{source} has sampled games of {len(sampled)} protocols, and a baseline has one.")
    (evaluation,) = sampled
    if evaluation.protocol["seeds"] != "evaluation" or evaluation.step_limit:
        raise SystemExit(f"{source} has no whole games of `undercroft eval`.")
    return {
        "name": name,
        "training": training,
        "train_seed": int(evaluation.seed) if evaluation.trained else None,
        "updates": evaluation.updates,
        "protocol": {
            key: value for key, value in evaluation.protocol.items() if key not in ("seeds", "eval_seed")
        },
        **({"data": evaluation.data.identity} if of_its_data else {}),
        "columns": COLUMNS,
        "games": [[game.get(column) for column in COLUMNS] for game in evaluation.games],
    }


def as_text(results):
    """With one game to a line."""
    parts = []
    for result in results:
        heading = json.dumps({key: value for key, value in result.items() if key != "games"})
        games = ",\n".join(json.dumps(game, separators=(",", ":")) for game in result["games"])
        parts.append(f'{heading[:-1]}, "games": [\n{games}\n]}}')
    return f'{{"format": "{FORMAT}", "version": {VERSION}, "results": [\n' + ",\n".join(parts) + "\n]}\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name")
    parser.add_argument("sources", nargs="+", type=Path, help="run folders, or the JSON of `eval`")
    parser.add_argument("--training", help="the command that trained them, and on what")
    parser.add_argument(
        "--of-its-data", action="store_true", help="show it only beside runs of the same data"
    )
    arguments = parser.parse_args()
    path = load_game("nethack").builtin_folder / "baselines.json"
    results = json.loads(path.read_text())["results"] if path.exists() else []
    results = [result for result in results if result["name"] != arguments.name]
    results += [
        result_of(arguments.name, source, arguments.training, arguments.of_its_data)
        for source in arguments.sources
    ]
    with publishing(path, replace=True) as draft:
        draft.write_text(as_text(results))


if __name__ == "__main__":
    main()
