"""Favouring rare actions, in a toy game whose shares of the actions are known."""

import numpy as np
import pytest
import torch

import undercroft
from undercroft import UndercroftError
from undercroft.data.writer import EpisodeEncoder, store_writer
from undercroft.game.registry import load_game
from undercroft.minecraft.rare_actions import (
    follows_change,
    prior_shift,
    rare_classes,
    repeat_factors,
    smote,
    step_boosts,
    with_noise,
)
from undercroft.runs.agent import build_agent
from undercroft.runs.folder import RunFolder
from undercroft.training.configure import resolve_config
from undercroft.training.data import TrainingData
from undercroft.training.learner import Learner
from undercroft.training.process_group import ProcessGroup
from undercroft.training.sources import make_source

STEPS = {"core": "none", "seq_len": 1, "use_prev_action": False, "batch_size": 256, "update_steps": 120}
RARE = {"rare_share": 0.5, "rare_power": 1.0, "lead_up": 0}


def write_game(path, signs, actions):
    fields = load_game("toy").fields
    with store_writer(path, load_game("toy-rare"), fields) as writer:
        encoder = EpisodeEncoder(fields, path.parent)
        steps = np.arange(2000)
        arrays = {"sign": signs[:, None].astype(np.uint8), "actions": actions.astype(np.int16)}
        encoder.extend(arrays | {"rewards": np.zeros(2000, np.float32), "dones": steps == 1999})
        writer.add(encoder.finish({"task": "recall"}, end="finished", terminal=True))
    return path


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Action 1 is taken at a tenth of the steps, whatever is shown."""
    return write_game(tmp_path_factory.mktemp("rare") / "a.store", np.zeros(2000), np.arange(2000) % 10 == 9)


def chance_of_one(policy, **settings):
    _, state = undercroft.load_policy(policy, **settings).act({"sign": np.zeros(1, np.uint8)})
    return state.probabilities[0, 1]


def test_a_rare_step_counts_more_and_its_lead_up_shares_as_much_again():
    factors = repeat_factors(np.array([0.99, 0.01, 0, 0.96, 0.04]), rare_share=0.25, power=0.5)
    np.testing.assert_allclose(factors, [1, 5, 1, 1, 2.5])
    actions = np.array([[0, 0], [0, 0], [0, 0], [1, 1], [-1, -1], [0, 1]])
    np.testing.assert_allclose(step_boosts(actions, (3, 2), factors, 0), [1, 1, 1, 5, 1, 2.5])
    np.testing.assert_allclose(step_boosts(actions, (3, 2), factors, 2), [1, 3, 3, 5.75, 1.75, 2.5])


def test_a_change_in_any_head_marks_as_many_steps_as_an_action_lasts():
    actions = np.array([[1, 0], [1, 0], [1, 2], [1, 2], [1, 2], [0, 2]])
    assert follows_change(actions, 1).tolist() == [0, 0, 1, 0, 0, 1]
    assert follows_change(actions, 2).tolist() == [0, 0, 1, 1, 0, 1]


def test_changes_count_more_and_random_moves_are_mixed_in_at_play(store, tmp_path):
    """Of ten steps, the one with action 1 and the next are changes."""
    settings = STEPS | RARE | {"rare_share": 0.01, "change_weight": 6, "random_moves": 0.5}
    run = undercroft.train("bc", data=store, out=tmp_path, sampler="clips", **settings).run
    assert chance_of_one(run, prior_correction=0, random_moves=0) == pytest.approx(6 / 20, abs=0.03)
    options = load_game("toy").action_sizes[0]
    assert chance_of_one(run) == pytest.approx(0.5 * chance_of_one(run, random_moves=0) + 0.5 / options)


def test_noise_spares_heads_without_moves_and_options_that_are_ruled_out():
    logits = torch.tensor([[0.9, 0.1, 0.2, 0.8, 0, 0.3, 0.7]]).log()
    moves = torch.tensor([1, 1, 1, 0, 1, 0, 0]).bool()
    mixed = with_noise(logits, (2, 3, 2), moves, 0.5).exp()
    torch.testing.assert_close(mixed, torch.tensor([[0.7, 0.3, 0.6, 0.4, 0, 0.3, 0.7]]))


def test_the_shift_is_the_log_of_the_change_in_each_share():
    actions, chances, boosts = (
        np.array([0, 0, 0, 1, -1]),
        np.array([1, 1, 0, 1, 1]),
        np.array([1, 1, 9, 4, 9]),
    )
    shift = prior_shift([actions], [3], [chances], [boosts])
    np.testing.assert_allclose(np.exp(shift), [(2 / 6) / (2 / 3), (4 / 6) / (1 / 3), 1], rtol=1e-6)


@pytest.mark.parametrize("sampler", ["clips", "uniform", "replay", "sequential"])
def test_every_sampler_changes_the_prior_and_play_restores_it(store, tmp_path, sampler):
    settings = STEPS | RARE | {"sampler": sampler, "data_mode": "in_memory", "start": "random"}
    run = undercroft.train("bc", data=store, out=tmp_path, **settings).run
    assert chance_of_one(run, prior_correction=0) == pytest.approx(0.5 / 1.4, abs=0.03)
    assert chance_of_one(run) == pytest.approx(0.1, abs=0.015)


def test_the_correction_goes_with_the_weights_and_is_in_the_protocol(store, tmp_path):
    run = undercroft.train("bc", data=store, out=tmp_path / "a", **STEPS | RARE | {"update_steps": 20}).run
    undercroft.export_policy(run, tmp_path / "a.safetensors")
    still = {"update_steps": 1, "learning_rate": 1e-9, "seq_len": 1}
    plain = undercroft.train("cql", data=store, init=run, out=tmp_path / "b", **still).run
    rare = undercroft.train("bc", data=store, init=run, out=tmp_path / "c", **still | RARE).run
    for policy in (tmp_path / "a.safetensors", plain, rare):
        assert chance_of_one(policy) == pytest.approx(chance_of_one(run), rel=1e-4)
    played = undercroft.evaluate(run, episodes=1, workers=1, greedy=True, prior_correction=0.5)
    assert played.protocol["prior_correction"] == 0.5


STILL = {"update_steps": 1, "learning_rate": 1e-30}


@pytest.fixture(scope="module")
def sources(store, tmp_path_factory):
    folder, short = tmp_path_factory.mktemp("sources"), STEPS | {"update_steps": 10}
    kinds = {"plain": {}, "rare": RARE, "half corrected": RARE | {"prior_correction": 0.5}}
    return {
        name: undercroft.train("bc", data=store, out=folder / name, **short | settings).run
        for name, settings in kinds.items()
    }


@pytest.mark.parametrize(
    ("source", "algorithm", "settings"),
    [
        *(("plain", algorithm, RARE) for algorithm in ("bc", "cql", "iql", "awac")),
        ("plain", "bc", RARE | {"prior_correction": 0.5}),
        ("rare", "bc", RARE | {"rare_share": 0.2}),
        ("rare", "iql", RARE | {"change_weight": 9}),
        ("half corrected", "bc", RARE),
        ("half corrected", "awac", {}),
    ],
    ids=str,
)
def test_init_plays_as_its_source_whatever_each_favours(
    store, sources, tmp_path, source, algorithm, settings
):
    for _ in ("new", "finished"):
        undercroft.train(algorithm, data=store, init=sources[source], out=tmp_path, **STILL | settings)
        assert chance_of_one(tmp_path) == pytest.approx(chance_of_one(sources[source]), rel=1e-5)
    assert RunFolder(tmp_path).read_spec().init_from["same_play"]


def test_rem_says_when_it_cannot_play_as_its_source(store, tmp_path, capfd):
    """It corrects after its argmax, where no bias reaches."""
    settings = {"data": store, "num_heads": 2} | STEPS | RARE | STILL
    source = undercroft.train("rem", out=tmp_path / "source", **settings).run
    same = undercroft.train("rem", init=source, out=tmp_path / "same", **settings).run
    assert chance_of_one(same) == chance_of_one(source)
    other = undercroft.train("rem", init=source, out=tmp_path / "other", **settings | {"rare_share": 0.2}).run
    assert [RunFolder(run).read_spec().init_from["same_play"] for run in (same, other)] == [True, False]
    assert capfd.readouterr().err.count("does not begin by playing as that does") == 1


def test_the_correction_leaves_part_of_the_favour_of_a_change(tmp_path):
    """The sign is the last action, and at a tenth of the steps the action changes. Neither action is rare."""
    steps = np.arange(2000)
    actions = steps // 10 % 2
    store = write_game(tmp_path / "a.store", np.roll(actions, 1), actions)
    settings = STEPS | {"rare_share": 0.01, "lead_up": 0, "change_weight": 5, "sampler": "clips"}
    run = undercroft.train("bc", data=store, out=tmp_path / "run", **settings).run
    assert chance_of_one(run) == pytest.approx(5 / 14, abs=0.03)


def test_smote_moves_rare_steps_toward_near_ones_of_the_same_action():
    actions = torch.tensor([[0, 1], [0, 1], [0, 1], [1, 1], [0, 0], [0, 0]])
    classes = rare_classes(actions, (2, 2), torch.tensor([False, False, False, True]))
    assert classes.tolist() == [1, 1, 1, 3, -1, -1]
    points = torch.tensor([[0.0, 0], [0, 0], [2, 4], [1, 1], [5, 5], [7, 7]])
    torch.manual_seed(0)
    made = torch.stack([smote(points, torch.arange(4), classes[:4], chance=0.5) for _ in range(2000)])
    assert (made[:, 3:] == points[3:]).all()
    torch.testing.assert_close(made[:, :3, 1], 2 * made[:, :3, 0])
    moved = made[:, 0, 0][made[:, 0, 0] > 0]
    assert (len(moved) / 2000, moved.mean()) == pytest.approx((0.5, 1), abs=0.06)


def test_smote_takes_only_the_five_nearest():
    points = torch.tensor([[0.0], [1], [2], [3], [4], [5], [100]])
    torch.manual_seed(0)
    farthest = max(
        smote(points, torch.arange(7), torch.zeros(7, dtype=torch.long), 1)[0].item() for _ in range(200)
    )
    assert 4 < farthest <= 5


def test_settings_that_would_do_nothing_are_refused(store, tmp_path):
    with pytest.raises(UndercroftError, match="Add --rare-share"):
        undercroft.train("bc", data=store, out=tmp_path, smote=0.5)
    with pytest.raises(UndercroftError, match="no rare_share"):
        undercroft.train("ppo", data=store, out=tmp_path, rare_share=0.1)
    with pytest.raises(UndercroftError, match=r"action_set is a setting of .*minecraft, and the game here"):
        undercroft.train("bc", data=store, out=tmp_path, action_set="joint")


def test_smote_reads_no_value_from_the_device(store):
    settings = STEPS | RARE | {"data": store, "smote": 1, "start": "random"}
    agent = build_agent(resolve_config("cql", None, settings).outline())
    batch = next(make_source(TrainingData(agent, undercroft.open_dataset(store)), seed=0))
    assert len(batch.observations["smote/places"]) > 2
    metrics = Learner(agent, ProcessGroup(torch.device("meta"))).update(batch, 1e-3)
    assert metrics["loss"].device.type == "meta"
