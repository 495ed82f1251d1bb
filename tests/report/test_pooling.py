"""Which number is this? Only results of one method and one protocol are pooled."""

import csv
from collections import Counter
from dataclasses import replace

import pytest
from makers import make_run

import undercroft
from undercroft import UndercroftError, read_results, stats
from undercroft.cli import main
from undercroft.report.analysis import Options, analyse
from undercroft.report.inputs import read_inputs
from undercroft.report.tables import make_tables
from undercroft.report.verdict import verdict
from undercroft.runs.documents import EVALUATION_FORMAT, TRAINING_SEEDS
from undercroft.system.files import write_json

pytestmark = pytest.mark.filterwarnings("ignore::undercroft.stats.FewSeedsWarning")


def evaluation(scores, seed=0, task="mon-hum-neu", max_steps=1_000_000, game=(), **entries):
    usual = {"task": task, "end": "death"} | dict(game)
    episodes = [usual | {"seed": 1000 * seed + n, "score": score} for n, score in enumerate(scores)]
    document = {"format": EVALUATION_FORMAT, "version": 1, "purpose": "eval", "step": 100, "store": None}
    protocol = {"play": "sampled", "max_steps": max_steps}
    return document | {"seed": seed, "protocol": protocol, "episodes": episodes} | entries


def evaluated(path, *evaluations, **training):
    run = make_run(path, **training)
    for document in evaluations:
        run.write_evaluation(document)
    return run


def saved(path, scores, **entries):
    write_json(path, evaluation(scores, step=None, policy=path.stem) | entries)
    return path


def stage(algorithm, updates, seed=0, data="monks"):
    stated = {
        "algorithm": algorithm,
        "experiment": f"{algorithm} abc",
        "train_seed": seed,
        "updates": updates,
    }
    return stated | {"env_steps": 0, "data": data, "tasks": ["mon-hum-neu"]}


def names(sources, **options):
    return dict(Counter(record["algorithm"] for record in read_results(sources, **options)))


def analysed(*sources):
    return analyse(read_inputs(sources), "score", Options())


@pytest.fixture
def tuned(tmp_path):
    return evaluated(tmp_path / "run", evaluation([900, 900], seed=5), evaluation([1, 2, 3], seed=31)).path


def test_games_of_two_seeds_are_kept_apart_and_a_method_is_not_set_against_itself(tuned):
    assert names(tuned) == {"bc [eval seed 5]": 2, "bc [eval seed 31]": 3}
    analysis = analysed(tuned)
    assert [found["mean"].value for found in analysis.comparisons[0].aggregates.values()] == [900, 2]
    assert "no other algorithm" in verdict(analysis)[1]


def test_a_protocol_can_be_selected(tuned, tmp_path, capsys):
    assert [record["score"] for record in read_results(tuned, protocol={"eval_seed": 31})] == [1, 2, 3]
    command = ["report", str(tuned), "--out", str(tmp_path / "out"), "--metric", "score", "--protocol"]
    assert main([*command, "Eval-Seed=31"]) == 0
    assert "bc has an interquartile mean score of 2.00" in capsys.readouterr().out
    for text, message in (
        ("eval_seed=7", "There are: eval_seed=5; eval_seed=31"),
        ("sed=5", "No protocol here has sed"),
        ("31", "KEY=VALUE"),
    ):
        assert main([*command, text]) == 2
        assert message in capsys.readouterr().err


def test_stored_seeds_of_two_files_with_one_name_are_kept_apart(tmp_path):
    documents = [
        evaluation([1, 2], seed=n, protocol={"play": "sampled", "seeds": "of test.tape", "seed_set": digest})
        for n, digest in enumerate(("aa", "bb"))
    ]
    assert names(evaluated(tmp_path, *documents).path) == {"bc [seed set aa]": 2, "bc [seed set bb]": 2}


def test_games_in_seen_worlds_are_kept_apart(tmp_path):
    document = evaluation([1, 2, 900], game={"seen": False})
    document["episodes"][2]["seen"] = True
    assert names(evaluated(tmp_path, document).path) == {"bc": 2, "bc [seen games]": 1}


def test_runs_on_different_data_are_not_seeds_of_one_method_though_their_tasks_differ(tmp_path):
    evaluated(tmp_path / "a", evaluation([1]), evaluation([1], task="wiz-elf-cha"), data="monks and wizards")
    evaluated(tmp_path / "b", evaluation([1]), seed=1, data="monks")
    assert names(tmp_path) == {"bc (dataset 1)": 2, "bc (dataset 2)": 1}


def test_the_same_games_in_another_order_are_the_same_data(tmp_path):
    for seed, fingerprint in enumerate(("in order", "shuffled")):
        run = evaluated(tmp_path / fingerprint, evaluation([1]), seed=seed, data=fingerprint)
        spec = run.read_spec()
        run.write_spec(replace(spec, dataset=spec.dataset | {"identity": "monks"}), {})
    assert names(tmp_path) == {"bc": 2}


