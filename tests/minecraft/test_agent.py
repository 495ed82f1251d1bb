import json
import math
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import undercroft
from undercroft import UndercroftError
from undercroft.cli import main
from undercroft.game.base import action_names
from undercroft.game.registry import load_game
from undercroft.minecraft.actions import choose, feasible, to_minerl
from undercroft.minecraft.config import MinecraftConfig
from undercroft.minecraft.encoders import direct_features
from undercroft.runs.agent import build_agent
from undercroft.runs.folder import RunFolder
from undercroft.training.data import TrainingData
from undercroft.training.learner import Learner
from undercroft.training.process_group import ProcessGroup
from undercroft.training.sources import make_source

GAME = load_game("minecraft")
PLAIN = MinecraftConfig(noise=False, contrast=False, brightness=False, flip=False)


@pytest.fixture(scope="module")
def paper_run(tmp_path_factory, sandbox_store):
    settings = {"update_steps": 4, "checkpoint_every": 2, "batch_size": 4, "buffer_size": 6, "log_every": 1}
    return undercroft.train(
        "bc", data=sandbox_store, preset="paper", out=tmp_path_factory.mktemp("run"), **settings
    ).run


def test_the_paper_network_has_the_published_size_and_start(paper_run):
    network = build_agent(RunFolder(paper_run).read_spec()).network
    network.encoder.initialize()
    network.encoder.initialize_heads(network.heads, network.action_sizes)
    assert network.action_sizes == (2, 3, 3, 5, 8, 2, 2, 8, 3, 7)
    assert sum(parameter.numel() for parameter in network.parameters()) == 627_535
    weights = network.state_dict()
    assert not any(tensor.any() for name, tensor in weights.items() if "bias" in name or "second" in name)
    assert weights["encoder.stages.1.2.first.weight"].var() == pytest.approx(6**-0.5 / 288, rel=0.05)
    assert weights["heads.policy.weight"][:2].abs().max() == pytest.approx((6 / 430) ** 0.5, rel=0.01)


def test_the_logged_loss_has_l2_on_all_weights_but_the_first_dense_layers(paper_run, sandbox_store):
    spec, losses = RunFolder(paper_run).read_spec(), []
    for l2 in (0, 1e-2):
        torch.manual_seed(0)
        agent = build_agent(replace(spec, settings=spec.settings | {"l2": l2}))
        weights = [
            w for name, w in agent.network.state_dict().items() if "weight" in name and "picture" not in name
        ]
        squares = sum(weight.square().sum().item() for weight in weights)
        sample = next(
            make_source(TrainingData(agent, undercroft.open_dataset(sandbox_store)), 0, measuring=True)
        )
        losses.append(Learner(agent, ProcessGroup(torch.device("cpu"))).update(sample, 1e-4)["loss"].item())
    assert losses[1] - losses[0] == pytest.approx(1e-2 * squares, rel=1e-4)


def test_resuming_rebuilds_the_buffer_and_the_augmentation(paper_run, sandbox_store, tmp_path):
    run = shutil.copytree(paper_run, tmp_path / "run")
    shutil.rmtree(run / "checkpoints/000000004")
    undercroft.train("bc", data=sandbox_store, out=run, preset="paper", **RunFolder(run).read_spec().settings)
    resumed, straight = (undercroft.load_policy(path).network.state_dict() for path in (run, paper_run))
    torch.testing.assert_close(resumed, straight, rtol=0, atol=0)


def test_the_direct_features():
    inventory = np.array([[0, 3, *[0] * 15, 40]])
    features = direct_features(inventory, np.array([[5, 10, 40]]))[0]
    assert (features.shape, features[0]) == ((172,), 0.25)
    assert np.flatnonzero(features[1:]).tolist() == [5, 9, 18 + 3, *range(27, 162, 9), 162 + 8]


def test_an_action_reaches_minerl_by_names_and_degrees():
    sent = to_minerl(choose(yaw="left", pitch="down", forward="yes", place="torch"))
    assert sent.pop("camera").tolist() == [2, -2]
    assert {key: value for key, value in sent.items() if value not in (0, "none")} == {
        "forward": 1,
        "place": "torch",
    }


