"""What the benchmarks share: fair timing, peak memory, and output."""

import json
import statistics
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True, kw_only=True)
class Options:
    json: bool = False
    """Print JSON."""


def median_seconds(contenders, rounds, calls=1):
    """Seconds a call for each contender. They take turns, so that a noisy machine slows all alike."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, call in contenders.items():
            started = time.perf_counter()
            for _ in range(calls):
                call()
            seconds[name].append((time.perf_counter() - started) / calls)
    return {name: statistics.median(values[1:]) for name, values in seconds.items()}  # the first warms up


def run_watched(command):
    """Run a command that prints JSON. Returns that, its seconds, and the peak memory of all its processes."""
    result, seconds, sizes = run_sampled(command)
    return result, seconds, max(sizes, default=0)


def run_sampled(command):
    """The same, with the memory at every tenth of a second in place of its peak."""
    started, sizes = time.perf_counter(), []
    with psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        while True:
            with suppress(psutil.Error):
                sizes.append(sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            with suppress(subprocess.TimeoutExpired):
                output = process.communicate(timeout=0.1)[0]
                break
    if process.returncode:
        raise SystemExit(process.returncode)
    return json.loads(output), time.perf_counter() - started, sizes


def show(results, options):
    if options.json:
        print(json.dumps(results, indent=1))
        return
    for name, values in results.items():
        parts = (f"{key} {value:,.{0 if value >= 1000 else 2}f}" for key, value in values.items())
        print(f"{name}: {', '.join(parts)}")


@dataclass(frozen=True, kw_only=True)
class DeviceOptions(Options):
    device: str = "cpu"
    precision: str = "float32"
    accelerate: tuple[str, ...] = ()
    """As for `train`."""

    @property
    def settings(self):
        return {"precision": self.precision, "accelerate": self.accelerate}

    def finished(self, call, times=1):
        """`call`, so many times, and then a wait for the GPU, whose work would otherwise go untimed."""
        import torch

        def run():
            for _ in range(times):
                call()
            if self.device != "cpu":
                torch.cuda.synchronize(self.device)

        return run
