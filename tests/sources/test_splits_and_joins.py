from collections import Counter

import pytest

import undercroft
from undercroft.cli import main
from undercroft.data.tape import read_tape


def seeds(path):
    with undercroft.open_dataset(path) as dataset:
        return [episode.metadata["seed"] for episode in dataset.episodes]


def test_a_split_store_joins_up_again(nethack_store, tmp_path):
    train, test, joined = (tmp_path / f"{name}.store" for name in ("train", "test", "joined"))
    info = undercroft.subset_store(nethack_store, train, test_out=test, test_fraction=0.25)
    assert (info["episodes"], info["test"]["episodes"]) == (3, 1)
    summary = undercroft.import_data([train, test, nethack_store], joined, workers=1)
    assert seeds(joined) == seeds(train) + seeds(test)
    assert sorted(seeds(joined)) == seeds(nethack_store)
    assert [notice.message for notice in summary.notices] == [
        "4 games are doubles, and each game counts once"
    ]
    assert undercroft.verify_store(joined) == undercroft.verify_store(nethack_store)


def test_stores_of_two_games_do_not_join(nethack_store, recall_store, tmp_path):
    with pytest.raises(undercroft.UndercroftError, match="nethack and toy"):
        undercroft.import_data([nethack_store, recall_store], tmp_path / "joined.store")


def test_each_task_of_a_tape_gives_its_share(tmp_path):
    paths = tmp_path / "train.tape", tmp_path / "test.tape"
    undercroft.subset_store("builtin", paths[0], test_out=paths[1], test_fraction=0.5)
    train, test = (Counter(episode.task for episode in read_tape(path).episodes) for path in paths)
    assert train + test == undercroft.store_info("builtin")["tasks"]
    assert max(abs(train[task] - test[task]) for task in train + test) <= 1


@pytest.mark.parametrize(
    ("test_out", "options", "message"),
    [
        ("a.store", {}, "must differ"),
        ("b.tape", {}, "both tapes, or both stores"),
        ("b.store", {"test_fraction": 20}, "between 0 and 1"),
        ("b.store", {"episodes": 1}, "One game, or the games of one seed, cannot be split"),
        (None, {"test_fraction": 0.5}, "needs a test_out"),
    ],
)
def test_a_split_that_cannot_be_made_writes_nothing(nethack_store, tmp_path, test_out, options, message):
    with pytest.raises(undercroft.UndercroftError, match=message):
        undercroft.subset_store(
            nethack_store, tmp_path / "a.store", test_out=test_out and tmp_path / test_out, **options
        )
    assert not any(tmp_path.iterdir())


def test_info_is_the_same_for_a_store_and_its_tape(nethack_store, tmp_path, capsys):
    undercroft.export_data(nethack_store, tmp_path / "games.tape", format="tape")
    stored, taped = map(undercroft.store_info, (nethack_store, tmp_path / "games.tape"))
    for key in ("score_percentiles", "depths", "causes", "actions"):
        assert stored[key] == taped[key]
    assert sum(stored["actions"].values()) == stored["steps"]
    assert sum(stored["depths"].values()) == sum(stored["causes"].values()) == 4
    main(["data", "info", "builtin"])
    printed = capsys.readouterr().out
    assert "while fainted" in printed
    assert "middle half" in printed
