import hashlib
import shutil

import pytest
import torch

from undercroft import UndercroftError
from undercroft.evaluation.results import Evaluation
from undercroft.report.inputs import read_inputs
from undercroft.runs import checkpoints
from undercroft.runs.checkpoints import (
    checkpoint_steps,
    find_checkpoint,
    held_checkpoint,
    prune_checkpoints,
    save_checkpoint,
)
from undercroft.runs.documents import RunSpec
from undercroft.runs.folder import RunFolder


@pytest.fixture
def run(tmp_path):
    run = RunFolder(tmp_path)
    dataset = {"path": "", "fingerprint": "", "episodes": 1, "steps": 1, "held_out": []}
    run.write_spec(RunSpec("toy", "bc", "small", ["recall"], {"train_seed": 0}, dataset), {})
    return run


def save(run, step, weight=0.0, seconds=0, keep=0):
    state = {"seconds": seconds, "feed": {"buffer": {}, "last_actions": []}}
    save_checkpoint(run, step, {"weight": torch.tensor(weight)}, {}, state)
    prune_checkpoints(run, step, keep)


def test_a_held_checkpoint_outlasts_pruning_until_its_last_holder_is_done(run):
    save(run, 1, weight=7.0)
    before = sorted(run.path.rglob("*"))
    with held_checkpoint(run) as held:
        assert sorted(run.path.rglob("*")) == before
        with held_checkpoint(run, 1):
            save(run, 2, keep=1)
        save(run, 3, keep=1)
        assert (checkpoint_steps(run), held.weights()["weight"]) == ([1, 3], 7)
    save(run, 4, keep=1)
    assert checkpoint_steps(run) == [4]


def test_a_damaged_checkpoint_is_pruned(run):
    save(run, 1)
    (run.checkpoints / "000000001/SHA256SUMS").unlink()
    save(run, 2, keep=1)
    assert checkpoint_steps(run) == [2]


@pytest.mark.parametrize("step", [None, 1])
def test_a_checkpoint_pruned_just_before_it_is_locked_is_not_called_damaged(run, step, monkeypatch, capfd):
    save(run, 1)
    flock = checkpoints.fcntl.flock

    def train_on_first(*arguments):
        monkeypatch.setattr(checkpoints.fcntl, "flock", flock)
        save(run, 2, keep=1)
        flock(*arguments)

    monkeypatch.setattr(checkpoints.fcntl, "flock", train_on_first)
    if step is None:
        assert find_checkpoint(run).step == 2
    else:
        with pytest.raises(UndercroftError, match=r"no checkpoint 1\. It has: 2"):
            find_checkpoint(run, step)
    assert capfd.readouterr().err == ""


def play(run, step, scores, first_seed=0, named=True):
    games = [
        {"task": "recall", "seed": seed, "score": score, "normalized_score": None, "steps": 1, "end": "over"}
        for seed, score in enumerate(scores, first_seed)
    ]
    weights = find_checkpoint(run, step).weights_digest if named else None
    document = Evaluation("toy", "bc", "eval", step, 0, {}, games, 0, 1.0, weights=weights).to_json()
    run.write_evaluation(document)
    return document


def reported(run):
    inputs = read_inputs(run.path)
    scores = {
        evaluation.step: sorted(game["score"] for game in evaluation.games)
        for evaluation in inputs.evaluations
    }
    return scores, " ".join(inputs.notes)


def fall_back(run, step, to):
    (run.checkpoints / f"{step:09d}/network.safetensors").write_bytes(b"")
    run.rewind(to)


def test_the_weights_are_named_by_their_files_hash(run):
    save(run, 1)
    file = run.checkpoints / "000000001/network.safetensors"
    assert play(run, 1, [1])["weights"] == hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("last", [5, 6])
def test_games_of_weights_that_a_run_went_back_from_are_not_reported(run, named, last):
    for step in (3, 6):
        save(run, step)
        play(run, step, [step, step], named=named)
    fall_back(run, 6, to=3)
    save(run, last, weight=1.0)
    play(run, last, [9], first_seed=50)
    scores, notes = reported(run)
    assert (scores, "went back" in notes) == ({3: [3, 3], last: [9]}, True)
    assert len(list(run.superseded.iterdir())) == 1


def test_games_count_again_if_training_arrives_at_the_same_weights(run):
    save(run, 6)
    play(run, 6, [1, 2])
    fall_back(run, 6, to=3)
    save(run, 6, seconds=5)
    play(run, 6, [3], first_seed=50)
    assert reported(run) == ({6: [1, 2, 3]}, "")


def test_an_evaluation_that_ends_after_the_run_went_back_is_not_pooled(run):
    for step in (3, 6):
        save(run, step)
    play(run, 3, [3])
    late = play(run, 6, [1, 2])
    fall_back(run, 6, to=3)
    save(run, 6, weight=1.0)
    play(run, 6, [8, 9])
    run.write_evaluation(late)
    scores, notes = reported(run)
    assert (scores, "reached update 6 more than once" in notes) == ({3: [3], 6: [8, 9]}, True)
    shutil.rmtree(run.checkpoints)  # and now nothing tells which were the run's
    assert reported(run)[0] == {3: [3]}


def test_records_with_and_without_weights_of_one_checkpoint_are_pooled_even_once_it_is_damaged(run):
    save(run, 6)
    play(run, 6, [1, 2], named=False)
    play(run, 6, [1, 2, 3])
    assert reported(run) == ({6: [1, 2, 3]}, "")
    (run.checkpoints / "000000006/SHA256SUMS").write_bytes(b"\xff garbled")
    assert reported(run) == ({6: [1, 2, 3]}, "")
