"""Training the Minecraft paper's network on video, late in a run: the resume, the wait for data, and the peak memory.

The peak is the process's, so each sampler is measured by a command of its own.
"""

import math
import resource
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
import tyro
from harness import Options, show

import undercroft
from undercroft.runs.agent import build_agent
from undercroft.runs.folder import RunFolder
from undercroft.system.machine import keep_freed_memory
from undercroft.training.data import TrainingData
from undercroft.training.learner import Learner
from undercroft.training.prefetch import Prefetched
from undercroft.training.process_group import ProcessGroup
from undercroft.training.sources import make_source


@dataclass(frozen=True)
class MinecraftFeed(Options):
    data: Path
    """A store. If it is too short to fill the buffer, its games are repeated."""
    sampler: Literal["clips", "replay"] = "clips"
    updates: int = 300


def measure(options: MinecraftFeed) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"preset": "paper", "sampler": options.sampler, "update_steps": 1}
        run = undercroft.train("bc", data=options.data, out=folder, **settings).run
        agent = build_agent(RunFolder(run).read_spec())
    keep_freed_memory()
    dataset = undercroft.open_dataset(options.data)
    dataset = dataset.select(list(range(len(dataset))) * math.ceil(agent.config.buffer_size / dataset.steps))
    feed = make_source(TrainingData(agent, dataset), seed=0)
    # As a resume late in a run would find it.
    batches = 10 * agent.config.buffer_size // agent.config.batch_size
    late = {"batches": batches, "spans": batches, "entered": 9 * agent.config.buffer_size}
    feed.load_state_dict(feed.state_dict() | {"buffer": late})
    learner, waited, started = Learner(agent, ProcessGroup(torch.device("cpu"))), 0.0, time.perf_counter()
    with closing(Prefetched(feed, learner.transfer)) as samples:
        samples.start()
        refilled = time.perf_counter()
        for _ in range(options.updates):
            asked = time.perf_counter()
            sample = next(samples)
            waited += time.perf_counter() - asked
            learner.update(sample, agent.config.learning_rate)
        seconds = time.perf_counter() - refilled
    return {
        "refill_seconds": refilled - started,
        "updates_per_second": options.updates / seconds,
        "percent_waiting": 100 * waited / seconds,
    }


def main(options: MinecraftFeed) -> None:
    figures = measure(options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    show({options.sampler: figures | {"peak_gigabytes": peak / 1e9}}, options)


if __name__ == "__main__":
    main(tyro.cli(MinecraftFeed, description=__doc__))
