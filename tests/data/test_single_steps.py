"""The replay buffer and the uniform sampler. A step's reward is 1000 times its game, plus its number."""

from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from makers import assert_same_arrays, game_arrays, make_store

import undercroft
from undercroft.data.replay_buffer import ReplayBuffer, Stream
from undercroft.data.single_steps import UniformSampler

LENGTHS = (50, 7, 90, 33)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("steps") / "a.store", LENGTHS, chunk_steps=12)


def buffer(store, seed=0, capacity=40, chance=lambda steps: steps % 3 > 0):
    chances = [chance(np.arange(length)) for length in LENGTHS]
    settings = {"capacity": capacity, "groups": [[0, 1, 2], [3]], "readers": 2, "chances": chances}
    return closing(
        ReplayBuffer(undercroft.open_dataset(store), 8, seed, fields=["rewards", "tty_chars"], **settings)
    )


def test_the_stream_alternates_groups_and_reads_each_episode_once_a_pass():
    stream = Stream(LENGTHS, [[0, 1, 2], [3]], readers=1, span_steps=8, seed=0)
    late, spans = stream[999], [stream[number] for number in range(1000)]
    assert spans[-1] == late
    assert {span.episode for span in spans[1::2]} == {3}
    one_pass = [(episode, step) for episode, start, stop in spans[0:40:2] for step in range(start, stop)]
    assert sorted(one_pass) == [(episode, step) for episode in range(3) for step in range(LENGTHS[episode])]


def test_batches_hold_whole_kept_steps_and_mix_the_groups_equally(store):
    with buffer(store) as replay:
        batches = [replay.sample() for _ in range(400)]
    games, steps = np.divmod(np.concatenate([batch["rewards"][:, 0] for batch in batches]), 1000)
    kept = {(game, step) for game, length in enumerate(LENGTHS) for step in range(length) if step % 3}
    assert set(zip(games.tolist(), steps.tolist(), strict=True)) == kept
    assert (games == 3).mean() == pytest.approx(0.5, abs=0.05)
    for screen, game, step in zip(batches[-1]["tty_chars"][:, 0], games[-8:], steps[-8:], strict=True):
        np.testing.assert_array_equal(screen, game_arrays(LENGTHS[game], game)["tty_chars"][step])


@pytest.mark.parametrize("batches", [0, 2, 57])
def test_a_rebuilt_buffer_gives_the_same_batches(store, batches):
    half = {"chance": lambda steps: np.full(len(steps), 0.5)}
    with buffer(store, **half) as first, buffer(store, **half) as second, buffer(store, 1, **half) as other:
        for _ in range(batches):
            first.sample()
        second.load_state_dict(first.state_dict())
        for _ in range(10):
            assert_same_arrays(second.sample(), expected := first.sample())
        assert (other.sample()["rewards"] != expected["rewards"]).any()


def test_a_larger_buffer_makes_batches_more_alike(store):
    def spread(capacity):
        with buffer(store, capacity=capacity) as replay:
            return np.std([(replay.sample()["rewards"] % 1000).mean() for _ in range(300)][100:])

    assert spread(8) > 1.3 * spread(300)


def test_uniform_sampling_follows_the_chances_and_resumes(store):
    chances = [np.full(length, chance) for length, chance in zip(LENGTHS, (1, 0, 1, 0.5), strict=True)]
    with undercroft.open_dataset(store, "memmap") as dataset:
        first, second = (
            UniformSampler(dataset, 4000, 0, chances=chances, fields=["rewards"]) for _ in range(2)
        )
        drawn = Counter(np.concatenate([first.sample()["rewards"][:, 0] for _ in range(4)]).tolist())
        second.load_state_dict(first.state_dict())
        assert_same_arrays(second.sample(), first.sample())
    expected = {
        1000 * g + s: 16000 * c / 156.5 for g, game in enumerate(chances) for s, c in enumerate(game) if c
    }
    assert drawn.keys() == expected.keys()
    assert sum((drawn[key] - n) ** 2 / n for key, n in expected.items()) < 1.3 * len(expected)  # chi squared
