import json
import threading

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import undercroft
from undercroft.runs.folder import RunFolder
from undercroft.training import loggers

SETTINGS = {"update_steps": 20, "log_every": 10, "eval_every": 20, "eval_episodes": 5, "eval_processes": 1}


def logged(path):
    run = RunFolder(path)
    losses = [(r["step"], r["train/loss"]) for r in run.read_metrics() if "train/loss" in r]
    return losses, [game["score"] for game in run.read_evaluations()[0]["episodes"]]


def test_tensorboard_mirrors_the_folder_even_when_turned_on_later(tmp_path, recall_store):
    for log in ((), "tensorboard", "tensorboard"):
        undercroft.train("bc", data=recall_store, out=tmp_path, log=log, **SETTINGS)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    losses, scores = logged(tmp_path)

    def text(tag):
        return json.loads(events.Tensors(f"{tag}/text_summary")[0].tensor_proto.string_val[0])

    assert [(event.step, event.value) for event in events.Scalars("train/loss")] == losses
    assert text("eval/raw_scores") == scores
    assert text("config")["update_steps"] == 20


def wandb_records(path):
    """The records of an offline run, which are framed as in a LevelDB log."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, position, parts = path.read_bytes(), 7, b""
    while position + 7 <= len(data):
        if (left := 32768 - position % 32768) < 7:
            position += left
            continue
        size, kind = int.from_bytes(data[position + 4 : position + 6], "little"), data[position + 6]
        parts += data[position + 7 : position + 7 + size]
        position += 7 + size
        if kind in (1, 4):  # a whole record, or the last part of one
            yield Record.FromString(parts)
            parts = b""


def test_wandb_mirrors_the_folder_beside_the_callers_own_run(tmp_path, recall_store):
    import wandb

    (tmp_path / ".mine").mkdir()
    with wandb.init(dir=tmp_path / ".mine", settings=wandb.Settings(console="off")) as mine:
        settings = SETTINGS | {"group": "trial", "version": 2}
        undercroft.train("bc", data=recall_store, out=tmp_path, log="wandb", **settings)
        assert wandb.run is mine
        wandb.log({"mine": 1})
    (file,) = tmp_path.glob(".mine/wandb/offline-run-*/*.wandb")
    assert b"train/loss" not in file.read_bytes()
    (file,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    records = list(wandb_records(file))

    def items(listed):
        return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in listed}

    run = next(record.run for record in records if record.HasField("run"))
    history = [items(record.history.item) for record in records if record.HasField("history")]
    losses, scores = logged(tmp_path)
    assert (run.run_group, items(run.config.update)["update_steps"]) == ("trial-v2", 20)
    assert [(row["step"], row["train/loss"]) for row in history if "train/loss" in row] == losses
    assert history[-1]["eval/scores"] == scores


def test_a_damaged_wandb_id_begins_a_new_mirror_with_all_the_history(tmp_path, recall_store):
    settings = {"data": recall_store, "out": tmp_path, "update_steps": 2}
    undercroft.train("bc", **settings)
    (tmp_path / "wandb").mkdir()
    (tmp_path / "wandb/run-id").write_text("")
    for _ in range(2):
        undercroft.train("bc", log="wandb", **settings)
    files = list(tmp_path.glob("wandb/offline-run-*/*.wandb"))
    assert {file.name for file in files} == {f"run-{(tmp_path / 'wandb/run-id').read_text()}.wandb"}
    assert sum(record.HasField("history") for file in files for record in wandb_records(file)) == 1


def test_wandbs_login_has_a_timeout_that_disables_nothing_else(tmp_path, recall_store, monkeypatch, capfd):
    import wandb
    from wandb.sdk import wandb_init, wandb_login
    from wandb.sdk.lib import wbauth

    waits = []

    def unanswered_prompt(*, input_timeout, **arguments):
        waits.append(input_timeout)
        raise TimeoutError

    # An offline run skips W&B's login, so here it is put back, with a prompt that times out at once.
    monkeypatch.setattr(wandb_init._WandbInit, "maybe_login", lambda *arguments: wandb_login._login())
    monkeypatch.setattr(wbauth, "authenticate_session", unanswered_prompt)
    assert undercroft.train("bc", data=recall_store, out=tmp_path, log="wandb", update_steps=2).step == 2
    shared = wandb.setup().settings
    assert (waits, shared.mode, shared.login_timeout, wandb.run) == ([30], "offline", None, None)
    assert "Run: wandb login" in capfd.readouterr().err
    assert not (tmp_path / "wandb/run-id").exists()


def test_a_logger_that_fails_does_not_stop_training(tmp_path, recall_store, capfd):
    (tmp_path / ".undercroft-lock").touch()
    (tmp_path / "tensorboard").write_text("a file where its folder should be")
    assert (
        undercroft.train("bc", data=recall_store, out=tmp_path, log="tensorboard", update_steps=5).step == 5
    )
    assert "Logging to tensorboard has stopped" in capfd.readouterr().err


def test_a_logger_that_hangs_does_not_stop_training(tmp_path, recall_store, monkeypatch, capfd):
    monkeypatch.setitem(loggers.KINDS, "wandb", lambda run: threading.Event().wait())
    monkeypatch.setattr(loggers, "_CLOSING_SECONDS", 0.1)
    assert undercroft.train("bc", data=recall_store, out=tmp_path, log="wandb", update_steps=5).step == 5
    assert "Gave up waiting for wandb" in capfd.readouterr().err


def test_a_missing_client_is_named_with_its_install_command(tmp_path, recall_store, monkeypatch):
    monkeypatch.setattr(loggers, "find_spec", lambda name: None)
    with pytest.raises(undercroft.UndercroftError, match=r"install 'undercroft-rl\[wandb\]'"):
        undercroft.train("bc", data=recall_store, out=tmp_path, log="wandb")
