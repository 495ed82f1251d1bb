import numpy as np
import pytest
import torch
from makers import make_agent, make_agent_source, make_store

import undercroft
from undercroft.algorithms import TDConfig
from undercroft.config.settings import OptimizerConfig
from undercroft.data.trajectory import Trajectory
from undercroft.runs.agent import OFFLINE
from undercroft.training.learner import Learner
from undercroft.training.process_group import ProcessGroup
from undercroft.training.sources import ScaledRewards


def scaled(config, *batches):
    """Each batch is a row of rewards, and which of its steps begin a game."""
    rows = (
        Trajectory({}, None, None, np.array([r]), np.array([first]), None, None, None) for r, first in batches
    )
    source = ScaledRewards(rows, config, OptimizerConfig(batch_size=1, seq_len=len(batches[0][0])))
    return [trajectory.rewards[0] for trajectory in source]


def test_rewards_are_divided_by_the_running_size_of_their_discounted_sums():
    # G is 4, 2; then 3, and 1 in a new game.
    first, second = scaled(
        TDConfig(gamma=0.5, clip_range=1.2), ([4.0, 0], [True, False]), ([2.0, 1], [False, True])
    )
    np.testing.assert_allclose(first, [1.2, 0])  # 4 / sqrt(10), clipped
    np.testing.assert_allclose(second, np.array([2, 1]) / 7.5**0.5, rtol=1e-6)


def test_tiny_rewards_are_not_blown_up():
    assert scaled(TDConfig(), ([0.001], [True]))[0] == pytest.approx(0.1)


def test_an_end_has_no_next_value_and_a_cut_has_no_target(tmp_path):
    dataset = undercroft.open_dataset(make_store(tmp_path / "a.store", (3, 3)))
    agent = make_agent("cql", preset="paper", seq_len=3, gamma=0.5)
    source, learner = (
        make_agent_source(agent, dataset.path),
        Learner(agent, ProcessGroup(torch.device("cpu"))),
    )
    trajectories = next(source), next(source)
    ended, cut = (learner.batch(trajectory, {"network": {}, "target": {}}) for trajectory in trajectories)
    assert ended.discounts.tolist() == cut.discounts.tolist() == [[0.5, 0.5, 0]]
    assert (ended.has_target.tolist(), cut.has_target.tolist()) == ([[1, 1, 1]], [[1, 1, 0]])
    assert trajectories[0].previous_actions.tolist() == [[-1, *dataset[0]["actions"][:2], -1]]


def test_the_target_follows_by_polyak_averaging_and_each_network_runs_once(nethack_store):
    agent = make_agent("iql", tau=0.25, seq_len=16)
    learner, calls = Learner(agent, ProcessGroup(torch.device("cpu"))), []
    for network in (learner.network, learner.copies["target"]):
        network.encoder.register_forward_hook(lambda module, inputs, output: calls.append(len(output)))
    before = learner.copies["target"].heads["value"].weight.clone()
    learner.update(next(make_agent_source(agent, nethack_store)), 0.1)
    after = learner.network.heads["value"].weight
    assert not torch.equal(before, after)
    torch.testing.assert_close(learner.copies["target"].heads["value"].weight, 0.75 * before + 0.25 * after)
    assert calls == [17, 17]


@pytest.mark.parametrize(
    ("preset", "encoder", "core"),
    [
        ("small", "logbook_tty", "none"),
        ("large", "logbook_tty", "lru"),
        ("small", "notebook", "none"),
        ("small", "cells", "lstm"),
        ("paper", "chaotic_dwarf", "lstm"),
    ],
)
@pytest.mark.parametrize("algorithm", OFFLINE)
def test_every_algorithm_trains_every_encoder_and_core(nethack_store, algorithm, preset, encoder, core):
    agent = make_agent(algorithm, preset=preset, encoder=encoder, core=core, batch_size=2, seq_len=4)
    metrics = Learner(agent, ProcessGroup(torch.device("cpu"))).update(
        next(make_agent_source(agent, nethack_store)), 1e-3
    )
    assert metrics["loss"].isfinite()
    idle = {name for name, p in agent.network.named_parameters() if not p.grad.any()}
    # The demonstrator opens no menu and tries nothing in vain, and REM's head takes no scores of keys.
    assert idle <= {"encoder.names", "encoder.vain_try"} or (algorithm == "rem" and "book" in encoder)
