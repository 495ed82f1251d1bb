import copy
import json
import shutil

import numpy as np
import pytest
import torch
from makers import game_metadata, make_agent_source, make_store, make_ttyrec

import undercroft
from undercroft import UndercroftError
from undercroft.config.settings import TrainConfig
from undercroft.nn.optimizer import Optimizer
from undercroft.runs.agent import build_agent
from undercroft.runs.checkpoints import checkpoint_steps
from undercroft.runs.folder import RunFolder
from undercroft.training.budget import Budget
from undercroft.training.data import TrainingData
from undercroft.training.learner import Learner
from undercroft.training.process_group import ProcessGroup
from undercroft.training.sources import make_source


def test_a_run_folder_holds_what_happened(tmp_path, recall_store):
    settings = {
        "update_steps": 40,
        "log_every": 10,
        "checkpoint_every": 10,
        "keep_checkpoints": 2,
        "holdout": 0.1,
    }
    result = undercroft.train(
        "bc", data=recall_store, out=tmp_path, eval_every=30, eval_episodes=3, eval_processes=1, **settings
    )
    run = RunFolder(tmp_path)
    spec, metrics = run.read_spec(), run.read_metrics()
    assert (result.step, checkpoint_steps(run)) == (40, [30, 40])
    assert spec.dataset["fingerprint"] == undercroft.open_dataset(recall_store).fingerprint
    assert 25 < len(spec.dataset["held_out"]) < 55
    assert [r["step"] for r in metrics if "held_out/accuracy" in r] == [10, 20, 30, 40]
    assert [(e["step"], len(e["episodes"])) for e in run.read_evaluations()] == [(30, 3), (40, 3)]
    assert json.loads((tmp_path / "system.json").read_text())[0]["packages"]["torch"] == torch.__version__
    assert {p.suffix for p in tmp_path.rglob("*.*")} <= {".json", ".jsonl", ".safetensors", ".tape", ""}


def test_the_same_call_on_a_finished_run_changes_nothing(tmp_path, recall_run, recall_store):
    shutil.copytree(recall_run, tmp_path / "run")
    shutil.copy(recall_store, tmp_path / "moved.store")
    again = undercroft.train(
        "bc", data=tmp_path / "moved.store", out=tmp_path / "run", log_every=7, device="cpu"
    )
    assert again.step == 200
    assert RunFolder(again.run).read_metrics() == RunFolder(recall_run).read_metrics()


