"""What every algorithm must do, on the one loop."""

import shutil

import numpy as np
import pytest
import torch
from toy_game import BLANK, FIRST_ROOM, QUESTION, Toy

import undercroft
from undercroft.data.writer import EpisodeEncoder, store_writer
from undercroft.game.registry import load_game
from undercroft.nn.network import Inputs
from undercroft.runs.agent import OFFLINE
from undercroft.runs.folder import RunFolder

UNPACKED = {"data_mode": "in_memory"}  # games of four steps cost more to open than to learn from
TD = UNPACKED | {"gamma": 0.9, "tau": 0.05}
RECALL = {
    "bc": {},
    "fbc": {"best_share": 0.5},
    "cql": TD,
    "iql": TD,
    "awac": TD,
    "rem": TD | {"num_heads": 8},
}


@pytest.fixture(scope="module")
def fallible_recall(tmp_path_factory):
    """A demonstrator that errs, so that there is data on both answers."""
    path, rng = tmp_path_factory.mktemp("fallible") / "a.store", np.random.default_rng(0)
    with store_writer(path, load_game("toy"), Toy.fields) as store:
        for cue, right in zip(rng.integers(2, size=300), rng.random(300) < 0.8, strict=True):
            encoder = EpisodeEncoder(Toy.fields, store.scratch, 4)
            arrays = {
                "sign": [[cue], [BLANK], [BLANK], [QUESTION]],
                "actions": [*rng.integers(2, size=3), cue if right else 1 - cue],
                "rewards": [0, 0, 0, right],
                "dones": [0, 0, 0, 1],
            }
            encoder.extend({name: np.array(array) for name, array in arrays.items()})
            store.add(encoder.finish({"task": "recall"}, end="finished", terminal=True))
    return path


@pytest.fixture(scope="module", params=OFFLINE)
def trained(request, tmp_path_factory, fallible_recall):
    # Rows of 3 steps cut games of 4 at every place, so memory must be carried from batch to batch.
    arguments = {"data": fallible_recall, "seq_len": 3, "update_steps": 400, "checkpoint_every": 350}
    arguments |= {
        "algorithm": request.param,
        "out": tmp_path_factory.mktemp(request.param),
        **RECALL[request.param],
    }
    undercroft.train(**arguments)
    return arguments


def answers(policy, cues):
    state = policy.initial_state(len(cues))
    for signs in (cues, *(np.full(len(cues), sign) for sign in (BLANK, BLANK, QUESTION))):
        actions, _, state = policy.decide({"sign": signs[:, None]}, state)
    return actions.tolist()


def whole_sequence(network, signs, previous, is_first, state=None):
    inputs = Inputs({"sign": signs.reshape(-1, 1)}, previous, is_first)
    return network(inputs, network.initial_state(len(signs)) if state is None else state)


def test_it_learns_a_task_that_needs_memory(trained):
    assert answers(undercroft.load_policy(trained["out"], greedy=True), np.array([0, 1])) == [0, 1]


def test_without_memory_that_task_cannot_be_learned(tmp_path, fallible_recall):
    """If the data gave the answer away, the test above would prove nothing about memory."""
    losses = {}
    for core in ("none", "lstm"):
        settings = {"core": core, "use_prev_action": False, "seq_len": 4, "log_every": 50}
        result = undercroft.train("bc", data=fallible_recall, out=tmp_path / core, **settings, **UNPACKED)
        losses[core] = result.metrics["train/loss"]
    coin = np.log(2)
    fallible = -(0.8 * np.log(0.8) + 0.2 * np.log(0.2))
    assert losses["none"] == pytest.approx(coin, abs=0.01)
    assert losses["lstm"] == pytest.approx((3 * coin + fallible) / 4, abs=0.02)


