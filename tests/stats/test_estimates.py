import random

import numpy as np
import pytest
import scipy.stats
from makers import run_python

from undercroft import UndercroftError, stats

pytestmark = pytest.mark.filterwarnings("ignore::undercroft.stats.FewSeedsWarning")


def records(algorithm, tasks, **more):
    """`tasks` is a list of tasks, each a list of seeds, each a list of scores."""
    return [
        {"algorithm": algorithm, "task": task, "seed": seed, "score": score} | more
        for task, runs in enumerate(tasks)
        for seed, run in enumerate(runs)
        for score in run
    ]


@pytest.mark.parametrize("resample", ["seeds", "episodes"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 3), (3, 2, 5), (7, 3, 10)])
def test_values_are_the_textbook_ones(shape, resample):
    a, b = np.random.default_rng(0).integers(12, size=(2, *shape))
    given, options = records("a", a) + records("b", b), {"resample": resample, "resamples": 5}
    found = {name: e.value for name, e in stats.aggregates(given, gap_to=8, **options)["a"].items()}
    assert found == pytest.approx(
        {
            "median": np.median(a.mean((1, 2))),
            "iqm": scipy.stats.trim_mean(a, 0.25, axis=None),
            "mean": a.mean(),
            "optimality_gap_8": 8 - np.minimum(a, 8).mean(),
        }
    )
    profile = stats.performance_profiles(given, [9, 0, 4.5, 99], **options)["a"]
    assert [e.value for e in profile] == pytest.approx(
        [(a > threshold).mean() for threshold in (9, 0, 4.5, 99)]
    )
    wins = [
        scipy.stats.mannwhitneyu(x.ravel(), y.ravel()).statistic / x.size**2
        for x, y in zip(a, b, strict=True)
    ]
    chances = stats.probability_of_improvement(given, **options)
    assert (chances["a", "b"].value, chances["b", "a"].value) == pytest.approx(
        (np.mean(wins), 1 - np.mean(wins))
    )


def test_with_unequal_numbers_tasks_count_equally_and_so_do_seeds():
    given = records("a", [[[0, 0, 0], [8]], [[10]]])
    assert stats.aggregates(given)["a"]["mean"].value == pytest.approx((4 + 10) / 2)
    assert stats.aggregates(given, resample="episodes")["a"]["mean"].value == pytest.approx((2 + 10) / 2)
    chance = stats.probability_of_improvement(given + records("b", [[[0, 9]], [[1], [2], [10]]]))["a", "b"]
    assert chance.value == pytest.approx((3 / 8 + 5 / 6) / 2)


def test_intervals_over_episodes_match_a_plain_bootstrap():
    rng = np.random.default_rng(1)
    scores = rng.normal(size=(2, 4, 9)) + 2 * rng.normal(size=(2, 4, 1))
    draws = scores.reshape(2, 36)[np.arange(2)[:, None], rng.integers(36, size=(20_000, 2, 36))]
    found = stats.aggregates(records("a", scores), resample="episodes")["a"]
    flat = draws.reshape(20_000, -1)
    for name, values in (("mean", flat.mean(1)), ("iqm", scipy.stats.trim_mean(flat, 0.25, axis=1))):
        assert found[name][1:] == pytest.approx(np.percentile(values, [2.5, 97.5]), abs=0.15 * values.std())


@pytest.mark.parametrize("resample", ["seeds", "episodes"])
def test_results_follow_from_the_seed_alone(resample):
    scores = np.random.default_rng(0).random((3, 3, 5))
    given = records("a", scores)
    first = stats.aggregates(given, resample=resample)["a"]
    random.Random(0).shuffle(given)
    assert stats.aggregates(records("b", scores) + given, resample=resample)["a"] == first
    assert stats.aggregates(given, resample=resample, seed=1)["a"] != first


def test_a_curve_has_the_steps_that_all_runs_reached():
    given = (
        records("a", [[[1, 1], [3, 3]]], step=10)
        + records("a", [[[5], [7]]], step=20)
        + records("a", [[[99]]], step=30)
    )
    curve = stats.learning_curves(given, statistic="mean")["a"]
    assert {step: estimate.value for step, estimate in curve.items()} == {10: 2, 20: 6}
    assert curve[20] == stats.aggregates(records("a", [[[5], [7]]]))["a"]["mean"]


