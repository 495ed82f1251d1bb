"""Kills, crashes and several processes."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from makers import COMMAND, run_torchrun, wait_until

import undercroft
from undercroft import DamagedError, UndercroftError
from undercroft.evaluation.worlds import first_online_seed, game_seeds
from undercroft.runs.checkpoints import checkpoint_steps, find_checkpoint
from undercroft.runs.folder import RunFolder
from undercroft.runs.lineage import experiment_name

TOY = {"game": "toy", "batch_size": 4, "seq_len": 7, "update_steps": 6, "online_workers": 1, "train_seed": 0}


def weights(path):
    return (find_checkpoint(RunFolder(path)).path / "network.safetensors").read_bytes()


def live_state(path):
    return find_checkpoint(RunFolder(path)).state()["feed"]["live"]


def flags(settings):
    return [f"--{name}={value}" for name, value in settings.items()]


def test_a_killed_run_takes_up_its_games_of_nethack_from_their_tapes(tmp_path):
    """With the logbook's notes and the inventory, so it ends with the same weights."""
    tape = Path(__file__).parents[1] / "fixtures/version-1/games.tape"
    start = undercroft.train(
        "bc", data=tape, out=tmp_path / "start", update_steps=30, batch_size=8, eval_every=0
    ).run
    settings = {"init": start, "batch_size": 4, "seq_len": 40, "update_steps": 12, "eval_every": 0}
    settings |= {"online_max_steps": 300, "checkpoint_every": 2, "online_workers": 1}
    unbroken, broken = tmp_path / "unbroken", RunFolder(tmp_path / "broken")
    process = subprocess.Popen([*COMMAND, "train", "ppo", "--out", broken.path, *flags(settings)])
    wait_until(process, lambda: max(checkpoint_steps(broken), default=0) >= 2)
    process.kill()
    process.wait()
    assert checkpoint_steps(broken)[-1] < 12
    assert all("tape" in game for game in live_state(broken.path)["games"])
    for out in (broken.path, unbroken):
        undercroft.train("ppo", out=out, **settings)
    assert weights(broken.path) == weights(unbroken) != weights(start)
    assert live_state(broken.path) == live_state(unbroken)
    assert (live_state(unbroken)["lost"], live_state(unbroken)["finished"]) == (0, 4)


@pytest.fixture(scope="module")
def toy_run(tmp_path_factory):
    return undercroft.train("ppo", out=tmp_path_factory.mktemp("ppo"), checkpoint_every=2, **TOY).run


def earlier_copy(run, folder):
    return shutil.copytree(run, folder / "copy", ignore=shutil.ignore_patterns("000000004", "000000006"))


