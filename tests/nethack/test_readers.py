"""What holds for the notebook and the logbook alike."""

import numpy as np
import pytest
import torch
from makers import assert_same_arrays, make_agent, make_agent_source

import undercroft
from undercroft.nn.network import Inputs
from undercroft.training.feature_cache import as_read_by

PHRASES = [
    *(
        b"You see here 3 newt corpses.",
        b"You kill the newt!",
        b'You read: "',
        b"Things that are here:",
        b"(end) ",
    ),
    *(
        b"All monsters currently",
        b" <80,20>  d  tame",
        b" <0,0>",
        b"a - a",
        b"--More--",
        b"corpse here; eat it? [",
    ),
    *(
        b"Really attack? [yn]",
        b"swap places",
        b"[a-zA-Z or ?*]",
        b"Dlvl:0 HP:999999999(0) Xp:77 T:5",
        b"Dlvl:9 T:",
    ),
]


@pytest.mark.parametrize("name", ["notebook", "logbook", "logbook_tty"])
def test_any_bytes_are_read_within_bounds(name):
    rng, steps = np.random.default_rng(0), 1500
    noise = {
        "tty_chars": rng.choice(list(b"@.#-+%d[]( \0\xff9:T"), (steps, 24, 80)).astype(np.uint8),
        "tty_colors": rng.integers(-128, 128, (steps, 24, 80), np.int8),
        "tty_cursor": rng.integers(-5, 90, (steps, 2), np.int16) // np.int16([3, 1]),
        "inv_strs": rng.choice(list(b"a s(9\0\xff"), (steps, 55, 80)).astype(np.uint8),
        "inv_letters": rng.integers(0, 256, (steps, 55), np.uint8),
        "inv_oclasses": rng.integers(0, 256, (steps, 55), np.uint8),
    }
    for chars in noise["tty_chars"]:
        for row in (0, 2, 23, rng.integers(24)):
            start = rng.choice([0, rng.integers(80)])
            text = PHRASES[rng.integers(len(PHRASES))][: 80 - start]
            chars[row, start : start + len(text)] = list(text)
    encoder = make_agent("bc", encoder=name).network.encoder
    states = np.zeros(3, encoder.reader.state_type)
    fields = encoder.reader.read(noise, rng.integers(-3, 130, steps), states, np.ones(steps, int))
    assert not states.view(np.uint8).reshape(3, -1)[[0, 2]].any()
    assert encoder({name: torch.from_numpy(array) for name, array in fields.items()}).isfinite().all()


def test_play_sees_what_training_saw(nethack_run, nethack_store):
    policy, game = undercroft.load_policy(nethack_run), undercroft.open_dataset(nethack_store).read(1, 0, 120)
    reader = policy.network.encoder.reader
    previous = np.append(-1, game["actions"][:-1]).astype(np.int64)
    fields = reader.read(game, previous, np.zeros(1, reader.state_type), np.zeros(120, int))
    cached = as_read_by(policy._agent, undercroft.open_dataset(nethack_store)).read(1, 0, 120)
    assert_same_arrays(cached, fields)
    inputs = Inputs(
        {n: torch.from_numpy(a) for n, a in fields.items()},
        torch.tensor(previous[None]),
        torch.zeros(1, 120) > 0,
    )
    expected = policy.network(inputs, policy.network.initial_state(1))[0]["policy"][0]
    blank = state = policy.initial_state()
    for step in range(120):
        logits, state = policy.logits({name: array[[step]] for name, array in game.items()}, state)
        state = state.after(game["actions"][[step]])
        assert logits[0].tolist() == pytest.approx(expected[step].tolist(), abs=1e-3)
    assert blank.notes.tobytes() == state.reset([0]).notes.tobytes() != state.notes.tobytes()


def test_a_row_keeps_one_symmetry_until_its_memory_is_cleared(nethack_store):
    agent = make_agent("cql", batch_size=16, seq_len=3, jump_chance=0.3)
    source = make_agent_source(agent, nethack_store)
    samples = [next(source) for _ in range(6)]
    for before, after in zip(samples, samples[1:], strict=False):  # noqa: RUF007
        last, first = (
            s.observations["crop"].view(16, 4, -1)[:, step] for s, step in ((before, -1), (after, 0))
        )
        kept = ~after.is_first[:, 0]
        assert kept.any()
        assert torch.equal(last[kept], first[kept])
