import numpy as np
import pytest
import torch
from makers import make_agent, make_feed, make_store

import undercroft
from undercroft.algorithms import TDConfig
from undercroft.algorithms.loading import BUILT_IN
from undercroft.training.learner import Learner
from undercroft.training.rewards import RewardScaler
from undercroft.training.team import Team


def test_rewards_are_divided_by_the_running_size_of_their_discounted_sums():
    scale = RewardScaler(TDConfig(gamma=0.5, clip_range=1.2), rows=1)
    first = scale(np.array([[4.0, 0]]), np.array([[True, False]]))  # G is 4, 2
    second = scale(np.array([[2.0, 1]]), np.array([[False, True]]))  # G is 3, then 1 in a new game
    np.testing.assert_allclose(first, [[1.2, 0]])  # 4 / sqrt(10), clipped
    np.testing.assert_allclose(second, np.array([[2, 1]]) / 7.5**0.5, rtol=1e-6)


def test_tiny_rewards_are_not_blown_up():
    assert RewardScaler(TDConfig(), 1)(np.array([[0.001]]), np.array([[True]])) == pytest.approx(0.1)


def test_an_end_has_no_next_value_and_a_cut_has_no_target(tmp_path):
    dataset = undercroft.open_dataset(make_store(tmp_path / "a.store", (3, 3)))
    feed = make_feed(make_agent("cql", preset="paper", seq_len=3, gamma=0.5), dataset.path)
    ended, cut = feed.next(), feed.next()
    assert ended.steps["discounts"].tolist() == cut.steps["discounts"].tolist() == [[0.5, 0.5, 0]]
    assert (ended.steps["has_target"].tolist(), cut.steps["has_target"].tolist()) == (
        [[1, 1, 1]],
        [[1, 1, 0]],
    )
    assert ended.inputs.previous_actions.tolist() == [[-1, *dataset[0]["actions"][:2], -1]]


def test_the_target_follows_by_polyak_averaging_and_each_network_runs_once(nethack_store):
    agent = make_agent("iql", tau=0.25, seq_len=16)
    learner, calls = Learner(agent, Team(torch.device("cpu"))), []
    for network in (learner.network, learner.target):
        network.encoder.register_forward_hook(lambda module, inputs, output: calls.append(len(output)))
    before = learner.target.heads["value"].weight.clone()
    learner.update(make_feed(agent, nethack_store).next(), 0.1)
    after = learner.network.heads["value"].weight
    assert not torch.equal(before, after)
    torch.testing.assert_close(learner.target.heads["value"].weight, 0.75 * before + 0.25 * after)
    assert calls == [17, 17]


@pytest.mark.parametrize(
    ("preset", "encoder", "core"),
    [
        ("small", "notebook", "none"),
        ("large", "notebook", "lru"),
        ("small", "cells", "lstm"),
        ("paper", "chaotic_dwarf", "lstm"),
    ],
)
@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_every_algorithm_trains_every_encoder_and_core(nethack_store, algorithm, preset, encoder, core):
    agent = make_agent(algorithm, preset=preset, encoder=encoder, core=core, batch_size=2, seq_len=4)
    metrics = Learner(agent, Team(torch.device("cpu"))).update(make_feed(agent, nethack_store).next(), 1e-3)
    assert metrics["loss"].isfinite()
    idle = {name for name, p in agent.network.named_parameters() if not p.grad.any()}
    # The demonstrator opens no menu, and REM's head takes no scores of keys.
    assert idle <= {"encoder.names"} or (algorithm, encoder) == ("rem", "notebook")
