"""Game steps a second of PPO, beside `eval`, another checkout and Sample Factory. No start-up is counted."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import tyro
from harness import Options, show

import undercroft
from undercroft.runs.folder import RunFolder


@dataclass(frozen=True)
class OnlineSpeed(Options):
    run: Path
    """A NetHack run or exported policy of `small`'s design, which plays and from which PPO starts."""
    steps: int = 256_000
    game_steps: int = 4000
    """Every side's games are cut here."""
    workers: int = 2
    checkout: Path | None = None
    """Run the PPO of this other checkout of the project too. It must be able to load `run`."""
    peer: bool = False
    """Run Sample Factory too, both with its processes and in its serial mode. It must be installed."""


def rate(marks):
    """From the first (steps, seconds) to the last."""
    return (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1])


def evaluation_rate(policy, options):
    marks = []
    for max_steps in (1, 1, options.game_steps):  # the first compiles
        games = options.steps // options.game_steps
        result = undercroft.evaluate(policy, episodes=games, max_steps=max_steps, workers=options.workers)
        marks.append((sum(game["steps"] for game in result.episodes), result.seconds))
    return rate(marks[1:])


def train_ppo(checkout, out, options):
    playing = {"online_max_steps": options.game_steps, "online_workers": options.workers}
    settings = {"env_steps": options.steps, "critic_warmup": 0, "eval_every": 0, "log_every": 1}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in (playing | settings).items()]
    command = [
        sys.executable,
        "-m",
        "undercroft",
        "train",
        "ppo",
        "--init",
        options.run,
        "--out",
        out,
        *flags,
    ]
    variables = os.environ | {"PYTHONPATH": str(checkout.absolute() / "src")}
    subprocess.run(command, env=variables, stdout=sys.stderr, check=True)
    run = RunFolder(out)
    lines = [line for line in run.read_metrics() if "online/env_steps" in line]
    return rate([(line["online/env_steps"], line["seconds"]) for line in lines[1:]]), run.read_spec().settings


def peer_rate(policy, ours, folder, options, serial):
    workers = 1 if serial else options.workers
    flags = {
        "start_from": policy,
        "game_steps": options.game_steps,
        "train_for_env_steps": options.steps // 2,
        "serial_mode": serial,
        "async_rl": not serial,
        "num_workers": workers,
        "num_envs_per_worker": ours["batch_size"] // workers,
        "worker_num_splits": 1 if serial else 2,
        "rollout": ours["seq_len"],
        "batch_size": ours["batch_size"] * ours["seq_len"] // ours["minibatches"],
        "num_batches_per_epoch": ours["minibatches"],
        "num_epochs": ours["update_epochs"],
        "learning_rate": 1e-5,  # it has no anchor, and must go on playing the same kind of game
    }
    script, marks = Path(__file__).with_name("sample_factory_peer.py"), folder / "marks.json"
    command = [sys.executable, script, marks, *(f"--{name}={value}" for name, value in flags.items())]
    subprocess.run(command, stdout=sys.stderr, check=True)
    return rate(json.loads(marks.read_text())[1:])


def main(options: OnlineSpeed) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        policy = folder / "policy.safetensors"
        undercroft.load_policy(options.run).save(policy)
        rates = {"eval": evaluation_rate(policy, options)}
        ppo, settings = train_ppo(Path(__file__).parents[1], folder / "ppo", options)
        if options.checkout:
            rates["the other checkout's PPO"], _ = train_ppo(options.checkout, folder / "other", options)
        print(f"PPO: {ppo:,.0f} steps a second, and eval: {rates['eval']:,.0f}", file=sys.stderr, flush=True)
        if options.peer:
            rates["Sample Factory"] = peer_rate(policy, settings, folder, options, serial=False)
            rates["Sample Factory, serial"] = peer_rate(policy, settings, folder, options, serial=True)
    results = {name: {"steps_per_second": other, "PPO_over_it": ppo / other} for name, other in rates.items()}
    show({"PPO": {"steps_per_second": ppo}} | results, options)


if __name__ == "__main__":
    main(tyro.cli(OnlineSpeed, description=__doc__))
