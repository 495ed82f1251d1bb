"""Choosing in the middle of a repeat, when the inventory changes."""

from types import SimpleNamespace

import numpy as np
import pytest

import undercroft
from undercroft import UndercroftError
from undercroft.game.registry import load_game
from undercroft.minecraft import AgentView, SandboxEnv
from undercroft.minecraft.actions import choose
from undercroft.play.players import NetworkPlayer

GAME = load_game("minecraft")
LIKELIEST = choose(forward="yes", place="crafting_table")


@pytest.fixture(scope="module")
def run(tmp_path_factory, sandbox_store):
    out = tmp_path_factory.mktemp("run")
    return undercroft.train("bc", data=sandbox_store, out=out, update_steps=1, batch_size=2).run


def wavering_policy(run, **settings):
    """Whatever it sees, `LIKELIEST` is a little likelier than the rest, so that sampling hardly ever gives it."""
    policy = undercroft.load_policy(run, seed=0, **settings)
    weights = policy.network.state_dict()
    for name in ("heads.policy.weight", "heads.policy.bias", "prior_shift"):
        weights[name].zero_()
    weights["heads.policy.bias"][np.cumsum((0, *GAME.action_sizes[:-1])) + LIKELIEST] = 0.1
    return policy


def seeing(logs):
    arrays = {f.name: np.zeros((len(logs), *f.shape), f.dtype) for f in GAME.fields}
    arrays["inventory"][:, 0] = logs
    return arrays


def play(policy):
    """Two games for eight ticks. The first gains something at tick 2."""
    state, actions, seen = policy.initial_state(2), [], seeing([1, 1])
    for tick in range(8):
        seen["inventory"][0, 0] += tick == 2  # in place, as a vector of environments does
        action, _, state = policy.decide(seen, state.reset([]))
        actions.append(action)
    return np.array(actions)


def test_a_changed_inventory_brings_the_likeliest_action_at_once_and_alters_nothing_else(run):
    reacting, plain = play(wavering_policy(run)), play(wavering_policy(run, react=False))
    assert (plain[1:4] == plain[1]).all()
    plain[2, 0], plain[3, 0] = LIKELIEST, choose(forward="yes")
    assert (reacting == plain).all()


def test_a_game_that_is_restored_reacts_to_no_change_that_it_has_met_already(run):
    player = NetworkPlayer(GAME, wavering_policy(run))
    one, two = ({name: array[0] for name, array in seeing([logs]).items()} for logs in (1, 2))
    jump = choose(jump="yes")
    player.begin(0, np.random.default_rng(0), None)
    player.follow(0, [one], jump[None], np.zeros(1))
    player.restore(0, jump[None], player.memory(0))
    sights = [SimpleNamespace(observation=seen, info={"score": 0}) for seen in (one, two)]
    actions = [player.step({0: sight}).actions[0] for sight in sights]
    assert np.array_equal(actions, [jump, LIKELIEST])


def test_a_sandbox_that_draws_seldom_draws_when_the_inventory_changes():
    every, seldom = (AgentView(SandboxEnv(render_every=ticks)) for ticks in (1, 1000))
    seen, _ = every.reset(seed=1)
    seldom.reset(seed=1)
    teacher, changes = GAME.make_demonstrator(np.random.default_rng(0), every), 0
    while changes < 3:
        action, before = teacher.act(seen), seen["inventory"]
        seen, sparse = every.step(action)[0], seldom.step(action)[0]
        if (seen["inventory"] != before).any():
            changes += 1
            assert (sparse["pov"] == seen["pov"]).all()


def test_the_protocol_states_it_in_greedy_play_too(run):
    for react in (True, False):
        played = undercroft.evaluate(run, episodes=1, max_steps=4, workers=1, greedy=True, react=react)
        assert played.protocol["react"] is react


def test_another_game_refuses_it(recall_store, tmp_path):
    with pytest.raises(UndercroftError, match="react is a setting of minecraft"):
        undercroft.train("bc", data=recall_store, out=tmp_path / "run", update_steps=1, react=True)
    assert not (tmp_path / "run").exists()
