import subprocess
import sys

import pytest
from makers import assert_same_arrays, game_arrays, make_store

import undercroft


def caches(cache):
    return [path for path in (cache / "memmap").iterdir() if path.is_dir()]


def test_in_memory_is_refused_up_front_with_the_sizes(tmp_path, monkeypatch):
    monkeypatch.setattr("undercroft.data.unpacked.available_memory", lambda: 200_000)
    with pytest.raises(
        undercroft.UndercroftError, match=r"unpacks to 385\.1 kB, and only 200\.0 kB of memory"
    ):
        undercroft.open_dataset(make_store(tmp_path / "a.store", (100,)), "in_memory")


def test_the_cache_is_removed_by_its_last_user_alone(tmp_path, cache):
    path = make_store(tmp_path / "a.store", (40,))
    first, second = undercroft.open_dataset(path, "memmap"), undercroft.open_dataset(path, "memmap")
    first.close()
    assert len(caches(cache)) == 1
    assert_same_arrays(second[0], game_arrays(40))
    second.close()
    second.close()
    assert caches(cache) == []


def test_a_kept_cache_is_used_again_unless_it_is_cut_short(tmp_path, cache):
    path = make_store(tmp_path / "a.store", (40,))
    undercroft.open_dataset(path, "memmap").close(clear_cache=False)
    file = caches(cache)[0] / "field-0.bin"
    written = file.stat().st_mtime_ns
    undercroft.open_dataset(path, "memmap").close(clear_cache=False)
    assert file.stat().st_mtime_ns == written
    file.write_bytes(b"short")
    assert_same_arrays(undercroft.open_dataset(path, "memmap")[0], game_arrays(40))


@pytest.mark.parametrize("while_building", [True, False])
def test_a_killed_process_leaves_nothing_in_the_way(tmp_path, cache, while_building):
    path = make_store(tmp_path / "a.store", (40,))
    script = f"""
import os, undercroft, undercroft.data.store as store
def die(*_): os.kill(os.getpid(), 9)
if {while_building}: store.Store.chunk_arrays = die
dataset = undercroft.open_dataset({str(path)!r}, "memmap")
die()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert len(caches(cache)) == 1
    with undercroft.open_dataset(path, "memmap") as dataset:
        assert_same_arrays(dataset[0], game_arrays(40))
    assert caches(cache) == []
