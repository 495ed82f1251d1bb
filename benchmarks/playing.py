"""The score of a policy, and how many steps a second it plays with starting up included, and where the time goes."""

import itertools
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass

import torch
import tyro
from harness import Options, show

import undercroft
from undercroft.evaluation.options import PlayOptions
from undercroft.evaluation.policy_spec import find_policy
from undercroft.play.driver import Assignment, Driver, RolloutSpec
from undercroft.system.machine import keep_freed_memory


@dataclass(frozen=True)
class Playing(Options):
    policy: str = "demonstrator"
    """A run folder, `demonstrator` or `random`."""
    episodes: int = 100
    workers: int = 1
    seed: int = 0
    device: str = "cpu"
    timed_steps: int = 2000
    """Steps at every slot of one worker, for the split of its time."""


def split_of_time(options, episodes):
    """Microseconds a step in the environment and in the player, for a worker whose slots are all taken."""
    with ExitStack() as stack:
        player = find_policy(options.policy, PlayOptions(device=options.device), {}, stack)
        policy = player.make_player(player.game)
    seconds = {"player": 0.0, "both": 0.0}
    choose = policy.step

    def timed_step(observations):
        started = time.perf_counter()
        decision = choose(observations)
        seconds["player"] += time.perf_counter() - started
        return decision

    games = itertools.cycle(episodes)
    with closing(Driver(RolloutSpec(player.game, lambda: policy, player.num_envs))) as envs:
        for step in range(options.timed_steps + 1):
            while len(envs.playing) < player.num_envs:
                game = next(games)
                envs.start(Assignment(0, game["task"], game["seed"]))
            started = time.perf_counter()
            envs.step()
            if step:
                seconds["both"] += time.perf_counter() - started
            policy.step = timed_step  # the first step loads what is compiled
    seconds["environment"] = seconds.pop("both") - seconds["player"]
    return {
        f"{part}_microseconds": 1e6 * s / options.timed_steps / player.num_envs for part, s in seconds.items()
    }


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
    torch.set_num_threads(1)  # as in a worker
    keep_freed_memory()
    show({result.policy: figures | split_of_time(options, result.episodes)}, options)


if __name__ == "__main__":
    main(tyro.cli(Playing, description=__doc__))
