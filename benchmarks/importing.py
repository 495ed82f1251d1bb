"""Import speed on all cores, its peak memory, and the store's size beside its source's."""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import tyro
from harness import Options, run_watched, show


@dataclass(frozen=True)
class Importing(Options):
    sources: tyro.conf.Positional[tuple[Path, ...]]
    """HDF5 files, or NLD folders or zips."""
    copies: int = 12
    """An HDF5 file's games are repeated this often, so that starting up is not most of a small file's time."""


def repeated(source, copies, path):
    with h5py.File(source) as original, h5py.File(path, "w", track_order=True) as file:
        for number, group in enumerate(list(original.values()) * copies):
            file.copy(group, str(number + 1))
    return path


def main(options: Importing) -> None:
    results = {}
    for named in options.sources:
        with tempfile.TemporaryDirectory() as folder:
            source = (
                repeated(named, options.copies, Path(folder, named.name))
                if named.suffix == ".hdf5"
                else named
            )
            command = [
                sys.executable,
                "-m",
                "undercroft",
                "data",
                "import",
                source,
                "--out",
                f"{folder}/s",
                "--json",
            ]
            summary, seconds, peak = run_watched(command)
            source_bytes = sum(path.stat().st_size for path in (source, *source.rglob("*")) if path.is_file())
        results[str(named)] = {
            "steps": summary["steps"],
            "steps_per_second": summary["steps"] / seconds,
            "peak_megabytes": peak / 1e6,
            "bytes_per_step": summary["bytes"] / summary["steps"],
            "times_smaller": source_bytes / summary["bytes"],
        }
    show(results, options)


if __name__ == "__main__":
    main(tyro.cli(Importing, description=__doc__))
