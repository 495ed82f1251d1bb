"""The compiled form of a network gives what torch gives."""

import numpy as np
import pytest
import torch
from makers import assert_same_arrays
from nethack_screens import read_taped_game
from torch import nn

import undercroft
from undercroft.nethack import Logbook, LogbookReader, Notebook
from undercroft.nethack.fields import KEYS
from undercroft.nn.cores import Core
from undercroft.nn.frozen import FrozenNetwork, freeze
from undercroft.nn.network import Inputs, Network


@pytest.fixture(scope="module")
def features():
    return read_taped_game(LogbookReader(mirror=False, inventory=True))


def random_network(encoder=Logbook, width=44):
    """No weight is left at zero or one, and no width suits the processor's vectors."""
    torch.manual_seed(0)

    def heads(inputs):
        return {"policy": nn.Linear(inputs, len(KEYS)), "value": nn.Linear(inputs, 1), "trunk": nn.Identity()}

    network = Network(encoder(width), Core, heads, [len(KEYS)], use_prev_action=False, trunk_dim=37)
    for weight in network.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return network.eval()


def shipped_network():
    return undercroft.load_policy("builtin:all").network


def rows(features, chosen):
    return {name: array[chosen] for name, array in features.items()}


def assert_agrees(frozen, network, features):
    games = len(features["keys"])
    tensors = {name: torch.from_numpy(array) for name, array in features.items()}
    inputs = Inputs(tensors, torch.full((games, 1), -1), torch.zeros(games, 1, dtype=torch.bool))
    with torch.no_grad():
        wanted, _ = network(inputs, network.initial_state(games))
    given = frozen(features)
    assert given.keys() == wanted.keys()
    for name, output in given.items():
        np.testing.assert_allclose(output, wanted[name][:, 0].numpy(), rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("make", [shipped_network, random_network])
def test_it_agrees_with_torch_and_a_row_depends_on_that_row_alone(make, features):
    network = make()
    frozen = freeze(network)
    assert_agrees(frozen, network, features)
    together = frozen(features)
    for games in (0, 1, 2, 3, 8, 33):
        chosen = np.random.default_rng(games).choice(len(features["keys"]), games)
        assert_same_arrays(frozen(rows(features, chosen)), rows(together, chosen))


def test_it_keeps_its_weights_and_a_new_one_has_the_new_weights(features):
    network = random_network()
    some = rows(features, np.s_[:200])
    frozen = freeze(network)
    before = frozen(some)
    for weight in network.parameters():
        weight.data *= 1.1
    assert_same_arrays(frozen(some), before)
    assert_agrees(FrozenNetwork(network), network, some)


def test_freezing_leaves_a_network_in_training_and_the_generator_as_they_were():
    network = random_network().train()
    generator = torch.get_rng_state()
    assert freeze(network) is not None
    assert network.encoder.training
    assert torch.equal(torch.get_rng_state(), generator)


def test_a_network_that_computes_otherwise_is_left_to_torch():
    hooked, unbiased = random_network(), random_network()
    hooked.encoder.mix.register_forward_hook(lambda layer, inputs, output: -output)
    unbiased.heads["policy"].bias = None
    assert freeze(hooked) is None
    assert freeze(unbiased) is None
    assert freeze(random_network().double()) is None
    assert freeze(random_network(type("Mine", (Logbook,), {}))) is None
    assert freeze(random_network(Notebook)) is None


def test_features_that_do_not_fit_are_refused(features):
    frozen = freeze(random_network())
    some = rows(features, [0, 1])
    with pytest.raises(IndexError, match="outside its table"):
        frozen(some | {"facts": np.full_like(some["facts"], 30_000)})
    with pytest.raises(ValueError, match="one row for each game"):
        frozen(some | {"thread": some["thread"][:1]})
    with pytest.raises(ValueError, match="do not fit"):
        frozen(some | {"crop": some["crop"][:, :25].copy()})
