from pathlib import Path

import pytest

import undercroft
from undercroft import UndercroftError
from undercroft.cli import main
from undercroft.sweep.plan import plan_runs
from undercroft.sweep.spec import read_spec

SHIPPED = Path(__file__).parents[2] / "sweeps"


@pytest.fixture
def plan(tmp_path):
    def plan(text, **changes):
        (tmp_path / "spec.yaml").write_text(text)
        return plan_runs(read_spec(tmp_path / "spec.yaml", changes), tmp_path / "out")

    return plan


@pytest.mark.parametrize(
    ("name", "runs", "downloads"),
    [
        ("katakomba", 570, 38),
        ("katakomba-cql-alpha", 24, 1),
        ("minecraft-augmentation", 17, 2),
        ("minecraft-buffer", 4, 2),
        ("minecraft-imbalance", 9, 2),
        ("minecraft-variance", 9, 2),
        ("offline-to-online", 15, 0),
    ],
)
def test_a_dry_run_of_each_shipped_spec_lists_its_work_and_writes_nothing(tmp_path, name, runs, downloads):
    result = undercroft.run_sweep(SHIPPED / f"{name}.yaml", tmp_path / "out", dry_run=True)
    assert (len(result["runs"]), len(result["downloads"]), list(tmp_path.iterdir())) == (runs, downloads, [])


def test_a_spec_as_people_type_it(plan):
    runs = plan(
        "Tasks: MON-HUM-NEU, mon-hum-neu-mal\nalgorithms: [BC, cql]\nseeds: [1]\n"
        "settings: {Learning-Rate: 3e-4}\ngrid: {alpha: [1e-4, 0.0001, 1]}\neval: {episodes: 1e2, greedy: yes}"
    )
    assert [run.name for run in runs] == [
        f"mon-hum-neu/{n}-seed1" for n in ("bc", "cql-alpha=0.0001", "cql-alpha=1.0")
    ]
    assert runs[0].evaluations == ({"episodes": 100, "greedy": True},)


def test_groups_of_tasks_and_tasks_learned_together(plan):
    counts = [
        len(plan(f"tasks: {group}\nalgorithms: bc"))
        for group in ("base", "Extended", "complete", "[base, all]")
    ]
    assert counts == [13, 15, 10, 38]
    assert plan("tasks: [Treechop+ObtainDiamond]\nalgorithms: bc")[0].data.tasks == (
        "treechop",
        "obtain-diamond",
    )


def test_a_change_replaces_an_entry_and_ends_its_variation(plan):
    text = "algorithms: bc\nseeds: [0, 1]\ngrid: {batch_size: [1, 2]}\nvariants: [{epochs: 1}, {epochs: 2}]"
    runs = plan(text, batch_size=3, seeds=[7], **{"eval.episodes": 2})
    assert [(run.name, run.arguments["batch_size"], run.evaluations) for run in runs] == [
        (f"mon-hum-neu/bc-epochs={n}.0-seed7", 3, ({"episodes": 2},)) for n in (1, 2)
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algoritms: bc", "Did you mean 'algorithms'"),
        ("algorithms: cqll", "Did you mean 'cql'"),
        ("algorithms: bc\ntasks: mon-hum-nue", "Did you mean 'mon-hum-neu'"),
        ("algorithms: bc\nsettings: {learnig_rate: 1}", "Did you mean 'learning_rate'"),
        ("algorithms: bc\nsettings: {alpha: 1}", "Unknown setting 'alpha'"),
        ("algorithms: bc\neval: {episode: 1}", "Did you mean 'episodes'"),
        ("algorithms: bc\ngrid: {learning_rate: [1, -1]}", "more than 0"),
        ("algorithms: bc\ngrid: {learning_rate: []}", "no values"),
        ("algorithms: bc\nseeds: 3", "could be a seed or a number"),
        ("algorithms: bc\nsettings:\n  epochs: 1\n  Epochs: 2", "more than once"),
        ("algorithms: bc\nsettings: [epochs]", "name: value"),
        ("algorithms: bc\ndata: missing.store", "does not exist"),
        ("algorithms: bc\ntasks: bse", "Did you mean 'base'"),
        ("algorithms: bc\nsettings: {encoder: notebok}", "Did you mean 'notebook'"),
        ("algorithms: bc\nsettings: {init: nowhere}", "does not exist"),
        ("algorithms: bc\neval: {episodes: 0}", "episodes must be from 1"),
        ("algorithms: bc\ngpus: 2", "1 or less"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(tmp_path, capsys, text, message):
    (tmp_path / "spec.yaml").write_text(text)
    assert main(["sweep", str(tmp_path / "spec.yaml"), "--out", str(tmp_path / "out")]) == 2
    assert (message in capsys.readouterr().err, (tmp_path / "out").exists()) == (True, False)


def test_another_folder_is_left_alone(tmp_path):
    with pytest.raises(UndercroftError, match="not a sweep's folder"):
        undercroft.run_sweep(SHIPPED / "katakomba.yaml", SHIPPED, dry_run=True)


def test_a_bare_builtin_is_no_path(plan, tmp_path):
    text = "algorithms: bc\ntasks: mon-hum-neu\n"
    for runs in (plan(text + "data: builtin"), plan(text, data="builtin")):
        assert [(run.data.game, run.data.source) for run in runs] == [("nethack", "builtin")]
    (tmp_path / "builtin").mkdir()
    assert plan(text + "game: nethack\ndata: ./builtin")[0].data.source == str(tmp_path / "builtin")


def test_a_setting_of_play_goes_to_the_evaluations_of_the_algorithms_that_have_it(plan):
    bc, rem = plan("{algorithms: [bc, rem], seeds: [0], eval: {episodes: 2, epsilon: 0.5, checkpoint: best}}")
    assert bc.evaluations == ({"episodes": 2, "checkpoint": "best"},)
    assert rem.evaluations == ({"episodes": 2, "epsilon": 0.5, "checkpoint": "best"},)


def test_init_is_found_from_the_specs_folder(plan, tmp_path):
    undercroft.export_policy("builtin:all", tmp_path / "starts/0.safetensors")
    (run,) = plan("{algorithms: [iql], seeds: [0], settings: {init: 'starts/{seed}.safetensors'}}")
    assert run.arguments["init"] == str(tmp_path / "starts/0.safetensors")
