import importlib
import shutil
import sys
from pathlib import Path

import pytest
import torch

import undercroft
from undercroft import UndercroftError
from undercroft.algorithms import cql, ppo
from undercroft.cli import main
from undercroft.runs.checkpoints import find_checkpoint
from undercroft.runs.folder import RunFolder
from undercroft.runs.lineage import experiment_name
from undercroft.sweep.jobs import DataJob, RunJob

EXAMPLES = Path(__file__).parents[2] / "examples"
BRIEF = ["--update-steps", "2", "--batch-size", "2", "--eval-every", "0"]


def test_an_own_algorithm_gets_flags_is_kept_and_runs_only_when_trusted(tmp_path, recall_store):
    mine, out = Path(shutil.copy(EXAMPLES / "focal_bc.py", tmp_path)), tmp_path / "run"
    command = ["train", str(mine), "--data", str(recall_store), "--out", str(out), "--focus", "2"]
    assert main([*command, "--eval-every", "200", "--eval-episodes", "2", "--eval-processes", "1"]) == 0
    spec = RunFolder(out).read_spec()
    assert (spec.algorithm, spec.settings["focus"]) == ("focal_bc", 2)

    mine.write_text(mine.read_text().replace("-weight *", "-2 * weight *"))
    with pytest.raises(UndercroftError, match="the code of the algorithm has changed"):
        undercroft.train(mine, data=recall_store, out=out, focus=2)
    mine.unlink()
    for use in (undercroft.load_policy, undercroft.evaluate):
        with pytest.raises(UndercroftError, match="--trust-code"):
            use(out)
    assert undercroft.evaluate(out, episodes=8, workers=1, greedy=True, trust_code=True).mean_score == 1


@pytest.mark.parametrize(("words", "algorithm"), [([], "bc"), (["iql", "--encoder"], "iql")])
def test_an_own_encoder_goes_with_any_algorithm(tmp_path, nethack_store, words, algorithm):
    encoder = str(EXAMPLES / "cursor_encoder.py")
    assert main(["train", *words, encoder, "--data", str(nethack_store), "--out", str(tmp_path), *BRIEF]) == 0
    assert RunFolder(tmp_path).read_spec().algorithm == algorithm
    assert type(undercroft.load_policy(tmp_path, trust_code=True).network.encoder).__name__ == "CursorEncoder"


@pytest.mark.parametrize("module", [cql, ppo], ids=["cql", "ppo"])
def test_a_copy_of_a_built_in_file_trains_as_the_original_does(tmp_path, recall_store, module):
    copy = shutil.copy(module.__file__, tmp_path / "mine.py")
    settings = {"data": recall_store, "update_steps": 3, "batch_size": 4, "seq_len": 6}
    ours = undercroft.train(copy, out=tmp_path / "a", **settings)
    theirs = undercroft.train(Path(module.__file__).stem, out=tmp_path / "b", **settings)
    assert ours.metrics["train/loss"] == theirs.metrics["train/loss"]


def test_a_copy_of_ppo_learns_by_its_own_critic(tmp_path):
    source = Path(ppo.__file__).read_text().replace("CRITIC_WIDTH = 128", "CRITIC_WIDTH = 5")
    (tmp_path / "mine.py").write_text(source)
    undercroft.train(
        tmp_path / "mine.py", game="toy", out=tmp_path / "run", update_steps=1, batch_size=2, seq_len=4
    )
    assert len(find_checkpoint(RunFolder(tmp_path / "run")).training_tensors()["critic/weights/0.bias"]) == 5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(Algorithm):", ":", "defines no subclass"),
        ("def play", "def other", "has yet to define: play"),
        ("-weight * log_likelihood", "-log_likelihood.mean()", "a value for each step"),
        ("focus", "batch_size", "batch_size are taken already"),
        ("focus", "init", "init are taken already"),
    ],
)
def test_mistakes_in_an_own_file_are_named(tmp_path, recall_store, old, new, message):
    (tmp_path / "mine.py").write_text((EXAMPLES / "focal_bc.py").read_text().replace(old, new))
    with pytest.raises(UndercroftError, match=message):
        undercroft.train(tmp_path / "mine.py", data=recall_store, out=tmp_path / "run")


