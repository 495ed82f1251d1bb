import statistics
from functools import partial

import numpy as np
import pytest

import undercroft
from undercroft import UndercroftError
from undercroft.evaluation.policy_spec import play_device
from undercroft.evaluation.results import Evaluation
from undercroft.evaluation.worlds import game_seeds
from undercroft.game.registry import load_game
from undercroft.nethack import NetHackChallenge
from undercroft.play.driver import Assignment, RolloutSpec
from undercroft.play.players import ScriptPlayer, make_demonstrator
from undercroft.play.whole_games import WholeGames
from undercroft.runs.folder import RunFolder
from undercroft.runs.saved import open_saved
from undercroft.training.configure import resolve_config


def test_game_i_is_the_same_whatever_the_workers_and_the_number_of_games(nethack_run):
    alone = undercroft.evaluate(nethack_run, episodes=18, workers=1, max_steps=80)
    shared = undercroft.evaluate(nethack_run, episodes=5, workers=2, max_steps=80)
    assert len(alone.episodes) == 18
    assert shared.episodes == alone.episodes[:5]
    assert len({episode["turns"] for episode in alone.episodes}) > 3
    scores = [episode["score"] for episode in alone.episodes]
    assert alone.standard_error == pytest.approx(statistics.stdev(scores) / 18**0.5)
    assert alone.to_json()["mean_normalized_score"] == pytest.approx(100 * np.mean(scores) / 17456.05)
    assert alone.protocol["play"] == "sampled"
    assert alone.to_json() in RunFolder(nethack_run).read_evaluations()


@pytest.mark.parametrize(
    ("scores", "text"),
    [
        ([1954, 2204], "2,079 ± 125"),
        ([30.8, 38.8], "34.8 ± 4.0"),
        ([0.493, 0.507], "0.5000 ± 0.0070"),
        ([7], "7.0"),
    ],
)
def test_a_score_has_the_decimals_that_its_error_needs(scores, text):
    episodes = [{"task": "recall", "seed": seed, "score": score} for seed, score in enumerate(scores)]
    assert Evaluation("toy", "bc", "eval", 1, 0, {}, episodes, 0, 1.0).score_text() == text


def test_memory_is_cleared_between_the_games_of_a_slot(recall_run):
    result = undercroft.evaluate(recall_run, episodes=100, greedy=True, workers=1)
    assert (result.mean_score, result.protocol["play"]) == (1, "greedy")


def test_the_purposes_never_share_a_game():
    lowest_and_highest = [
        (game_seeds(p, 0, 1)[0], game_seeds(p, 10**9 - 1, 10**6)[-1]) for p in ("eval", "training", "record")
    ]
    bounds = [seed for pair in lowest_and_highest for seed in pair]
    assert bounds == sorted(set(bounds))
    assert bounds[-1] < 2**53


def test_a_recording_replays_from_its_seed(nethack_store):
    dataset = undercroft.open_dataset(nethack_store)
    game, env = dataset[1], NetHackChallenge(character="mon-hum-neu")
    observation, info = env.reset(seed=dataset.metadata(1)["seed"])
    for step, action in enumerate(game["actions"]):
        np.testing.assert_array_equal(observation["tty_chars"], game["tty_chars"][step])
        observation, reward, _, _, info = env.step(action)
        assert reward == game["rewards"][step]
    np.testing.assert_array_equal(observation["tty_chars"], dataset.final_observation(1)["tty_chars"])
    assert dataset.metadata(1)["points"] == info["score"]
    assert game["dones"].nonzero()[0].tolist() == [299]
    assert (dataset.episodes[1].end, dataset.episodes[1].terminal) == ("step_limit", False)


@pytest.fixture
def supervise(tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_FAULTS", str(tmp_path))

    def supervise(fault, hang_seconds=120):
        (tmp_path / fault).touch()
        setup = RolloutSpec(load_game("toy"), partial(ScriptPlayer, load_game("toy"), make_demonstrator), 3)
        supervisor = WholeGames(setup, [Assignment(n, "recall", n) for n in range(6)], 1, hang_seconds)
        return [game.result for game in sorted(supervisor.play(""))], supervisor.failures

    return supervise


@pytest.mark.parametrize(("fault", "hang_seconds"), [("die-once-4", 120), ("hang-once-4", 5)])
def test_a_failed_worker_is_replaced_and_counted(supervise, fault, hang_seconds):
    results, failures = supervise(fault, hang_seconds)
    assert [(result["seed"], result["score"]) for result in results] == [(seed, 1) for seed in range(6)]
    assert failures == 1


def test_a_game_that_always_crashes_is_reported_and_takes_no_other_with_it(supervise):
    results, failures = supervise("die-1")
    assert [result["end"] for result in results] == ["finished", "crashed", *["finished"] * 4]
    assert failures == 3


def test_a_bug_in_a_worker_is_raised_with_its_traceback(supervise):
    with pytest.raises(RuntimeError, match="ZeroDivisionError: a bug in the game"):
        supervise("raise-0")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episodes": 0}, "episodes must be from 1"),
        ({"checkpoint": 7}, "no checkpoint 7. It has: 200"),
        ({"sample_temperature": 0}, "temperature must be more than 0"),
        ({"greedy": True, "sample_temperature": 0.5}, "no temperature"),
        ({"character": "recal"}, "Did you mean 'recall'"),
    ],
)
def test_mistakes_are_named(recall_run, options, message):
    with pytest.raises(UndercroftError, match=message):
        undercroft.evaluate(recall_run, **options)


def test_a_crashed_game_is_no_score_and_many_are_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_FAULTS", str(tmp_path))
    (tmp_path / f"die-{game_seeds('eval', 0, 1)[0]}").touch()
    played = undercroft.evaluate("demonstrator", game="toy", episodes=20, workers=1)
    assert (len(played.episodes), played.mean_score, [game["end"] for game in played.crashed]) == (
        19,
        1,
        ["crashed"],
    )
    with pytest.raises(UndercroftError, match="1 of 3 games crashed"):
        undercroft.evaluate("demonstrator", game="toy", episodes=3, workers=1)


def test_a_score_under_a_lower_limit_says_so_wherever_it_appears(recall_store, tmp_path, capfd):
    limited = {"eval_every": 1, "eval_episodes": 1, "eval_max_steps": 2, "eval_processes": 1}
    metrics = undercroft.train("bc", data=recall_store, out=tmp_path, update_steps=1, **limited).metrics
    assert [name for name in metrics if name.endswith("/mean_score")] == ["eval_within_2_steps/mean_score"]
    assert "score within 2 steps" in capfd.readouterr().err
    with pytest.raises(UndercroftError, match="no scores of whole games"):
        undercroft.load_policy(tmp_path, checkpoint="best")


@pytest.mark.parametrize("game", ["nethack", "minecraft"])
@pytest.mark.parametrize("algorithm", ["bc", "ppo"])
def test_no_preset_truncates_the_games_that_it_scores(game, algorithm):
    for preset in load_game(game).presets:
        assert (
            resolve_config(algorithm, None, {"game": game, "preset": preset}).settings["eval_max_steps"]
            is None
        )


def test_only_a_large_network_leaves_the_cpu(recall_run, monkeypatch):
    monkeypatch.setattr("undercroft.nn.device.choose_device", lambda name: "cuda")
    with open_saved(recall_run) as saved:
        assert play_device("auto", saved, on_ray=False) == "cpu"
        monkeypatch.setattr("undercroft.evaluation.policy_spec._LARGE_BYTES", 0)
        assert [play_device("auto", saved, on_ray=on_ray) for on_ray in (False, True)] == ["cuda", "cpu"]
