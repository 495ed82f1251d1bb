import json
from pathlib import Path

import pytest

import undercroft
from undercroft import UndercroftError
from undercroft.runs.folder import RunFolder
from undercroft.stats.over_seeds import paired_runs_test

PPO = {"algorithm": "ppo", "online_share": 1, "update_steps": 20, "seq_len": 16, "learning_rate": 0.01}


def write_spec(folder, store, **entries):
    spec = {"algorithms": ["bc"], "data": str(store), "settings": {"update_steps": 2}} | entries
    (folder / "spec.yaml").write_text(json.dumps(spec))
    return folder / "spec.yaml"


class InlinePool:
    """Does each job in this process, which spares importing torch for each. tests/sweep has the real pools."""

    def __init__(self, cpus, gpus):
        self.orders = []

    def submit(self, order):
        self.orders.append(order)
        return True

    def finished(self, timeout):
        order = self.orders.pop(0)
        order.job(order.cpus, has_gpu=False)
        return [(order, None)]

    def close(self):
        pass


def test_a_sweep_clones_and_then_plays_and_its_report_gives_the_gain(tmp_path, recall_store, monkeypatch):
    monkeypatch.setattr("undercroft.sweep.sweep.LocalPool", InlinePool)
    then = PPO | {"kickstarting": 0, "critic_learning_rate": 0.01, "log_every": 2}
    spec = write_spec(tmp_path, recall_store, then=then, eval={"episodes": 60})
    result = undercroft.run_sweep(spec, tmp_path / "out")
    assert [(run["name"], run["state"]) for run in result["runs"]] == [
        ("games/bc-seed0", "finished"),
        ("games/bc-then-ppo-seed0", "finished"),
    ]
    folders = [RunFolder(tmp_path / "out/runs" / run["name"]) for run in result["runs"]]
    start, end = ([game["score"] for game in run.read_evaluations()[0]["episodes"]] for run in folders)
    report = Path(result["report"])
    (gain,) = json.loads(report.with_name("report.json").read_text())["gains"]
    assert (gain["start"], gain["end"]) == pytest.approx((sum(start) / 60, sum(end) / 60))
    assert 0 < gain["low"] < gain["end"] - gain["start"] < gain["high"]
    assert "Learning from play" in report.read_text()
    assert list(report.parent.rglob("online.*"))

    alone = undercroft.make_report([folders[1].path], tmp_path / "alone")
    assert alone["gains"] == []
    assert any("--checkpoint 0" in note for note in alone["notes"])


def test_each_entry_of_then_follows_each_run_but_for_one_that_starts_from_nothing(tmp_path, recall_store):
    held = PPO | {"kickstarting": 0.5}  # the first of its kind has the plain name, whatever is added later
    then = [held, PPO | {"kickstarting": 0}, PPO | {"init": False}, {"algorithm": "iql", "online_share": 0.5}]
    spec = write_spec(tmp_path, recall_store, algorithms=["bc", "cql"], then=then)
    names = [run["name"] for run in undercroft.run_sweep(spec, tmp_path / "out", dry_run=True)["runs"]]
    after = ["", "-then-ppo", "-then-ppo-kickstarting=0.0", "-then-iql"]
    expected = [first + sequel for first in ("bc", "cql") for sequel in after] + ["ppo-from-nothing"]
    assert sorted(names) == sorted(f"games/{name}-seed0" for name in expected)


@pytest.mark.parametrize(
    ("then", "message"),
    [
        ("ppo", "then"),
        ({"update_steps": 3}, "names one algorithm"),
        (PPO | {"kickstart": 1}, "kickstarting"),
        (PPO | {"character": "chain"}, "under `then`"),
        ([PPO | {"preset": "paper"}, PPO], "under `then`"),
        (PPO | {"rnn_hidden_dim": 8}, "that of the run before"),
        (PPO | {"init": "some/run"}, "starts from the run before it"),
        (PPO | {"train_seed": 1}, "Use seeds"),
    ],
)
def test_a_bad_entry_is_refused_before_anything_runs(tmp_path, recall_store, then, message):
    with pytest.raises(UndercroftError, match=message):
        undercroft.run_sweep(write_spec(tmp_path, recall_store, then=then), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_interval_of_a_gain_takes_the_wider_of_the_spreads_over_seeds_and_over_games():
    t_of_two_degrees = 4.3027
    seeds_differ = paired_runs_test([[1, 1, 1], [2, 2, 2], [3, 3, 3]])
    games_differ = paired_runs_test([[0, 2, 4]] * 3)
    assert (seeds_differ.difference, seeds_differ.high) == pytest.approx(
        (2, 2 + t_of_two_degrees / 3**0.5), 1e-4
    )
    assert games_differ.high == pytest.approx(2 + t_of_two_degrees * 2 / 3**0.5, 1e-4)
