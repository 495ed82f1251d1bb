"""The offline algorithms, with games of their own among the recorded ones."""

import itertools
import shutil

import numpy as np
import pytest

import undercroft
from undercroft import UndercroftError
from undercroft.data.trajectory import Trajectory
from undercroft.training.online import FreshBuffer

OWN = """
from dataclasses import dataclass

import torch
from torch import nn

from undercroft.algorithms import Algorithm, Needs


@dataclass(frozen=True)
class Settings:
    {setting}: float = 1.0


class Counting(Algorithm):
    Config = Settings
    needs = Needs(fields=["{field}"])

    def heads(self, width):
        return {{"policy": nn.Linear(width, self.num_actions)}}

    def loss(self, batch):
        cloning = nn.functional.cross_entropy(batch.outputs["policy"].transpose(1, 2), batch.actions, reduction="none")
        fresh = batch.is_fresh
        largest = batch.fields["{field}"].amax(2)
        return {{"loss": cloning * ~fresh, "fresh": fresh.float(), "largest": largest * fresh}}

    def play(self, outputs):
        return outputs["policy"]
"""


def own_file(folder, setting="weight", field="blstats"):
    (folder / "own.py").write_text(OWN.format(setting=setting, field=field))
    return folder / "own.py"


def counting_rollouts(rows, steps):
    """A step's action is its time, and its reward its row."""
    for start in itertools.count(0, steps):
        row, time = np.mgrid[:rows, start : start + steps]
        never = np.zeros((rows, steps), bool)
        yield Trajectory({"time": time}, time, time, row, never, never, never, np.ones((rows, steps)))


@pytest.mark.parametrize("replay_ratio", [0.5, 4])
def test_the_buffer_gives_unbroken_runs_of_only_the_latest_steps(replay_ratio):
    rollouts = counting_rollouts(rows=3, steps=10)
    buffer = FreshBuffer(
        rollouts, capacity=25, seq_len=4, lookahead=1, replay_ratio=replay_ratio, jump_chance=0.2, seed=[0]
    )
    before = None
    for given in range(4, 404, 4):
        batch = next(buffer)
        taken = 10 * np.ceil(given / replay_ratio / 10)
        assert (np.diff(batch.actions) == 1).all()
        assert (np.diff(batch.rewards) == 0).all()
        assert taken - 25 <= batch.actions.min() <= batch.actions.max() < taken
        if before is not None:
            goes_on = ~batch.is_first[:, 0]
            assert (batch.actions[goes_on, 0] == before.actions[goes_on, -1]).all()
            assert (batch.rewards[goes_on, 0] == before.rewards[goes_on, -1]).all()
        before = batch
    assert next(rollouts).actions[0, 0] == 400 / replay_ratio


def test_play_finds_the_reward_that_the_data_never_shows(tmp_path):
    store = tmp_path / "timid.store"
    undercroft.record(lambda observation: 0, store, game="toy", character="chain", episodes=20, workers=1)
    settings = {"data": store, "update_steps": 400, "gamma": 0.9, "tau": 0.1, "core": "none", "seq_len": 4}
    playing = {"online_share": 0.75, "rollout_steps": 16, "buffer_size": 2000, "online_workers": 1}
    result = undercroft.train("cql", out=tmp_path / "run", alpha=100, **settings, **playing)
    assert result.metrics["online/env_steps"] == 24 * 400 * 4 / 2
    assert result.metrics["online/mean_score"] > 0.5


def test_a_file_of_ones_own_is_given_fresh_steps_with_the_fields_that_it_needs_and_resumes(
    tmp_path, nethack_run
):
    tape = tmp_path / "games.tape"
    undercroft.record("random", tape, episodes=1, seed=9, max_steps=60, workers=1)
    settings = {"data": tape, "init": nethack_run, "batch_size": 4, "online_share": 0.25, "env_steps": 64}
    settings |= {"rollout_steps": 16, "checkpoint_every": 4, "eval_every": 0, "out": tmp_path / "run"}
    first = undercroft.train(own_file(tmp_path), **settings)
    assert first.metrics["train/fresh"] == pytest.approx(0.25)
    assert (first.metrics["train/largest"] > 0, first.metrics["online/env_steps"]) == (True, 64)
    shutil.rmtree(max((tmp_path / "run/checkpoints").iterdir()))
    again = undercroft.train(own_file(tmp_path), **settings)
    assert (again.metrics["online/env_steps"], again.metrics["online/lost_games"]) == (64, 0)


def test_what_only_a_finished_game_has_is_refused(tmp_path, recall_store):
    file = own_file(tmp_path, field="returns_to_go")
    with pytest.raises(UndercroftError, match="A game in play has no returns_to_go"):
        undercroft.train(file, data=recall_store, out=tmp_path / "run", online_share=0.5)


def test_a_file_may_not_take_the_name_of_one_of_our_settings(tmp_path, recall_store):
    file = own_file(tmp_path, setting="online_share", field="sign")
    with pytest.raises(UndercroftError, match="online_share are taken already"):
        undercroft.train(file, data=recall_store, out=tmp_path / "run")
