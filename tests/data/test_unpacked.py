import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from makers import assert_same_arrays, game_arrays, make_store

import undercroft
from undercroft.data.store import Store
from undercroft.data.writer import EpisodeEncoder, store_writer
from undercroft.game.registry import load_game
from undercroft.nethack.fields import KATAKOMBA_FIELDS, SCORES
from undercroft.replay.replays import StoredGame


def caches(cache):
    return [path for path in (cache / "memmap").iterdir() if path.is_dir()]


def test_in_memory_is_refused_with_the_sizes_of_what_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr("undercroft.data.unpacked.available_memory", lambda: 200_000)
    dataset = undercroft.open_dataset(make_store(tmp_path / "a.store", (100,)), "in_memory")
    with pytest.raises(
        undercroft.UndercroftError, match=r"unpacks to 385\.1 kB, and only 200\.0 kB of memory"
    ):
        undercroft.SequentialBuffer(dataset, 2, 4)
    assert dataset[0]["tty_chars"].nbytes == 192_000
    with pytest.raises(undercroft.UndercroftError, match=r"unpacks to 384\.6 kB"):
        undercroft.train(
            "bc", data=dataset.path, out=tmp_path / "run", encoder="cells", data_mode="in_memory"
        )
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("mode", ["in_memory", "memmap"])
def test_a_field_is_unpacked_once_and_only_if_it_is_asked_for(tmp_path, cache, monkeypatch, mode):
    path, asked, chunk_arrays = make_store(tmp_path / "a.store", (40,)), [], Store.chunk_arrays
    monkeypatch.setattr(Store, "chunk_arrays", lambda *given: asked.append(given[2]) or chunk_arrays(*given))
    with undercroft.open_dataset(path, mode) as dataset:
        assert ("tty_chars" in dataset[0], len(dataset[0]), asked) == (True, 6, [])
        with ThreadPoolExecutor(4) as threads:
            assert set(threads.map(lambda _: dataset.select([0])[0]["rewards"][7], range(4))) == {7}
        undercroft.SequentialBuffer(dataset, 2, 4, fields=["tty_chars", "rewards", "actions"]).sample()
        assert asked == [("rewards",), ("tty_chars", "actions")]
        assert len(list(cache.glob("memmap/*/*.bin"))) == (3 if mode == "memmap" else 0)


@pytest.mark.parametrize("mode", ["in_memory", "memmap"])
def test_an_episode_serves_as_a_dict_and_outlives_its_dataset_and_file(tmp_path, mode):
    with undercroft.open_dataset(make_store(tmp_path / "a.store", (3, 40)), mode) as dataset:
        episode = dataset[1]
    dataset.path.unlink()
    assert_same_arrays(episode, game_arrays(40, 1))
    episode["keys"] = episode.pop("actions")
    assert list(episode | {"more": 1})[-3:] == ["dones", "keys", "more"]
    with pytest.raises(undercroft.UndercroftError, match="has been closed"):
        dataset[0]


def test_a_replay_unpacks_no_extra_field(tmp_path, cache):
    with store_writer(tmp_path / "a.store", load_game("nethack"), (*KATAKOMBA_FIELDS, SCORES)) as store:
        encoder = EpisodeEncoder(store.fields, store.scratch)
        encoder.extend(game_arrays(5) | {"scores": game_arrays(5)["rewards"]})
        store.add(encoder.finish({}, end="cut", terminal=False))
    with undercroft.open_dataset(tmp_path / "a.store", "memmap") as dataset:
        assert StoredGame(dataset, 0).frame(3).score == 0 + 1 + 2
        assert sorted(path.stem for path in cache.glob("memmap/*/*.bin")) == [f"field-{n}" for n in range(5)]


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

    def read_and_keep():
        dataset = undercroft.open_dataset(path, "memmap")
        dataset.read(0)
        dataset.close(clear_cache=False)

    read_and_keep()
    file = caches(cache)[0] / "field-0.bin"
    written = file.stat().st_mtime_ns
    read_and_keep()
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
dataset.read(0)
die()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert len(caches(cache)) == 1
    with undercroft.open_dataset(path, "memmap") as dataset:
        assert_same_arrays(dataset[0], game_arrays(40))
    assert caches(cache) == []
