import json
import shutil
from collections import Counter

import numpy as np
import pytest
import scipy.stats
import yaml
from makers import game_metadata, make_run, make_store, play

import undercroft
import undercroft.stats
from undercroft import UndercroftError, read_results
from undercroft.report.analysis import Options, analyse
from undercroft.report.inputs import read_inputs
from undercroft.report.verdict import verdict
from undercroft.runs.documents import RunSpec


def names(folder):
    return dict(Counter(record["algorithm"] for record in read_results(folder)))


def analysed(*sources):
    return analyse(read_inputs(sources), None, Options())


def test_seeds_are_pooled_and_the_newest_checkpoints_games_count_once(tmp_path):
    for seed in (0, 1):
        run = make_run(tmp_path / "deep" / str(seed), seed=seed, log_every=seed + 1)
        play(play(play(run, [1, 2]), [1, 2, 3]), [4], first_seed=50)
        play(play(run, [9], step=50), [9], purpose="training")
    found = read_results([tmp_path, tmp_path / "deep/0"], "score")
    assert sorted((r["algorithm"], r["seed"], r["score"]) for r in found) == [
        ("bc", s, n) for s in "01" for n in (1, 2, 3, 4)
    ]
    assert min(record["score"] for record in read_results(tmp_path)) == 1
    assert min(r["score"] for r in read_results(tmp_path, "normalized")) == pytest.approx(100 / 17456.05)


def test_other_protocols_settings_and_data_get_other_names(tmp_path):
    play(play(make_run(tmp_path / "a/0"), [1, 2]), [3], play="greedy")
    assert names(tmp_path / "a") == {"bc [sampled]": 2, "bc [greedy]": 1}
    assert "different protocols" in analysed(tmp_path / "a").notes[0]
    for alpha in (0.1, 0.5):
        play(make_run(tmp_path / f"b/{alpha}", "cql", alpha=alpha), [1])
    assert names(tmp_path / "b") == {"cql (alpha 0.1)": 1, "cql (alpha 0.5)": 1}
    for data in ("small", "the largest"):
        play(make_run(tmp_path / "c" / data, data=data), [1] * len(data))
    assert names(tmp_path / "c") == {"bc (dataset 1)": 11, "bc (dataset 2)": 5}


def test_a_table_is_not_pooled_with_a_run_of_the_same_name(tmp_path):
    play(make_run(tmp_path / "run"), [1])
    (tmp_path / "a.csv").write_text("algorithm,task,seed,score\nbc,mon-hum-neu,7,5\n")
    assert names([tmp_path / "run", tmp_path / "a.csv"]) == {"bc": 1, "bc [protocol not stated]": 1}


def test_one_training_seed_cannot_count_twice(tmp_path):
    shutil.copytree(play(make_run(tmp_path / "a"), [1]).path, tmp_path / "b")
    with pytest.raises(UndercroftError, match="cannot count twice"):
        read_results(tmp_path)


def test_algorithms_are_compared_on_the_tasks_that_they_share(tmp_path):
    play(make_run(tmp_path / "a"), [10, 10])
    play(make_run(tmp_path / "b", data="x"), [10**6], task="wiz-elf-cha")
    play(make_run(tmp_path / "c", "cql"), [20, 20])
    analysis = analysed(tmp_path)
    assert analysis.comparisons[0].tasks == ["mon-hum-neu"]
    assert analysis.comparisons[0].improvement["cql", "bc"].value == 1
    assert any("bc on wiz-elf-cha" in note for note in analysis.notes)
    assert list(analysis.by_task["wiz-elf-cha"]) == ["bc"]

    apart = analysed(tmp_path / "b", tmp_path / "c")
    assert list(apart.comparisons[0].aggregates) == ["bc on wiz-elf-cha", "cql on mon-hum-neu"]
    assert (apart.comparisons[0].improvement, "share no task" in verdict(apart)[0]) == ({}, True)


