"""Sampling speed on one thread, beside Katakomba's way of sampling from memory."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tyro
from harness import Options, median_seconds, show

import undercroft
from undercroft.nethack.fields import KATAKOMBA_FIELDS
from undercroft.system.machine import keep_freed_memory

FIELDS = [field.name for field in KATAKOMBA_FIELDS]


@dataclass(frozen=True)
class Sampling(Options):
    data: Path
    """A store, or anything importable."""
    games: int = 24
    """How many games to sample from. They are unpacked into memory for the baseline."""
    keep_freed_memory: bool = True
    """Stop the C library handing freed pages back. This helps the baseline, and steadies its timing."""


class SliceAndStack:
    """The baseline: each row slices every array of its game, and the slices are stacked."""

    def __init__(self, games, batch_size, seq_len):
        self.games, self.seq_len = itertools.cycle(games), seq_len
        rng = np.random.default_rng(0)
        # Spread out, as rows are in a full task, so that they do not share the processor's cache.
        chosen = [next(self.games) for _ in range(batch_size)]
        self.rows = [[game, int(rng.integers(len(game["actions"])))] for game in chosen]

    def sample(self):
        slices = []
        for row in self.rows:
            while row[1] + self.seq_len > len(row[0]["actions"]):
                row[:] = next(self.games), 0
            game, start = row
            slices.append({name: array[start : start + self.seq_len] for name, array in game.items()})
            row[1] += self.seq_len
        return {name: np.stack([piece[name] for piece in slices]) for name in slices[0]}


def main(options: Sampling) -> None:
    if options.keep_freed_memory:
        keep_freed_memory()
    whole = undercroft.open_dataset(options.data)
    dataset = whole.select(range(min(options.games, len(whole))))
    games = [dataset.read(index, fields=FIELDS) for index in range(len(dataset))]
    results = {}
    for batch_size, seq_len in ((64, 16), (256, 32), (256, 64)):
        samplers = {
            "compressed": undercroft.SequentialBuffer(
                dataset, batch_size, seq_len, start="random", fields=FIELDS
            ),
            "slice_and_stack": SliceAndStack(games, batch_size, seq_len),
        }
        # A round walks each row through a whole chunk, so it pays its full share of decoding.
        batches = 4096 // seq_len
        seconds = median_seconds({name: sampler.sample for name, sampler in samplers.items()}, 5, batches)
        results[f"{batch_size}x{seq_len}"] = {
            f"{name}_ms": 1000 * value for name, value in seconds.items()
        } | {"speedup": seconds["slice_and_stack"] / seconds["compressed"]}
    show(results, options)


if __name__ == "__main__":
    main(tyro.cli(Sampling, description=__doc__))
