import numpy as np
import pytest
import torch
from toy_game import BLANK, QUESTION, ToyEnv

import undercroft
from undercroft.evaluation.worlds import game_seeds


def test_a_policy_plays_in_a_users_own_loop(recall_run):
    policy, env = undercroft.load_policy(recall_run, greedy=True), ToyEnv("recall", None)
    for seed in game_seeds("eval", 0, 10):
        (observation, info), state = env.reset(seed=seed), None
        while "end" not in info:
            action, state = policy.act(observation, state)
            observation, _, _, _, info = env.step(action)
        assert info["score"] == 1


@pytest.mark.parametrize("temperature", [1.0, 0.5])
def test_actions_are_drawn_from_the_softmax(recall_run, temperature):
    policy = undercroft.load_policy(recall_run, sample_temperature=temperature, seed=0)
    head = policy.network.heads["policy"]
    head.weight.data.zero_()
    head.bias.data = torch.tensor([0.25, 0.75]).log()
    actions, _, state = policy.decide({"sign": np.full((4000, 1), BLANK)}, policy.initial_state(4000))
    expected = 0.75 if temperature == 1 else 0.9
    assert state.probabilities[0, 1] == pytest.approx(expected)
    assert actions.mean() == pytest.approx(expected, abs=0.02)


def with_logits(run, logits, **options):
    policy = undercroft.load_policy(run, seed=0, **options)
    head = policy.network.heads["policy"]
    head.weight.data.zero_()
    head.bias.data = torch.tensor(logits)
    return policy


@pytest.mark.parametrize("greedy", [True, False])
@pytest.mark.parametrize("logits", [[np.nan, np.nan], [0, np.nan], [0, np.inf], [-np.inf, -np.inf]])
def test_logits_that_give_no_distribution_are_an_error(recall_run, logits, greedy):
    with pytest.raises(undercroft.UndercroftError, match="update 200 gave logits that are NaN"):
        with_logits(recall_run, logits, greedy=greedy).act({"sign": [BLANK]})


@pytest.mark.parametrize("temperature", [None, 1e-300, 1e300])
def test_minus_infinity_rules_an_action_out(recall_run, temperature):
    policy = with_logits(recall_run, [-np.inf, 0], sample_temperature=temperature)
    actions, _, state = policy.decide({"sign": np.full((50, 1), BLANK)}, policy.initial_state(50))
    assert (set(actions), state.probabilities[0].tolist()) == ({1}, [0, 1])


def test_a_policy_can_be_trained_further(recall_run):
    policy, cues = undercroft.load_policy(recall_run), np.array([0, 1])

    def answer_logits():
        state = policy.initial_state(2)
        for signs in (cues, [BLANK] * 2, [BLANK] * 2, [QUESTION] * 2):
            logits, state = policy.logits({"sign": np.array(signs)[:, None]}, state)
            state = state.after(np.zeros(2, int))
        return logits

    assert answer_logits().argmax(-1).tolist() == [0, 1]
    # Only the weights that read the cue may change, so the gradient has to go back through the memory.
    reading = policy.network.core.lstm.weight_ih_l0
    optimizer = torch.optim.Adam([reading], 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(answer_logits(), torch.from_numpy(1 - cues)).backward()
        reading.grad[:, BLANK:] = 0
        optimizer.step()
    assert answer_logits().argmax(-1).tolist() == [1, 0]
