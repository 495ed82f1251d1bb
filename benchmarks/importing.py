"""Import speed on all cores, its peak memory, and the store's size beside its source's."""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import tyro
from harness import Options, run_watched, show


@dataclass(frozen=True)
class Importing(Options):
    sources: tyro.conf.Positional[tuple[Path, ...]]
    """HDF5 files, or NLD folders or zips."""


def main(options: Importing) -> None:
    results = {}
    for source in options.sources:
        with tempfile.TemporaryDirectory() as folder:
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
        results[str(source)] = {
            "steps": summary["steps"],
            "steps_per_second": summary["steps"] / seconds,
            "peak_megabytes": peak / 1e6,
            "bytes_per_step": summary["bytes"] / summary["steps"],
            "times_smaller": source_bytes / summary["bytes"],
        }
    show(results, options)


if __name__ == "__main__":
    main(tyro.cli(Importing, description=__doc__))
