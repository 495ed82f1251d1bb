"""What `init` carries over, and what it refuses."""

import shutil

import pytest
import torch

import undercroft
from undercroft import UndercroftError
from undercroft.cli import main

UNCHANGED = {"update_steps": 1, "learning_rate": 1e-30, "eval_every": 0}
ONE_WORKER = {"batch_size": 4, "seq_len": 4, "online_workers": 1}

OWN_ENCODER = """
from undercroft.algorithms import Encoder


class Mine(Encoder):
    width = 1

    def forward(self, features):
        return features["sign"].float().reshape(-1, 1)
"""


def weights(run):
    return undercroft.load_policy(run).network.state_dict()


def test_rem_takes_a_copy_of_the_playing_head_for_each_of_its_own(recall_run, recall_store, tmp_path, capfd):
    undercroft.train("rem", init=recall_run, data=recall_store, out=tmp_path, num_heads=3, **UNCHANGED)
    for part in ("weight", "bias"):
        for member in weights(tmp_path)[f"heads.q.heads.{part}"].chunk(3):
            torch.testing.assert_close(member, weights(recall_run)[f"heads.policy.{part}"])
    assert "does not begin by playing as that does" in capfd.readouterr().err


def test_rem_gives_the_mean_of_its_heads_and_no_gain_is_measured_from_that(recall_store, tmp_path):
    rem, ppo = tmp_path / "rem", tmp_path / "ppo"
    undercroft.train("rem", data=recall_store, out=rem, num_heads=2, update_steps=1, eval_every=0)
    undercroft.train("ppo", init=rem, out=ppo, **UNCHANGED, **ONE_WORKER)
    first, second = weights(rem)["heads.q.heads.weight"].chunk(2)
    torch.testing.assert_close(weights(ppo)["heads.policy.weight"], (first + second) / 2)

    for checkpoint in (0, 1):
        undercroft.evaluate(ppo, checkpoint=checkpoint, episodes=4, workers=1)
    report = undercroft.make_report([ppo], tmp_path / "report")
    assert report["gains"] == []
    assert any("Evaluate that policy" in note for note in report["notes"])


def test_a_run_with_no_data_resumes_when_its_start_is_gone(recall_run, tmp_path, capfd):
    start = shutil.copytree(recall_run, tmp_path / "start")
    words = ["train", "ppo", "--init", str(start), "--out", str(tmp_path / "ppo")]
    words += [f"--{name}={value}" for name, value in (UNCHANGED | ONE_WORKER).items()]
    assert main(words) == 0
    shutil.rmtree(start)
    assert main(words) == 0, capfd.readouterr().err


def test_an_encoder_of_ones_own_must_be_named_again(recall_store, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_ENCODER)
    undercroft.train(
        "bc", data=recall_store, out=tmp_path / "bc", encoder=str(tmp_path / "mine.py"), **UNCHANGED
    )
    with pytest.raises(UndercroftError, match="Name that file again, with --encoder"):
        undercroft.train("ppo", init=tmp_path / "bc", out=tmp_path / "ppo")
    assert not (tmp_path / "ppo").exists()


def test_play_that_ruins_a_policy_leaves_the_user_the_one_that_they_began_with(recall_run, tmp_path, capfd):
    ruinous = {"learning_rate": 1.0, "kickstarting": 0, "entropy_bonus": 100, "update_steps": 4}
    run = undercroft.train(
        "ppo", init=recall_run, out=tmp_path / "ppo", eval_every=4, eval_episodes=16, **ruinous, **ONE_WORKER
    ).run
    first, usual, last = (
        undercroft.evaluate(run, checkpoint=step, episodes=30, workers=1) for step in (0, None, 4)
    )
    assert last.mean_score < first.mean_score == usual.mean_score
    assert "scored less than the policy that it began with" in capfd.readouterr().err
    undercroft.export_policy(run, tmp_path / "agent.safetensors")
    assert undercroft.load_policy(tmp_path / "agent.safetensors").step == 0
