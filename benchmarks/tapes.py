"""How small a tape is, and how fast it becomes a store, beside NLE stepping through the same keys."""

import tempfile
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import tyro
from harness import Options, show

import undercroft
from undercroft.data.tape import write_tape
from undercroft.data.tapes import find_tapes
from undercroft.nethack import NetHackChallenge
from undercroft.nethack.fields import KEYS, OBSERVATIONS
from undercroft.nethack.library import set_start_time
from undercroft.system.machine import usable_cores
from undercroft.system.workers import run_jobs

OPENING_KEYS = 5


@dataclass(frozen=True)
class Tapes(Options):
    data: Path = Path("builtin")
    episodes: int = 16
    workers: int = usable_cores()


def press_keys(episode):
    """NLE's lowest level: it draws the terminal, and nothing is copied, checked or kept."""
    with NetHackChallenge(character=episode.task, observation_keys=OBSERVATIONS) as env:
        if "ttyrec_steps" in episode.setup:
            env.nethack.set_initial_seeds(episode.seed, episode.seed, False)
            env.nethack.reset()
        else:
            env.reset(seed=episode.seed)
        keys = [KEYS[action] for action in episode.actions().tolist()]
        for key in keys[:OPENING_KEYS]:
            env.nethack.step(key)
        set_start_time(env.nethack.dlpath, episode.setup["start_time"])
        for key in keys[OPENING_KEYS:]:
            env.nethack.step(key)


def main(options: Tapes) -> None:
    whole = find_tapes(options.data).tape
    tape = replace(whole, episodes=whole.episodes[: options.episodes])
    steps = sum(episode.steps for episode in tape.episodes)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "games.tape")
        write_tape(path, tape)
        started = time.perf_counter()
        list(run_jobs([partial(press_keys, episode) for episode in tape.episodes], options.workers))
        pressed = time.perf_counter()
        stored = undercroft.import_data(path, Path(folder, "games.store"), workers=options.workers)
        imported = time.perf_counter()
        figures = {
            "tape_bytes_a_step": path.stat().st_size / steps,
            "store_bytes_a_step": stored.bytes / steps,
            "nle_steps_per_second": steps / (pressed - started),
            "import_steps_per_second": steps / (imported - pressed),
            "share_of_nle": (pressed - started) / (imported - pressed),
        }
    show({f"{len(tape.episodes)} games of {steps:,} steps": figures}, options)


if __name__ == "__main__":
    import tapes  # by a name that workers can import too

    tapes.main(tyro.cli(Tapes, description=__doc__))
