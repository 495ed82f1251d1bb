"""SIGKILL at seeded random moments of import, download, recording, offline and online training, evaluation and a sweep.

    python tests/faults/soak.py [--trials 20] [--only import eval]

After each kill the same command is run again. It must give what an unbroken run gives, and no process, scratch
folder or temporary file may be left. The test suite runs a few trials of these.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from http.server import ThreadingHTTPServer
from pathlib import Path

import psutil

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS))

from makers import COMMAND, make_hdf5  # noqa: E402
from minerl_files import ZenodoHandler, make_trajectory  # noqa: E402

import undercroft  # noqa: E402


def weights(run):
    return sorted(run.glob("checkpoints/*/network.safetensors"))[-1].read_bytes()


def games(run):
    return [json.loads(path.read_text())["episodes"] for path in sorted(run.glob("evaluations/*.json"))]


def fingerprints(folder):
    return [
        undercroft.store_info(path)["fingerprint"]
        for path in folder.rglob("*.store")
        if undercroft.verify_store(path)
    ]


def toy_store(shared):
    if not (shared / "toy.store").exists():
        undercroft.record("demonstrator", shared / "toy.store", game="toy", episodes=50, workers=1)
    return shared / "toy.store"


# Each gives the command, the environment that it needs, and how to read what it made of a working folder.


def importing(shared):
    source = make_hdf5(shared / "games.hdf5", [1000] * 6)
    return ["data", "import", source, "--out", "games.store"], {}, fingerprints


def downloading(shared):
    for number in range(4):
        make_trajectory(shared / "minerl", f"game{number}", "MineRLTreechop-v0", ticks=100)
    server = ThreadingHTTPServer(("127.0.0.1", 0), ZenodoHandler)
    server.data = Path(shutil.make_archive(shared / "minerl", "zip", shared / "minerl")).read_bytes()
    server.faults, server.requests, server.handle_error = ["slow"] * 1000, [], lambda *request: None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return (
        ["data", "download", "treechop"],
        {"UNDERCROFT_MINERL_URL": f"http://127.0.0.1:{server.server_port}/files"},
        fingerprints,
    )


def training(shared):
    flags = ["--update-steps=600", "--checkpoint-every=10", "--eval-every=300", "--eval-episodes=4"]
    return (
        ["train", "iql", "--data", toy_store(shared), "--out", "run", *flags],
        {},
        lambda f: (weights(f / "run"), games(f / "run")),
    )


def evaluating(shared):
    undercroft.train("bc", data=toy_store(shared), out=shared / "start/run", update_steps=5)
    return ["eval", "run", "--episodes=5000"], {}, lambda folder: games(folder / "run")


def recording(shared):
    flags = ["--game=toy", "--episodes=1500", "--out=games.store"]
    return ["record", *flags], {}, fingerprints


def taping(shared):
    flags = ["--character=val-hum-law", "--episodes=12", "--max-steps=1500", "--out=games.tape"]
    return ["record", *flags], {}, lambda folder: (folder / "games.tape").read_bytes()


def playing(shared):
    """Its games are in play at every checkpoint, and are taken up from their tapes."""
    undercroft.train("bc", data=toy_store(shared), out=shared / "start/clone", update_steps=5)
    flags = [
        "--update-steps=300",
        "--checkpoint-every=10",
        "--batch-size=8",
        "--seq-len=7",
        "--online-workers=2",
    ]
    return ["train", "ppo", "--init=clone", "--out=run", *flags], {}, lambda folder: weights(folder / "run")


def sweeping(shared):
    spec = {
        "algorithms": "bc",
        "seeds": [0, 1],
        "data": str(toy_store(shared)),
        "settings": {"checkpoint_every": 10},
    }
    (shared / "spec.yaml").write_text(json.dumps(spec))

    def made(folder):
        return [(weights(run), games(run)) for run in sorted(folder.glob("out/runs/*/*"))], (
            folder / "out/report/index.html"
        ).exists()

    return ["sweep", shared / "spec.yaml", "--out", "out"], {}, made


SCENARIOS = {
    "import": importing,
    "download": downloading,
    "record": recording,
    "tape": taping,
    "train": training,
    "online": playing,
    "eval": evaluating,
    "sweep": sweeping,
}
WRITE_ONCE = ("import", "record", "tape")


def launch(words, environment, shared, folder):
    if not folder.exists():
        (shared / "start/tmp").mkdir(parents=True, exist_ok=True)
        shutil.copytree(shared / "start", folder)
    places = {"TMPDIR": "tmp", "UNDERCROFT_CACHE_DIR": "cache", "MINERL_DATA_ROOT": "none"}
    environment = os.environ | environment | {name: str(folder / place) for name, place in places.items()}
    environment |= {
        "PYTHONPATH": str(TESTS),
        "OMP_NUM_THREADS": "1",
        "NO_PROXY": "127.0.0.1",
        "SOAK": str(folder),
    }
    return subprocess.Popen(
        [*COMMAND, *words], cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def strays(folder, patience=10):
    def alive():
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("SOAK") == str(folder):
                    yield process

    return [
        process.cmdline() for process in psutil.wait_procs(list(alive()), patience)[1] if process in alive()
    ]


def soak(name, trials, shared, latest=1):
    """Yield, for each trial, whether the kill came before the command's end. `latest` is a share of its time."""
    words, environment, made = SCENARIOS[name](shared)
    start, started = partial(launch, words, environment, shared), time.monotonic()
    with start(shared / "unbroken") as process:
        output = process.communicate()[0]
    assert process.returncode == 0, output.decode()
    seconds, expected = time.monotonic() - started, made(shared / "unbroken")
    assert expected
    for trial in range(trials):
        folder = shared / f"trial-{trial}"
        with start(folder) as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(random.Random(f"{name} {trial}").uniform(0.15, latest) * seconds)
            process.kill()
        killed = process.returncode != 0
        assert (left := strays(folder)) == [], left
        with start(folder) as process:
            output = process.communicate()[0]
        assert process.returncode == 0 or (name in WRITE_ONCE and b"exists already" in output), (
            output.decode()
        )
        assert made(folder) == expected
        litter = [
            *folder.rglob(".undercroft-partial-*"),
            *folder.rglob("*.download"),
            *folder.glob("tmp/undercroft*"),
        ]
        assert litter == [], litter
        assert (left := strays(folder)) == [], left
        shutil.rmtree(folder)
        yield killed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    options = parser.parse_args()
    for scenario in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            kills = sum(soak(scenario, options.trials, Path(scratch)))
        print(
            f"{scenario}: {options.trials} trials passed, {kills} of them killed before the end", flush=True
        )