def test_an_action_is_feasible_when_its_materials_are_there():
    inventory = np.zeros((2, 18), int)
    inventory[:, [10, 11, 17]] = [(3, 2, 1), (1, 2, 1)]  # planks, stick, wooden_pickaxe
    found = [
        [action_names(GAME)[n] for n in np.flatnonzero(row)]
        for row in feasible(inventory, np.array([[3], [0]]))
    ]
    assert found == [["craft=stick", "nearbyCraft=wooden_pickaxe"], ["equip=wooden_pickaxe"]]


def test_no_ops_are_dropped_and_common_actions_undersampled():
    actions = np.array([choose(), choose(attack="yes"), choose(craft="stick")])
    assert GAME.step_chances(actions, MinecraftConfig(undersample=0.75)).tolist() == [0, 0.25, 1]
    assert GAME.step_chances(actions, MinecraftConfig(drop_no_ops=False)).tolist() == [1, 1, 1]


@pytest.mark.parametrize(("strength", "noise", "spread"), [("weak", 0.005, 0.02), ("strong", 0.02, 0.1)])
def test_each_augmentation_has_its_strength(strength, noise, spread):
    batch = {"pov": np.full((300, 1, 4, 4, 3), 128, np.uint8), "actions": np.zeros((300, 1, 10), np.int8)}

    def change(**switch):
        config = replace(PLAIN, augmentation=strength if switch else "weak", **switch)
        return GAME.augment(batch, np.zeros((300, 1), int), np.random.default_rng(0), config)["pov"] - 128.0

    assert not change().any()
    assert change(noise=True).std() / 255 == pytest.approx(noise, rel=0.03)
    contrast, brightness = change(contrast=True) / 128, change(brightness=True) / 255
    assert (np.ptp(contrast, axis=(2, 3, 4)).max(), np.ptp(brightness, axis=(2, 3)).max()) == (0, 0)
    assert np.ptp(brightness, axis=4).min() > 0
    assert [abs(contrast).max(), abs(brightness).max()] == pytest.approx([spread] * 2, rel=0.03)


def test_a_flip_swaps_the_turn_and_nothing_else():
    actions = np.array([[choose(yaw=yaw, pitch="up")] for yaw in ("left", "right", "still", "left")], np.int8)
    batch = {
        "pov": np.random.default_rng(0).integers(256, size=(4, 1, 4, 4, 3), dtype=np.uint8),
        "actions": actions,
    }
    flipped = GAME.augment(batch, np.array([[1], [3], [5], [2]]), None, replace(PLAIN, flip=True))
    assert flipped["actions"][:, 0, 1:3].tolist() == [[2, 1], [1, 1], [0, 1], [1, 1]]
    np.testing.assert_array_equal(flipped["pov"], [*batch["pov"][:3, :, :, ::-1], batch["pov"][3]])


def test_play_samples_each_head_repeats_for_four_ticks_and_masks(paper_run, sandbox_store):
    policy, state, played = undercroft.load_policy(paper_run, seed=0), None, []
    observation = {name: array[0] for name, array in undercroft.open_dataset(sandbox_store)[0].items()}
    for _ in range(4 * 80):
        action, state = policy.act(observation, state)
        played.append(action)
    ticks = np.array(played).reshape(80, 4, 10)
    held, commands = [0, 1, 2, 5, 6], [3, 4, 7, 8, 9]
    assert (ticks[:, 1:, held] == ticks[:, :1, held]).all()
    assert not ticks[:, 1:, commands].any()
    assert (set(ticks[:, 0, 4]), set(ticks[:, 0, 7])) == ({0, 2, 3, 4, 5, 6, 7}, {0, 2, 4, 6, 7})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sampler": "uniform"}, "--data-mode memmap"),
        ({"core": "lstm"}, "sampler sequential"),
        ({"sampler": "replay", "buffer_size": 5}, "cannot fill a batch"),
        ({"undersample": 2}, "at most 1"),
    ],
)
def test_settings_that_cannot_work_are_refused(sandbox_store, tmp_path, settings, message):
    with pytest.raises(UndercroftError, match=message):
        undercroft.train("bc", data=sandbox_store, out=tmp_path / "run", **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"sampler": "uniform", "data_mode": "memmap", "class_weighting": 0.5},
        {"sampler": "sequential", "core": "lstm", "rnn_hidden_dim": 8, "seq_len": 3, "use_prev_action": True},
    ],
)
def test_the_other_samplers_train(sandbox_store, tmp_path, settings):
    result = undercroft.train(
        "bc", data=sandbox_store, out=tmp_path, update_steps=2, batch_size=4, **settings
    )
    assert 0 < result.metrics["train/loss"] < math.inf


