import hashlib
import struct
from dataclasses import replace

import numpy as np
import pytest

from undercroft import DamagedError, UndercroftError
from undercroft.data.tape import (
    Checksums,
    Tape,
    TapedEpisode,
    check_count,
    pack_tape,
    read_tape,
    unpack_tape,
    write_tape,
)
from undercroft.game import Field

FACTS = {
    "task": "recall",
    "seed": 7,
    "setup": {"a": 1},
    "end": "cut",
    "terminal": False,
    "metadata": {"é": 2},
}


def episode(actions):
    return TapedEpisode.of(actions, range(check_count(len(actions))), **FACTS)


def tape(*episodes):
    return Tape("toy", "toy 1", ("scores",), list(episodes))


@pytest.mark.parametrize("shape", [(1,), (128,), (129,), (300, 10)])
def test_a_tape_gives_back_what_was_written(shape, tmp_path):
    actions = np.random.default_rng(0).integers(2**16, size=shape)
    written = tape(episode(actions), episode(actions[:1]))
    write_tape(tmp_path / "a.tape", written)
    read = read_tape(tmp_path / "a.tape")
    assert read == written
    assert np.array_equal(read.episodes[0].actions(), actions)


def test_any_changed_or_missing_byte_is_found():
    data = pack_tape(tape(episode(np.arange(200) % 3)))
    for place in range(12, len(data)):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]):
            with pytest.raises(DamagedError, match=r"a\.tape is damaged"):
                unpack_tape(damaged, "a.tape")


@pytest.mark.parametrize(
    "change", [{"steps": 10**9}, {"steps": 129}, {"seed": -1}, {"seed": "7"}, {"heads": 0}]
)
def test_an_impossible_index_is_refused_though_its_checksum_holds(change):
    with pytest.raises(DamagedError):
        unpack_tape(pack_tape(tape(replace(episode(np.zeros(5, int)), **change))), "a.tape")


def test_actions_that_unpack_to_more_than_the_steps_are_refused():
    with pytest.raises(DamagedError, match="more or fewer"):
        replace(episode(np.zeros(100_000, int)), steps=5).actions()


def test_a_newer_version_asks_for_an_upgrade():
    body = pack_tape(tape(episode(np.zeros(5, int))))[:-32]
    newer = body[:8] + struct.pack("<I", 2) + body[12:]
    with pytest.raises(UndercroftError, match=r"version 2.*Upgrade"):
        unpack_tape(newer + hashlib.sha256(newer).digest(), "a.tape")


def test_checksums_are_the_same_step_by_step_and_in_spans():
    fields = [Field("screen", "uint8", (3,)), Field("rewards", "int32")]
    rng = np.random.default_rng(0)
    arrays = {"screen": rng.integers(256, size=(300, 3)), "rewards": rng.integers(9, size=300)}
    by_step, by_span, changed = Checksums(fields), Checksums(fields), Checksums(fields)
    for step in range(300):
        by_step.append({name: array[step] for name, array in arrays.items()})
    for span in (slice(0, 7), slice(7, 290), slice(290, 300)):
        by_span.extend({name: array[span] for name, array in arrays.items()})
    arrays["screen"][130, 1] ^= 1
    changed.extend(arrays)
    assert by_step.finish() == by_span.finish()
    assert [a == b for a, b in zip(by_step.taken, changed.finish(), strict=True)] == [True, False, False]