def test_runs_that_log_at_different_steps_are_interpolated():
    logged = {0: {0: [0], 10: [10], 40: [40]}, 1: {4: [100, 108], 24: [120, 124, 128], 50: [150]}}
    given = [
        {"algorithm": "a", "task": 0, "seed": seed, "step": step, "score": score}
        for seed, run in logged.items()
        for step, scores in run.items()
        for score in scores
    ]
    curve = stats.learning_curves(given, statistic="mean")["a"]
    assert {step: e.value for step, e in curve.items()} == pytest.approx({4: 54, 24: 74, 40: 90})


@pytest.mark.parametrize(
    "call",
    [
        lambda given: stats.aggregates([given[0] | {"score": 1e308}]),
        lambda given: stats.aggregates([given[0] | {"score": 10**400}]),
        lambda given: stats.aggregates(given, gap_to=-1e308),
        lambda given: stats.aggregates(given, resamples=10**12),
        lambda given: stats.performance_profiles(given, [0, 10**400]),
        lambda given: stats.learning_curves([given[0] | {"step": np.inf}]),
        lambda given: stats.learning_curves([given[0] | {"step": 1e308}]),
        lambda given: stats.welch_test(given, [record | {"score": 1e308} for record in given]),
    ],
)
def test_numbers_too_large_to_work_with_are_refused(call):
    with pytest.raises(UndercroftError, match=r"finite number|numeric score|at most|needs a step"):
        call(records("a", [[[1, 2]]]))


@pytest.mark.parametrize("scale", [1e-100, 1e29])
def test_a_t_test_does_not_depend_on_the_unit(scale):
    a, b = np.array([[[[1, 2, 4]]], [[[3, 5, 9]]]])
    found = stats.welch_test(records("a", a * scale), records("b", b * scale))
    assert found.p_value == pytest.approx(stats.welch_test(records("a", a), records("b", b)).p_value)


def test_welchs_test_equals_scipys_over_games_or_over_seeds():
    rng = np.random.default_rng(0)
    for shapes, unit in ((((1, 1, 30), (1, 1, 12)), "episodes"), (((1, 3, 8), (1, 5, 6)), "seeds")):
        a, b = rng.normal(1, 1, shapes[0]), rng.normal(0, 3, shapes[1])
        found = stats.welch_test(records("a", a), records("b", b))
        expected = scipy.stats.ttest_ind(
            *(x.ravel() if unit == "episodes" else x[0].mean(1) for x in (a, b)), equal_var=False
        )
        assert found[1:6] == pytest.approx(
            (*expected.confidence_interval(), expected.statistic, expected.df, expected.pvalue)
        )
        assert found.unit == unit
    assert stats.welch_test(records("a", [[[0, 0]]]), records("b", [[[0, 0]]])).p_value == 1


def test_few_seeds_are_warned_of(recwarn):
    stats.aggregates(records("a", [[[1]] * 3]), resamples=1)
    assert not recwarn
    with pytest.warns(stats.FewSeedsWarning, match="seeds for a"):
        stats.aggregates(records("a", [[[1]] * 2]), resamples=1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "no records"),
        (np.zeros((3, 4)), "must be a mapping"),
        (records("a", [[[1, np.nan]]]), "Record 1 has the score nan"),
        (records("a", [[[1]]]) + records("b", [[[1]], [[2]]]), "a has no games of 1"),
        (records("a", [[[1]]], step=1) + records("a", [[[1]]], step=2), "several steps"),
    ],
)
def test_faulty_records_are_named(given, message):
    with pytest.raises(UndercroftError, match=message):
        stats.aggregates(given)


def test_statistics_and_reports_need_no_torch(tmp_path):
    (tmp_path / "a.csv").write_text("algorithm,task,seed,score\nbc,mon-hum-neu,1,5\n")
    script = f"""
import sys, undercroft.stats
undercroft.make_report({str(tmp_path / "a.csv")!r}, {str(tmp_path / "out")!r})
print(sorted({{"torch", "nle", "numba"}} & sys.modules.keys()))
"""
    assert run_python(script) == "[]\n"
