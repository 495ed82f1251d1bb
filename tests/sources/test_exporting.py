import h5py
import minari
import numpy as np
from makers import assert_same_arrays, game_arrays, game_metadata, make_store, make_ttyrec

import undercroft
from undercroft.cli import main
from undercroft.nethack.fields import OBSERVATIONS


def test_katakombas_layout_reads_back_with_h5py_and_imports_unchanged(tmp_path):
    store, out = make_store(tmp_path / "a.store", (40, 1)), tmp_path / "a.hdf5"
    assert main(["data", "export", str(store), "--format", "katakomba", "--out", str(out)]) == 0
    with h5py.File(out) as file:
        assert list(file) == ["1", "2"]
        assert_same_arrays({name: array[()] for name, array in file["1"].items()}, game_arrays(40))
        assert (dict(file["1"].attrs), file["1/tty_chars"].compression) == (game_metadata(0), "gzip")
    before, after = undercroft.open_dataset(store), undercroft.open_dataset(out)
    assert [(e.metadata, e.end, e.terminal) for e in after.episodes] == [
        (e.metadata, e.end, e.terminal) for e in before.episodes
    ]


def test_minari_reads_its_export(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    undercroft.export_data(make_store(tmp_path / "a.store", (40, 3)), tmp_path / "monks-v0", format="minari")
    dataset = minari.load_dataset("monks-v0")
    assert (dataset.total_episodes, dataset.total_steps, dataset.action_space.n) == (2, 43, 121)
    ended, cut = dataset.iterate_episodes()
    expected = game_arrays(40)
    assert_same_arrays(ended.observations, {name: expected[name][[*range(40), 39]] for name in OBSERVATIONS})
    assert_same_arrays(vars(ended), {name: expected[name] for name in ("actions", "rewards")})
    assert (ended.terminations.nonzero()[0].tolist(), ended.truncations.any()) == ([39], False)
    assert (cut.terminations.any(), cut.truncations.tolist()) == (False, [False, False, True])
    assert dataset.observation_space.contains({name: array[0] for name, array in cut.observations.items()})


def test_minari_gets_the_final_observation_seeds_and_extra_fields(tmp_path, nethack_store):
    undercroft.export_data(nethack_store, tmp_path / "recorded", format="minari")
    ours, theirs = undercroft.open_dataset(nethack_store), minari.MinariDataset(tmp_path / "recorded/data")
    np.testing.assert_array_equal(
        theirs[2].observations["tty_chars"][-1], ours.final_observation(2)["tty_chars"]
    )
    assert next(iter(theirs.storage.get_episode_metadata([2])))["seed"] == ours.metadata(2)["seed"]
    recording = make_ttyrec(tmp_path / "a.ttyrec3.bz2", [(b"a", 4, b"k"), (b"b", 6, b"k")])
    undercroft.export_data(recording, tmp_path / "imported", format="minari")
    assert minari.MinariDataset(tmp_path / "imported/data")[0].infos["scores"].tolist() == [4, 6]
