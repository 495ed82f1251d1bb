"""Run the GPU's tests and benchmarks in under ten minutes, and print the table for docs/reference/benchmarks.md.

It fails if there is no GPU, or if anything fails or runs out of time.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from undercroft.nn.device import choose_device
from undercroft.system.machine import usable_cores

ROOT = Path(__file__).parents[1]
TOTAL_SECONDS = 570
TEST_SECONDS = 300
MOST_TEST_PROCESSES = 6  # each compiles networks, and holds a context on the GPU

PLAIN = ""
QUICK = "--precision bf16 --accelerate fused overlap"
CASES = [
    *((preset, flags) for preset in ("small", "large", "paper") for flags in (PLAIN, QUICK)),
    *((preset, f"{QUICK} graphs") for preset in ("small", "large")),  # last, as compiling takes longest
]


def run_until(deadline, *arguments, **options):
    """This Python, with those arguments. Returns what went wrong, if anything, and its standard output."""
    if (seconds := deadline - time.monotonic()) <= 0:
        return "ran out of time", None
    try:
        done = subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, timeout=seconds, **options)
    except subprocess.TimeoutExpired:
        return "ran out of time", None
    return "failed" if done.returncode else None, done.stdout


def measure(cases, device, deadline):
    """The table's rows, and whether every one has its figures."""
    rows, complete = [], True
    with tempfile.TemporaryDirectory() as folder:
        games = Path(folder) / "games.store"
        record = ("-m", "undercroft", "record", "--episodes", 16, "--max-steps", 2000, "--out", games)
        no_games, _ = run_until(deadline, *record, stdout=sys.stderr)
        if no_games:
            return [f"| Recording the games {no_games} | | | | |"], False
        for preset, flags in cases:
            print(f"Timing {preset} {flags}", file=sys.stderr)
            command = ("benchmarks/throughput.py", "--preset", preset, "--device", device, "--data", games)
            environment = os.environ | {"UNDERCROFT_CACHE_DIR": folder}
            failure, output = run_until(
                deadline, *command, "--json", *flags.split(), stdout=subprocess.PIPE, env=environment
            )
            figures = f"{failure} | |" if failure else cells(json.loads(output)[preset])
            rows.append(f"| `{preset}` | {f'`{flags}`' if flags else 'None'} | {figures} |")
            complete = complete and not failure
    return rows, complete


def cells(result):
    memory = f"{result['gpu_gigabytes']:.1f}" if "gpu_gigabytes" in result else ""
    return f"{result['updates_a_second']:,.1f} | {result['steps_a_second']:,.0f} | {memory}"


def main():
    started = time.monotonic()
    device = choose_device("auto")
    if device.type != "cuda":
        sys.exit(f"There is no GPU that torch {torch.__version__} can use, so nothing was checked.")
    os.environ["NUMBA_BOUNDSCHECK"] = "0"  # as it ships
    processes = min(usable_cores(), MOST_TEST_PROCESSES)
    tests = ("-m", "pytest", "--gpu", "--quiet", "--numprocesses", processes)
    test_failure, _ = run_until(started + TEST_SECONDS, *tests, stdout=sys.stderr)
    rows, complete = measure(CASES, device, started + TOTAL_SECONDS)
    print(
        f"BC on one {torch.cuda.get_device_name(device)} and {usable_cores()} cores, with torch {torch.__version__} "
        f"(`make gpu-check`). The GPU tests {test_failure or 'passed'}.\n"
    )
    print(
        "| Preset | Flags | Updates/s | Steps/s | GPU memory, GB |", "|---|---|--:|--:|--:|", *rows, sep="\n"
    )
    sys.exit(0 if complete and not test_failure else 1)


if __name__ == "__main__":
    main()
