"""Which ends of a game of NetHack have a future."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from makers import make_agent

from undercroft.algorithms.ppo import generalised_advantages, shaped_rewards
from undercroft.game import OnlineTraining
from undercroft.game.parts import showing
from undercroft.nethack.fields import KEYS
from undercroft.nethack.tasks import NO_PROGRESS_STEPS
from undercroft.play.actor import Actor, ActorSpec, GameInPlay
from undercroft.play.policy import Policy

ESCAPE = KEYS.index(27)


def stall(algorithm, steps, max_steps=None):
    """A game in which no turn ever passes, and the step after it."""
    agent = make_agent(algorithm, encoder="logbook_tty")
    with torch.no_grad():
        agent.network.heads["policy"].bias[ESCAPE] = 1000
    game = showing(agent.game, OnlineTraining.of(agent.game).critic_observations)
    rules = {
        "games": 1,
        "steps": steps + 1,
        "ticks": 1,
        "first_seed": 0,
        "max_steps": max_steps,
        "taped": False,
    }
    spec = ActorSpec(game, agent.spec, {}, ["mon-hum-neu"], fields=(), on_policy=agent.on_policy, **rules)
    policy = Policy(agent, step=0, greedy=False, temperature=1.0, seed=0)
    rollout = Actor(spec, policy, [GameInPlay(spec.assignment(0))], (), SimpleNamespace(beat=int)).play(())
    assert np.flatnonzero(rollout.trajectory.is_last).tolist() == [steps - 1]
    return agent.algorithm.config, rollout


@pytest.mark.parametrize(
    ("steps", "max_steps", "end", "last_return"),
    [(NO_PROGRESS_STEPS, None, "no_progress", -500 - 0.002 * NO_PROGRESS_STEPS), (20, 20, "step_limit", 7)],
)
def test_for_ppo_stalling_costs_a_death_and_a_step_limit_is_bootstrapped(steps, max_steps, end, last_return):
    config, rollout = stall("ppo", steps, max_steps)
    assert [result["end"] for result in rollout.results] == [end]
    shaped = replace(rollout.trajectory, rewards=shaped_rewards(rollout.trajectory, config))
    values = np.full(shaped.rewards.shape, 7.0)
    returns = values + generalised_advantages(shaped, values, np.ones_like(values), gae_lambda=1)
    assert returns[0, steps - 1] == pytest.approx(last_return)


def test_for_td_learning_a_stalled_game_is_terminal():
    _, rollout = stall("iql", NO_PROGRESS_STEPS)
    assert np.flatnonzero(rollout.trajectory.is_terminal).tolist() == [NO_PROGRESS_STEPS - 1]
