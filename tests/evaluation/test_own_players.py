import threading

import numpy as np
import pytest

import undercroft
from undercroft import UndercroftError
from undercroft.cli import main

TOY = {"game": "toy", "episodes": 12, "workers": 1}


def test_a_function_and_a_class_with_state_can_be_scored_and_recorded(tmp_path):
    class Remembering:
        cue = None

        def act(self, observation):
            self.cue = int(observation["sign"][0]) if self.cue is None else self.cue
            return self.cue

    zeros = undercroft.record(lambda observation: 0, tmp_path / "zeros.store", **TOY)
    with undercroft.open_dataset(tmp_path / "zeros.store") as dataset:
        assert [game["score"] for game in zeros.episodes] == [
            1 - episode["sign"][0, 0] for episode in dataset
        ]
    assert 0 < zeros.mean_score < 1
    for policy in (Remembering, Remembering()):
        played = undercroft.evaluate(policy, **TOY)
        assert (played.policy, played.mean_score) == ("Remembering", 1)


def test_a_policy_plays_as_it_is_now_and_not_as_its_run(recall_run):
    policy = undercroft.load_policy(recall_run, greedy=True)
    head = policy.network.heads["policy"].requires_grad_(False)
    head.weight.neg_(), head.bias.neg_()
    played = undercroft.evaluate(policy, **TOY)
    assert (played.mean_score, played.protocol["play"]) == (0, "greedy")


def test_a_file_can_be_watched_and_see_more_than_the_terminal(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def act(observation):\n    return int(observation['blstats'][20] % 8)\n"
    )
    words = ["watch", str(tmp_path / "mine.py"), "--observations", "blstats", "--frames", "3"]
    assert main([*words, "--out", str(tmp_path / "a.gif")]) == 0
    turn = {"character": "mon-hum-neu", "observations": "blstats", "frames": 3}
    undercroft.watch(lambda observation: observation["blstats"][20] % 8, tmp_path / "b.gif", **turn)
    assert (tmp_path / "a.gif").read_bytes() == (tmp_path / "b.gif").read_bytes()


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (42, "42 cannot play"),
        (lambda observation, lock=threading.Lock(): 0, "cannot be sent to a worker"),  # noqa: B008
        (lambda observation: np.float32(2), "an action is a whole number below 2"),
    ],
)
def test_what_cannot_play_is_named(policy, message):
    with pytest.raises(UndercroftError, match=message):
        undercroft.evaluate(policy, **TOY)


def test_a_files_state_and_that_of_its_modules_begins_afresh_in_each_game(tmp_path):
    (tmp_path / "tally.py").write_text("steps = []")
    (tmp_path / "mine.py").write_text(
        "import tally\nsteps = []\ndef act(observation):\n    steps.append(1), tally.steps.append(1)\n"
        "    return int(len(steps) <= 3 and len(tally.steps) <= 3)"
    )
    played = undercroft.evaluate(tmp_path / "mine.py", character="chain", **TOY)
    assert [game["score"] for game in played.episodes] == [1] * 12


@pytest.mark.parametrize("source", ["import sys\nsys.exit(0)", "import sys\ndef act(seen):\n    sys.exit(0)"])
def test_a_policy_that_exits_is_a_failure(tmp_path, capfd, source):
    (tmp_path / "mine.py").write_text(source)
    assert main(["eval", str(tmp_path / "mine.py"), "--game", "toy", "--episodes", "1"]) == 2
    assert "called sys.exit(0)" in capfd.readouterr().err
