from collections import Counter

import pytest
from makers import make_run, play

import undercroft
from undercroft.game.registry import load_game
from undercroft.nethack import TASKS
from undercroft.report.inputs import comparable_baselines, read_baselines, read_inputs

BASELINES = read_baselines(load_game("nethack").builtin_folder / "baselines.json")
RULES = {"environment": "NLE 1.3.0", "max_steps": 1_000_000, "no_progress_steps": 1000}


def beside(source):
    notes = []
    return comparable_baselines(read_inputs(source).evaluations, notes), " ".join(notes)


@pytest.mark.parametrize("name", ["random", "builtin:all"])
def test_every_task_has_twenty_games_or_more(name):
    (result,) = (baseline for baseline in BASELINES if baseline.algorithm == f"baseline {name}")
    counted = Counter(game["task"] for game in result.games)
    assert min(counted[task] for task in TASKS) >= 20


@pytest.mark.parametrize("name", ["bc", "cql", "iql", "awac", "rem"])
def test_each_offline_algorithm_has_three_seeds_on_the_same_games(name):
    results = [baseline for baseline in BASELINES if baseline.algorithm == f"baseline {name}"]
    assert len({result.seed for result in results}) == 3
    assert len({tuple(game["seed"] for game in result.games) for result in results}) == 1


def test_only_those_of_the_same_tasks_are_added_and_only_their_games_of_those(tmp_path):
    play(make_run(tmp_path), [100, 200], task="val-dwa-law", **RULES)
    chosen, notes = beside(tmp_path)
    assert {baseline.algorithm for baseline in chosen} == {"baseline random", "baseline builtin:all"}
    assert {game["task"] for baseline in chosen for game in baseline.games} == {"val-dwa-law"}
    assert "baseline cql" in notes
    assert "did not play all of these tasks" in notes


@pytest.mark.parametrize(("rule", "value"), [("max_steps", 5000), ("environment", "Katakomba")])
def test_none_is_put_beside_games_of_other_rules(tmp_path, rule, value):
    play(make_run(tmp_path), [100, 200], **RULES | {rule: value})
    chosen, notes = beside(tmp_path)
    assert not chosen
    assert f"{RULES[rule]}, and these results with {value}" in notes


def test_another_game_has_none(tmp_path):
    (tmp_path / "scores.csv").write_text("algorithm,task,seed,score\nbc,chess,0,1\n")
    assert beside(tmp_path / "scores.csv") == ([], "There are no baselines for these results' tasks.")


def test_a_report_shows_them_and_says_who_saw_the_inventory(tmp_path):
    play(make_run(tmp_path / "run"), range(0, 2000, 100), task="val-dwa-law", **RULES)
    summary = undercroft.make_report(tmp_path / "run", tmp_path / "report", baselines=True, metric="score")
    ours, *others = summary["aggregates"]
    assert ours == "bc [observations as usual]"
    assert sorted(others) == [
        "baseline builtin:all [observations inv_strs inv_letters inv_oclasses]",
        "baseline random",
    ]
    assert summary["aggregates"][ours]["mean"]["value"] == 950
    pairs = (tmp_path / "report/tables/probability_of_improvement.md").read_text().splitlines()[2:]
    assert [row.count("baseline") for row in pairs] == [1, 1]
    assert summary["verdict"].startswith(f"On val-dwa-law, {ours} loses to baseline builtin:all")


def test_a_shipped_agent_is_credited_with_all_its_training():
    (monk,) = (baseline for baseline in BASELINES if baseline.algorithm == "baseline builtin:monk")
    assert monk.updates == 27_467 + 3042
