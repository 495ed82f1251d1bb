"""Workers that are killed between games, and cleaners that remove their folders."""

import shutil
import tempfile

import psutil

import undercroft
from undercroft.play.live_games import Actors

SMALL = {"batch_size": 2, "update_steps": 4, "online_workers": 1, "eval_every": 0}


def before_each_order(monkeypatch, mishap):
    """`mishap` is given the number of the rollout, and the worker that is about to play it."""
    order, ordered = Actors.order, []

    def after_mishap(actors, weights):
        mishap(len(ordered), actors._workers[0])
        ordered.append(weights)
        order(actors, weights)

    monkeypatch.setattr(Actors, "order", after_mishap)


def test_a_worker_that_is_killed_as_it_starts_costs_nothing(tmp_path, monkeypatch, capfd):
    def kill(rollout, worker):
        if rollout == 0:
            psutil.Process(worker._process.pid).kill()

    before_each_order(monkeypatch, kill)
    result = undercroft.train("ppo", game="toy", out=tmp_path, seq_len=8, **SMALL)
    assert (result.step, result.metrics["online/games"], result.metrics["online/lost_games"]) == (4, 16, 0)
    assert "A worker failed (SIGKILL), and is being replaced." in capfd.readouterr().err


def test_a_cleaner_costs_at_most_the_games_in_play(tmp_path, monkeypatch):
    """First NetHack's own folders go, and later the whole temporary folder."""
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))

    def clean(rollout, worker):
        for folder in {1: list(worker.folder.iterdir()), 3: [temporary]}.get(rollout, ()):
            shutil.rmtree(folder)

    before_each_order(monkeypatch, clean)
    settings = SMALL | {"update_steps": 6, "seq_len": 8, "online_max_steps": 6, "encoder_dim": 64}
    result = undercroft.train("ppo", game="nethack", out=tmp_path / "run", **settings)
    assert result.step == 6
    assert result.metrics["online/lost_games"] <= 2 * 2
    assert result.metrics["online/games"] >= 2 * (6 * 8 // 6) - 2 * 2
    assert list(temporary.iterdir()) == []
