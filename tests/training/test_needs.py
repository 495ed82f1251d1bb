"""What a researcher's own file can ask for."""

import pytest
import torch

import undercroft
from undercroft import UndercroftError
from undercroft.cli import main
from undercroft.runs.folder import RunFolder

ASKING = """
from dataclasses import dataclass
import numpy as np, torch
from undercroft.algorithms import *

class Asking(Algorithm):
    needs = Needs({needs})

    def heads(self, width):
        return {{"policy": torch.nn.Linear(width, self.num_actions)}}

    def loss(self, batch):
        loss = -pick(batch.outputs["policy"].log_softmax(-1), batch.actions)
        return {{"loss": loss, **{{name: value.float() for name, value in dict({logged}).items()}}}}

    def play(self, outputs):
        return outputs["policy"]
"""


def asking(folder, needs, logged=""):
    (folder / "asking.py").write_text(ASKING.format(needs=needs, logged=logged))
    return folder / "asking.py"


@pytest.fixture(scope="module")
def random_recall(tmp_path_factory):
    path = tmp_path_factory.mktemp("random") / "games.store"
    undercroft.record("random", path, game="toy", episodes=40, workers=1)
    return path


SINGLE_STEPS = {"core": "none", "seq_len": 1, "use_prev_action": False, "data_mode": "in_memory"}


@pytest.mark.parametrize(
    "settings", [{"jump_chance": 0.5}, *(SINGLE_STEPS | {"sampler": s} for s in ("uniform", "replay"))]
)
def test_fields_and_metadata_are_those_of_each_step(settings, random_recall, tmp_path):
    needs = """fields=["sign", "returns_to_go", "steps_taken", "steps_to_go"], metadata=["score"],
        derived={"cue": lambda game, metadata: np.full(4, game["sign"][0, 0]),
            "answer": lambda g, m: g["actions"][[3] * 4]}"""
    logged = """
        paid=batch.fields["returns_to_go"] == batch.metadata["score"],
        won=batch.metadata["score"] == (batch.fields["cue"] == batch.fields["answer"]),
        asked=(batch.fields["sign"][..., 0] == 3) == (batch.fields["steps_to_go"] == 0),
        whole=batch.fields["steps_taken"] + batch.fields["steps_to_go"] == 3,
        score=batch.metadata["score"]"""
    file = asking(tmp_path, needs, logged)
    metrics = undercroft.train(
        file, data=random_recall, out=tmp_path / "run", update_steps=5, **settings
    ).metrics
    assert [metrics[f"train/{name}"] for name in ("paid", "won", "asked", "whole")] == pytest.approx([1] * 4)
    assert 0.2 < metrics["train/score"] < 0.8


def test_the_next_step_and_a_frozen_start_come_without_td(recall_store, tmp_path):
    logged = """
        shifted=(batch.next_outputs["policy"] == batch.outputs["policy"].roll(-1, 1)).all(-1) | (torch.arange(6) == 5),
        moved=(batch.starting_outputs["policy"] - batch.outputs["policy"]).abs().sum(-1),
        start=batch.starting_outputs["policy"].abs().sum(-1)"""
    file = asking(tmp_path, "next_step=True, starting_network=True", logged)
    settings = {"data": recall_store, "update_steps": 6, "log_every": 1, "checkpoint_every": 3}
    whole = RunFolder(undercroft.train(file, out=tmp_path / "run", **settings).run)
    before = whole.read_metrics()
    assert [record["train/shifted"] for record in before] == pytest.approx([1] * 6)
    assert before[0]["train/moved"] < 1e-6 < 1e-3 < before[-1]["train/moved"]
    (whole.checkpoints / "000000006").rename(tmp_path / "last")
    undercroft.train(file, out=whole.path, **settings)
    assert [r["train/start"] for r in whole.read_metrics()] == [r["train/start"] for r in before]