def test_the_verdict_follows_the_evidence(tmp_path):
    rng = np.random.default_rng(0)
    for seed in range(5):
        scores = rng.random(20)
        for algorithm, shift in (("bc", 0.01), ("cql", 0), ("rem", -0.9)):
            play(make_run(tmp_path / algorithm / str(seed), algorithm, seed), (scores + shift).tolist())
    assert verdict(analysed(tmp_path))[0] == (
        "On mon-hum-neu, bc beats rem in normalised score, but the evidence does not show that it beats cql."
    )
    assert verdict(analysed(tmp_path / "rem", tmp_path / "cql"))[0].endswith(
        "cql beats rem in normalised score, and the evidence shows it."
    )
    lone = analysed(tmp_path / "rem/0", tmp_path / "cql/0")
    assert verdict(lone)[0] == "On mon-hum-neu, cql outscores rem in these runs, in normalised score."
    assert "over games only" in verdict(lone)[-1]
    assert "over games only" in " ".join(lone.notes)
    three = analysed(*(tmp_path / f"{name}/{seed}" for name in ("rem", "cql") for seed in range(3)))
    assert "cql beats rem" in verdict(three)[0]
    assert three.notes == ["Depth is not shown, because it is 1 in every game."]


def test_games_are_paired_by_their_seeds_in_runs_and_in_tables(tmp_path):
    luck, gain = np.random.default_rng(0).random((2, 30)) * [[1000], [100]]
    play(make_run(tmp_path / "bc"), luck.tolist())
    play(make_run(tmp_path / "cql", "cql"), (luck + gain).tolist())
    play(make_run(tmp_path / "iql", "iql"), (luck + gain).tolist(), first_seed=30)
    rows = [
        f"{name},t,0,{n},{s}" for name, x in (("bc", luck), ("cql", luck + gain)) for n, s in enumerate(x)
    ]
    (tmp_path / "a.csv").write_text("\n".join(["algorithm,task,seed,episode,score", *rows]))
    for sources in ([tmp_path / "bc", tmp_path / "cql"], [tmp_path / "a.csv"]):
        analysis = analysed(*sources)
        (test,) = analysis.t_tests.values()
        assert test.unit == "paired episodes"
        assert test.t == pytest.approx(scipy.stats.ttest_rel(luck, luck + gain).statistic)
        assert "cql outscores bc" in verdict(analysis)[0]
    assert "does not show" in verdict(analysed(tmp_path / "bc", tmp_path / "iql"))[0]


def test_a_run_that_played_several_tasks_is_one_network(tmp_path):
    play(play(make_run(tmp_path / "both"), [1]), [2], task="wiz-elf-cha")
    play(make_run(tmp_path / "one", seed=1), [1])
    assert [record.get("network") for record in read_results(tmp_path)] == [str(tmp_path / "both")] * 2 + [
        None
    ]


def test_algorithms_are_renamed_and_ordered(tmp_path):
    for name, algorithm, settings in (
        ("a", "bc", {}),
        ("b", "cql", {"alpha": 1}),
        ("c", "cql", {"alpha": 2}),
    ):
        run = play(
            make_run(tmp_path / name, algorithm, **settings), [1], play="greedy" if name == "a" else "sampled"
        )
        play(play(run, [1], step=1, purpose="training"), [1], step=2, purpose="training")
    inputs = read_inputs(tmp_path)

    def arranged(rename, order=()):
        analysis = analyse(inputs, "score", Options(), rename, order)
        return list(analysis.comparisons[0].aggregates), list(analysis.curves["score"])

    assert arranged(["cql=CQL", "bc [greedy]=BC, t=0"], ["CQL (alpha 2)", "bc"]) == (
        ["CQL (alpha 2) [sampled]", "BC, t=0", "CQL (alpha 1) [sampled]"],
        ["CQL (alpha 2)", "BC, t=0", "CQL (alpha 1)"],
    )
    assert arranged({"bc": "cql", "cql": "bc"})[1] == ["cql", "bc (alpha 1)", "bc (alpha 2)"]
    for rename, order, message in (
        (["iql=IQL"], [], "Unknown algorithm 'iql'"),
        ([], ["iql"], "Unknown algorithm 'iql'"),
        (["bc"], [], "OLD=NEW"),
        (["bc="], [], "is empty"),
        (["bc=a", "bc=b"], [], "two new names"),
        (["cql (alpha 1)=x", "cql (alpha 2)=x"], [], "never pooled"),
    ):
        with pytest.raises(UndercroftError, match=message):
            arranged(rename, order)


