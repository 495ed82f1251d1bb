"""A run's files, damaged as kills, full disks and editors damage them."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import undercroft
from undercroft import DamagedError, UndercroftError
from undercroft.play.whole_games import WholeGames
from undercroft.report.inputs import read_inputs
from undercroft.runs.checkpoints import checkpoint_steps, find_checkpoint, prune_checkpoints, save_checkpoint
from undercroft.runs.folder import RunFolder
from undercroft.sweep.sweep import _latest_metrics

VERSION_1 = Path(__file__).parents[1] / "fixtures/version-1"
EVALUATION = "evaluations/eval-000000006-96ed268f.json"
SCORES = [1, 1, 0, 1]
DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 4],
    "zeros": lambda data: bytes(len(data)) + b"\n",
    "not text": lambda data: b"\xff\x80\n" + data,
    "another shape": lambda data: b"{}\n",
    "null": lambda data: b"null\n",
}


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(VERSION_1 / "run", tmp_path / "run")


def resume(run):
    settings = json.loads((VERSION_1 / "run/config.json").read_text())["settings"]
    return undercroft.train("bc", data=VERSION_1 / "toy.store", out=run, **settings)


def change(path, edit):
    document = json.loads(path.read_text())
    edit(document)
    path.write_text(json.dumps(document))


def scores(run):
    return [record["score"] for record in undercroft.read_results(run, "score")]


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_no_damaged_side_file_blocks_a_resume(run, damage):
    shutil.rmtree(run / "checkpoints/000000006")
    for step in (3, 6):
        shutil.copy(run / EVALUATION, run / f"evaluations/training-{step:09d}-0.json")
    for path in (run / "system.json", run / "metrics.jsonl", *run.glob("evaluations/*")):
        path.write_bytes(damage(path.read_bytes()))
    system = (run / "system.json").read_bytes()
    assert resume(run).step == 6
    assert RunFolder(run).read_metrics()[-1]["step"] == 6
    assert [entry["from_step"] for entry in json.loads((run / "system.json").read_text())] == [3]
    assert (run / "system.json.damaged").read_bytes() == system


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_evaluation_is_noted_and_can_be_written_again(run, damage):
    folder = RunFolder(run)
    later = folder.read_evaluations()[0] | {"step": 9, "tape": None}
    folder.write_evaluation(later)
    (path,) = run.glob("evaluations/eval-000000009-*.json")
    path.write_bytes(damage(path.read_bytes()))
    inputs = read_inputs(run)
    assert [evaluation.step for evaluation in inputs.evaluations] == [6]
    assert path.name in inputs.notes[0]
    folder.write_evaluation(later)
    assert folder.read_evaluations()[-1] == later


@pytest.mark.parametrize(
    "line",
    [b'{"step": 4, "train/lo', b"\xff\x80", b"[]", b'{"seconds": 1}', b'{"step": "4"}']
    + [b'{"step": 6, "train/loss": %b}' % value for value in (b"NaN", b"null", b'"x"', b"1e308")]
    + [b'{"step": 6, "eval/mean_score": []}'],
)
def test_a_damaged_line_of_metrics_costs_only_itself(run, line):
    path = run / "metrics.jsonl"
    first, second = path.read_bytes().splitlines()
    path.write_bytes(damaged := b"\n".join((first, line, second, b"")))
    assert read_inputs(run).notes == [f"Line 2 of {path} is damaged and is left out."]
    assert _latest_metrics(run) == json.loads(first) | json.loads(second)
    RunFolder(run).rewind(6)
    assert path.read_bytes().splitlines() == [first, second]
    assert (run / "metrics.jsonl.damaged").read_bytes() == damaged


def test_metrics_as_an_editor_saves_them_and_an_infinite_held_out_loss_are_whole(run):
    folder = RunFolder(run)
    folder.append_metrics({"step": 6, "held_out/loss": float("inf")})
    expected, notes = folder.read_metrics(), []
    lines = (run / "metrics.jsonl").read_bytes().splitlines()
    (run / "metrics.jsonl").write_bytes(b"\xef\xbb\xbf" + b"\r\n\r\n".join(lines))
    assert (folder.read_metrics(notes), notes, len(expected)) == (expected, [], 3)


@pytest.mark.parametrize("score", [float("nan"), float("inf"), 1e308, 10**400, None, "x"], ids=type)
def test_a_score_that_is_no_number_is_named(run, tmp_path, score):
    change(run / EVALUATION, lambda document: document["episodes"][2].update(score=score))
    with pytest.raises(UndercroftError, match=r"96ed268f.json is damaged at episodes\.2\.score"):
        scores(run)
    scripted = shutil.copy(run / EVALUATION, tmp_path / "random.json")
    change(scripted, lambda document: document.update(step=None))
    with pytest.raises(DamagedError, match=r"random.json is damaged at episodes\.2\.score"):
        scores(scripted)


def test_a_game_that_scores_nan_is_an_error_and_is_not_kept(run, monkeypatch):
    monkeypatch.setenv("TOY_SCORE", "nan")
    with pytest.raises(UndercroftError, match="Game 1 scored nan"):
        undercroft.evaluate(run, episodes=1)
    assert list(run.glob("evaluations/*")) == [run / EVALUATION]


def test_the_same_eval_replaces_a_cut_off_record_and_names_its_weights(run):
    (run / EVALUATION).write_text('{"format": "under')
    result = undercroft.evaluate(run, episodes=4, workers=1)
    weights = hashlib.sha256((run / "checkpoints/000000006/network.safetensors").read_bytes()).hexdigest()
    (path,) = run.glob("evaluations/*.json")
    assert json.loads(path.read_text())["weights"] == result.weights == weights
    assert scores(run) == SCORES


def test_eval_keeps_its_checkpoint_from_pruning_and_tells_of_nan_logits(run, monkeypatch):
    folder = RunFolder(run)
    last = find_checkpoint(folder)
    broken = {name: tensor * float("nan") for name, tensor in last.weights().items()}
    save_checkpoint(folder, 7, broken, {}, last.state() | {"step": 7})
    start_workers = WholeGames.play

    def train_on_first(*arguments):
        save_checkpoint(folder, 8, last.weights(), {}, last.state() | {"step": 8})
        prune_checkpoints(folder, 8, keep=1)
        return start_workers(*arguments)

    monkeypatch.setattr(WholeGames, "play", train_on_first)
    with pytest.raises(UndercroftError, match="update 7 gave logits that are NaN"):
        undercroft.evaluate(run, episodes=1)
    assert checkpoint_steps(folder) == [7, 8]
    prune_checkpoints(folder, 8, keep=1)
    assert checkpoint_steps(folder) == [8]


def test_a_games_own_keys_are_kept(run):
    change(run / EVALUATION, lambda document: document["episodes"][0].update(gold=[1, None]))
    assert read_inputs(run).evaluations[0].games[0]["gold"] == [1, None]


def without_each_key(document):
    """The key's path, and the document without it."""
    for key in (
        document if isinstance(document, dict) else range(isinstance(document, list) and document != [])
    ):
        if isinstance(document, dict):
            yield str(key), {name: value for name, value in document.items() if name != key}
        for path, part in without_each_key(document[key]):
            changed = document.copy()
            changed[key] = part
            yield f"{key}.{path}", changed


