"""BC and CQL beside d3rlpy's on the same Minari files, and PPO beside Stable-Baselines3's.

Every side has two hidden layers of 256 and d3rlpy's batch, and plays the same 50 games greedily. `gym_peer.py` runs in
the peers' own Python, which has d3rlpy, minari, minigrid, popgym and stable-baselines3.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import gym_datasets
import tyro
from harness import Options, show

import undercroft
from undercroft.evaluation.results import standard_error
from undercroft.evaluation.worlds import game_seeds
from undercroft.runs.folder import RunFolder

BATCH = {"bc": 100, "cql": 32}
EVAL_SEED = 77
GAMES = 50


@dataclass(frozen=True)
class GymPeers(Options):
    peer_python: Path
    updates: int = 2000
    seeds: int = 3
    ppo_steps: int = 30_000


def ours(algorithm, dataset, options, **settings):
    with tempfile.TemporaryDirectory() as run:
        trained = undercroft.train(
            algorithm, data=dataset, out=run, update_steps=options.updates, eval_every=0, **settings
        )
        score = undercroft.evaluate(run, episodes=GAMES, seed=EVAL_SEED, workers=1).mean_score
    return {"score": score, "updates_per_second": trained.step / trained.seconds}


def peer(options, **order):
    order |= {"games": list(game_seeds("eval", EVAL_SEED, GAMES)), "seeds": options.seeds}
    command = [options.peer_python, Path(__file__).with_name("gym_peer.py"), json.dumps(order)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


def our_ppo(seed, options):
    with tempfile.TemporaryDirectory() as run:
        flags = [
            "--game",
            "CartPole-v1",
            f"--env-steps={options.ppo_steps}",
            f"--train-seed={seed}",
            "--out",
            run,
        ]
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "undercroft", "train", "ppo", *flags], stdout=sys.stderr, check=True
        )
        seconds = time.perf_counter() - started
        learning = RunFolder(Path(run)).read_metrics()[-1]["seconds"]
        played = undercroft.evaluate(run, episodes=GAMES, seed=EVAL_SEED, greedy=True, workers=1)
    return {"score": played.mean_score, "seconds": learning, "with_start_up": seconds}


def summary(runs):
    """Means, and the score's standard error, over the training seeds."""
    means = {key: statistics.fmean(run[key] for run in runs) for key in runs[0]}
    return means | {"error": standard_error([run["score"] for run in runs]) or 0}


def main(options: GymPeers) -> None:
    runs = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MINARI_DATASETS_PATH"] = folder
        for name in gym_datasets.SCRIPTS:
            runs[f"{name}, the data"].append({"score": gym_datasets.write(name)})
            dataset = f"benchmark/{name}-v0"
            for algorithm, batch in BATCH.items():
                row = f"{name}, {algorithm}"
                runs[f"{row}, d3rlpy"] = peer(
                    options, name=name, algorithm=algorithm, updates=options.updates
                )
                alike = {"sampler": "uniform", "data_mode": "in_memory", "seq_len": 1, "batch_size": batch}
                for seed in range(options.seeds):
                    runs[f"{row}, ours"].append(ours(algorithm, dataset, options, train_seed=seed, **alike))
                    if name == "popgym":
                        recurrent = {"core": "lstm", "batch_size": max(4, batch // 16), "train_seed": seed}
                        runs[f"{row}, ours with an LSTM"].append(
                            ours(algorithm, dataset, options, **recurrent)
                        )
    runs["PPO, Stable-Baselines3"] = peer(options, name="cartpole", algorithm="ppo")
    runs["PPO, ours"] = [our_ppo(seed, options) for seed in range(options.seeds)]
    show({name: summary(results) for name, results in runs.items()}, options)


if __name__ == "__main__":
    main(tyro.cli(GymPeers, description=__doc__))
