import random
import signal
import subprocess
import time

import pytest
from makers import COMMAND, wait_until

import undercroft
from undercroft.runs.checkpoints import checkpoint_steps, find_checkpoint
from undercroft.runs.folder import RunFolder

SETTINGS = {
    "update_steps": 120,
    "batch_size": 4,
    "core": "lstm",
    "encoder_dim": 32,
    "rnn_hidden_dim": 16,
    "rnn_layers": 2,
    "rnn_dropout": 0.2,
    "eval_every": 0,
    "log_every": 5,
}


def weights(path):
    return (find_checkpoint(RunFolder(path)).path / "network.safetensors").read_bytes()


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs inherit it ignored


def start(store, out, **more):
    flags = [f"--{name}={value}" for name, value in (SETTINGS | more).items()]
    return subprocess.Popen(
        [*COMMAND, "train", "bc", "--data", store, "--out", out, *flags], preexec_fn=heed_ctrl_c
    )


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, nethack_store):
    return undercroft.train("bc", data=nethack_store, out=tmp_path_factory.mktemp("unbroken"), **SETTINGS).run


def test_a_run_killed_again_and_again_ends_with_the_same_weights(tmp_path, nethack_store, unbroken):
    run, rng = RunFolder(tmp_path), random.Random(0)
    for step in (1, 30, 60):
        process = start(nethack_store, tmp_path, checkpoint_every=5)
        wait_until(process, lambda step=step: max(checkpoint_steps(run), default=0) >= step)
        time.sleep(rng.random() * 0.1)
        process.kill()
        process.wait()
    assert checkpoint_steps(run)[-1] < 120
    undercroft.train("bc", data=nethack_store, out=tmp_path, data_mode="in_memory", **SETTINGS)
    assert weights(tmp_path) == weights(unbroken)
    losses = [
        [r["train/loss"] for r in RunFolder(p).read_metrics() if "train/loss" in r]
        for p in (tmp_path, unbroken)
    ]
    assert losses[0] == losses[1]
    # A kill just as a scratch folder is made leaves it empty, and it goes only once it is plainly abandoned.
    assert not list(tmp_path.rglob(".undercroft-partial-*/work"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_saves_a_checkpoint_first(tmp_path, nethack_store, unbroken, number):
    process = start(nethack_store, tmp_path)
    wait_until(process, RunFolder(tmp_path).read_metrics)
    process.send_signal(number)
    assert process.wait() == 128 + number
    assert 0 < checkpoint_steps(RunFolder(tmp_path))[-1] < 120
    undercroft.train("bc", data=nethack_store, out=tmp_path, **SETTINGS)
    assert weights(tmp_path) == weights(unbroken)


@pytest.mark.parametrize("name", ["network.safetensors", "training.safetensors", "state.json", "SHA256SUMS"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, recall_store, name):
    settings = {"data": recall_store, "out": tmp_path, "update_steps": 6, "checkpoint_every": 3}
    undercroft.train("bc", **settings)
    expected, file = weights(tmp_path), tmp_path / "checkpoints/000000006" / name
    file.write_bytes(file.read_bytes()[:-1] + b"\x7f")
    assert undercroft.load_policy(tmp_path).step == 3
    with pytest.raises(undercroft.DamagedError):
        undercroft.load_policy(tmp_path, checkpoint=6)
    undercroft.train("bc", **settings)
    assert weights(tmp_path) == expected
