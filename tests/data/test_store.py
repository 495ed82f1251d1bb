import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from makers import assert_same_arrays, game_arrays, game_metadata, make_store

import undercroft
from undercroft import DamagedError, UndercroftError
from undercroft.data import layout, rows
from undercroft.data.blocks import Block, gather
from undercroft.data.writer import EpisodeEncoder, store_writer
from undercroft.game import Field
from undercroft.game.registry import load_game
from undercroft.nethack.fields import KATAKOMBA_FIELDS

LENGTHS = (1, 16, 17, 50)


@pytest.mark.parametrize("mode", ["compressed", "in_memory", "memmap"])
def test_every_mode_gives_back_what_was_written(tmp_path, mode):
    with undercroft.open_dataset(make_store(tmp_path / "à b.store", LENGTHS), mode) as dataset:
        assert dataset.gameids == ["1", "2", "3", "4"]
        for number, steps in enumerate(LENGTHS):
            assert_same_arrays(dataset[number], game_arrays(steps, number))
            assert dataset.metadata(number) == game_metadata(number)
        assert [(e.end, e.terminal) for e in dataset.episodes[:2]] == [("death", True), ("cut", False)]
        assert dataset.read(-1, 14, 35)["rewards"].tolist() == list(range(3014, 3035))
        assert dataset.read(0, 5, 9)["tty_chars"].shape == (0, 24, 80)
        with pytest.raises(IndexError):
            dataset[4]
    with pytest.raises(UndercroftError, match="has been closed"):
        dataset.read(0)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.integers(1, 40),
    st.integers(1, 5),
    st.lists(st.integers(1, 17), min_size=1, max_size=3),
    st.integers(1, 4),
)
def test_the_rows_codec_is_lossless_for_any_shape(steps, height, widths, values):
    rng = np.random.default_rng(steps)
    fields = [Field(str(n), "int16", (height, width), "rows") for n, width in enumerate(widths)]
    arrays = [rng.integers(-1, values, (steps, *field.shape), np.int16) for field in fields]
    for field, array, table in zip(
        fields, arrays, rows.unpack(rows.pack(arrays), fields, steps), strict=True
    ):
        out = field.empty(steps)
        gather([(Block(0, steps, {"x": table}), 0, steps)], {"x": out})
        np.testing.assert_array_equal(out, array)


def test_no_payload_can_make_a_row_number_leave_its_table():
    field = Field("x", "uint8", (3, 4), "rows")
    rng = np.random.default_rng(0)
    payload, refused = rows.pack([rng.integers(2, size=(20, 3, 4), dtype=np.uint8)]), 0
    for _ in range(2000):
        damaged = bytearray(payload)
        damaged[rng.integers(len(damaged))] = rng.integers(256)
        try:
            (table,) = rows.unpack(bytes(damaged), [field], 20)
        except ValueError:
            refused += 1
        else:
            assert 0 <= table.numbers.min() <= table.numbers.max() < len(table.rows)
    assert refused > 500


def test_a_flipped_or_missing_byte_anywhere_is_detected(tmp_path):
    whole = make_store(tmp_path / "whole.store", (2, 3), chunk_steps=2).read_bytes()
    assert undercroft.verify_store(tmp_path / "whole.store") == 3
    path = tmp_path / "damaged.store"
    for place in [*range(40), *range(40, len(whole) - 60, 11), *range(len(whole) - 60, len(whole))]:
        for replacement in (bytes([whole[place] ^ 1]), b""):
            path.write_bytes(whole[:place] + replacement + whole[place + 1 :])
            with pytest.raises(UndercroftError):
                undercroft.verify_store(path)


def test_a_damaged_chunk_is_never_read_as_data(tmp_path):
    path = make_store(tmp_path / "a.store", (40,))
    data = bytearray(path.read_bytes())
    data[100] ^= 1
    path.write_bytes(data)
    with pytest.raises(DamagedError, match="chunk at byte 12 fails its checksum"):
        undercroft.open_dataset(path)[0]["actions"]


def test_a_newer_format_is_refused_by_name(tmp_path):
    path = make_store(tmp_path / "a.store", (3,))
    path.write_bytes(layout.MAGIC + struct.pack("<I", 2) + path.read_bytes()[12:])
    with pytest.raises(UndercroftError, match="store format version 2"):
        undercroft.open_dataset(path)


def test_a_failed_write_leaves_nothing(tmp_path):
    def broken(number):
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        make_store(tmp_path / "a.store", (3,), metadata=broken)
    assert list(tmp_path.iterdir()) == []


def test_an_existing_store_is_not_overwritten(tmp_path):
    before = make_store(tmp_path / "a.store", (3,)).read_bytes()
    with pytest.raises(UndercroftError, match="exists already"):
        make_store(tmp_path / "a.store", (4,))
    assert (tmp_path / "a.store").read_bytes() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": np.full(3, 0.5)}, "do not fit int32"),
        ({"actions": np.zeros(2, np.int16)}, "differ in length"),
        ({"tty_cursor": np.zeros((3, 3), np.int16)}, "has shape"),
    ],
)
def test_arrays_that_would_lose_something_are_refused(tmp_path, change, message):
    with pytest.raises(UndercroftError, match=message):
        EpisodeEncoder(KATAKOMBA_FIELDS, tmp_path).extend(game_arrays(3) | change)


def test_a_store_keeps_any_fields_and_a_final_observation(tmp_path):
    fields = [Field("image", "float32", (2, 2, 3)), Field("actions", "uint8", (10,))]
    images = np.random.default_rng(0).random((6, 2, 2, 3), np.float32)
    with store_writer(tmp_path / "a.store", load_game("toy"), fields) as store:
        encoder = EpisodeEncoder(fields, store.scratch)
        encoder.extend({"image": images[:5], "actions": np.ones((5, 10), np.uint8)})
        store.add(encoder.finish({}, end="won", terminal=True, final_observation={"image": images[5]}))
    dataset = undercroft.open_dataset(tmp_path / "a.store")
    np.testing.assert_array_equal(dataset[0]["image"], images[:5])
    np.testing.assert_array_equal(dataset.final_observation(0)["image"], images[5])


def test_the_fingerprint_follows_the_data_and_not_the_path(tmp_path):
    prints = [
        undercroft.open_dataset(make_store(tmp_path / name, lengths)).fingerprint
        for name, lengths in (("a", (5, 6)), ("b", (5, 6)), ("c", (5, 7)))
    ]
    assert prints[0] == prints[1] != prints[2]


@pytest.mark.parametrize(("start", "stop"), [(-1, 2), (2, 5), (0, 2)])
def test_a_range_that_leaves_its_block_or_misses_the_batch_is_refused(start, stop):
    with pytest.raises(ValueError, match="do not fit"):
        gather([(Block(0, 4, {"x": np.arange(4)}), start, stop)], {"x": np.empty(3, int)})
