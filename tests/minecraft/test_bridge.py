import json
import sys

import numpy as np
import psutil
import pytest
from minerl_files import make_minerl_python

import undercroft
from undercroft import UndercroftError
from undercroft.game import GameInterruptedError
from undercroft.minecraft import AgentView, MineRLEnv
from undercroft.minecraft.actions import choose


@pytest.fixture
def python(tmp_path):
    return make_minerl_python(tmp_path)


def logged(python):
    return [json.loads(line) for line in python.with_name("log").read_text().splitlines()]


def play(python, **options):
    return undercroft.evaluate("random", game="minecraft", env="minerl", minerl_python=python, **options)


def test_actions_go_by_name_and_observations_come_back_as_the_data_has_them(python):
    with AgentView(MineRLEnv(python)) as env:
        first, _ = env.reset(seed=7)
        env.step(choose(equip="iron_pickaxe", yaw="right"))
        second, reward, *_ = env.step(choose())
    np.testing.assert_array_equal(
        first["pov"], np.arange(64 * 64 * 3).astype(np.uint8).reshape(64, 64, 3)[::-1]
    )
    assert (first["held"].tolist(), second["held"].tolist()) == ([0, 0, 0], [8, 0, 0])
    assert (reward, second["inventory"][9]) == (1, 1)
    start, action, _, last = logged(python)
    assert (start["env"], start["seed"], last) == ("MineRLObtainDiamond-v0", 7, {"closed": True})
    assert (action["equip"], action["craft"], action["camera"]) == ("iron_pickaxe", "none", [0, 2])


def test_a_lost_game_is_played_again_and_leaves_no_process(python, tmp_path, capfd):
    for fault in ("fault-1-connection", "fault-2-crash"):
        (tmp_path / fault).touch()
    result = play(python, episodes=2, character="Treechop", out=tmp_path / "games.store")
    assert [(game["score"], game["steps"], game["end"]) for game in result.episodes] == [(1, 6, "ended")] * 2
    assert (result.worker_failures, result.protocol["max_steps"], capfd.readouterr().out) == (2, 8000, "")
    starts = [entry for entry in logged(python) if "seed" in entry]
    assert [entry["seed"] % 10 for entry in starts] == [0, 0, 0, 1]
    assert undercroft.store_info(tmp_path / "games.store")["steps"] == 12
    alive = psutil.wait_procs([p for p in psutil.process_iter() if p.pid in {s["pid"] for s in starts}], 1)[1]
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def test_a_reset_after_a_crash_starts_minecraft_again(python, tmp_path):
    (tmp_path / "fault-crash").touch()
    with MineRLEnv(python) as env:
        env.reset(seed=1)
        env.step({})
        env.step({})
        with pytest.raises(GameInterruptedError, match="process ended"):
            env.step({})
        env.reset(seed=1)
        assert [env.step({})[1] for _ in range(3)] == [0, 1, 0]


def test_a_game_that_is_always_lost_gives_no_score(python, tmp_path):
    for number in range(3):
        (tmp_path / f"fault-{number}").touch()
    with pytest.raises(UndercroftError, match=r"lost 3 times, so there is no score.*timed out"):
        play(python, episodes=1)


def test_a_wrong_interpreter_is_named(tmp_path):
    with pytest.raises(UndercroftError, match="cannot be run"):
        play(tmp_path / "missing")
    with pytest.raises(UndercroftError, match=r"cannot load MineRL.*No module named 'minerl'"):
        play(sys.executable)


def test_ppo_learns_from_the_real_game_and_goes_on_after_a_lost_one(python, tmp_path, sandbox_store):
    clone = undercroft.train(
        "cql", data=sandbox_store, out=tmp_path / "cql", batch_size=4, update_steps=1
    ).run
    settings = {
        "init": clone,
        "env": "minerl",
        "minerl_python": python,
        "out": tmp_path / "ppo",
        "seq_len": 4,
    }
    with pytest.raises(UndercroftError, match="32 games at once need 32 workers"):
        undercroft.train("ppo", **settings)
    (tmp_path / "fault-connection").touch()
    metrics = undercroft.train("ppo", batch_size=1, update_steps=3, critic_warmup=0, **settings).metrics
    assert (metrics["online/lost_games"], metrics["online/mean_score"]) == (1, 1)
    assert metrics["train/grad_norm"] > 0
    assert {entry["env"] for entry in logged(python) if "env" in entry} == {"MineRLObtainDiamond-v0"}
    assert undercroft.evaluate(tmp_path / "ppo", episodes=1, max_steps=4).episodes[0]["task"] == "sandbox"
