import h5py
import numpy as np
import pytest
from makers import assert_same_arrays, game_arrays, make_hdf5

import undercroft
from undercroft import UndercroftError
from undercroft.nethack.importers.hdf5 import read_steps


def test_games_keep_their_order_arrays_and_attributes(tmp_path):
    lengths = [5000, *range(1, 12)]
    summary = undercroft.import_data(make_hdf5(tmp_path / "a.hdf5", lengths), tmp_path / "a.store")
    assert (summary.episodes, summary.steps, summary.notices) == (12, 5066, [])
    dataset = undercroft.open_dataset(tmp_path / "a.store")
    for number, steps in enumerate(lengths):
        assert_same_arrays(dataset[number], game_arrays(steps, number))
    assert dataset.metadata(10)["points"] == 100
    assert dataset.episodes[0].terminal


def test_the_papers_types_are_accepted_and_a_quit_is_not_terminal(tmp_path):
    path = make_hdf5(tmp_path / "a.hdf5", [9], death="quit")
    with h5py.File(path, "a") as file:
        for name in ("actions", "dones"):
            file["1"][name] = file["1"].pop(name)[()].astype(np.uint8)
    dataset = undercroft.open_dataset(path)
    assert_same_arrays(dataset[0], game_arrays(9))
    assert (dataset.episodes[0].end, dataset.episodes[0].terminal) == ("quit", False)


def test_faulty_games_are_named_and_the_rest_imported(tmp_path):
    path = make_hdf5(tmp_path / "a.hdf5", [4] * 5)
    with h5py.File(path, "a") as file:
        del file["1/rewards"], file["3/actions"]
        file["2/actions"][0] = 121
        file["3/actions"] = h5py.ExternalLink(str(path), "5/actions")
        file["4/dones"][0] = True
    summary = undercroft.import_data(path, tmp_path / "a.store")
    assert summary.episodes == 1
    for game, words in ((1, "no rewards"), (2, "outside NLE's 121"), (3, "is a link"), (4, "dones")):
        assert words in dict(summary.notices)[f"a.hdf5/{game}"]


def test_a_cut_file_and_a_missing_character_are_refused(tmp_path):
    path = make_hdf5(tmp_path / "a.hdf5", [4])
    with pytest.raises(UndercroftError, match="or is of that character"):
        undercroft.import_data(path, tmp_path / "a.store", character="val-dwa-law")
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(UndercroftError, match="does not open as HDF5"):
        undercroft.import_data(path, tmp_path / "a.store")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("task", "folder"), [("wiz-elf-cha", "."), ("mon-hum-neu", "20261225-114723_monhumneu")]
)
def test_both_forms_of_real_games_equal_katakombas_file(real_data, task, folder):
    path = real_data / f"autoascend/hdf5/data-{task}-any.hdf5"
    for source in (path, real_data / "autoascend/nld" / folder):
        with undercroft.open_dataset(source, character=task) as dataset, h5py.File(path) as file:
            assert len(dataset) == len(file) == 2
            for number, group in enumerate(file.values()):
                assert_same_arrays(dataset[number], {name: array[()] for name, array in group.items()})
                assert dataset.metadata(number) == dict(group.attrs)
            assert dataset.path.stat().st_size < path.stat().st_size / 3.5


@pytest.mark.parametrize("chunks", [(7, 3, 10), (16, 5, 33), (50, 24, 80)])
def test_screens_in_any_chunks_read_as_hdf5_reads_them(tmp_path, chunks):
    screens = game_arrays(50)["tty_chars"].astype(">i2")
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        array = file.create_dataset("a", data=screens, chunks=chunks, compression="gzip")
        for start, stop in ((0, 50), (chunks[0] % 50, 50), (3, 40)):
            np.testing.assert_array_equal(read_steps(array, start, stop), screens[start:stop])
        packed = array.id.read_direct_chunk((0, 0, 0))[1]
        array.id.write_direct_chunk((0, 0, 0), packed[:-1] + bytes([packed[-1] ^ 1]))
        with pytest.raises(ValueError, match="does not inflate"):
            read_steps(array, 0, 50)
