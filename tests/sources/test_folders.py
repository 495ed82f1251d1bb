"""Every file in a folder of tapes is read or named, and an output is what its name says."""

import shutil

import pytest
from makers import game_metadata, make_store, make_ttyrec

import undercroft
from undercroft import DamagedError, UndercroftError
from undercroft.data.tape import is_tape


@pytest.fixture(scope="module")
def tapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tapes")
    undercroft.record("random", folder / "all.tape", game="toy", episodes=3, workers=1)
    for number, name in enumerate(("a.tape", "LOUD.TAPE", "deeper/c.tape"), 1):
        undercroft.subset_store(folder / "all.tape", folder / name, where=f"gameid={number}")
    (folder / "all.tape").unlink()
    return folder


def test_tapes_are_found_at_any_depth_and_in_capitals_and_other_files_are_named(tapes, tmp_path):
    folder = shutil.copytree(tapes, tmp_path / "games")
    make_ttyrec(folder / "stray.ttyrec3.bz2", [(b"a", 0, b"s")])
    summary = undercroft.import_data(folder, tmp_path / "joined.tape")
    assert (summary.episodes, is_tape(tmp_path / "joined.tape")) == (3, True)
    assert [notice.source for notice in summary.notices] == [str(folder / "stray.ttyrec3.bz2")]


@pytest.mark.parametrize(("kept", "message"), [(0, "is empty"), (3, "is not a tape"), (-5, "a.tape")])
def test_an_empty_or_damaged_tape_is_named(tapes, tmp_path, kept, message):
    folder = shutil.copytree(tapes, tmp_path / "games")
    (folder / "a.tape").write_bytes((folder / "a.tape").read_bytes()[:kept])
    with pytest.raises(DamagedError, match=message):
        undercroft.store_info(folder)


def test_a_store_that_is_imported_as_a_tape_is_one_and_no_other_format_takes_that_name(
    recall_store, tmp_path
):
    undercroft.subset_store(recall_store, tmp_path / "a.store", where="gameid<3")
    assert undercroft.import_data(tmp_path / "a.store", tmp_path / "a.tape", workers=1).episodes == 2
    assert is_tape(tmp_path / "a.tape")
    with pytest.raises(UndercroftError, match="is named as a tape"):
        undercroft.export_data(tmp_path / "a.store", tmp_path / "b.tape", format="minari")


def test_a_game_that_lacks_a_key_does_not_have_that_value(tmp_path):
    deaths = ({"death": "quit"}, {"death": "starved"}, {})
    store = make_store(tmp_path / "a.store", (2, 3, 4), metadata=lambda n: game_metadata(n, **deaths[n]))
    assert undercroft.subset_store(store, tmp_path / "b.store", where="death!=quit")["steps"] == 3 + 4
