import json
from pathlib import Path

import numpy as np
import pytest
import torch

import undercroft
from undercroft import DamagedError, UndercroftError
from undercroft.nethack.encoders.logbook import reader
from undercroft.runs import policy_file
from undercroft.runs.policy_file import pack_tensors, read_metadata

FOCAL = Path(__file__).parents[2] / "examples/focal_bc.py"
SIGNS = {"sign": np.arange(4)[:, None]}


def test_a_saved_policy_keeps_its_weights_and_its_way_of_playing(recall_run, tmp_path):
    policy = undercroft.load_policy(recall_run, sample_temperature=3)
    policy.save(tmp_path / "a.safetensors")
    again = undercroft.load_policy(tmp_path / "a.safetensors")
    (_, ours, before), (_, theirs, after) = (p.decide(SIGNS, p.initial_state(4)) for p in (policy, again))
    assert torch.equal(ours["policy"], theirs["policy"])
    assert (again.step, after.probabilities.tolist()) == (policy.step, before.probabilities.tolist())
    assert str(recall_run.parent) not in json.dumps(read_metadata(tmp_path / "a.safetensors"))
    with pytest.raises(UndercroftError, match="exists already"):
        policy.save(tmp_path / "a.safetensors")


def test_damage_anywhere_in_the_file_is_found(recall_run, tmp_path):
    undercroft.export_policy(recall_run, path := tmp_path / "a.safetensors")
    data = path.read_bytes()
    for damaged in (data[:-1], data[:-1] + bytes([data[-1] ^ 1]), data.replace(b"lstm", b"none"), b""):
        path.write_bytes(damaged)
        with pytest.raises(DamagedError, match=r"a\.safetensors"):
            undercroft.load_policy(path)


def rewritten(path, change):
    weights, document = undercroft.load_policy(path).network.state_dict(), read_metadata(path) | change
    del document["sha256"]
    checksum = policy_file._checksum(document, pack_tensors(weights))
    path.write_bytes(pack_tensors(weights, document | {"sha256": checksum}))
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3.*Upgrade"),
        ({"format": "other"}, "not an exported policy"),
        ({"code": {"../../outside.py": ""}}, "has a file named"),
    ],
)
def test_a_strange_file_is_refused(change, message, recall_run, tmp_path):
    undercroft.export_policy(recall_run, tmp_path / "a.safetensors")
    with pytest.raises(UndercroftError, match=message):
        undercroft.load_policy(rewritten(tmp_path / "a.safetensors", change))


def test_own_code_travels_in_the_file_and_runs_only_when_trusted(recall_store, tmp_path):
    undercroft.train(FOCAL, data=recall_store, out=tmp_path / "run", update_steps=1)
    undercroft.export_policy(tmp_path / "run", tmp_path / "a.safetensors")
    (tmp_path / "run").rename(tmp_path / "gone")
    with pytest.raises(UndercroftError, match=r"a\.safetensors was trained with custom code"):
        undercroft.load_policy(tmp_path / "a.safetensors")
    assert undercroft.load_policy(tmp_path / "a.safetensors", trust_code=True).step == 1


def test_weights_are_not_given_to_another_version_of_their_reader(nethack_run, monkeypatch):
    monkeypatch.setitem(reader.NAMES, False, "logbook-next")
    with pytest.raises(UndercroftError, match="reader logbook-tty-1, and its encoder now has logbook-next"):
        undercroft.load_policy(nethack_run)
