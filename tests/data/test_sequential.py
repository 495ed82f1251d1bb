import itertools
import json
import random

import numpy as np
import pytest
from makers import assert_same_arrays, game_arrays, make_store

from undercroft import SequentialBuffer, UndercroftError, open_dataset

LENGTHS = (1, 2, 16, 33, 70, 5)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("sequential") / "a.store", LENGTHS)


def expected_walks(batch_size, seq_len, overlap, seed):
    """Katakomba's contract, a step at a time: batches of (game, step)."""
    order = list(range(len(LENGTHS)))
    random.Random(seed).shuffle(order)
    games = itertools.cycle(order)
    rows = [(next(games), 0) for _ in range(batch_size)]
    while True:
        batch = []
        for row, (game, step) in enumerate(rows):
            for _ in range(seq_len + overlap):
                if step == LENGTHS[game]:
                    game, step = next(games), 0
                batch.append((game, step))
                step += 1
            rows[row] = game, step - overlap
        yield np.reshape(batch, (batch_size, -1, 2))


@pytest.mark.parametrize("mode", ["compressed", "in_memory", "memmap"])
@pytest.mark.parametrize(
    ("batch_size", "seq_len", "next_step"), [(3, 4, False), (8, 1, True), (2, 40, True), (4, 16, False)]
)
def test_rows_walk_games_in_order_with_no_padding(path, mode, batch_size, seq_len, next_step):
    buffer = SequentialBuffer(open_dataset(path, mode), batch_size, seq_len, next_step, seed=7)
    games = [game_arrays(steps, number) for number, steps in enumerate(LENGTHS)]
    for places in itertools.islice(expected_walks(batch_size, seq_len, next_step, 7), 40):
        batch = buffer.sample()
        assert_same_arrays(
            batch, {n: np.array([[games[g][n][s] for g, s in row] for row in places]) for n in games[0]}
        )
        np.testing.assert_array_equal(batch["is_first"], places[..., 1] == 0)
        np.testing.assert_array_equal(batch["is_terminal"], batch["dones"] & (places[..., 0] % 2 == 0))
    buffer.close()


def test_random_starts_spread_rows_out_and_then_walk_on(tmp_path):
    dataset = open_dataset(make_store(tmp_path / "a.store", (900, 900)))
    assert len(set(SequentialBuffer(dataset, 16, 4).sample()["rewards"][:, 0])) == 2
    buffer = SequentialBuffer(dataset, 16, 4, start="random", start_within=500)
    first, second = buffer.sample(), buffer.sample()
    assert len(set(first["rewards"][:, 0])) == 16
    assert (first["rewards"][:, 0] % 1000).max() < 500
    assert first["is_first"][:, 0].all()
    assert not second["is_first"].any()
    np.testing.assert_array_equal(second["rewards"], first["rewards"] + 4)


def test_every_break_in_a_walk_is_marked_as_a_first_step(path):
    buffer = SequentialBuffer(open_dataset(path), 8, 3, start="random", jump_chance=0.3)
    batches = [buffer.sample() for _ in range(50)]
    rewards, is_first = (np.concatenate([b[name] for b in batches], 1) for name in ("rewards", "is_first"))
    breaks = np.diff(rewards) != 1
    assert (breaks & (rewards[:, 1:] % 1000 > 0)).sum() > 50
    assert is_first[:, 1:][breaks].all()


def test_a_saved_position_gives_the_same_batches(path):
    def make():
        return SequentialBuffer(open_dataset(path), 5, 7, True, seed=3, start="random", jump_chance=0.2)

    buffer = make()
    for _ in range(12):
        resumed = make()
        resumed.load_state_dict(json.loads(json.dumps(buffer.state_dict())))
        for _ in range(2):
            assert_same_arrays(resumed.sample(), buffer.sample())
    with pytest.raises(UndercroftError, match="another dataset or batch size"):
        SequentialBuffer(open_dataset(path), 4, 7).load_state_dict(buffer.state_dict())


def test_memory_is_not_reused_while_any_view_of_it_lives(path):
    import torch

    buffer = SequentialBuffer(open_dataset(path), 16, 16, start="random")
    views = [
        buffer.sample()["tty_chars"][3, 2:].view(np.int8),
        torch.from_numpy(buffer.sample()["tty_chars"]),
    ]
    copies = [np.asarray(view).copy() for view in views]
    addresses = {buffer.sample()["tty_chars"].ctypes.data for _ in range(10)}
    assert len(addresses) <= 2
    for view, copy in zip(views, copies, strict=True):
        np.testing.assert_array_equal(np.asarray(view), copy)


def test_the_global_generator_is_left_alone(path):
    before = random.getstate()
    SequentialBuffer(open_dataset(path), 2, 2).sample()
    assert random.getstate() == before
