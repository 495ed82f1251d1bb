import shutil

import numpy as np
import pytest
from makers import make_store, make_ttyrec

import undercroft
from undercroft import UndercroftError
from undercroft.runs.folder import RunFolder


def test_the_training_games_are_played_again_and_the_report_shows_the_gap(tmp_path):
    store, run = tmp_path / "games.store", tmp_path / "run"
    recorded = undercroft.record("demonstrator", store, game="toy", episodes=12, workers=1)
    undercroft.train("bc", data=store, out=run, holdout=0.25, update_steps=1)
    seen = undercroft.evaluate(run, seeds_from=store, workers=1)
    held_out = RunFolder(run).read_spec().dataset["held_out"]
    assert held_out
    learned = [
        game["seed"] for number, game in enumerate(recorded.episodes, 1) if str(number) not in held_out
    ]
    assert ([game["seed"] for game in seen.episodes], len(learned)) == (learned, 12 - len(held_out))
    fresh = undercroft.evaluate(run, episodes=20, workers=1)
    (gap,) = undercroft.make_report(run, tmp_path / "report")["seed_gaps"]
    assert (gap["seen"], gap["fresh"]) == pytest.approx((seen.mean_score, fresh.mean_score))
    assert gap["low"] < seen.mean_score - fresh.mean_score < gap["high"]


def test_another_stores_seeds_are_not_called_seen(recall_store):
    result = undercroft.evaluate("demonstrator", game="toy", seeds_from=recall_store, episodes=2, workers=1)
    assert (result.protocol["seeds"], len(result.episodes)) == ("of games.store", 2)


def test_a_store_without_seeds_says_how_to_get_them(tmp_path):
    with pytest.raises(UndercroftError, match="data import --seeds"):
        undercroft.evaluate("random", seeds_from=make_store(tmp_path / "a.store", (3,)))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.ttyrec3.bz2,1", "could be"),
        ("x/a.ttyrec3.bz2,1e15", "plain digits"),
        ("x/a.ttyrec3.bz2,1\nx/a.ttyrec3.bz2,2", "row 3"),
        ("b.ttyrec3.bz2,1", "No row"),
    ],
)
def test_a_table_of_seeds_that_is_unclear_is_refused(tmp_path, rows, message):
    for folder in "xy":
        make_ttyrec(tmp_path / "games" / folder / "a.ttyrec3.bz2", [(b"a", 0, b"s")] * 3)
    (tmp_path / "seeds.csv").write_text(f"recording,seed\n{rows}")
    with pytest.raises(UndercroftError, match=message):
        undercroft.import_data(tmp_path / "games", tmp_path / "a.store", seeds=tmp_path / "seeds.csv")


def test_the_real_recordings_seeds_give_their_games(real_data, tmp_path):
    name = "20261225-120136_wizelfcha"
    shutil.copytree(real_data / "autoascend/nld" / name, tmp_path / "nld" / name)
    undercroft.import_data(tmp_path / "nld", tmp_path / "a.store", seeds=real_data / "autoascend/seeds.csv")
    options = {"character": "wiz-elf-cha", "max_steps": 1, "workers": 1}
    played = undercroft.evaluate(
        "random", seeds_from=tmp_path / "a.store", out=tmp_path / "b.store", **options
    )
    assert [game["seed"] for game in played.episodes] == [201, 202]
    for recorded, again in zip(
        *(undercroft.open_dataset(tmp_path / f"{n}.store") for n in "ab"), strict=True
    ):
        np.testing.assert_array_equal(recorded["tty_chars"][4, 2:22] == 64, again["tty_chars"][0, 2:22] == 64)