def test_stepping_equals_running_the_whole_sequence(trained):
    network, generator = undercroft.load_policy(trained["out"]).network, torch.Generator().manual_seed(0)
    signs, previous = (
        torch.randint(4, (3, 10), generator=generator),
        torch.randint(2, (3, 10), generator=generator),
    )
    is_first = torch.rand(3, 10, generator=generator) < 0.15
    together, final = whole_sequence(network, signs, previous, is_first)
    state = None
    for step in range(10):
        before = state
        outputs, state = whole_sequence(
            network, *(x[:, step : step + 1] for x in (signs, previous, is_first)), state
        )
        for name in together:
            torch.testing.assert_close(outputs[name][:, 0], together[name][:, step], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(state, final, atol=1e-4, rtol=1e-4)
    inputs = Inputs({"sign": signs.reshape(-1, 1)}, previous, is_first)
    looked_ahead, carried = network(inputs, network.initial_state(3), lookahead=True)
    torch.testing.assert_close((looked_ahead, carried), (together, before), atol=1e-4, rtol=1e-4)


def test_nothing_leaks_from_one_game_into_the_next(trained):
    network = undercroft.load_policy(trained["out"]).network
    signs = torch.tensor([[0, BLANK, 1, BLANK], [1, QUESTION, 1, BLANK]])
    previous, is_first = (
        torch.tensor([[-1, 0, -1, 1], [-1, 1, -1, 1]]),
        torch.tensor([[1, 0, 1, 0]] * 2).bool(),
    )
    for output in whole_sequence(network, signs, previous, is_first)[0].values():
        assert not torch.allclose(output[0, 1], output[1, 1])
        torch.testing.assert_close(output[0, 2:], output[1, 2:])


def test_resuming_is_exact(trained, tmp_path):
    run = shutil.copytree(trained["out"], tmp_path / "run")
    shutil.rmtree(run / "checkpoints/000000400")
    undercroft.train(**trained | {"out": run})
    for name in ("network.safetensors", "training.safetensors"):
        ours, theirs = (folder / "checkpoints/000000400" / name for folder in (run, trained["out"]))
        assert ours.read_bytes() == theirs.read_bytes()


def test_it_logs_what_is_needed_to_see_it_go_wrong(trained):
    expected = {"train/loss", "train/grad_norm"}
    if trained["algorithm"] not in ("bc", "fbc"):
        expected |= {"train/q", "train/td_error"}
    assert expected <= RunFolder(trained["out"]).read_metrics()[0].keys()


@pytest.fixture(scope="module")
def poor_chain(tmp_path_factory):
    path = tmp_path_factory.mktemp("chain") / "a.store"
    undercroft.record("demonstrator", path, game="toy", character="chain", episodes=500, workers=1)
    return path


def walk_the_chain(run):
    """Outputs in each room when going on, and the greedy action there."""
    policy = undercroft.load_policy(run, greedy=True)
    rooms = FIRST_ROOM + torch.arange(3)[None]
    outputs, _ = whole_sequence(policy.network, rooms, torch.tensor([[-1, 1, 1]]), rooms == FIRST_ROOM)
    actions, state = [], None
    for room in rooms[0].tolist():
        action, state = policy.act({"sign": [room]}, state)
        actions.append(action)
    return outputs, actions


def test_cloning_poor_play_plays_poorly(tmp_path, poor_chain):
    assert walk_the_chain(undercroft.train("bc", data=poor_chain, out=tmp_path, core="none").run)[1][0] == 0


@pytest.mark.parametrize(
    ("algorithm", "head", "settings"),
    [
        ("cql", "q", {"alpha": 100}),
        ("iql", "q1", {"expectile_tau": 0.99, "temperature": 20}),
        ("awac", "q", {"temperature": 20}),
        ("rem", "q", {"num_heads": 8}),
    ],
)
def test_rl_recovers_the_optimal_values_from_poor_play(tmp_path, poor_chain, algorithm, head, settings):
    undercroft.train(
        algorithm,
        data=poor_chain,
        out=tmp_path,
        update_steps=500,
        core="none",
        learning_rate=0.03,
        normalize_rewards=False,
        **TD,
        **settings,
    )
    outputs, actions = walk_the_chain(tmp_path)
    np.testing.assert_allclose(outputs[head][0].detach(), [[0.1, 0.81], [0.1, 0.9], [0.1, 1]], atol=0.05)
    assert actions == [1, 1, 1]
