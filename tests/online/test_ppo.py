"""What PPO learns, in the toy game."""

import itertools
import json

import numpy as np
import pytest
from toy_game import FIRST_ROOM

import undercroft
from undercroft.runs.folder import RunFolder

QUICK = {"seq_len": 16, "learning_rate": 1e-2, "critic_learning_rate": 1e-2, "online_workers": 1}
RECALL_CUES = ((0, 2, 2, 3), (1, 2, 2, 3))
ROOMS = (FIRST_ROOM, FIRST_ROOM + 1, FIRST_ROOM + 2)


def chances_of_one(run, signs, **loading):
    policy, state, chances = undercroft.load_policy(run, **loading), None, []
    for sign in signs:
        _, state = policy.act({"sign": np.array([sign], np.uint8)}, state)
        state = state.after(np.array([1]))
        chances.append(state.probabilities[0, 1])
    return chances


@pytest.fixture(scope="module")
def solver(tmp_path_factory):
    """One network for both tasks, from nothing."""
    out = tmp_path_factory.mktemp("solver")
    tasks = ["recall", "chain"]
    return undercroft.train(
        "ppo", game="toy", character=tasks, out=out, env_steps=30_000, entropy_bonus=0.02, **QUICK
    )


def test_it_learns_to_remember_a_cue_and_to_pass_up_a_quick_reward(solver):
    after_zero, after_one = (chances_of_one(solver.run, signs)[-1] for signs in RECALL_CUES)
    assert after_zero < 0.1 < 0.9 < after_one
    assert min(chances_of_one(solver.run, ROOMS)) > 0.9
    assert solver.metrics["online/mean_score"] > 0.9


def test_the_budget_is_of_game_steps(solver):
    assert 30_000 <= solver.metrics["online/env_steps"] < 30_000 + 32 * 16


def test_kickstarting_keeps_a_skill_that_plain_fine_tuning_loses(solver, tmp_path):
    """Games cut before the last room never pay for going on, so it seems best to take the 0.1 and leave."""
    settings = QUICK | {"character": "chain", "online_max_steps": 2, "env_steps": 20_000, "gamma": 0.3}
    wins = {}
    for weight in (0, 10):
        run = undercroft.train(
            "ppo", init=solver.run, out=tmp_path / str(weight), kickstarting=weight, **settings
        ).run
        wins[weight] = np.prod(chances_of_one(run, ROOMS))
    assert wins[0] < 0.3 < 0.8 < wins[10]


def test_the_policy_waits_while_the_critic_warms_up_and_scores_are_never_shaped(solver, tmp_path):
    shaped = {"reward_power": 0.1, "idle_penalty": 7, "death_penalty": 7}
    settings = QUICK | shaped | {"update_steps": 6, "critic_warmup": 0.5, "checkpoint_every": 1}
    result = undercroft.train(
        "ppo", init=solver.run, out=tmp_path, keep_checkpoints=0, log_every=1, **settings
    )
    chances = [chances_of_one(tmp_path, ROOMS, checkpoint=step) for step in range(7)]
    assert chances[0] == chances_of_one(solver.run, ROOMS)
    assert [a != b for a, b in itertools.pairwise(chances)] == [False] * 3 + [True] * 3
    state = json.loads((tmp_path / "checkpoints/000000006/state.json").read_text())
    assert {game["score"] for game in state["feed"]["live"]["recent"]} <= {0, 0.1, 1}
    assert result.metrics["online/mean_score"] <= 1
    assert all("train/value_loss" in line for line in RunFolder(tmp_path).read_metrics()[::2])


@pytest.mark.parametrize("budget", [{"update_steps": 1}, {"env_steps": 10}])
def test_even_a_budget_of_one_rollout_changes_the_policy(solver, tmp_path, budget):
    undercroft.train("ppo", init=solver.run, out=tmp_path, **QUICK | budget)
    assert chances_of_one(tmp_path, ROOMS) != chances_of_one(solver.run, ROOMS)


def test_a_time_limit_that_the_warm_up_uses_is_mentioned(solver, tmp_path, capfd):
    undercroft.train("ppo", init=solver.run, out=tmp_path, max_minutes=1e-9, **QUICK)
    assert "the policy has not changed" in capfd.readouterr().err


def test_its_length_is_that_of_its_play_however_much_data_it_has(recall_store, tmp_path, monkeypatch):
    monkeypatch.setattr("undercroft.training.budget.USUAL_ENV_STEPS", 2000)
    metrics = undercroft.train("ppo", data=recall_store, out=tmp_path, **QUICK).metrics
    assert 2000 <= metrics["online/env_steps"] < 2000 + 24 * 16


def test_with_nothing_held_out_the_best_checkpoint_is_that_of_the_best_score(solver, tmp_path):
    """Its own games teach it to leave the chain at once, so it gets worse."""
    settings = QUICK | {"character": "chain", "online_max_steps": 2, "gamma": 0.3, "kickstarting": 0}
    settings |= {"update_steps": 40, "eval_every": 40, "eval_episodes": 8, "eval_processes": 1}
    undercroft.train("ppo", init=solver.run, out=tmp_path, **settings)
    assert undercroft.load_policy(tmp_path, checkpoint="best").step == 0


def test_a_cloning_loss_teaches_what_play_never_shows(tmp_path, recall_store):
    """Its own games are cut before the question."""
    settings = QUICK | {"update_steps": 40, "online_max_steps": 2, "cloning": 1}
    result = undercroft.train("ppo", data=recall_store, out=tmp_path, **settings)
    after_zero, after_one = (chances_of_one(tmp_path, signs)[-1] for signs in RECALL_CUES)
    assert (result.metrics["online/mean_score_within_2_steps"], after_zero < 0.1, after_one > 0.9) == (
        0,
        True,
        True,
    )
