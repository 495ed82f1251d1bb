"""Files written by earlier releases. They are never regenerated."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import undercroft
from undercroft.cli import main
from undercroft.game.registry import load_game
from undercroft.nethack.fields import INVENTORY
from undercroft.nn.encoder import extras_read_by
from undercroft.runs.folder import RunFolder
from undercroft.runs.lineage import deciding_settings, lineage_of
from undercroft.runs.saved import open_saved

VERSION_1 = Path(__file__).parent / "fixtures/version-1"
VERSION_2 = VERSION_1.with_name("version-2")
EXPECTED = json.loads((VERSION_1 / "expected.json").read_text())
MORE = json.loads((VERSION_1 / "more.json").read_text())
ENCODERS = EXPECTED["encoders"] | MORE["encoders"] | json.loads((VERSION_1 / "encoders.json").read_text())


def test_a_version_1_store_opens_whole():
    with undercroft.open_dataset(VERSION_1 / "games.store") as dataset:
        assert dataset.fingerprint == EXPECTED["fingerprint"]
        assert [{name: int(array.sum()) for name, array in game.items()} for game in dataset] == EXPECTED[
            "sums"
        ]
        assert b"Dlvl:" in dataset.final_observation(0)["tty_chars"].tobytes()


def test_a_version_1_tape_opens_whole():
    """The openings of a game recorded live, and of one from a ttyrec whose shopkeeper follows its start time."""
    with undercroft.open_dataset(VERSION_1 / "games.tape") as dataset:
        sums = [{name: int(array.sum()) for name, array in game.items()} for game in dataset]
    assert sums == json.loads((VERSION_1 / "tape.json").read_text())


@pytest.mark.parametrize("name", ["run", "policy.safetensors"])
def test_a_version_1_run_or_exported_policy_plays_as_it_did(name):
    policy = undercroft.load_policy(VERSION_1 / name)
    _, _, state = policy.decide({"sign": np.arange(4)[:, None]}, policy.initial_state(4))
    np.testing.assert_allclose(state.probabilities, EXPECTED["probabilities"], rtol=1e-4)


def test_a_version_1_run_reports_and_resumes(tmp_path):
    run = shutil.copytree(VERSION_1 / "run", tmp_path / "run")
    assert [record["score"] for record in undercroft.read_results(run, "score")] == EXPECTED["scores"]
    shutil.rmtree(run / "checkpoints/000000006")
    undercroft.train(
        "bc",
        data=VERSION_1 / "toy.store",
        out=run,
        **json.loads((run / "config.json").read_text())["settings"],
    )
    torch.testing.assert_close(
        *(undercroft.load_policy(path).network.state_dict() for path in (run, VERSION_1 / "run"))
    )


def test_a_version_1_run_that_plays_restores_its_games_and_ends_as_it_did(tmp_path):
    run = shutil.copytree(VERSION_1 / "online-run", tmp_path / "run")
    settings = json.loads((run / "config.json").read_text())["settings"]
    assert undercroft.train("ppo", game="toy", out=run, **settings).metrics["online/lost_games"] == 0
    ends = (run, VERSION_1 / "online-end.safetensors")
    networks = [undercroft.load_policy(path).network.state_dict() for path in ends]
    torch.testing.assert_close(*networks, atol=1e-4, rtol=1e-3)


def test_a_version_1_run_from_a_built_in_agent_descends_from_the_agent_of_its_time(tmp_path):
    run = shutil.copytree(VERSION_1 / "run", tmp_path / "run")
    origin = {"path": "builtin:monk", "step": 489, "digest": "", "same_play": True, "experiment": "ppo"}
    config = json.loads((run / "config.json").read_text()) | {"init_from": origin}
    (run / "config.json").write_text(json.dumps(config))
    with open_saved(run) as saved:
        lineage = lineage_of(saved)
    assert [stage.updates for stage in lineage.stages[:-1]] == [30_000, 10_000, 489]
    assert lineage.has_seen("mon-hum-neu", 10)


@pytest.mark.parametrize("name", ["rare-run", "own-run"])
def test_a_version_1_run_with_retired_settings_plays_as_it_did_and_resumes(name, tmp_path):
    """One favours rare actions outside Minecraft. The other's own file has settings whose names are now ours."""
    policy = undercroft.load_policy(VERSION_1 / name, trust_code=True)
    state = policy.decide({"sign": np.arange(4)[:, None]}, policy.initial_state(4)).state
    expected = json.loads((VERSION_1 / "later-runs.json").read_text())[name]
    np.testing.assert_allclose(state.probabilities, expected, rtol=1e-4)

    run = shutil.copytree(VERSION_1 / name, tmp_path / name)
    shutil.rmtree(run / "checkpoints/000000004")
    if name == "own-run":
        words = [shutil.copy(run / "code/algorithm.py", tmp_path / "own.py"), "--task-mix", "0.25"]
    else:
        words = ["cql", "--data", VERSION_1 / "toy.store", "--rare-share", "0.9"]
    for _ in ("as version 1", "as it is now saved"):
        assert main(["train", *map(str, words), "--out", str(run)]) == 0
    resumed = undercroft.load_policy(run, trust_code=True)
    torch.testing.assert_close(
        resumed.network.state_dict(), policy.network.state_dict(), atol=1e-4, rtol=1e-3
    )