def test_evaluation_report_and_replay(paper_run, sandbox_store, tmp_path, capsys):
    run = shutil.copytree(paper_run, tmp_path / "run")
    games = ["--episodes", "2", "--max-steps", "12", "--workers", "1", "--json"]
    assert main(["eval", str(run), "--assist", *games]) == 0
    evaluation = json.loads(capsys.readouterr().out)
    assert evaluation["protocol"]["assist"] == "on"
    assert "sandbox" in evaluation["protocol"]["environment"]
    # So short a game reaches nothing, so its record is given something to report.
    path = next(run.glob("evaluations/*.json"))
    evaluation["episodes"][0] |= {"milestones": ["log"], "rare_actions": {"craft=planks": [1, *[0] * 18, 3]}}
    path.write_text(json.dumps(evaluation))
    path.with_name("eval-earlier.json").write_text(json.dumps(evaluation | {"step": 2, "weights": None}))
    report = undercroft.make_report([run, sandbox_store], tmp_path / "report")
    assert "not Minecraft" in report["notes"][0]
    assert [report["milestones"][name]["log"] for name in ("bc", "teacher")] == [0.5, 1]
    attacks = np.concatenate([game["actions"][:, 0] for game in undercroft.open_dataset(sandbox_store)])
    assert report["action_shares"]["data"]["attack=yes"] == pytest.approx(attacks.mean())
    assert (tmp_path / "report/tables/rare_actions.csv").read_text().split()[
        1
    ] == "craft=planks,bc,4,0.25,0.75,1.0"
    assert [(t["update"], t["earlier_update"], t["p_value"]) for t in report["checkpoint_t_tests"]] == [
        (4, 2, 1)
    ]
    for source, film in ((run, tmp_path / "agent.gif"), (sandbox_store, tmp_path / "stored.gif")):
        assert undercroft.watch(source, film, frames=5) == Image.open(film).n_frames == 5


def test_probabilities_are_kept_only_for_feasible_decisions(paper_run, sandbox_store):
    from undercroft.play.players import NetworkPlayer

    players = NetworkPlayer.load(GAME, run=paper_run)
    observation = {name: array[0].copy() for name, array in undercroft.open_dataset(sandbox_store)[0].items()}
    players.begin(3, np.random.default_rng(0), None)
    for tick in range(12):
        observation["inventory"][9] = tick >= 4  # a log
        decision = players.step({3: SimpleNamespace(observation=observation, info={"score": 0})})
    given = decision.probabilities[0][action_names(GAME).index("craft=planks")]
    tally = players.end(3)["rare_actions"]
    assert (list(tally), tally["craft=planks"][int(given * 20)]) == (["craft=planks", "nearbySmelt=coal"], 2)


def test_options_of_play_are_checked(paper_run):
    for policy, options, message in (
        (paper_run, {"character": "ObtainDiamond"}, "add --env minerl"),
        (paper_run, {"env": "minerl"}, "--minerl-python"),
        (paper_run, {"asist": True}, "Did you mean 'assist'"),
        ("random", {"assist": True}, "an option of minecraft"),
    ):
        with pytest.raises(UndercroftError, match=message):
            undercroft.evaluate(policy, **options)
