"""Reports of real NetHack games. Starting workers is slow, so each player plays once."""

import json
import shutil

import pytest
from PIL import Image

import undercroft
from undercroft.report import behaviour
from undercroft.report.analysis import Options, analyse
from undercroft.report.inputs import read_inputs
from undercroft.system.files import write_json

GAMES = {"episodes": 3, "max_steps": 20, "workers": 1}


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory, nethack_run):
    """A run that was moved after it had played, and its evaluation."""
    folder = tmp_path_factory.mktemp("evaluated")
    run = shutil.copytree(nethack_run, folder / "here", ignore=shutil.ignore_patterns("evaluations"))
    played = undercroft.evaluate(run, out=run / "games.store", **GAMES)
    logged = [{"step": step, "train/loss": 1 / step} for step in (1, 2, 3)]
    (run / "metrics.jsonl").write_text("".join(json.dumps(record) + "\n" for record in logged))
    return run.rename(folder / "there"), played


def test_a_run_with_its_teacher_and_its_median_game(evaluated, nethack_store, tmp_path):
    run, played = evaluated
    summary = undercroft.make_report([run, nethack_store], tmp_path, metric="score")
    assert summary["aggregates"]["bc"]["mean"]["value"] == pytest.approx(played.mean_score)
    teachers_mean = undercroft.store_info(nethack_store)["mean_score"]
    assert summary["teachers"]["teacher"]["mean"]["value"] == pytest.approx(teachers_mean)
    assert summary["ends"] == {"bc": played.to_json()["ends"]}
    assert "figures/losses.pdf" in summary["files"]
    assert Image.open(tmp_path / "figures/replay-1.gif").n_frames == 20
    page = (tmp_path / "index.html").read_text()
    assert 'src="data:image/gif' in page
    assert "within 20 steps on mon-hum-neu" in page


def test_causes_beside_the_builtin_teachers_and_a_replay_from_the_runs_tape(evaluated, tmp_path, monkeypatch):
    monkeypatch.setattr(behaviour, "WATCHED_STEPS", 128)
    monkeypatch.setattr(behaviour, "WATCHED_GAMES", 2)
    monkeypatch.setattr(behaviour, "COUNTED_GAMES", 4)
    run = shutil.copytree(evaluated[0], tmp_path / "run", ignore=shutil.ignore_patterns("games.store"))
    summary = undercroft.make_report([run, "builtin"], tmp_path / "out")
    assert summary["causes"]["bc"] == {"step limit": 3}
    assert list(summary["behaviour_rates"]["teacher"]) == ["eat", "pray", "descend", "idle"]
    assert {"figures/survival.png", "tables/causes.csv", "tables/behaviour_rates.csv"} < set(summary["files"])
    assert "while fainted" in (tmp_path / "out/index.html").read_text()
    assert Image.open(tmp_path / "out/figures/replay-1.gif").n_frames == 20


def test_a_run_and_its_export_are_one_seed(evaluated, tmp_path):
    run, played = evaluated
    undercroft.export_policy(run, tmp_path / "bc.safetensors")
    write_json(tmp_path / "bc.json", undercroft.evaluate(tmp_path / "bc.safetensors", **GAMES).to_json())
    for sources in ([run, tmp_path / "bc.json"], tmp_path / "bc.json"):
        records = undercroft.read_results(sources)
        found = [(r["algorithm"], r["seed"], r["updates"], r["step_limit"]) for r in records]
        assert found == [("bc", "42", played.step, 20)] * 3


def test_a_teacher_on_tape_or_in_a_store_is_one_teacher_with_the_rates_that_it_had_in_play(tmp_path):
    tape, store = tmp_path / "games.tape", tmp_path / "games.store"
    played = undercroft.record("demonstrator", tape, episodes=2, max_steps=1500, workers=1)
    write_json(tmp_path / "played.json", played.to_json())
    undercroft.import_data(tape, store)
    for teachers in ([tape, store], [store, tape]):
        analysis = analyse(read_inputs([tmp_path / "played.json", *teachers]), None, Options())
        assert list(analysis.teachers) == ["teacher"]
        found = analysis.failures
        live, stored = found.rates["demonstrator"], found.rates["teacher"]
        assert 0 < live["idle"] == pytest.approx(stored.pop("idle"), abs=0.01)
        assert any(stored.values())
        assert stored.items() <= live.items()
        assert found.survival["teacher"] == found.survival["demonstrator"]
