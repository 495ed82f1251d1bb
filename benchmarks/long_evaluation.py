"""Whether memory stays flat over many games: its peak in each fifth of an evaluation, over all processes."""

import sys
from dataclasses import dataclass

import numpy as np
import tyro
from harness import Options, run_sampled, show


@dataclass(frozen=True)
class LongEvaluation(Options):
    policy: str
    """A run folder, `demonstrator` or `random`."""
    games: int = 5000
    max_steps: int = 200


def main(options: LongEvaluation) -> None:
    words = ["eval", options.policy, f"--episodes={options.games}", f"--max-steps={options.max_steps}"]
    _, _, sizes = run_sampled([sys.executable, "-m", "undercroft", *words, "--json"])
    peaks = {f"fifth_{n + 1}": part.max() / 1e6 for n, part in enumerate(np.array_split(sizes, 5))}
    show({"megabytes": peaks | {"growth": peaks["fifth_5"] / peaks["fifth_1"]}}, options)


if __name__ == "__main__":
    main(tyro.cli(LongEvaluation, description=__doc__))
