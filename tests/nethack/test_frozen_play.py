"""The shortcuts of play give the same games as the long way."""

import shutil
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from nle.nethack.nethack import DLPATH
from torch import nn

import undercroft
from undercroft.game.registry import load_game
from undercroft.nethack import NetHackChallenge, Notebook, env
from undercroft.nethack.library import share_pages
from undercroft.nn.frozen import FrozenLinear, freeze
from undercroft.play.driver import Assignment, Driver, RolloutSpec
from undercroft.play.players import NetworkPlayer

GAME = load_game("nethack")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="pages are shared only on Linux")


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as in a worker
    yield
    torch.set_num_threads(threads)


def play(policy, slots, seeds=range(5)):
    """For each seed: the probabilities and logits of every step, and the tape."""
    waiting = [Assignment(seed, "mon-hum-neu", seed) for seed in seeds]
    steps, tapes = {seed: [] for seed in seeds}, {}
    with closing(Driver(RolloutSpec(GAME, lambda: policy, slots, max_steps=40, taped=True))) as envs:
        while waiting or envs.playing:
            if waiting and len(envs.playing) < slots:
                envs.start(waiting.pop())
            seeds_by_slot = {slot: episode.assignment.seed for slot, episode in envs.playing.items()}
            decision, ended = envs.step()
            for slot, seed in seeds_by_slot.items():
                logits = decision.outputs["policy"][slot]
                steps[seed].append((decision.probabilities[slot].tolist(), logits.tolist()))
            tapes |= {game.number: game.tape for game in ended}
    return steps, tapes


@pytest.mark.parametrize("greedy", [False, True])
def test_a_frozen_policy_plays_torchs_games_whatever_is_beside_them(nethack_run, greedy):
    frozen, plain = (NetworkPlayer(GAME, run=nethack_run, greedy=greedy) for _ in range(2))
    if frozen._frozen is None and not (sys.platform == "linux" and torch.backends.mkl.is_available()):
        pytest.skip("torch rounds otherwise on this machine")
    assert frozen._frozen is not None
    plain._frozen = None
    wanted = play(plain, slots=5)
    assert play(frozen, slots=3) == wanted
    assert play(frozen, slots=1) == wanted


@pytest.mark.parametrize(("inputs", "outputs"), [(420, 256), (256, 121), (32, 1), (13, 7), (3000, 40)])
def test_a_frozen_layer_gives_a_few_rows_what_torch_gives_them_in_a_full_batch(inputs, outputs):
    torch.manual_seed(0)
    layer, batch = nn.Linear(inputs, outputs), torch.randn(32, inputs)
    frozen, wanted = FrozenLinear(layer, 32), layer(batch).detach().numpy()
    for rows in (1, 5, 32):
        np.testing.assert_array_equal(frozen(batch[:rows].numpy()), wanted[:rows])


def test_a_network_that_computes_otherwise_is_left_to_torch(nethack_run):
    hooked, subclassed, unbiased = (undercroft.load_policy(nethack_run).network for _ in range(3))
    unbiased.heads["policy"].bias = None
    hooked.encoder.mix.register_forward_hook(lambda layer, inputs, output: output * 1.00001)
    subclassed.encoder.__class__ = type("Mine", (Notebook,), {})
    assert freeze(hooked, 32) is None
    assert freeze(unbiased, 32) is None
    assert freeze(subclassed, 32) is None


def test_online_play_stays_compiled_if_only_the_rounding_differs(nethack_run):
    rounded, wrong = (undercroft.load_policy(nethack_run).network for _ in range(2))
    rounded.encoder.mix.register_forward_hook(lambda layer, inputs, output: output * 1.000001)
    wrong.encoder.mix.register_forward_hook(lambda layer, inputs, output: -output)
    assert freeze(rounded, 8, exact=False) is not None
    assert freeze(wrong, 8, exact=False) is None


def mappings_of(path):
    lines = Path("/proc/self/maps").read_text().splitlines()
    return [line.split()[1] for line in lines if line.endswith(str(Path(path).resolve()))]


def screens(game, seed):
    return np.stack(
        [game.reset(seed=seed)[0]["tty_chars"], *(game.step(n % 8)[0]["tty_chars"] for n in range(40))]
    )


@on_linux
def test_games_share_their_code_until_they_close_and_play_as_they_would_apart(monkeypatch):
    before = mappings_of(DLPATH).count("r-xp")
    with closing(NetHackChallenge()) as first, closing(NetHackChallenge()) as second:
        shared = [screens(game, seed) for seed in (1, 2) for game in (first, second)]
        assert mappings_of(DLPATH).count("r-xp") == before + 2
        monkeypatch.setattr(env, "share_pages", lambda copy, original: None)
        np.testing.assert_array_equal(shared, [screens(first, seed) for seed in (1, 1, 2, 2)])
    assert mappings_of(DLPATH).count("r-xp") <= before


@on_linux
@pytest.mark.parametrize("fault", ["missing", "short", "different"])
def test_pages_are_not_taken_from_another_file(tmp_path, fault):
    other = Path(shutil.copy(DLPATH, tmp_path))
    other.write_bytes(bytes(100 if fault == "short" else other.stat().st_size))
    if fault == "missing":
        other.unlink()
    with closing(NetHackChallenge()) as game, pytest.MonkeyPatch.context() as patch:
        wanted = screens(game, 1)
        patch.setattr(env, "share_pages", lambda copy, original: share_pages(copy, str(other)))
        np.testing.assert_array_equal(screens(game, 1), wanted)
        assert mappings_of(other) == []
