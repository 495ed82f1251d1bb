"""PPO's loss, its advantages and its shaping, on numbers worked by hand."""

from math import log

import numpy as np
import pytest
import torch
from nle import nethack

from undercroft.algorithms import OnPolicyBatch
from undercroft.algorithms.ppo import PPOConfig, generalised_advantages, has_target, ppo_loss, shaped_rewards
from undercroft.data.trajectory import Trajectory
from undercroft.game import OnlineTraining
from undercroft.game.registry import load_game
from undercroft.play.actor import ELAPSED, IS_LOST, RASHNESS
from undercroft.play.players import Controls

QUARTERS = (0.0, log(3))
ENTROPY = log(4) / 4 + 3 * log(4 / 3) / 4


def batch(played, advantages, fresh=None, start=None, logits=QUARTERS, progress=0.0):
    """At every step, the action taken now has a probability of 3/4."""
    steps = len(played)
    return OnPolicyBatch(
        outputs={"policy": torch.tensor([[logits] * steps])},
        starting_outputs={"policy": torch.tensor([[start] * steps])} if start else {},
        actions=torch.ones(1, steps, dtype=torch.long),
        heads=None,
        is_fresh=torch.tensor([fresh or [True] * steps]),
        log_probabilities=torch.full((1, steps), log(3 / 4), requires_grad=True),
        played_log_probabilities=torch.tensor([played]).log(),
        advantages=torch.tensor([advantages]),
        progress=progress,
    )


def values(tensor):
    return pytest.approx(tensor[0].tolist(), rel=1e-5)


def test_the_ratio_is_clipped_only_where_that_makes_the_loss_worse():
    steps = batch(played=[0.75, 0.5, 0.5, 1.0, 1.0], advantages=[2.0, 2, -2, 2, -2])
    losses = ppo_loss(steps, PPOConfig(clip_ratio=0.2), (2,))
    assert values(losses["loss"]) == [-2, -1.2 * 2, 1.5 * 2, -0.75 * 2, 0.8 * 2]
    assert values(losses["clipped"]) == [0, 1, 1, 1, 1]
    losses["loss"].sum().backward()
    assert values(steps.log_probabilities.grad) == [-2, 0, 3, -1.5, 0]


def test_entropy_and_a_fading_pull_to_the_start_add_up_over_heads():
    steps = batch([0.75], [0.0], start=(0.0,) * 4, logits=QUARTERS * 2, progress=0.5)
    losses = ppo_loss(steps, PPOConfig(entropy_bonus=0.1, kickstarting=2, kickstarting_end=0.5), (2, 2))
    divergence = 2 * (log(2) + log(2 / 3)) / 2
    assert values(losses["kl_from_start"]) == [divergence]
    assert values(losses["loss"]) == [1.5 * divergence - 0.1 * 2 * ENTROPY]


def test_a_recorded_step_is_only_cloned():
    steps = batch([0.75, 0.0], [1.0, 1], fresh=[True, False], start=QUARTERS)
    assert values(ppo_loss(steps, PPOConfig(cloning=0.5), (2,))["loss"]) == [-1, 0.5 * log(4 / 3)]


def rollout(rewards, ends, **extras):
    """`ends` has a letter a step: d for a death, c for a cut."""
    ends = np.array([list(ends)])
    blank = np.zeros(ends.shape)
    extras = {name: np.array([steps]) for name, steps in extras.items()}
    return Trajectory(
        {}, blank, blank, np.array([rewards], float), blank > 0, ends != ".", ends == "d", blank, extras
    )


def test_a_cut_bootstraps_its_value_and_a_death_does_not():
    steps = rollout([1, 2, 3, 4, 5, 6], ".d.c..")
    state_values = np.array([[10.0, 20, 30, 40, 50, 60]])
    advantages = generalised_advantages(steps, state_values, np.full((1, 6), 0.5), gae_lambda=0.8)
    at_death, before_cut, before_the_end = 2 - 20, 3 + 0.5 * 40 - 30, 5 + 0.5 * 60 - 50
    before_death = (1 + 0.5 * 20 - 10) + 0.5 * 0.8 * at_death
    assert values(advantages) == [before_death, at_death, before_cut, 0, before_the_end, 0]
    assert has_target(steps).tolist() == [[True, True, True, False, True, False]]


def test_a_death_at_the_very_end_of_a_rollout_is_learned_from():
    advantages = generalised_advantages(rollout([0, -5], ".d"), np.array([[1.0, 2]]), np.ones((1, 2)), 1)
    assert values(advantages) == [-6, -7]


def test_shaping():
    extras = {IS_LOST: [False, False, False, True], ELAPSED: [1, 3, 0, 1], RASHNESS: [0, 1, 2, 3]}
    steps = rollout([16, -9, 0, 4], "...d", **extras)
    config = PPOConfig(reward_power=0.5, death_penalty=10, idle_penalty=0.25)
    assert values(shaped_rewards(steps, config)) == [4, -3, -0.25, -8]
    assert values(steps.rewards) == [16, -9, 0, 4]


def test_each_idle_step_costs_more_until_time_passes_or_a_game_begins():
    extras = {IS_LOST: [False] * 8, ELAPSED: [0, 0, 0, 2, 0, 0, 0, 0], RASHNESS: [0] * 8}
    steps = rollout([0] * 8, ".....c..", **extras)
    steps.is_first[0, 6] = True
    assert values(shaped_rewards(steps, PPOConfig(idle_penalty=1))) == [-1, -2, -3, 0, -1, -2, -1, -2]


def test_rashness_costs_the_step_that_raises_it_and_nothing_else():
    extras = {IS_LOST: [False] * 6, ELAPSED: [1] * 6, RASHNESS: [0, 2, 2, 1, 3, 4]}
    shaped = shaped_rewards(rollout([0] * 6, "...c..", **extras), PPOConfig(rashness_penalty=5))
    assert values(shaped) == [-10, 0, 0, 0, -5, 0]


def test_a_nethack_hero_may_go_a_level_deeper_for_each_experience_level_from_seven():
    stats = np.zeros((6, nethack.NLE_BLSTATS_SIZE), int)
    stats[:, nethack.NLE_BL_DEPTH] = [1, 2, 4, 2, 3, 1]
    stats[:, nethack.NLE_BL_XP] = [1, 6, 1, 7, 7, 9]
    assert OnlineTraining.of(load_game("nethack")).rashness({"blstats": stats}).tolist() == [0, 1, 3, 0, 1, 0]


def test_the_probability_of_doing_nothing_includes_the_masked_options():
    game = load_game("minecraft")
    assert any(head.masked for head in game.action_heads)
    evenly = np.concatenate([np.full(size, 1 / size) for size in game.action_sizes])
    expected = sum(log((1 + len(head.masked)) / len(head.options)) for head in game.action_heads)
    nothing = np.zeros(len(game.action_heads), int)
    assert Controls(game).log_probabilities(evenly, nothing) == pytest.approx(expected)
