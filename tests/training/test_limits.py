import pytest

import undercroft
from undercroft import UndercroftError
from undercroft.evaluation.worlds import game_seeds
from undercroft.training.configure import resolve_config


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train_seed": 10**23}, "train_seed must be less than"),
        ({"epochs": 1e308}, "epochs must be at most"),
        ({"learning_rate": 1e308}, "learning_rate must be at most"),
        ({"seq_len": 10**9}, "over the limit of 16,777,216 steps"),
        ({"batch_size": 10**9}, "over the limit of 16,777,216 steps"),
        ({"buffer_readers": 10**9}, "buffer_readers must be at most"),
        ({"eval_every": 1, "eval_seed": 10**9}, "eval_seed must be at most 999,999,999"),
        ({"eval_every": 1, "eval_episodes": 10**9}, "eval_episodes must be at most"),
        ({"eval_every": 1, "device": "cpu:0"}, "Unknown device"),
        ({"rnn_hidden_dim": 16_385}, "rnn_hidden_dim must be at most 16,384"),
        ({"rnn_hidden_dim": 16_384, "rnn_layers": 2}, "The core is too large"),
        ({"epochs": None, "update_steps": None}, "The run has no limit"),
        ({"learning_rate": float("nan")}, "learning_rate must be"),
    ],
)
def test_what_cannot_work_is_refused_before_training(tmp_path, recall_store, settings, message):
    with pytest.raises(UndercroftError, match=message):
        undercroft.train("bc", data=recall_store, out=tmp_path / "run", **{"device": "cpu"} | settings)
    assert not (tmp_path / "run").exists()


def test_the_largest_evaluation_that_is_allowed_has_its_seeds():
    config = resolve_config("bc", None, {"eval_seed": 10**9 - 1, "eval_episodes": 500_000}).groups.common
    assert game_seeds("training", config.eval_seed, 2 * config.eval_episodes)


def test_an_allocation_that_fails_is_explained(tmp_path, recall_store):
    (tmp_path / "huge.py").write_text(
        "import torch\nfrom undercroft.algorithms import Encoder\n"
        "class Huge(Encoder):\n    def __init__(self):\n        torch.empty(2**60, dtype=torch.uint8)"
    )
    with pytest.raises(UndercroftError, match="ran out of memory"):
        undercroft.train(tmp_path / "huge.py", data=recall_store, out=tmp_path / "run")