def test_a_run_that_has_not_played_says_what_to_do(tmp_path):
    make_run(tmp_path)
    with pytest.raises(UndercroftError, match="undercroft eval"):
        read_results(tmp_path)


def make_katakomba(path, seed, wrapped):
    path.mkdir(parents=True)
    config = {
        "character": "mon-hum-neu",
        "name": f"cql-mon-hum-neu-{seed}abc",
        "train_seed": seed,
        "alpha": 1e-4,
    }
    (path / "config.yaml").write_text(
        yaml.dump({k: {"value": v} for k, v in config.items()} if wrapped else config)
    )
    for step in (90_000, 100_000):
        np.save(path / f"{step}_returns.npy", np.array([step / 1000, 0]))
        np.save(path / f"{step}_depths.npy", np.array([0, 0]))


def test_katakombas_folders_as_saved_and_as_downloaded(tmp_path):
    make_katakomba(tmp_path / "group/cql-1", 1, wrapped=False)
    make_katakomba(tmp_path / "wandb/run-2/files", 2, wrapped=True)
    (tmp_path / "wandb/latest-run").symlink_to("run-2")
    analysis = analysed(tmp_path)
    assert [(r["algorithm"], r["score"]) for r in read_results(tmp_path, "score")] == [
        ("cql", 100),
        ("cql", 0),
    ] * 2
    assert list(analysis.curves["normalized"]["cql"]) == [90_000, 100_000]
    assert "depths are unreliable" in analysis.notes[0]

    np.save(tmp_path / "group/cql-1/100000_returns.npy", np.array([{}, {}]), allow_pickle=True)
    with pytest.raises(undercroft.DamagedError, match="not an array of numbers"):
        read_results(tmp_path)


@pytest.mark.parametrize(
    ("metric", "message"), [("normalized", "no reference score for pong"), ("depth", "no depth")]
)
def test_a_metric_that_the_results_lack(tmp_path, metric, message):
    (tmp_path / "a.csv").write_text("algorithm,task,seed,score\nbc,pong,1,5\nbc,mon-hum-neu,1,5\n")
    assert [record["score"] for record in read_results(tmp_path / "a.csv")] == [5, 5]
    with pytest.raises(UndercroftError, match=message):
        read_results(tmp_path / "a.csv", metric)


def test_an_edited_copy_of_an_algorithm_is_not_pooled_with_the_original(tmp_path):
    play(make_run(tmp_path / "a", "cql", 0), [1])
    edited = play(make_run(tmp_path / "b", "cql", 1), [1])
    (tmp_path / "cql.py").write_text("# edited")
    edited.write_spec(
        RunSpec(**vars(edited.read_spec()) | {"code": {"algorithm": "cql.py"}}),
        {"algorithm": tmp_path / "cql.py"},
    )
    assert len(names(tmp_path)) == 2
    assert "cql (algorithm code built in)" in names(tmp_path)


def test_other_data_on_one_task_does_not_break_up_a_sweep(tmp_path):
    for task, data in (("mon-hum-neu", "all the monks"), ("wiz-elf-cha", "wizards"), ("mon-hum-neu", "few")):
        play(make_run(tmp_path / data, data=data), [1], task=task)
    assert names(tmp_path) == {"bc (dataset 1)": 2, "bc (dataset 2)": 1}


def test_a_run_inside_the_katakomba_folder_whose_config_it_was_trained_from_is_found(tmp_path):
    make_katakomba(tmp_path / "cql-1", 1, wrapped=False)
    play(make_run(tmp_path / "cql-1/bc-mon-hum-neu"), [1, 2, 3])
    assert names(tmp_path) == {"cql [greedy]": 2, "bc [sampled]": 3}