@pytest.mark.parametrize(
    ("needs", "message"),
    [
        ('fields=["return_to_go"]', "Did you mean 'returns_to_go'"),
        ('fields="sign"', "a list of names"),
        ('metadata=["scor"]', "Did you mean 'score'"),
        ('metadata=["task"]', "task is not a number"),
        ('derived={"one": lambda game, metadata: np.ones(1)}', r"one is float64 \[1\] for a game of 4 steps"),
    ],
)
def test_what_cannot_be_had_is_refused_before_a_run_is_made(needs, message, recall_store, tmp_path):
    with pytest.raises(UndercroftError, match=message):
        undercroft.train(asking(tmp_path, needs), data=recall_store, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


INVENTORY = """
from dataclasses import dataclass
import torch
from undercroft.nethack import Logbook

@dataclass(frozen=True)
class Settings:
    classes: int = 19

class WithInventory(Logbook):
    Config = Settings
    extra_inputs = ("inv_oclasses",)

    def __init__(self, config, game_config):
        super().__init__(game_config.encoder_dim, 0.1, True, False)
        self.carried = torch.nn.EmbeddingBag(config.classes, self.width + 121)

    def forward(self, features):
        return super().forward(features) + self.carried(features["inv_oclasses"].long())
"""


def test_an_encoder_can_have_settings_and_read_the_inventory(nethack_store, tmp_path):
    (tmp_path / "inventory.py").write_text(INVENTORY)
    words = ["train", "bc", "--encoder", str(tmp_path / "inventory.py"), "--out", str(tmp_path / "run")]
    words += "--classes 25 --encoder-dim 32 --update-steps 2 --batch-size 4 --eval-every 0 --data".split()  # noqa: SIM905
    assert main([*words, str(nethack_store)]) == 2
    undercroft.subset_store("builtin", tmp_path / "short.tape", where="steps<600", character="mon-hum-neu")
    assert main([*words, str(tmp_path / "short.tape")]) == 0
    assert (
        undercroft.load_policy(tmp_path / "run", trust_code=True).network.encoder.carried.num_embeddings == 25
    )
    played = undercroft.evaluate(tmp_path / "run", trust_code=True, episodes=1, max_steps=5)
    assert (played.protocol["observations"], played.episodes[0]["steps"]) == ("inv_oclasses", 5)


def test_the_best_checkpoint_outlives_pruning(random_recall, tmp_path):
    settings = {"update_steps": 60, "checkpoint_every": 5, "keep_checkpoints": 1, "holdout": 0.5}
    run = RunFolder(undercroft.train("bc", data=random_recall, out=tmp_path, **settings).run)
    losses = {r["step"]: r["held_out/loss"] for r in run.read_metrics() if "held_out/loss" in r}
    best = min(losses, key=losses.get)
    assert sorted(int(path.name) for path in run.checkpoints.glob("0*")) == [
        best,
        60,
    ]  # random play is overfitted
    assert undercroft.load_policy(tmp_path, checkpoint="best").step == best


def test_with_nothing_held_out_there_is_no_best(recall_run):
    with pytest.raises(UndercroftError, match="no held-out loss"):
        undercroft.evaluate(recall_run, checkpoint="best")


def test_init_gives_the_shape_and_the_weights_across_algorithms(recall_store, tmp_path):
    undercroft.train(
        "bc", data=recall_store, out=tmp_path / "bc", core="lru", rnn_hidden_dim=12, update_steps=2
    )
    undercroft.export_policy(tmp_path / "bc", tmp_path / "bc.safetensors")
    words = [
        "train",
        "iql",
        "--data",
        str(recall_store),
        "--out",
        str(tmp_path / "iql"),
        "--update-steps",
        "1",
    ]
    words += ["--learning-rate", "1e-30", "--init", str(tmp_path / "bc.safetensors")]
    assert main(words) == 0
    cloned, started = (undercroft.load_policy(tmp_path / name).network.state_dict() for name in ("bc", "iql"))
    torch.testing.assert_close({name: started[name] for name in cloned}, cloned)
    (tmp_path / "bc.safetensors").unlink()
    assert main(words) == 0  # a run that has begun no longer needs it
