"""Opening and sampling a store the size of a full task, made by repeating some games."""

import itertools
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import tyro
from harness import Options, run_watched, show

import undercroft
from undercroft.data.writer import store_writer
from undercroft.game.registry import load_game

# In a process of its own, so that its memory is that of sampling alone.
READER = """
import json, sys, time
started = time.perf_counter()
from undercroft import SequentialBuffer, open_dataset
imported = time.perf_counter()
dataset = open_dataset(sys.argv[1])
opened = time.perf_counter()
buffer = SequentialBuffer(dataset, 256, 64, start="random")
for _ in range(1000):
    buffer.sample()
print(json.dumps({"import_seconds": imported - started, "open_seconds": opened - imported}))
"""


@dataclass(frozen=True)
class LargeStore(Options):
    data: Path
    """A store, or anything importable."""
    steps: int = 34_000_000


def main(options: LargeStore) -> None:
    dataset = undercroft.open_dataset(options.data)
    with tempfile.TemporaryDirectory() as folder:
        path, steps = Path(folder) / "large.store", 0
        with store_writer(path, load_game(dataset.game), tuple(dataset.fields.values())) as store:
            episodes = itertools.cycle(dataset.episodes)
            while steps < options.steps:
                store.copy(dataset.path, next(episodes))
                steps += store.episodes[-1].steps
        timings, _, peak = run_watched([sys.executable, "-c", READER, path])
        sizes = {"steps": steps, "store_megabytes": path.stat().st_size / 1e6, "peak_megabytes": peak / 1e6}
    show({"large_store": sizes | timings}, options)


if __name__ == "__main__":
    main(tyro.cli(LargeStore, description=__doc__))
