"""Whether cost grows faster than the job: importing, verifying and training, at ten times the data."""

import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import tyro
from harness import Options, run_watched, show

COMMAND = (sys.executable, "-m", "undercroft")


@dataclass(frozen=True)
class Scaling(Options):
    data: Path
    """A Katakomba HDF5 file, which stands for the usual data. With a small one, starting up hides any growth."""
    updates: int = 500


def costs(sources, folder, updates):
    """Seconds and peak bytes of each command on those sources. Training reads every game through first."""
    store, run = folder / f"{len(sources)}.store", folder / f"{len(sources)}-run"
    train = ("train", "bc", "--data", store, "--out", run, f"--update-steps={updates}", "--eval-every=0")
    steps = {
        "import": ("data", "import", *sources, "--out", store),
        "verify": ("data", "verify", store),
        "train": train,
    }
    return {name: run_watched([*COMMAND, *words, "--json"])[1:] for name, words in steps.items()}


def main(options: Scaling) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["UNDERCROFT_CACHE_DIR"] = scratch
        copies = [shutil.copyfile(options.data, folder / f"{number}.hdf5") for number in range(10)]
        once = costs(copies[:1], folder, options.updates)
        tenfold = costs(copies, folder, options.updates)
        results = {
            name: {
                "seconds": seconds,
                "gigabytes": peak / 1e9,
                "time_ratio_at_ten_times": tenfold[name][0] / seconds,
                "memory_ratio_at_ten_times": tenfold[name][1] / peak,
            }
            for name, (seconds, peak) in once.items()
        }
        show(results, options)


if __name__ == "__main__":
    main(tyro.cli(Scaling, description=__doc__))
