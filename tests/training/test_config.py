"""One merge decides a run's settings."""

import json
import re
import shutil

import pytest

import undercroft
from undercroft import UndercroftError
from undercroft.cli import main
from undercroft.runs.folder import RunFolder
from undercroft.training.configure import resolve_config


def settings_of(algorithm, **given):
    return resolve_config(algorithm, None, given).settings


@pytest.mark.parametrize(
    ("algorithm", "base", "change"),
    [
        ("bc", {"data": "builtin"}, {"encoder": "cells"}),
        ("iql", {"data": "builtin", "preset": "large"}, {"encoder": "notebook"}),
        ("bc", {"game": "minecraft"}, {"encoder": "glance"}),
        ("bc", {"game": "minecraft"}, {"buffer_size": 1000}),
        ("iql", {"game": "minecraft"}, {"online_share": 1.0}),
        ("ppo", {}, {"max_minutes": 3.0}),
        ("ppo", {"data": "builtin"}, {"update_steps": 3}),
    ],
    ids=str,
)
def test_one_setting_changes_no_other(algorithm, base, change):
    assert settings_of(algorithm, **base, **change) == settings_of(algorithm, **base) | change


def test_each_layer_replaces_those_before_it(tmp_path):
    (tmp_path / "a.yaml").write_text("preset: small\ngamma: 0.5\nseq-len: 9")
    config = resolve_config("ppo", tmp_path / "a.yaml", {"gamma": "0.25", "init": "builtin:monk"})
    names = ("rnn_dropout", "gae_lambda", "sample_temperature", "death_penalty", "seq_len", "gamma")
    assert [(config.settings[name], config.origins[name]) for name in names] == [
        (0, "init"),
        (0.95, "default"),
        (0.5, "preset"),
        (500, "algorithm"),
        (9, "config file"),
        (0.25, "flag"),
    ]


def test_a_dry_run_prints_what_a_run_saves_and_writes_nothing(
    recall_store, tmp_path, monkeypatch, capsys, cache
):
    monkeypatch.chdir(tmp_path)
    words = ["train", "cql", "--data", str(recall_store), "--update-steps", "1", "--alpha", "1e-2"]
    assert main([*words, "--dry-run", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert main([*words, "--dry-run"]) == 0
    assert re.search(r"^alpha +0\.01 +flag", capsys.readouterr().out, re.M)
    assert main(["train", "bc", "--character", "val-dwa-law", "--dry-run"]) == 0  # it would have downloaded
    assert main(["train", "bc", "--encoder", "cels", "--dry-run"]) == 2
    assert not [*tmp_path.iterdir(), *cache.iterdir()]
    assert main(words) == 0
    assert printed == {"settings": RunFolder(tmp_path / "runs/cql-games-small-seed42").read_spec().settings}


def flags_in_help(capsys, *words):
    with pytest.raises(SystemExit):
        main([*words, "--help"])
    return re.findall(r"^[│| ] (--[\w-]+)", capsys.readouterr().out, re.M)


def test_help_has_the_flags_that_apply_with_the_common_ones_first(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    cloning = flags_in_help(capsys, "train", "bc")
    assert len(cloning) < 60
    assert cloning.index("--data") < cloning.index("--max-minutes") < cloning.index("--device")
    others = {
        ("train", "ppo"): {"--update-epochs", "--env-steps"},
        ("train", "iql", "--online-share", "0.5"): {"--expectile-tau", "--replay-ratio"},
        ("train", "bc", "--game", "minecraft"): {"--rare-share", "--open-clips", "--action-set"},
        ("train", "bc", "--log", "wandb"): {"--project"},
    }
    for words, flags in others.items():
        assert flags <= set(flags_in_help(capsys, *words)) - set(cloning)
    assert "--assist" in {*flags_in_help(capsys, "eval", "--game", "minecraft")} - {
        *flags_in_help(capsys, "eval")
    }


def test_a_run_resumes_with_its_saved_settings_whatever_the_preset_has_become(
    recall_store, tmp_path, monkeypatch
):
    given = {"data": recall_store, "update_steps": 4, "checkpoint_every": 2, "learning_rate": 0.123}
    undercroft.train("bc", out=tmp_path, **given)
    last = tmp_path / "checkpoints/000000004"
    weights = (last / "network.safetensors").read_bytes()
    shutil.rmtree(last)
    monkeypatch.setattr("toy_game.Toy.presets", {"small": {"batch_size": 3}})
    assert main(["train", "bc", "--out", str(tmp_path)]) == 0
    assert (last / "network.safetensors").read_bytes() == weights


def test_a_folder_that_was_not_named_is_not_taken_for_another_commands(recall_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    undercroft.train("bc", data=recall_store, update_steps=1, learning_rate=0.123)
    with pytest.raises(UndercroftError, match=r"it has learning_rate 0\.123"):
        undercroft.train("bc", data=recall_store, update_steps=1)


def test_data_that_has_gone_is_asked_for_and_not_downloaded(recall_store, tmp_path):
    undercroft.train("bc", data=shutil.copy(recall_store, tmp_path), out=tmp_path / "run", update_steps=1)
    (tmp_path / recall_store.name).unlink()
    with pytest.raises(UndercroftError, match="Name it by --data"):
        undercroft.train("bc", out=tmp_path / "run")


def test_a_setting_of_another_game_or_sampler_is_named(recall_store, capfd):
    with pytest.raises(UndercroftError, match="rare_share is a setting of minecraft"):
        undercroft.train("bc", rare_share=0.1, dry_run=True)
    undercroft.train("bc", data=recall_store, buffer_size=10, dry_run=True)
    assert "It is for --sampler replay" in capfd.readouterr().err