def test_under_torchrun_each_process_plays_its_own_games(tmp_path, toy_run):
    """It resumes in the middle of games, with their memories, and ends as one process did."""
    shared = earlier_copy(toy_run, tmp_path)
    done = run_torchrun("train", "ppo", "--device=cpu", "--json", *flags(TOY | {"out": shared}))
    assert (done.stderr.count("2 processes on cpu"), json.loads(done.stdout)["step"]) == (1, 6), done.stderr
    networks = [undercroft.load_policy(run).network.state_dict() for run in (shared, toy_run)]
    torch.testing.assert_close(*networks, atol=1e-4, rtol=1e-3)
    assert live_state(shared)["finished"] == live_state(toy_run)["finished"] == 4 * (6 * 7 // 4)


def test_a_damaged_tape_in_a_checkpoint_is_named(tmp_path, toy_run, monkeypatch):
    run = earlier_copy(toy_run, tmp_path)
    state = find_checkpoint(RunFolder(run)).state()
    state["feed"]["live"]["games"][1]["tape"] = "AAAA"
    monkeypatch.setattr("undercroft.runs.checkpoints.Checkpoint.state", lambda self: state)
    with pytest.raises(DamagedError, match="tape is damaged"):
        undercroft.train("ppo", out=run, **TOY)


def test_a_game_that_crashes_costs_only_itself(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("TOY_FAULTS", str(tmp_path))
    (tmp_path / f"kill-{first_online_seed(0) + 9}").touch()
    for number in (4, 5, 6, 7):  # five in all, within one rollout
        (tmp_path / f"raise-{first_online_seed(0) + number}").touch()
    result = undercroft.train("ppo", out=tmp_path / "run", **TOY)
    assert (result.metrics["online/lost_games"], result.metrics["online/env_steps"]) == (5, 4 * 7 * 6)
    assert result.metrics["online/games"] == 4 * (6 * 7 // 4)
    assert "A game was lost (ZeroDivisionError: a bug in the game)" in capfd.readouterr().err


@pytest.mark.parametrize("train_seed", [0, 1, 999_999, 2**63 - 1])
def test_training_plays_no_seed_of_an_evaluation_or_a_recording(train_seed):
    last_other = game_seeds("record", 10**9 - 1, 10**6)[-1]
    assert game_seeds("eval", 0, 1)[0] < game_seeds("training", 0, 1)[0] < last_other
    assert last_other < first_online_seed(train_seed) < 2**53 - 10**9


@pytest.mark.parametrize(
    ("algorithm", "settings", "message"),
    [
        ("ppo", {"online_share": 0}, "must be more than 0"),
        ("ppo", {"online_share": 1.5}, "online_share must be"),
        ("ppo", {"online_share": 0.01}, "less than one of a batch's 4 rows"),
        ("ppo", {"online_share": 0.99, "data": True}, "leaves none"),
        ("ppo", {"online_share": 1, "data": True}, "would not be used"),
        ("ppo", {"env_steps": 0}, "env_steps must be"),
        ("ppo", {"seq_len": 1}, "at least 2"),
        ("ppo", {"holdout": 0.1}, "no held-out loss"),
        ("ppo", {"batch_size": 100_000}, "workers|memory"),
        ("ppo", {"minibatches": 10**12}, "minibatches"),
        ("ppo", {"death_penalty": float("nan")}, "death_penalty"),
        ("iql", {"env_steps": 100, "data": True, "online_workers": None}, "Add --online-share"),
        ("iql", {"online_share": 0.5, "data": True, "buffer_size": 10**13}, "buffer_size must be at most"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_anything_is_written(
    tmp_path, recall_store, algorithm, settings, message
):
    settings = settings | ({"data": recall_store} if "data" in settings else {})
    with pytest.raises(UndercroftError, match=message):
        undercroft.train(algorithm, out=tmp_path / "run", **TOY | settings)
    assert not (tmp_path / "run").exists()


def test_a_setting_of_play_is_part_of_the_method_only_of_a_run_that_plays(tmp_path, sandbox_store):
    tiny = {"batch_size": 2, "update_steps": 1}
    clone = undercroft.train("bc", data=sandbox_store, out=tmp_path / "bc", **tiny).run
    tiny |= {"init": clone, "out": tmp_path / "ppo", "seq_len": 2, "minibatches": 1, "online_workers": 1}
    player = undercroft.train("ppo", random_moves=0, **tiny).run
    with pytest.raises(UndercroftError, match=r"random_moves was 0.0 and is now 0.3"):
        undercroft.train("ppo", random_moves=0.3, **tiny)

    def methods(path):
        run = RunFolder(path)
        spec, noise = run.read_spec(), {"random_moves": 0.3}
        noisy = replace(spec, settings=spec.settings | noise, playing=spec.playing | noise)
        return len({experiment_name(run, each) for each in (spec, noisy)})

    assert (methods(player), methods(clone)) == (2, 1)


def test_nor_may_an_algorithms_own_change_if_it_plays(tmp_path):
    settings = TOY | {"online_share": 1, "update_steps": 1, "rollout_steps": 8, "num_heads": 2}
    undercroft.train("rem", out=tmp_path, **settings)
    with pytest.raises(UndercroftError, match=r"epsilon was 0.01 and is now 0.5"):
        undercroft.train("rem", out=tmp_path, epsilon=0.5, **settings)


def test_a_run_does_not_resume_on_another_task(tmp_path, toy_run):
    with pytest.raises(UndercroftError, match="played recall and would now play chain"):
        undercroft.train("ppo", out=earlier_copy(toy_run, tmp_path), character="chain", **TOY)
