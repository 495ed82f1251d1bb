"""The sandbox's steps a second on one core. The player walks and turns at every tick, so each is drawn afresh."""

import itertools
from dataclasses import dataclass

import numpy as np
import tyro
from harness import Options, median_seconds, show

from undercroft.minecraft import SandboxEnv


@dataclass(frozen=True)
class Sandbox(Options):
    worlds: int = 15
    ticks: int = 1000
    """In each world. Making the world is counted too."""


def wander(env, seeds, ticks):
    seed = next(seeds)
    env.reset(seed=seed)
    env.step({"camera": (180, 0)})
    env.step({"camera": (-90, 0)})  # level, where the rays are longest
    for turn in np.random.default_rng(seed).uniform(-5, 5, ticks - 2):
        env.step({"forward": 1, "jump": 1, "camera": (0, turn)})


def main(options: Sandbox) -> None:
    drawn, blind = SandboxEnv(), SandboxEnv(render_every=options.ticks + 1)
    seeds = itertools.count(), itertools.count()
    seconds = median_seconds(
        {
            "drawn": lambda: wander(drawn, seeds[0], options.ticks),
            "not drawn": lambda: wander(blind, seeds[1], options.ticks),
        },
        options.worlds,
    )
    show({name: {"steps_per_second": options.ticks / value} for name, value in seconds.items()}, options)


if __name__ == "__main__":
    main(tyro.cli(Sandbox, description=__doc__))
