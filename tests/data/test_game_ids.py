from dataclasses import replace

import pytest
from makers import make_store

import undercroft
from undercroft.data.writer import store_writer
from undercroft.game.registry import load_game
from undercroft.runs.folder import RunFolder


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ((7, 3, 9), "7 3 9"),
        ((1, 2, 1, 2, 3), "1 2 4 5 3"),
        (("a", "a", "a-2", 1, "2", 1), "a a-3 a-2 1 2 3"),
    ],
)
def test_no_two_games_of_a_store_share_an_id(tmp_path, given, expected):
    store = make_store(tmp_path / "a.store", [1] * len(given), metadata=lambda n: {"gameid": given[n]})
    dataset = undercroft.open_dataset(store)
    assert dataset.gameids == expected.split()
    assert tuple(e.metadata.get("source_gameid", e.metadata["gameid"]) for e in dataset.episodes) == given


def test_ids_that_collide_in_an_old_store_cost_no_training_game(tmp_path, monkeypatch, recall_store):
    toy = load_game("toy")

    def write(name):
        with store_writer(tmp_path / name, load_game("toy"), toy.fields) as store:
            for n, episode in enumerate(undercroft.open_dataset(recall_store).episodes[:8]):
                metadata = episode.metadata | {"gameid": n % 4, "seed": n}
                store.copy(recall_store, replace(episode, metadata=metadata))
        return tmp_path / name

    with monkeypatch.context() as as_released:
        as_released.setattr("undercroft.data.layout.with_unique_ids", list)
        old = write("old.store")
    undercroft.train("bc", data=old, out=tmp_path / "run", holdout=0.01, update_steps=1)
    (held_out,) = RunFolder(tmp_path / "run").read_spec().dataset["held_out_places"]
    for store in (old, write("imported-again.store")):
        played = undercroft.evaluate(tmp_path / "run", seeds_from=store, workers=1)
        assert [game["seed"] for game in played.episodes] == [seed for seed in range(8) if seed != held_out]
