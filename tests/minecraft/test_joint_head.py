import shutil

import numpy as np
import pytest
import torch
from minerl_files import make_trajectory

import undercroft
from undercroft import UndercroftError
from undercroft.game import Training
from undercroft.game.parts import with_actions
from undercroft.game.registry import load_game
from undercroft.minecraft import joint_actions
from undercroft.minecraft.actions import choose
from undercroft.minecraft.config import MinecraftConfig
from undercroft.minecraft.joint_actions import JOINT_HEAD, PACES
from undercroft.minecraft.rules import BUTTONS, ITEMS
from undercroft.play.players import Controls
from undercroft.runs.saved import saved_spec

NAMES = JOINT_HEAD.options
TINY = {"batch_size": 8, "update_steps": 2}


def labels(pace, buttons=(), camera=((0, 0),), rewards=None, **commands):
    ticks = len(camera)
    game = {
        "buttons": np.array([[name in buttons for name in BUTTONS]] * ticks, np.uint8),
        "camera": np.array(camera, np.float32),
        "rewards": np.array(rewards or [0] * ticks),
        "actions": np.array([choose(**commands)] * ticks),
    }
    return [NAMES[number] for number in joint_actions.from_recording(game, PACES[pace])]


def test_there_are_130_actions_and_each_reads_back_as_itself():
    assert (len(set(NAMES)), NAMES[0], len(JOINT_HEAD.once)) == (130, "none", 18)
    for number, name in enumerate(NAMES):
        sent = joint_actions.to_minerl(number, PACES["joint"], np.random.default_rng(0))
        commands = {head: item for head, item in sent.items() if isinstance(item, str)}
        assert labels("joint", [b for b in BUTTONS if sent[b]], [sent["camera"]], **commands) == [name]


@pytest.mark.parametrize(
    ("buttons", "camera", "commands", "name"),
    [
        ("forward back left right", (0, 0), {}, "forward+left"),
        ("attack jump sneak sprint", (0, 0), {}, "attack"),
        ("forward sprint left", (0, 0), {}, "forward+left+sprint"),
        ("forward sprint left attack", (3, 9), {}, "attack+forward+turn_down"),
        ("back", (0.5, -2), {}, "back+turn_left"),
        ("attack", (3, 0), {"place": "torch", "craft": "stick"}, "craft=stick"),
        ("attack", (0, 0), {"nearbyCraft": "iron_axe"}, "attack"),
    ],
)
def test_what_a_player_did_is_simplified(buttons, camera, commands, name):
    assert labels("joint", buttons.split(), [camera], **commands) == [name]


def test_their_turns_are_summed_over_three_ticks_but_not_past_a_reward():
    slow = [(0, 4)] * 5
    assert labels("amiranashvili", camera=slow) == ["turn_right"] * 3 + ["none"] * 2
    assert labels("amiranashvili", camera=slow, rewards=[0, 0, 1, 0, 0])[:3] == [
        "turn_right",
        "none",
        "turn_right",
    ]


def test_their_agent_always_jumps_but_at_work():
    def sent(name):
        return joint_actions.to_minerl(NAMES.index(name), PACES["amiranashvili"], np.random.default_rng(0))

    assert [sent(name)["jump"] for name in ("none", "equip=air", "attack", "place=torch")] == [1, 1, 0, 0]
    assert 0 < np.abs(sent("turn_up")["camera"] - (-22.5, 0)).max() < 2


def test_a_mirror_swaps_left_and_right_and_a_command_is_not_repeated():
    game = with_actions(load_game("minecraft"), "joint")
    actions = np.array([[NAMES.index("forward+left+turn_right"), NAMES.index("craft=stick"), -1]])
    batch = {"pov": np.zeros((1, 3, 64, 64, 3), np.uint8), "actions": actions}
    flipped = Training.of(game).augment(
        batch, np.ones((1, 3), int), np.random.default_rng(0), MinecraftConfig()
    )["actions"]
    assert flipped.tolist() == [[NAMES.index("forward+right+turn_left"), actions[0, 1], -1]]
    assert Controls(game).held(actions[0, :2]).tolist() == [actions[0, 0], 0]


