"""A full disk, and a folder that cannot be written."""

import ctypes
import os
import resource
import shutil
import sys
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from makers import make_hdf5, make_store

import undercroft
from undercroft.cli import main
from undercroft.runs.checkpoints import checkpoint_steps
from undercroft.runs.folder import RunFolder

pytestmark = pytest.mark.usefixtures("fresh_workers")  # they inherit the limits that a test sets


@contextmanager
def full_disk(folder):
    """The system refuses to let any file pass 2 kB, here and in workers."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, before[1]))
    try:
        # Python would cache a module imported meanwhile cut short, and fail on it ever after.
        with (
            patch.object(sys, "dont_write_bytecode", True),
            patch.dict(os.environ, PYTHONDONTWRITEBYTECODE="1"),
        ):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def read_only(folder):
    """Root may write anywhere, so this thread gives that up for the while."""
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    libc, override = ctypes.CDLL(None), 1 << 1
    if os.geteuid() == 0:
        libc.capget(header, sets)
        held, sets[0] = sets[0], sets[0] & ~override
        libc.capset(header, sets)
    folders = [folder, *(path for path in folder.rglob("*") if path.is_dir())]
    for path in folders:
        path.chmod(0o555)
    try:
        yield
    finally:
        for path in folders:
            path.chmod(0o755)
        if os.geteuid() == 0:
            sets[0] = held
            libc.capset(header, sets)


@pytest.mark.parametrize("fault", [full_disk, read_only])
@pytest.mark.parametrize(
    "command", ["data import", "data subset", "data export", "record", "report", "watch"]
)
def test_a_command_that_cannot_write_says_so_and_leaves_nothing(tmp_path, capsys, fault, command):
    store, table, out = make_store(tmp_path / "a.store", (40, 40)), tmp_path / "a.csv", tmp_path / "out"
    table.write_text("algorithm,task,seed,score\n" + "a,t,0,1\n" * 2)
    words = {
        "data import": [make_hdf5(tmp_path / "a.hdf5", (200,)), "--workers=1"],
        "data subset": [store],
        "data export": [store, "--format=katakomba"],
        "record": ["--game=toy", "--episodes=40", "--workers=1"],
        "report": [table],
        "watch": [store, "--frames=2"],
    }[command]
    out.mkdir()
    with fault(out):
        status = main([*command.split(), *map(str, words), "--out", str(out / "résultat 1.gif")])
    message = capsys.readouterr().err.splitlines()[-1]
    if (command, fault) == (
        "record",
        full_disk,
    ):  # its finished games are kept, for the same command to go on from
        shutil.rmtree(out / ".résultat 1.gif.unfinished")
    assert (status, [path for path in out.rglob("*") if path.is_file() or path.name[0] == "."]) == (2, [])
    assert ("too large" if fault is full_disk else "Permission denied") in message


@pytest.mark.parametrize("fault", [full_disk, read_only])
def test_training_that_cannot_write_keeps_its_checkpoint_and_goes_on_later(
    tmp_path, recall_store, capsys, fault
):
    words = [
        "train",
        "bc",
        f"--data={recall_store}",
        f"--out={tmp_path}",
        "--update-steps=4",
        "--checkpoint-every=2",
    ]
    assert main(words) == 0
    last = tmp_path / "checkpoints/000000004"
    expected = (last / "network.safetensors").read_bytes()
    shutil.rmtree(last)
    with fault(tmp_path):
        assert main(words) == 2
    assert ("free space" in capsys.readouterr().err, checkpoint_steps(RunFolder(tmp_path))) == (True, [2])
    assert (main(words), (last / "network.safetensors").read_bytes()) == (0, expected)
    assert list(tmp_path.rglob(".undercroft-partial-*")) == []


def test_a_run_that_cannot_be_written_can_still_be_evaluated(tmp_path, recall_run, capsys):
    run = shutil.copytree(recall_run, tmp_path / "run", ignore=shutil.ignore_patterns("evaluations"))
    with read_only(run):
        assert undercroft.evaluate(run, episodes=2, workers=1).mean_score == 1
    assert "could not be added" in capsys.readouterr().err
