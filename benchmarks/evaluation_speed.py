"""Steps a second of `undercroft.evaluate` on NetHack, beside another checkout's and beside NLE's own."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import tyro
from harness import Options, show

from undercroft.data.tape import read_tape
from undercroft.nethack import NetHackChallenge
from undercroft.nethack.fields import KEYS, OBSERVATIONS

EVALUATE = """
import json, sys, undercroft
policy, options = sys.argv[1], json.loads(sys.argv[2])
result = undercroft.evaluate(policy, workers=1, trust_code=True, **options)
print(json.dumps(sum(game["steps"] for game in result.episodes)))
"""
REPLAYED_GAMES = 3


@dataclass(frozen=True)
class EvaluationSpeed(Options):
    peer: Path
    """Another checkout of this project."""
    policy: str = "builtin:monk"
    """Anything that both checkouts can play. A run folder is copied, and left as it is."""
    episodes: int = 50
    seed: int = 11
    max_steps: int | None = None


def evaluate(checkout, tape, options):
    """With one worker. The time is that of a whole new process."""
    variables = os.environ | {"PYTHONPATH": str(checkout.absolute() / "src")}
    policy = options.policy
    if Path(policy).is_dir():
        policy = shutil.copytree(policy, tape.with_suffix(""), ignore=shutil.ignore_patterns("evaluations"))

    def play(**arguments):
        command = [sys.executable, "-P", "-c", EVALUATE, policy, json.dumps(arguments)]
        return json.loads(subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout)

    play(episodes=1, max_steps=2)  # so that nothing is compiled while it is timed
    started = time.perf_counter()
    steps = play(episodes=options.episodes, seed=options.seed, max_steps=options.max_steps, out=str(tape))
    seconds = time.perf_counter() - started
    return {"steps": steps, "seconds": seconds, "steps_per_second": steps / seconds}


def nle_rate(episodes):
    """Steps a second of NLE's bare `step`, with the terminal observed, over those games' keys one game at a time."""
    steps = seconds = 0
    for episode in episodes:
        with closing(NetHackChallenge(character=episode.task, observation_keys=OBSERVATIONS)) as env:
            env.reset(seed=episode.seed)
            keys, press = [KEYS[action] for action in episode.actions()], env.nethack.step
            started = time.perf_counter()
            for key in keys:
                press(key)
            steps, seconds = steps + len(keys), seconds + time.perf_counter() - started
    return steps / seconds


def main(options: EvaluationSpeed) -> None:
    with tempfile.TemporaryDirectory() as folder:
        peer = evaluate(options.peer, Path(folder, "peer.tape"), options)
        ours = evaluate(Path(__file__).parents[1], Path(folder, "ours.tape"), options)
        nle = nle_rate(read_tape(Path(folder, "ours.tape")).episodes[:REPLAYED_GAMES])
    ours["times_the_peer"] = ours["steps_per_second"] / peer["steps_per_second"]
    ours["share_of_NLE"] = ours["steps_per_second"] / nle
    show({"peer": peer, "ours": ours, "NLE": {"steps_per_second": nle}}, options)


if __name__ == "__main__":
    main(tyro.cli(EvaluationSpeed, description=__doc__))
