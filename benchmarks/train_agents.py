"""Trains one of the agents that come with the package, from its games. Run it again to go on after a stop.

train_agents.py monk runs
"""

import argparse
from pathlib import Path

import undercroft
from undercroft.nethack.encoders.logbook import features, routes
from undercroft.runs.lineage import spec_with_lineage
from undercroft.runs.policy_file import write_policy_file
from undercroft.runs.saved import open_saved

PLAY = {"online_workers": 1, "eval_every": 0}


def train_monk(folder):
    data = {"data": "builtin", "character": "mon-hum-neu"}
    clone = undercroft.train("bc", **data, update_steps=27_467, eval_every=0, out=folder / "monk-clone").run
    played = undercroft.train("ppo", init=clone, env_steps=24_920_000, **PLAY, out=folder / "monk-played").run
    monk = folder / "monk.safetensors"
    if not monk.exists():
        write_patient(played, monk)
    return monk


def train_all(folder):
    clone = undercroft.train(
        "bc", data="builtin", update_steps=30_000, train_seed=0, eval_every=0, out=folder / "all-clone"
    ).run
    return undercroft.train("ppo", init=clone, env_steps=38_410_000, **PLAY, out=folder / "all").run


def write_patient(run, out):
    """A copy that leaves the first level at experience level 10, where its teacher leaves at 8.

    A clone is too weak to go down so early. PPO does not find that out: if descending is penalised, the agent walks
    to the stairs and starves there. So the embeddings of levels 8 and 9 are overwritten by those of level 7.
    """

    def fact(name, value):
        return features._counted(list(features._FACTS).index(name), value)

    with open_saved(Path(run), None) as saved:
        weights = saved.weights()
        facts, directions = weights["encoder.facts"], weights["encoder.directions"]
        for level in (8, 9):
            facts[fact("experience_level", level)] = facts[fact("experience_level", 7)]

        # On the first level, each of these has three rows: for experience below 8, below 10, and beyond.
        standings = [(facts, fact("standing", 0))]
        standings += [(facts, fact(name, 1)) for name in ("on_stairs_down", "on_stairs_up")]
        for goal in (routes.STAIRS_DOWN, routes.STAIRS_UP):
            standings.append((directions, features._counted(len(features._FOOTING) + goal, 0)))
        for table, row in standings:
            table[row + 1 : row + 3] = table[row : row + 2].clone()
        write_policy_file(out, weights, saved.step, spec_with_lineage(saved), saved.model, None)


def main():
    recipes = {"monk": train_monk, "all": train_all}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("agent", choices=recipes)
    parser.add_argument("folder", type=Path, help="for its runs")
    arguments = parser.parse_args()
    agent = recipes[arguments.agent](arguments.folder)
    print(f"Score it with: undercroft eval {agent} --seed 31")


if __name__ == "__main__":
    main()
