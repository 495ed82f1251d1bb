"""Trains builtin:monk again from the games that come with the package. Run it again to go on after a stop.

python examples/train_monk.py runs
"""

import sys
from pathlib import Path

import undercroft

MONK = "mon-hum-neu"


def main(folder):
    every_task = undercroft.train("bc", data="builtin", update_steps=30_000, eval_every=0, out=folder / "all")
    clone = undercroft.train(
        "bc",
        init=every_task.run,
        data="builtin",
        character=MONK,
        update_steps=10_000,
        learning_rate=1e-3,
        eval_every=0,
        out=folder / "monk-clone",
    )
    monk = undercroft.train("ppo", init=clone.run, env_steps=20_000_000, eval_every=0, out=folder / "monk")
    print(f"Score it with: undercroft eval {monk.run} --episodes 200 --seed 31")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "runs"))
