import bz2
import io

import numpy as np
import pytest
from makers import assert_same_arrays, make_ttyrec, ttyrec_bytes

from undercroft.nethack.fields import OBSERVATIONS
from undercroft.nethack.importers.ttyrec import Ttyrec

USUAL = [
    b"word ",
    b"x" * 70,
    b"\r",
    b"\n",
    b"\b",
    b"\a",
    b"\x1b[K",
    b"\x1b[J",
    b"\x1b[2J",
    b"\x1b[H",
    b"\x1b[C",
]
USUAL += [
    b"\x1b[3B",
    b"\x1b[24;70H",
    b"\x1b[99;99H",
    b"\x1b[9;9H\x1b[A\x1b[2D",
    b"\x1b[m",
    b"\x1b[0m",
    b"\x1b[1m",
]
USUAL += [b"\x1b[7m", b"\x1b[4m", b"\x1b[33m", b"\x1b[0;31m", b"\x1b[1;36m", b"\x1b[30m"]
UNUSUAL = [
    b"\t",
    b"\x1b[2L",
    b"\x1b[27m",
    b"\x1b[31;1m",
    b"\x1b[H\x1b[A",
    b"\x1b[1K",
    b"\x0eq\x0f",
    b"\x1b[3",
]


def joined(spans):
    spans = list(spans)
    return {name: np.concatenate([span[name] for span in spans]) for name in OBSERVATIONS}


def random_steps(count):
    picks = np.random.default_rng(0).integers(len(USUAL), size=(count, 6))
    return [(b"".join(USUAL[pick] for pick in step), 0, b"k") for step in picks]


def assert_fast_terminal_equals_nle(path, version):
    ttyrec = Ttyrec(path, version, io.BytesIO())
    expected = joined(ttyrec.screens_by_nle())
    ttyrec.screens_by_nle = None  # so that handing over would fail
    assert_same_arrays(joined(ttyrec.screens()), expected)


@pytest.mark.parametrize("version", [2, 3, 4])
def test_the_fast_terminal_equals_nles_on_random_output(tmp_path, version):
    assert_fast_terminal_equals_nle(make_ttyrec(tmp_path / "a.bz2", random_steps(1500), version), version)


@pytest.mark.parametrize("name", ["1/nle.349179.0.ttyrec4.bz2", "22/nle.349190.0.ttyrec4.bz2"])
def test_the_fast_terminal_equals_nles_on_published_games(real_data, name):
    assert_fast_terminal_equals_nle(real_data / "hihack" / name, 4)


@pytest.mark.parametrize("output", UNUSUAL)
def test_other_sequences_are_handed_over_to_nle(tmp_path, output):
    steps = random_steps(300)
    steps[280] = (output + b"seen", 0, b"k") if output[-1:] != b"3" else (output, 0, b"k")
    ttyrec = Ttyrec(make_ttyrec(tmp_path / "a.bz2", steps), 3, io.BytesIO())
    assert_same_arrays(joined(ttyrec.screens()), joined(ttyrec.screens_by_nle()))


def test_a_stream_cut_anywhere_gives_its_whole_steps(tmp_path):
    whole = ttyrec_bytes([(b"ab", 1, b"k")] * 3, version=4)
    step_bytes = 15 + 17 + 14 + 17
    for size in range(len(whole)):
        (tmp_path / "a.bz2").write_bytes(bz2.compress(whole[:size]))
        assert len(Ttyrec(tmp_path / "a.bz2", 4, io.BytesIO()).keys) == size // step_bytes


def test_a_missing_end_marker_is_a_cut(tmp_path):
    path = make_ttyrec(tmp_path / "a.bz2", random_steps(5))
    assert Ttyrec(path, 3, io.BytesIO()).complete
    path.write_bytes(path.read_bytes()[:-6])
    ttyrec = Ttyrec(path, 3, io.BytesIO())
    assert (len(ttyrec.keys), ttyrec.complete) == (5, False)