def test_a_change_that_alters_the_result_is_refused_by_name(tmp_path, nethack_run, nethack_store):
    settings = {"out": nethack_run, "update_steps": 30, "batch_size": 8, "eval_every": 0}
    with pytest.raises(UndercroftError, match=r"learning_rate was 0\.003 and is now 0\.1"):
        undercroft.train("bc", data=nethack_store, learning_rate=0.1, **settings)
    with pytest.raises(UndercroftError, match="the data was 4 games"):
        undercroft.train("bc", data=make_store(tmp_path / "other.store", (9,)), **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lerning_rate": 1}, "Did you mean 'learning_rate'"),
        ({"batch_size": 0}, "batch_size must be more than 0"),
        ({"batch_size": 1.5}, "batch_size must be a whole number"),
        ({"core": "gru"}, "core must be one of"),
        ({"device": "cuda:99"}, "not available"),
        ({"preset": "smal"}, "Did you mean 'small'"),
        ({"encoder": "cels"}, "Did you mean 'cells'"),
        ({"character": "val-dwa-law"}, "has no games of val-dwa-law. It has: mon-hum-neu"),
        ({"game": "toy"}, "holds games of nethack"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(tmp_path, nethack_store, settings, message):
    with pytest.raises(UndercroftError, match=message):
        undercroft.train("bc", data=nethack_store, out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_folder_of_other_things_and_a_busy_run_are_refused(tmp_path, recall_store, recall_run):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(UndercroftError, match="not a run folder"):
        undercroft.train("bc", data=recall_store, out=tmp_path)
    with RunFolder(recall_run).claimed(), pytest.raises(UndercroftError, match="Another process"):
        undercroft.train("bc", data=recall_store, out=recall_run)


def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, recall_store):
    with pytest.raises(UndercroftError, match=r"diverged.*is kept"):
        undercroft.train(
            "bc", data=recall_store, out=tmp_path, learning_rate=1e9, weight_decay=1, checkpoint_every=1
        )
    assert all(p.isfinite().all() for p in undercroft.load_policy(tmp_path).network.parameters())


def test_the_learning_rate_follows_whichever_limit_is_nearer():
    def at(step, seconds, epoch_steps=1, **settings):
        config = TrainConfig(learning_rate=1.0, **settings)
        budget = Budget(config, epoch_steps, config.batch_steps)
        budget.step, budget.seconds = step, seconds
        return budget.used, budget.learning_rate(config)

    assert [at(10**6, seconds, schedule="linear", max_minutes=2)[1] for seconds in (0, 30, 120)] == [
        1,
        0.75,
        0,
    ]
    both = {"max_minutes": 2, "update_steps": 10, "warmup_steps": 3}
    assert [at(*now, **both) for now in ((5, 30), (1, 30), (0, 0))] == [(0.5, 1), (0.25, 0.5), (0, 0.25)]
    assert at(5, 1e9, epoch_steps=10 * 64 * 16, epochs=2)[0] == 0.25


def test_a_time_limit_ends_the_run(tmp_path, recall_store):
    result = undercroft.train("bc", data=recall_store, out=tmp_path, update_steps=10**9, max_minutes=0.002)
    assert result.seconds >= 0.12
    assert checkpoint_steps(RunFolder(tmp_path))[-1] == result.step


def test_the_previous_action_is_carried_within_a_game_and_never_into_the_next(recall_run, recall_store):
    source = make_source(
        TrainingData(build_agent(RunFolder(recall_run).read_spec()), undercroft.open_dataset(recall_store)), 0
    )
    samples = [next(source) for _ in range(4)]
    previous = np.hstack([sample.previous_actions for sample in samples])
    actions = np.hstack([sample.actions for sample in samples])
    expected = np.where(np.arange(24) % 4 == 0, -1, np.roll(actions, 1, 1))
    np.testing.assert_array_equal(previous, expected)


def test_steps_with_an_unknown_key_teach_nothing(tmp_path, nethack_run):
    dataset = undercroft.open_dataset(make_ttyrec(tmp_path / "a.ttyrec3.bz2", [(b"a", 0, b"\0")] * 5))
    agent = build_agent(RunFolder(nethack_run).read_spec())
    metrics = Learner(agent, ProcessGroup(torch.device("cpu"))).update(
        next(make_agent_source(agent, dataset.path)), 1e-3
    )
    assert (metrics["loss"], metrics["grad_norm"]) == (0, 0)


def test_another_tools_folder_and_a_stripped_run_are_left_alone(tmp_path, recall_store, recall_run):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(UndercroftError, match="not a run folder"):
        undercroft.train("bc", data=recall_store, out=tmp_path)
    assert (tmp_path / "config.json").read_text() == "{}"
    stripped = shutil.copytree(recall_run, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))
    (stripped / "evaluations").mkdir(exist_ok=True)
    (stripped / "evaluations/eval-1.json").write_text("{}")
    with pytest.raises(UndercroftError, match="results but no checkpoint"):
        undercroft.train("cql", data=recall_store, out=stripped)


def test_a_game_that_changed_alignment_is_learned_from_but_is_no_task(tmp_path):
    store = make_store(
        tmp_path / "a.store", (5, 5), metadata=lambda n: game_metadata(n, "Val", "Dwa", ("Law", "Cha")[n])
    )
    undercroft.train("bc", data=store, out=tmp_path / "run", update_steps=1, batch_size=2, eval_every=0)
    assert RunFolder(tmp_path / "run").read_spec().tasks == ["val-dwa-law"]


def test_rems_epsilon_may_change_and_is_part_of_the_protocol(tmp_path, recall_store):
    for epsilon in (0.1, 0.2):
        undercroft.train("rem", data=recall_store, out=tmp_path, update_steps=1, epsilon=epsilon)
    assert undercroft.evaluate(tmp_path, episodes=1).protocol["epsilon"] == 0.2


def test_the_optimiser_is_torchs_adamw_with_no_decay_on_biases():
    ours = torch.nn.Linear(3, 2)
    theirs = copy.deepcopy(ours)
    groups = [{"params": [theirs.weight]}, {"params": [theirs.bias], "weight_decay": 0}]
    optimizer, reference = (
        Optimizer(ours, weight_decay=0.3, clip_grad_norm=0.5, epsilon=1e-3, fused=True),
        torch.optim.AdamW(groups, 0.1, eps=1e-3, weight_decay=0.3),
    )
    for inputs in torch.randn(4, 3):
        optimizer.minimise(ours(inputs).square().sum(), 0.1)
        reference.zero_grad()
        theirs(inputs).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