def test_init_starts_from_trained_weights(tmp_path, recall_run, recall_store):
    arguments = {"data": recall_store, "out": tmp_path / "run", "update_steps": 1, "learning_rate": 1e-9}
    undercroft.train("iql", init=recall_run, **arguments)
    ours = undercroft.load_policy(tmp_path / "run").network.state_dict()
    for name, tensor in undercroft.load_policy(recall_run).network.state_dict().items():
        torch.testing.assert_close(ours[name], tensor)
    assert (
        undercroft.train("iql", init=shutil.copytree(recall_run, tmp_path / "moved"), **arguments).step == 1
    )
    with pytest.raises(UndercroftError, match="init was"):
        undercroft.train("iql", init=tmp_path / "run", **arguments)
    with pytest.raises(UndercroftError, match="it has rnn_hidden_dim 32"):
        undercroft.train("bc", data=recall_store, out=tmp_path / "other", init=recall_run, rnn_hidden_dim=8)


def test_an_own_file_can_import_a_module_beside_it(tmp_path, recall_store, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "mine.py").write_text("import my_layers\n" + (EXAMPLES / "focal_bc.py").read_text())
    arguments = {"data": recall_store, "out": tmp_path / "run", "update_steps": 1}
    with pytest.raises(UndercroftError, match="imports my_layers, which is not found"):
        undercroft.train(tmp_path / "mine.py", **arguments)
    (tmp_path / "my_layers.py").touch()
    importlib.invalidate_caches()
    assert undercroft.train(tmp_path / "mine.py", **arguments).step == 1


@pytest.fixture
def with_modules(tmp_path, monkeypatch):
    """An algorithm that plays by a number from a package, which it imports only when it is called."""
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "lab/parts").mkdir(parents=True)
    (tmp_path / "lab/parts/__init__.py").write_text("from .numbers import BIAS")
    (tmp_path / "lab/parts/numbers.py").write_text("BIAS = 100")
    for unused in ("notes.py", "torch.py"):
        (tmp_path / "lab" / unused).write_text("1 / 0")
    play = 'import parts\n        return 0 * outputs["policy"] + parts.BIAS'
    text = (EXAMPLES / "focal_bc.py").read_text().replace('return outputs["policy"]', play)
    (tmp_path / "lab/mine.py").write_text(text)
    return tmp_path / "lab/mine.py"


def bias_of(run):
    policy = undercroft.load_policy(run, trust_code=True)
    return policy.logits({"sign": [[0]]}, policy.initial_state())[0][0, 0].item()


def test_a_run_keeps_the_modules_that_it_was_trained_with(tmp_path, recall_store, with_modules):
    def train(name):
        return undercroft.train(with_modules, data=recall_store, out=tmp_path / name, update_steps=1).run

    first = train("first")
    assert {p.name for p in (first / "code").rglob("*.*")} == {"algorithm.py", "__init__.py", "numbers.py"}
    (tmp_path / "lab/notes.py").write_text("# of no account")
    train("first")
    (tmp_path / "lab/parts/numbers.py").write_text("BIAS = 200")
    with pytest.raises(UndercroftError, match=r"the code of the algorithm has changed, in parts/numbers\.py"):
        train("first")
    second = train("second")
    shutil.rmtree(tmp_path / "lab")
    assert [bias_of(run) for run in (first, second, first)] == [100, 200, 100]
    assert len({experiment_name(run, run.read_spec()) for run in map(RunFolder, (first, second))}) == 2


def test_a_run_that_kept_no_modules_still_resumes(tmp_path, recall_store, with_modules):
    arguments = {"data": recall_store, "out": tmp_path / "run", "update_steps": 1}
    undercroft.train(with_modules, **arguments)
    shutil.rmtree(tmp_path / "run/code/algorithm-modules")
    assert undercroft.train(with_modules, **arguments).step == 1
    assert not (tmp_path / "run/code/algorithm-modules").exists()  # today's may not be those that it had


def test_a_sweep_does_not_skip_a_run_whose_module_has_changed(tmp_path, recall_store, with_modules):
    data = DataJob("toy", (), str(recall_store))
    job = RunJob("mine", tmp_path / "sweep", str(with_modules), {"update_steps": 1}, data, ())
    job(cpus=1, has_gpu=False)
    assert job.is_finished()
    (tmp_path / "lab/parts/numbers.py").write_text("BIAS = 200")
    assert not job.is_finished()