def test_katakombas_zeroed_depths_are_no_data(tmp_path):
    make_katakomba(tmp_path / "cql-1", 1, wrapped=False)
    assert [comparison.metric for comparison in analysed(tmp_path).comparisons] == ["normalized"]
    assert [record["depth"] for record in read_results(tmp_path)] == [None, None]


def test_a_saved_copy_of_an_evaluation_is_not_another_seed(tmp_path):
    (tmp_path / "bc.json").write_text(
        json.dumps(play(make_run(tmp_path / "bc"), [1, 2]).read_evaluations()[0])
    )
    assert names(tmp_path) == {"bc": 2}
    with pytest.raises(UndercroftError, match="Name the run folder"):
        read_results(tmp_path / "bc.json")


def test_two_checkpoints_can_be_tested_against_each_other(tmp_path):
    play(play(play(make_run(tmp_path), [1, 2, 3], step=50), [5, 6, 7]), [9], step=70, purpose="training")
    assert (
        undercroft.stats.welch_test(*(read_results(tmp_path, "score", step=n) for n in (100, 50))).difference
        == 4
    )


def test_a_table_of_task_means_is_no_evidence_and_what_is_left_out_is_noted(tmp_path):
    rows = [f"{name},t{task},0,{score},1,x" for task in range(9) for name, score in (("a", 2), ("b", 1))]
    (tmp_path / "a.csv").write_text(
        "\n".join(["algorithm,task,seed,score,depth,mode", *rows]).replace("2,1,x", "2,,x", 1)
    )
    analysis = analysed(tmp_path / "a.csv")
    assert "does not show that a beats b" in verdict(analysis)[0]
    for words in ("too few games", "columns mode of a.csv are ignored", "some games of a have none"):
        assert words in " ".join(analysis.notes)


def test_seeds_that_log_at_different_steps_keep_their_curves(real_data):
    curves = analysed(real_data / "untidy/ragged-curves.csv").curves["score"]
    assert list(curves) == ["quick", "steady"]
    for curve in curves.values():
        values = [estimate.value for estimate in curve.values()]
        assert len(values) >= 8
        assert values == sorted(set(values))


def test_runs_with_no_stretch_in_common_are_said_to_have_no_curve(tmp_path):
    (tmp_path / "a.csv").write_text("algorithm,task,seed,step,score\na,b,0,1,1\na,b,0,2,2\na,b,1,3,3\n")
    assert "a has no learning curve: no stretch" in " ".join(analysed(tmp_path / "a.csv").notes)


def test_a_number_too_large_is_refused_from_any_input_or_flag(tmp_path):
    make_katakomba(tmp_path / "theirs", 1, wrapped=False)
    np.save(tmp_path / "theirs/90000_depths.npy", np.array([1, 1e308]))
    with pytest.raises(UndercroftError, match=r"Game 2 of .*theirs at step 90,000 has the depth 1e\+308"):
        read_results(tmp_path / "theirs")
    play(make_run(tmp_path / "ours"), [1e308])
    with pytest.raises(UndercroftError, match="ours"):
        read_results(tmp_path / "ours")
    for flag, options in (("--gap-to", {"gap_to": 1e308}), ("--thresholds", {"thresholds": [0, -1e308]})):
        with pytest.raises(UndercroftError, match=flag):
            undercroft.make_report(tmp_path / "ours", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_stores_of_different_tasks_are_one_teacher(tmp_path):
    for task, folder in (("mon-hum-neu", "a"), ("wiz-elf-cha", "b")):
        play(make_run(tmp_path / folder), [1], task=task)
        make_store(
            tmp_path / f"{folder}.store",
            (1, 1),
            metadata=lambda n, task=task: game_metadata(n, *task.split("-")),
        )
    analysis = analyse(
        read_inputs([tmp_path, tmp_path / "a.store", tmp_path / "b.store"]), "score", Options()
    )
    assert analysis.comparisons[0].teacher_aggregates["teacher"]["mean"].value == 5
