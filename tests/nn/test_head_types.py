"""What a head is given does not depend on its Python type."""

import shutil

import pytest
import torch
from makers import make_agent
from torch import nn

import undercroft
from undercroft.minecraft import Impala
from undercroft.nn import network as network_module
from undercroft.nn.cores import Core
from undercroft.nn.encoder import Encoder
from undercroft.nn.frozen import freeze
from undercroft.nn.network import Inputs, Network

WRAPPED = """
from torch import nn

from undercroft.algorithms import {name}


class Wrapped({name}.{kind}):
    def heads(self, width):
        return {{"policy": nn.Sequential(nn.Linear(width, self.num_actions))}}
"""
TINY = {"update_steps": 4, "batch_size": 4, "encoder_dim": 64, "trunk_dim": 32, "eval_every": 0}
STILL = {"update_steps": 1, "learning_rate": 1e-30, "batch_size": 2, "eval_every": 0}


def wrapped(folder, name="bc"):
    path = folder / f"wrapped_{name}.py"
    path.write_text(WRAPPED.format(name=name, kind=name.upper()))
    return path


def network_of(run):
    return undercroft.load_policy(run, trust_code=True).network


def chances(run, store):
    with undercroft.open_dataset(store) as dataset:
        observation = {name: array[0] for name, array in dataset[0].items()}
    return undercroft.load_policy(run, trust_code=True).act(observation)[1].probabilities[0].tolist()


class Scoring(Encoder):
    width = 3
    scores_actions = True

    def forward(self, features):
        return torch.tensor([[0.0, 0, 0, 10, 20, 30]])


def test_every_head_with_weights_and_an_output_for_each_action_has_a_gain():
    heads = {
        "deep": nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3)),
        "plain": nn.Linear(3, 3),
        "value": nn.Linear(3, 1),
        "features": nn.Identity(),
    }
    network = Network(Scoring(), Core, lambda _: heads, [3], use_prev_action=False, trunk_dim=0)
    assert {name: gain.item() for name, gain in network.gains.items()} == {"deep": 1, "plain": 0}
    assert all(module.training for module in network.modules())
    inputs = Inputs({}, torch.zeros(1, 1), torch.zeros(1, 1, dtype=torch.bool))
    outputs, _ = network.eval()(inputs, network.initial_state(1))
    added = outputs["deep"][0, 0] - heads["deep"](torch.zeros(3))
    torch.testing.assert_close(added, torch.tensor([10.0, 20, 30]))


def test_rems_loss_calls_its_ensemble_so_it_plays_without_scores_too():
    assert not make_agent("rem").network.gains


def test_impala_starts_a_wrapped_head_as_it_does_a_bare_one():
    bare, inner = nn.Linear(9, 5), nn.Linear(9, 5)
    encoder = Impala()
    for head in (bare, nn.Sequential(inner)):
        torch.manual_seed(0)
        encoder.initialize_heads(nn.ModuleDict({"policy": head}), (2, 3))
    torch.testing.assert_close(inner.state_dict(), bare.state_dict(), rtol=0, atol=0)


def test_a_wrapped_head_learns_plays_and_is_adopted_as_a_bare_one(nethack_store, tmp_path):
    def train(algorithm, name, **settings):
        return undercroft.train(algorithm, data=nethack_store, out=tmp_path / name, **settings).run

    bare = train("bc", "bare", **TINY)
    inside = train(wrapped(tmp_path), "inside", **TINY)
    into_wrapped = train(wrapped(tmp_path), "into", init=bare, **STILL)
    out_of_wrapped = train("cql", "out", init=inside, **STILL)
    for run in (inside, into_wrapped, out_of_wrapped):
        assert chances(run, nethack_store) == pytest.approx(chances(bare, nethack_store), rel=1e-6)
    assert freeze(network_of(inside)) is not None


def test_a_stored_head_that_learned_without_scores_goes_on_without_them(nethack_store, tmp_path):
    settings = TINY | {"data": nethack_store, "checkpoint_every": 2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network_module, "has_output_per_action", lambda *_: False)
        stored = undercroft.train(wrapped(tmp_path), out=tmp_path / "stored", **settings).run
        played = chances(stored, nethack_store)
    assert chances(stored, nethack_store) == played

    resumed = shutil.copytree(stored, tmp_path / "resumed", ignore=shutil.ignore_patterns("000000004"))
    undercroft.train(wrapped(tmp_path), out=resumed, **settings)
    assert chances(resumed, nethack_store) == played

    child = undercroft.train("bc", data=nethack_store, init=stored, out=tmp_path / "child", **STILL).run
    assert chances(child, nethack_store) == pytest.approx(played, rel=1e-6)