@pytest.fixture(scope="module")
def minerl_store(tmp_path_factory):
    """A won game of each task, and one that was not won."""
    root = tmp_path_factory.mktemp("minerl")

    def rewards(**paid):
        return np.array([paid.get(f"at_{tick}", 0) for tick in range(20)], np.float32)

    make_trajectory(root / "in", "v3_a-1_0-9", reward=rewards(at_4=1, at_6=2, at_10=256, at_19=1024))
    make_trajectory(root / "in", "v3_b-1_0-9", reward=rewards(at_4=1, at_10=256))
    make_trajectory(root / "in", "v3_c-1_0-9", "MineRLTreechop-v0", reward=rewards(at_15=64))
    undercroft.import_data(root / "in", root / "a.store", workers=1)
    return root / "a.store"


def test_their_choice_of_games_and_steps_with_treechop_mixed_in(minerl_store):
    config = MinecraftConfig(only_won=True, max_reward=256, treechop_inventory=True)
    with undercroft.open_dataset(minerl_store) as dataset:
        learned = with_actions(load_game("minecraft"), "amiranashvili").as_learned(dataset, config)
    won, lost, treechop = learned["actions"].reshape(3, 20) >= 0
    assert (won.nonzero()[0].tolist(), lost.any()) == (list(range(1, 11)), False)
    assert treechop.nonzero()[0].tolist() == list(range(1, 16))
    assert set(learned["inventory"][40:, ITEMS.index("log")]) == {0, 3}
    assert not learned["inventory"][:2].any()


def test_their_preset_trains_and_its_games_replay_from_their_tape(minerl_store, tmp_path):
    run = undercroft.train("bc", data=minerl_store, preset="amiranashvili", out=tmp_path / "run", **TINY).run
    played = undercroft.evaluate(run, episodes=1, max_steps=3, workers=1, out=tmp_path / "played.store")
    undercroft.import_data(run / played.tape, tmp_path / "replayed.store", workers=1)
    with (
        undercroft.open_dataset(tmp_path / "played.store") as first,
        undercroft.open_dataset(tmp_path / "replayed.store") as second,
    ):
        assert first[0]["actions"].shape == (3, 10)
        assert np.abs(first[0]["camera"]).max() > 20
        for name in first.fields:
            np.testing.assert_array_equal(first[0][name], second[0][name])
    with pytest.raises(UndercroftError, match="Leave out --assist"):
        undercroft.evaluate(run, assist=True)


def test_their_turns_are_too_large_for_the_demonstrator(sandbox_store, tmp_path):
    with pytest.raises(UndercroftError, match=r"turns too slowly.*--action-set joint"):
        undercroft.train("bc", data=sandbox_store, preset="amiranashvili", out=tmp_path, **TINY)


@pytest.mark.parametrize("algorithm", ["cql", "iql", "awac", "rem"])
def test_the_value_learners_take_the_joint_head_by_themselves(sandbox_store, tmp_path, algorithm):
    result = undercroft.train(algorithm, data=sandbox_store, out=tmp_path, holdout=0.99, **TINY)
    assert saved_spec(tmp_path).settings["action_set"] == "joint"
    assert np.isfinite([result.metrics["train/td_error"], result.metrics["held_out/td_error"]]).all()
    observation = undercroft.open_dataset(sandbox_store).read(0, 0, 1)
    policy = undercroft.load_policy(tmp_path)
    assert policy.logits(observation, policy.initial_state())[0].shape == (1, 130)


def test_a_run_with_smote_resumes_exactly(sandbox_store, tmp_path):
    settings = {"data": sandbox_store, "sampler": "clips", "batch_size": 32, "schedule": "constant"}
    settings |= {"rare_share": 0.2, "smote": 1.0, "update_steps": 4, "checkpoint_every": 2}
    runs = [undercroft.train("bc", out=tmp_path / "whole", **settings).run]
    shutil.copytree(runs[0], tmp_path / "resumed", ignore=shutil.ignore_patterns("000000004"))
    runs.append(undercroft.train("bc", out=tmp_path / "resumed", **settings).run)
    runs.append(undercroft.train("bc", out=tmp_path / "plain", **settings | {"smote": 0}).run)
    whole, resumed, plain = (undercroft.load_policy(run).network.heads["policy"].weight for run in runs)
    assert torch.equal(whole, resumed)
    assert not torch.equal(whole, plain)
