"""Whether cost grows faster than the job: import and training at ten times the data, and 5,000 games' memory."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import tyro
from harness import Options, run_watched, show

COMMAND = (sys.executable, "-m", "undercroft")


@dataclass(frozen=True)
class Scaling(Options):
    data: Path
    """A Katakomba HDF5 file, which stands for the usual data."""
    games: int = 5000


def costs(sources, folder):
    """Seconds and peak bytes of importing the sources, and of one pass of training over them."""
    store, run = folder / f"{len(sources)}.store", folder / f"{len(sources)}-run"
    train = ("train", "bc", "--data", store, "--out", run, "--epochs=1", "--eval-every=0")
    steps = {"import": ("data", "import", *sources, "--out", store), "train": train}
    return {name: run_watched([*COMMAND, *words, "--json"])[1:] for name, words in steps.items()}, run


def memory_in_play(run, games):
    """All the processes' memory when a fifth of the time has gone, and at the end."""
    words = ["eval", run, f"--episodes={games}", "--max-steps=20"]
    sizes = []
    with psutil.Popen([*COMMAND, *words], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                sizes.append(sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            time.sleep(0.5)
    if process.returncode:
        raise SystemExit(process.returncode)
    early, late = max(sizes[: len(sizes) // 5]), max(sizes)
    return {"gigabytes_early": early / 1e9, "gigabytes_at_most": late / 1e9, "growth": late / early}


def main(options: Scaling) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["UNDERCROFT_CACHE_DIR"] = scratch
        copies = [shutil.copyfile(options.data, folder / f"{number}.hdf5") for number in range(10)]
        (once, _), (tenfold, run) = costs(copies[:1], folder), costs(copies, folder)
        results = {
            f"{name} at ten times": {
                "time_ratio": tenfold[name][0] / seconds,
                "memory_ratio": tenfold[name][1] / peak,
            }
            for name, (seconds, peak) in once.items()
        }
        show(results | {f"{options.games} games": memory_in_play(run, options.games)}, options)


if __name__ == "__main__":
    main(tyro.cli(Scaling, description=__doc__))