def test_what_a_version_1_run_held_out_by_position_stays_held_out(tmp_path):
    undercroft.train(
        "bc", data=VERSION_1 / "toy.store", init=VERSION_1 / "rare-run", out=tmp_path, update_steps=1
    )
    was, now = (
        RunFolder(path).read_spec().dataset["held_out"] for path in (VERSION_1 / "rare-run", tmp_path)
    )
    assert (len(was), sorted(was)) == (2, sorted(now))


@pytest.mark.parametrize("name", ["run", "policy.safetensors"])
def test_a_version_2_run_or_exported_policy_plays_as_it_did(name):
    policy = undercroft.load_policy(VERSION_2 / name)
    state = policy.decide({"sign": np.arange(4)[:, None]}, policy.initial_state(4)).state
    np.testing.assert_allclose(
        state.probabilities, json.loads((VERSION_2 / "expected.json").read_text()), rtol=1e-4
    )


def test_a_version_2_run_resumes(tmp_path):
    run = shutil.copytree(VERSION_2 / "run", tmp_path / "run")
    shutil.rmtree(run / "checkpoints/000000006")
    undercroft.train("bc", data=VERSION_1 / "toy.store", out=run)
    torch.testing.assert_close(
        *(undercroft.load_policy(p).network.state_dict() for p in (run, VERSION_2 / "run"))
    )


def test_a_version_1_store_of_video_opens_whole():
    """The same game of the sandbox twice: as pictures, and as H.264."""
    with undercroft.open_dataset(VERSION_1 / "minecraft.store") as dataset:
        for game, sums in zip(dataset, MORE["minecraft_sums"], strict=True):
            assert {name: float(array.sum()) for name, array in game.items()} == pytest.approx(sums, rel=0.02)
        assert np.abs(dataset[0]["pov"].astype(int) - dataset[1]["pov"]).mean() < 5


def encoder_outputs(name, folder):
    """With weights made by a formula, since a real checkpoint is too large to keep here."""
    if name == "logbook":
        undercroft.import_data(
            VERSION_1 / "games.tape", folder / "a.store", observations=INVENTORY, workers=1
        )
        dataset = undercroft.open_dataset(folder / "a.store")
    else:
        of_minecraft = name in ("gist", "glance") or "impala" in name
        dataset = undercroft.open_dataset(VERSION_1 / ("minecraft.store" if of_minecraft else "games.store"))
    game = load_game(dataset.game)
    encoder = game.make_encoder(name, game.Config()).eval()
    for key, tensor in encoder.state_dict().items():
        waves = np.sin(np.arange(tensor.numel()) * 12.9898 + sum(key.encode())).reshape(tensor.shape)
        tensor.copy_(torch.from_numpy(0.1 * waves if tensor.is_floating_point() else 127 * waves + 128))
    frames = dataset.read(0, fields=(*game.observations, *extras_read_by(encoder)))
    if reader := encoder.reader:
        previous = np.append(-1, dataset[0]["actions"][:-1])
        frames = reader.read(frames, previous, np.zeros(1, reader.state_type), np.zeros(len(previous), int))
    with torch.no_grad():
        outputs = encoder(
            {key: torch.from_numpy(array.copy()) for key, array in encoder.prepare(frames).items()}
        )
    shapes = {key: list(tensor.shape) for key, tensor in encoder.state_dict().items()}
    return shapes, outputs.double().square().sum(0)[::16].tolist()


@pytest.mark.parametrize("name", ENCODERS)
def test_a_named_encoder_has_the_weights_and_outputs_that_it_had(name, tmp_path):
    (shapes, outputs), expected = encoder_outputs(name, tmp_path), ENCODERS[name]
    assert shapes == expected[0]
    np.testing.assert_allclose(outputs, expected[1], rtol=1e-3, atol=1e-3)


def test_a_run_from_before_a_setting_existed_counts_as_having_its_default():
    old = RunFolder(VERSION_1 / "run")
    spec = old.read_spec()
    same, other = (
        replace(spec, settings=spec.settings | {"l2": 0.0, "label_smoothing": n}) for n in (0.0, 0.1)
    )
    assert deciding_settings(old, spec) == deciding_settings(old, same) != deciding_settings(old, other)
