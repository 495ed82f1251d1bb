"""Files written by earlier releases. They are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np

import undercroft

VERSION_1 = Path(__file__).parent / "fixtures/version-1"
EXPECTED = json.loads((VERSION_1 / "expected.json").read_text())


def test_a_version_1_store_opens_whole():
    with undercroft.open_dataset(VERSION_1 / "games.store") as dataset:
        assert dataset.fingerprint == EXPECTED["fingerprint"]
        assert [{name: int(array.sum()) for name, array in game.items()} for game in dataset] == EXPECTED[
            "sums"
        ]
        assert b"Dlvl:" in dataset.final_observation(0)["tty_chars"].tobytes()


def test_a_version_1_run_plays_as_it_did():
    policy, game = (
        undercroft.load_policy(VERSION_1 / "run"),
        undercroft.open_dataset(VERSION_1 / "games.store"),
    )
    _, state = policy.act_batch(game.read(0, 0, 4), policy.initial_state(4))
    np.testing.assert_allclose(state.probabilities[:, :8], EXPECTED["probabilities"], rtol=1e-4)


def test_a_version_1_run_resumes_and_reports(tmp_path):
    run = shutil.copytree(VERSION_1 / "run", tmp_path / "run")
    assert [record["score"] for record in undercroft.read_results(run, "score")] == EXPECTED["scores"]
    settings = json.loads((run / "config.json").read_text())["settings"]
    assert (
        undercroft.train("bc", data=VERSION_1 / "games.store", out=run, **settings).step
        == settings["update_steps"]
    )
