import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from makers import COMMAND, wait_until

import undercroft
from undercroft import UndercroftError
from undercroft.runs.checkpoints import checkpoint_steps
from undercroft.runs.folder import RunFolder
from undercroft.sweep.jobs import DataJob, RunJob
from undercroft.sweep.pools import environment_for_nodes
from undercroft.sweep.spec import Options
from undercroft.sweep.sweep import Entry, Schedule, status_table


def write_spec(folder, store, **entries):
    folder.mkdir(exist_ok=True)
    shutil.copy(store, folder / "les données.store")
    spec = {"algorithms": ["bc"], "data": "les données.store", "eval": {"episodes": 4}} | entries
    (folder / "spec.yaml").write_text(json.dumps(spec))
    return folder / "spec.yaml"


def test_a_stopped_sweep_goes_on_reports_its_failure_and_then_has_nothing_to_do(
    tmp_path, recall_store, recall_run
):
    damaged = shutil.copytree(
        recall_run, tmp_path / "damaged", ignore=shutil.ignore_patterns("*.safetensors")
    )
    variants = [{"update_steps": 300}, {"init": str(damaged)}]
    spec, out = (
        write_spec(
            tmp_path / "my spécs", recall_store, variants=variants, retries=0, settings={"log_every": 1}
        ),
        tmp_path / "sortie é",
    )
    run = RunFolder(out / "runs/les données/bc-update_steps=300-seed0")
    with subprocess.Popen([*COMMAND, "sweep", spec, "--out", out]) as sweep:
        wait_until(sweep, run.read_metrics)
        with pytest.raises(UndercroftError, match="Another sweep"):
            undercroft.run_sweep(spec, out)
        family = psutil.Process(sweep.pid).children(recursive=True)
        sweep.terminate()
    assert (sweep.returncode, psutil.wait_procs(family, 5)[1]) == (128 + signal.SIGTERM, [])
    (stopped_at,) = checkpoint_steps(run)
    result = undercroft.run_sweep(spec, out)
    good, bad = result["runs"]
    assert (good["state"], bad["state"], "is damaged" in bad["error"]) == (
        "finished",
        "failed",
        True,
    )
    assert "is damaged" in Path(bad["log"]).read_text()
    starts = [entry["from_step"] for entry in json.loads((run.path / "system.json").read_text())]
    assert starts == [0, stopped_at]
    assert (len(run.read_evaluations()[0]["episodes"]), Path(result["report"]).is_file()) == (4, True)
    states = [
        undercroft.run_sweep(spec, out, dry_run=True, changes=c)["runs"][0]["state"]
        for c in ({}, {"eval.seed": 1})
    ]
    assert states == ["finished", "begun"]


class ScriptedPool:
    """Each job fails as often as it is told to."""

    def __init__(self, failures):
        self.failures, self.submitted, self.running = failures, [], []

    def submit(self, order):
        self.submitted.append(order.job.name)
        self.running.append(order)
        return True

    def finished(self, timeout):
        order = self.running.pop(0)
        return [
            (
                order,
                "no luck"
                if self.submitted.count(order.job.name) <= self.failures.get(order.job.name, 0)
                else None,
            )
        ]


def test_data_is_prepared_once_failures_are_tried_again_and_none_stops_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr("undercroft.sweep.sweep._PAUSE_SECONDS", 0)
    runs = [
        RunJob(name, tmp_path, "bc", {}, DataJob("toy", (name[0],), None), ())
        for name in ("a1", "a2", "a3", "b1")
    ]
    schedule, pool = (
        Schedule(runs, tmp_path, Options(retries=1)),
        ScriptedPool({"a1": 1, "a2": 9, "data/b": 9}),
    )
    schedule.run(pool)
    assert sorted(pool.submitted) == ["a1", "a1", "a2", "a2", "a3", "data/a", "data/b", "data/b"]
    assert [entry.state for entry in schedule.runs.values()] == ["finished", "failed", "finished", "failed"]
    assert schedule.runs["b1"].error == "Its data could not be prepared: no luck"


def test_rays_nodes_get_the_settings_for_wandb_and_the_hub(monkeypatch):
    wanted = {"WANDB_API_KEY": "key", "WANDB_PROJECT": "ours", "HF_TOKEN": "token", "HF_HUB_OFFLINE": "1"}
    for name, value in (wanted | {"WANDB_SERVICE": "a socket here", "OTHER_SECRET": "kept"}).items():
        monkeypatch.setenv(name, value)
    passed_on = environment_for_nodes()
    assert wanted.items() <= passed_on.items()
    assert not {"WANDB_SERVICE", "OTHER_SECRET"} & passed_on.keys()


def test_on_ray_a_run_outlives_its_node_and_goes_on_to_play_and_games_are_recorded(tmp_path, recall_store):
    settings = {"update_steps": 400, "checkpoint_every": 20, "batch_size": 4}
    then = {"algorithm": "ppo", "online_share": 1, "update_steps": 2, "seq_len": 4}
    spec = write_spec(tmp_path, recall_store, settings=settings, then=then)
    environment = os.environ | {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0"}
    environment |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # which, on Linux too, keeps Ray to loopback
    environment |= {"RAY_worker_niceness": "0"}  # or they would starve beside the other tests
    script = [sys.executable, Path(__file__).with_name("two_nodes.py"), spec, tmp_path / "out"]
    told = json.loads(
        subprocess.run(script, env=environment, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1]
    )
    run, sequel = told["sweep"]["runs"]
    assert (run["state"], run["attempts"], sequel["state"]) == ("finished", 2, "finished")
    assert (told["addresses"], told["strays"]) == (["127.0.0.1"], [])
    with undercroft.open_dataset(recall_store) as here:
        for name in ("games.store", "games.tape"):
            with undercroft.open_dataset(tmp_path / "out" / name) as there:
                assert there.fingerprint == here.select(range(3)).fingerprint
    first, resumed = (
        entry["from_step"] for entry in json.loads(Path(run["path"], "system.json").read_text())
    )
    assert first == 0 < resumed < 400


@pytest.mark.parametrize(
    ("name", "shown"), [("eval", "1,374.0"), ("eval_within_10000_steps", "1,374.0 within 10,000 steps")]
)
def test_the_board_states_the_limit_of_a_score_of_truncated_games(tmp_path, name, shown):
    job = RunJob("a", tmp_path, "bc", {}, DataJob("toy", (), None), ())
    job.folder.mkdir(parents=True)
    (job.folder / "metrics.jsonl").write_text(json.dumps({"step": 1, f"{name}/mean_score": 1374}) + "\n")
    table = status_table([Entry(job, log=job.folder / "metrics.jsonl", state="running")])
    assert list(table.columns[-1].cells) == [shown]
