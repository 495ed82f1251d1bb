"""Training speed of one preset, from sampling to the optimiser's step, with prefetching as in training."""

import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch
import tyro
from harness import DeviceOptions, show
from updates import find_games, source_and_learner

from undercroft.system.machine import keep_freed_memory
from undercroft.training.configure import resolve_config
from undercroft.training.prefetch import Prefetched


@dataclass(frozen=True)
class Throughput(DeviceOptions):
    preset: str = "small"
    data: Path | None = None
    """Anything importable. By default the monk's HDF5 file under UNDERCROFT_TEST_DATA, or else new games."""
    seconds: float = 5.0
    """How long to measure for."""


def main(options: Throughput) -> None:
    keep_freed_memory()
    settings = options.settings | {"preset": options.preset}
    chosen = resolve_config("bc", None, dict(settings)).settings
    with tempfile.TemporaryDirectory() as folder:
        source, learner = source_and_learner(
            "bc", find_games(options.data, folder), options.device, **settings
        )
        with closing(Prefetched(source, learner.transfer)) as samples:
            samples.start()
            burst = 10  # between waits for the GPU
            update = options.finished(lambda: learner.update(next(samples), 3e-4), burst)
            update()  # compiles, and captures CUDA graphs
            started, updates = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - started) < options.seconds:
                update()
                updates += burst
    results = {
        "updates_a_second": updates / elapsed,
        "steps_a_second": updates / elapsed * chosen["batch_size"] * chosen["seq_len"],
    }
    if options.device != "cpu":
        results["gpu_gigabytes"] = torch.cuda.max_memory_reserved(options.device) / 1e9
    show({options.preset: results}, options)


if __name__ == "__main__":
    main(tyro.cli(Throughput, description=__doc__))
