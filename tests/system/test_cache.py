"""The cache goes by contents, stays within its size, and mends itself."""

import os
import shutil

import numpy as np
import pytest
from makers import make_agent, make_hdf5

import undercroft
from undercroft import UndercroftError
from undercroft.nethack import Logbook
from undercroft.training.feature_cache import as_read_by


def converted(source):
    with undercroft.open_dataset(source) as dataset:
        return dataset.path


def test_a_source_that_keeps_its_size_and_time_is_converted_again_when_it_changes(tmp_path):
    source = make_hdf5(tmp_path / "a.hdf5", (4,), points=1)
    before = source.stat()
    converted(source)
    make_hdf5(source, (4,), points=2)
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert source.stat().st_size == before.st_size
    assert undercroft.open_dataset(source).metadata(0)["points"] == 2


def test_a_tape_is_converted_once_for_every_spelling_and_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    undercroft.record("random", "a.tape", game="toy", episodes=2, workers=1)
    shutil.copy("a.tape", "b.tape")
    assert len({converted(name) for name in ("a.tape", f"../{tmp_path.name}/a.tape", "b.tape")}) == 1


def test_what_was_used_longest_ago_goes_first_unless_it_is_open(tmp_path, monkeypatch):
    sources = [make_hdf5(tmp_path / f"{steps}.hdf5", (steps,)) for steps in (4, 5, 6)]
    with undercroft.open_dataset(sources[0]) as held:
        unused = converted(sources[1])
        monkeypatch.setenv("UNDERCROFT_CACHE_GB", "1e-9")
        newest = converted(sources[2])
        assert [path.exists() for path in (held.path, unused, newest)] == [True, False, True]
    monkeypatch.setenv("UNDERCROFT_CACHE_GB", "lots")
    with pytest.raises(UndercroftError, match="must be a number of gigabytes"):
        converted(sources[0])


@pytest.mark.parametrize("mode", ["compressed", "memmap"])
def test_empty_cache_files_are_made_again(tmp_path, cache, mode):
    source = make_hdf5(tmp_path / "a.hdf5", (4, 5))

    def words():
        with undercroft.open_dataset(source) as dataset:
            features = as_read_by(make_agent("bc"), dataset, mode)
            arrays = features.read(1, fields=["actions", next(iter(features.fields))])
            features.close(clear_cache=False)
            return arrays

    expected = words()
    for path in filter(os.path.isfile, cache.rglob("*")):
        path.write_bytes(b"")
    np.testing.assert_equal(words(), expected)


def test_a_subclass_of_the_reader_has_a_cache_of_its_own(nethack_store):
    ours, theirs = make_agent("bc"), make_agent("bc")
    reader = theirs.network.encoder.reader

    class Blind(type(reader)):
        def read(self, *arguments):
            return {name: 0 * array for name, array in super().read(*arguments).items()}

    reader.__class__ = Blind
    assert isinstance(theirs.network.encoder, Logbook)
    dataset = undercroft.open_dataset(nethack_store)
    name = reader.fields[0].name
    assert [bool(as_read_by(agent, dataset)[0][name].any()) for agent in (theirs, ours)] == [False, True]
