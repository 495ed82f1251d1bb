"""A step's reward is 1000 times its game, plus its number."""

from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from makers import assert_same_arrays, game_arrays, make_store

import undercroft
from undercroft.data.schema import EPISODE, STEP
from undercroft.data.single_steps import ClipSampler

LENGTHS = (50, 7, 90, 33)
WEIGHTS = [(np.arange(length) % 3) * (1 + game) / 2 for game, length in enumerate(LENGTHS)]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("clips") / "a.store", LENGTHS, chunk_steps=12)


def sampler(store, seed=0, batch_size=8, weights=WEIGHTS, **settings):
    settings = {"open_clips": 5, "fields": ["rewards", "dones", "tty_chars"]} | settings
    return closing(ClipSampler(undercroft.open_dataset(store), batch_size, seed, weights=weights, **settings))


def test_a_step_is_drawn_in_proportion_to_its_weight(store):
    with sampler(store, batch_size=10, fields=["rewards"]) as clips:
        drawn = np.concatenate([clips.sample()["rewards"][:, 0] for _ in range(2000)])
    weights = {
        1000 * game + step: w for game, steps in enumerate(WEIGHTS) for step, w in enumerate(steps) if w
    }
    counts = Counter(drawn.tolist())
    assert counts.keys() == weights.keys()
    for weight in set(weights.values()):
        alike = [step for step in weights if weights[step] == weight]
        share = sum(counts[step] for step in alike) / len(drawn)
        assert share == pytest.approx(weight * len(alike) / sum(weights.values()), abs=0.02)


def test_a_next_step_comes_with_the_rewards_up_to_it_across_chunks_and_ends(store):
    every = [np.ones(length) for length in LENGTHS]
    with sampler(store, batch_size=64, weights=every, next_step=4) as clips:
        batches = [clips.sample() for _ in range(8)]
    ends = 0
    for batch in batches:
        assert batch["is_first"].tolist() == [[True, False]] * 64
        for row, (game, step) in enumerate(zip(batch[EPISODE][:, 0], batch[STEP][:, 0], strict=True)):
            arrays = game_arrays(LENGTHS[game], game)
            later = min(step + 4, LENGTHS[game] - 1)
            np.testing.assert_array_equal(batch["tty_chars"][row], arrays["tty_chars"][[step, later]])
            assert batch["rewards"][row, 0] == arrays["rewards"][step : step + 4].sum()
            assert batch["dones"][row, 0] == (step + 4 >= LENGTHS[game])
            ends += batch["dones"][row, 0]
    assert ends > 10


@pytest.mark.parametrize("batches", [0, 2, 57])
def test_a_resume_gives_the_same_batches(store, batches):
    with sampler(store) as first, sampler(store) as second, sampler(store, 1) as other:
        for _ in range(batches):
            first.sample()
        second.sample()
        second.load_state_dict(first.state_dict())
        for _ in range(10):
            assert_same_arrays(second.sample(), expected := first.sample())
        assert (other.sample()["rewards"] != expected["rewards"]).any()


def test_a_long_chunk_is_cut_so_that_memory_is_bounded(tmp_path):
    store = make_store(tmp_path / "long.store", [700], chunk_steps=4096)
    with sampler(store, batch_size=500, weights=[np.ones(700)], open_clips=1) as clips:
        steps = [clips.sample()[STEP] for _ in range(12)]
    assert max(np.ptp(batch) for batch in steps) < 256
    assert np.ptp(steps) > 690
