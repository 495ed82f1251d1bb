"""Small files in every format that the project reads."""

import bz2
import os
import struct
import subprocess
import sys
import time

import h5py
import numpy as np

import undercroft
from undercroft.data.writer import EpisodeEncoder, store_writer
from undercroft.game.registry import load_game
from undercroft.nethack.fields import KATAKOMBA_FIELDS
from undercroft.runs.documents import EVALUATION_FORMAT, RunSpec
from undercroft.runs.folder import RunFolder

COMMAND = (sys.executable, "-m", "undercroft")


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def run_torchrun(*arguments):
    """The command, on two processes."""
    return subprocess.run(
        [sys.executable, "-m", "loopback_torchrun", "--nproc-per-node=2", "-m", "undercroft", *arguments],
        # With no attempts, torch's search for the name of 127.0.0.1 never reaches a name server.
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "RES_OPTIONS": "attempts:0"},
        capture_output=True,
        text=True,
    )


def wait_until(process, condition):
    while not condition():
        assert process.poll() is None
        time.sleep(0.005)


def game_arrays(steps, number=0):
    """Screens with rows that repeat, and rewards that say which game and step they belong to."""
    rng = np.random.default_rng(number)
    rows = rng.integers(32, 127, (9, 80), np.uint8)
    chars = rows[rng.integers(9, size=(-(-steps // 3), 24)).repeat(3, 0)[:steps]]
    return {
        "tty_chars": chars,
        "tty_colors": (chars % 24).astype(np.int8),
        "tty_cursor": rng.integers(24, size=(steps, 2), dtype=np.int16),
        "actions": rng.integers(121, size=steps, dtype=np.int16),
        "rewards": (1000 * number + np.arange(steps)).astype(np.int32),
        "dones": np.arange(steps) == steps - 1,
    }


def game_metadata(number, role="Mon", race="Hum", align="Neu", **more):
    return {"gameid": number + 1, "role": role, "race": race, "align": align, "points": 10 * number} | more


def make_store(path, lengths, chunk_steps=16, metadata=game_metadata):
    """Even-numbered games end; odd ones are cut."""
    with store_writer(path, load_game("nethack"), KATAKOMBA_FIELDS) as store:
        for number, steps in enumerate(lengths):
            encoder = EpisodeEncoder(store.fields, store.scratch, chunk_steps)
            encoder.extend(game_arrays(steps, number))
            ended = number % 2 == 0
            store.add(encoder.finish(metadata(number), end="death" if ended else "cut", terminal=ended))
    return path


def make_hdf5(path, lengths, **attributes):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w", track_order=True) as file:
        for number, steps in enumerate(lengths):
            group = file.create_group(str(number + 1))
            group.attrs.update(game_metadata(number, **{"death": "killed by a newt"} | attributes))
            for name, array in game_arrays(steps, number).items():
                group.create_dataset(name, data=array, compression="gzip")
    return path


def ttyrec_bytes(steps, version=3):
    """Uncompressed records for steps of (terminal output, score, key)."""

    def record(channel, payload):
        return struct.pack("<iiiB", 0, 0, len(payload), channel) + payload

    records = []
    for number, (output, score, key) in enumerate(steps):
        records += [record(0, output)] if output else []
        records += [record(2, struct.pack("<i", score))] if version >= 3 else []
        records += [record(1, key)]
        records += [record(3, struct.pack("<i", number % 5))] if version >= 4 else []
    return b"".join([*records, record(0, b"Goodbye")])


def make_ttyrec(path, steps, version=3):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bz2.compress(ttyrec_bytes(steps, version)))
    return path


def assert_same_arrays(actual, expected):
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name], err_msg=name, strict=True)


def make_agent(algorithm, **settings):
    """A tiny NetHack agent."""
    from undercroft.runs.agent import build_agent
    from undercroft.training.configure import resolve_config

    tiny = {"rnn_hidden_dim": 8, "rnn_layers": 1, "batch_size": 1, "encoder_dim": 64}
    agent = build_agent(resolve_config(algorithm, None, tiny | settings).outline())
    agent.network.encoder.initialize()
    return agent


def make_agent_source(agent, store, seed=0):
    from undercroft.training.data import TrainingData
    from undercroft.training.feature_cache import as_read_by
    from undercroft.training.sources import make_source

    return make_source(TrainingData(agent, as_read_by(agent, undercroft.open_dataset(store))), seed)


def make_run(path, algorithm="bc", seed=0, data="abcdef12", **settings):
    run = RunFolder(path)
    dataset = {"path": "", "fingerprint": data, "episodes": 1, "steps": len(data), "held_out": []}
    run.write_spec(
        RunSpec("nethack", algorithm, "small", ["mon-hum-neu"], {"train_seed": seed} | settings, dataset), {}
    )
    return run


def play(run, scores, step=100, purpose="eval", first_seed=0, task="mon-hum-neu", **protocol):
    games = [
        {"task": task, "seed": first_seed + n, "score": s, "depth": 1, "end": "death"}
        for n, s in enumerate(scores)
    ]
    document = {"format": EVALUATION_FORMAT, "version": 1, "purpose": purpose, "step": step, "store": None}
    run.write_evaluation(document | {"protocol": {"play": "sampled"} | protocol, "episodes": games})
    return run
