"""A call from Python leaves the caller's process as it found it."""

import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import undercroft

# Dropout draws from torch's generator at each update.
DRAWING = {"update_steps": 20, "rnn_layers": 2, "rnn_dropout": 0.5}


def process_state():
    return {
        "torch": torch.get_rng_state().tolist(),
        "numpy": np.random.get_state()[1].tolist(),  # noqa: NPY002
        "python": random.getstate(),
        "threads": torch.get_num_threads(),
        "handlers": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "folder": os.getcwd(),
    }


def test_training_loading_and_playing_change_nothing(recall_store, tmp_path):
    before = process_state()
    for _ in ("new", "finished"):
        run = undercroft.train("bc", data=recall_store, out=tmp_path / "run", **DRAWING).run
    undercroft.export_policy(run, tmp_path / "policy.safetensors")
    policy = undercroft.load_policy(run)
    policy.act({"sign": np.zeros(1, np.uint8)})
    undercroft.evaluate(policy, episodes=1, workers=1)
    with pytest.raises(undercroft.UndercroftError, match="cannot be resumed"):
        undercroft.train("bc", data=recall_store, out=run, train_seed=1, **DRAWING)
    after = process_state()
    assert [name for name in before if after[name] != before[name]] == []


def test_calls_in_threads_give_the_weights_that_they_give_alone(recall_store, recall_run, tmp_path):
    def weights(name, seed):
        run = undercroft.train("bc", data=recall_store, out=tmp_path / name, train_seed=seed, **DRAWING).run
        return undercroft.load_policy(run).network.state_dict()

    alone = [weights(f"alone-{seed}", seed) for seed in (1, 2)]
    with ThreadPoolExecutor(2) as threads:
        together = [threads.submit(weights, f"together-{seed}", seed) for seed in (1, 2)]
        while not all(future.done() for future in together):
            undercroft.load_policy(recall_run)
    torch.testing.assert_close([future.result() for future in together], alone, rtol=0, atol=0)