NEEDED = {
    "config.json": "version game algorithm preset tasks settings settings.train_seed dataset dataset.path "
    "dataset.fingerprint dataset.episodes dataset.steps dataset.held_out",
    EVALUATION: "version purpose step protocol episodes episodes.0.task episodes.0.seed episodes.0.score "
    "episodes.0.end store",
}


@pytest.mark.parametrize("name", NEEDED)
def test_a_missing_key_is_named_or_is_not_needed(run, name):
    named = []
    for key, document in without_each_key(json.loads((run / name).read_text())):
        (run / name).write_text(json.dumps(document))
        try:
            assert scores(run) == SCORES
        except UndercroftError as error:
            named += [key] * (f"{name} is damaged at {key} " in str(error))
    assert named == NEEDED[name].split()


def test_every_use_of_a_run_names_a_key_that_its_config_lacks(run):
    change(run / "config.json", lambda document: document["dataset"].pop("fingerprint"))
    for use in (resume, undercroft.evaluate, undercroft.load_policy):
        with pytest.raises(DamagedError, match=r"config.json is damaged at dataset\.fingerprint"):
            use(run)


def with_state_changed(run, edit):
    folder = run / "checkpoints/000000006"
    change(folder / "state.json", edit)
    names = ("network.safetensors", "training.safetensors", "state.json")
    sums = (f"{hashlib.sha256((folder / name).read_bytes()).hexdigest()}  {name}\n" for name in names)
    (folder / "SHA256SUMS").write_text("".join(sums))


@pytest.mark.parametrize("key", ["version", "seconds", "feed"])
def test_a_state_that_lacks_a_key_gives_way_to_the_checkpoint_before(run, key, capfd):
    with_state_changed(run, lambda state: state.pop(key))
    assert undercroft.load_policy(run).step == 3
    assert f"state.json is damaged at {key}" in capfd.readouterr().err


def test_a_samplers_position_that_lacks_a_key_is_named(run):
    with_state_changed(run, lambda state: state["feed"]["buffer"].pop("rng"))
    with pytest.raises(DamagedError, match=r"position in .*000000006 is damaged"):
        resume(run)