def test_starting_policies_that_learned_from_other_data_make_other_methods(tmp_path):
    for seed, data in enumerate(("few", "few", "many")):
        lineage = [stage("bc", 10, seed, data), stage("ppo", 5, seed, data="")]
        saved(tmp_path / f"{seed}.json", [1], policy="ppo", lineage=lineage)
    assert names(tmp_path) == {"ppo (start 2)": 2, "ppo (start 1)": 1}


def test_an_export_is_one_training_seed_with_its_whole_lineage(tmp_path):
    lineage = [stage("bc", 30_000), stage("bc", 10_000), stage("ppo", 489)]
    export = saved(tmp_path / "ppo.json", range(1000, 1030), lineage=lineage, weights="ab" * 32)
    analysis = analysed(export, saved(tmp_path / "random.json", range(30)))
    assert verdict(analysis)[0] == "On mon-hum-neu, ppo outscores random in these runs, in score."
    row = make_tables(analysis)["protocol"].records[0]
    assert (row["training_seeds"], row["updates"]) == ("1", "40,489")


def test_the_opening_says_that_the_users_method_lost(tmp_path):
    for seed in range(3):
        evaluated(tmp_path / str(seed), evaluation(range(seed, seed + 20)), seed=seed)
    saved(tmp_path / "demonstrator.json", range(1000, 1020))
    saved(tmp_path / "random.json", [-1 - n for n in range(20)])
    assert verdict(analysed(tmp_path))[:2] == [
        "On mon-hum-neu, bc loses to demonstrator in score.",
        "It beats random in score.",
    ]


def test_only_normalised_scores_have_a_gap_to_100(tmp_path):
    evaluated(tmp_path, evaluation([1, 2]))
    for metric, has_gap in (("normalized", True), ("score", False)):
        (comparison,) = analyse(read_inputs(tmp_path), metric, Options()).comparisons
        assert ("optimality_gap_100" in comparison.aggregates["bc"]) == has_gap
        assert ("optimality_gap_100" in stats.aggregates(read_results(tmp_path, metric))["bc"]) == has_gap


def test_a_record_has_the_raw_score_the_settings_the_depth_and_the_cause(tmp_path):
    evaluated(tmp_path, evaluation([17456.05], game={"depth": 3, "cause": "killed by a newt"}), alpha=0.5)
    (record,) = read_results(tmp_path)
    assert (record["score"], record["normalized_score"]) == pytest.approx((17456.05, 100))
    assert (record["settings"]["alpha"], record["depth"], record["cause"]) == (0.5, 3, "killed by a newt")


def test_a_crash_is_no_score_and_is_noted(tmp_path):
    old = evaluation([10, 20, 0])
    old["episodes"][2]["end"] = "crashed"
    new = evaluation([10, 20], crashed=[{"task": "mon-hum-neu", "seed": 2, "reason": "killed"}])
    for name, document in (("old", old), ("new", new)):
        analysis = analysed(evaluated(tmp_path / name, document).path)
        assert analysis.comparisons[0].aggregates["bc"]["mean"].value == 15
        assert "1 game whose worker crashed" in analysis.notes[0]
    with pytest.raises(UndercroftError, match="2 games whose worker crashed"):
        read_results(evaluated(tmp_path / "all", evaluation([0, 0], game={"end": "crashed"})).path)


def test_a_score_of_truncated_games_states_its_limit_wherever_it_appears(tmp_path):
    evaluated(tmp_path / "short", evaluation([1, 2], max_steps=20_000))
    analysis = analysed(tmp_path)
    assert "score within 20,000 steps of 1.50" in verdict(analysis)[0]
    for name in ("aggregates", "by_task"):
        table = make_tables(analysis)[name]
        assert {row["measure"] for row in csv.DictReader(table.csv().splitlines())} == {
            "Score within 20,000 steps"
        }
        assert "Score within 20,000 steps" in table.markdown()
        assert "Score within 20,000 steps" in table.latex()

    evaluated(tmp_path / "whole", evaluation([5, 6]), seed=1)
    assert names(tmp_path) == {"bc [within 20,000 steps]": 2, "bc [max steps 1000000]": 2}
    assert analysed(tmp_path / "whole").comparisons[0].title == "Score"


def test_a_curve_of_truncated_games_states_its_limit_beside_a_result_of_whole_ones(tmp_path):
    curve = [evaluation([n, n + 1], max_steps=10_000, purpose="training", step=n) for n in (50, 100)]
    evaluated(tmp_path / "run", evaluation([5, 6]), *curve)
    summary = undercroft.make_report(tmp_path / "run", tmp_path / "out", metric="score")
    assert (summary["title"], summary["learning_curves"]["bc"]["step_limit"]) == ("Score", 10_000)
    assert "Score within 10,000 steps" in (tmp_path / "out/tables/checkpoint_t_tests.md").read_text()


def test_the_gap_is_between_the_training_games_seeds_and_fresh_ones(tmp_path):
    seen = evaluation([10, 12], seed=1, game={"seen": True})
    seen["protocol"]["seeds"] = TRAINING_SEEDS
    (gap,) = analysed(evaluated(tmp_path, seen, evaluation([1, 3])).path).seed_gaps
    assert (gap.seen, gap.fresh) == (11, 2)
