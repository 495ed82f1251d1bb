"""The evaluations that training makes."""

import pytest
import torch

import undercroft
from undercroft.config.settings import TrainConfig
from undercroft.evaluation.worlds import game_seeds
from undercroft.runs.folder import RunFolder
from undercroft.training import loop


def test_a_failed_evaluation_does_not_stop_training(tmp_path, recall_store, monkeypatch, capfd):
    (tmp_path / f"raise-once-{game_seeds('training', 50, 1)[0]}").touch()
    monkeypatch.setenv("TOY_FAULTS", str(tmp_path))
    settings = {"update_steps": 4, "eval_every": 2, "eval_episodes": 1, "eval_seed": 50}
    result = undercroft.train("bc", data=recall_store, out=tmp_path / "run", **settings)
    said = capfd.readouterr().err
    assert "evaluation of update 2 failed" in said
    assert "a bug in the game" in said
    assert [document["step"] for document in RunFolder(result.run).read_evaluations()] == [4]


@pytest.mark.parametrize(("asked", "workers"), [(None, None), (14, 14), (99, 16)])
def test_it_has_the_workers_that_are_asked_for_up_to_the_cores(asked, workers, monkeypatch):
    monkeypatch.setattr(loop, "usable_cores", lambda: 16)
    assert loop.play_options(TrainConfig(eval_processes=asked), 1, 1, torch.device("cpu")).workers == workers
