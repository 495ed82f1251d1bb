"""The score of a policy, and how many steps a second it plays, with starting up included."""

from dataclasses import dataclass

import tyro
from harness import Options, show

import undercroft


@dataclass(frozen=True)
class Playing(Options):
    policy: str = "demonstrator"
    """A run folder, `demonstrator` or `random`."""
    episodes: int = 100
    workers: int = 1
    seed: int = 0
    device: str = "cpu"


def main(options: Playing) -> None:
    result = undercroft.evaluate(
        options.policy, **{name: getattr(options, name) for name in ("episodes", "workers", "seed", "device")}
    )
    steps = sum(episode["steps"] for episode in result.episodes)
    figures = {
        "mean_score": result.mean_score,
        "standard_error": result.standard_error,
        "steps": steps,
        "steps_per_second": steps / result.seconds,
    }
    show({result.policy: figures}, options)


if __name__ == "__main__":
    main(tyro.cli(Playing, description=__doc__))
