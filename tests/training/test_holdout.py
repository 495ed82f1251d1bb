"""A game is known by its world, wherever it is kept. What is held out, or seen, follows from that."""

import shutil

import pytest

import undercroft
from undercroft import UndercroftError
from undercroft.evaluation.worlds import first_online_seed
from undercroft.runs.folder import RunFolder
from undercroft.runs.lineage import lineage_of
from undercroft.runs.saved import open_saved

TOY = {"game": "toy", "workers": 1}


@pytest.fixture(scope="module")
def tape(tmp_path_factory):
    path = tmp_path_factory.mktemp("tape") / "games.tape"
    undercroft.record("demonstrator", path, episodes=40, **TOY)
    return path


@pytest.fixture(scope="module")
def store(tape):
    undercroft.import_data(tape, tape.with_suffix(".store"), workers=1)
    return tape.with_suffix(".store")


def train(data, out, **settings):
    undercroft.train("bc", data=data, out=out, **{"holdout": 0.25, "update_steps": 1} | settings)
    record = RunFolder(out).read_spec().dataset
    return set(record["learned_worlds"]), set(record["held_out_worlds"])


def halves(store, folder):
    for name, where in (("early", "gameid<=20"), ("late", "gameid>20")):
        undercroft.subset_store(store, folder / f"{name}.store", where=where)
    return folder / "early.store", folder / "late.store"


def test_a_held_out_game_stays_so_in_subsets_joins_and_other_orders(store, tmp_path):
    learned, held_out = train(store, tmp_path / "whole")
    assert 4 < len(held_out) < 16
    early, late = halves(store, tmp_path)
    undercroft.import_data([late, store, early], tmp_path / "joined.store", workers=1)
    assert train(tmp_path / "joined.store", tmp_path / "joined", train_seed=1) == (learned, held_out)
    some_learned, some_held_out = train(late, tmp_path / "subset")
    assert (some_learned < learned, set() < some_held_out < held_out) == (True, True)


@pytest.mark.parametrize("share", [0, 0.9])
def test_a_descendant_keeps_its_ancestors_split_whatever_its_own_share(store, tmp_path, share):
    early, _ = halves(store, tmp_path)
    learned, held_out = train(early, tmp_path / "first")
    undercroft.export_policy(tmp_path / "first", tmp_path / "first.safetensors")
    shutil.rmtree(tmp_path / "first")
    now_learned, now_held_out = train(
        store, tmp_path / "next", init=tmp_path / "first.safetensors", holdout=share
    )
    assert (learned <= now_learned, held_out <= now_held_out) == (True, True)


def test_a_double_counts_once_and_is_on_one_side_of_a_split(tape, tmp_path, capfd):
    (tmp_path / "tapes").mkdir()
    for name in ("a.tape", "b.tape"):
        shutil.copy(tape, tmp_path / "tapes" / name)
    parts = undercroft.subset_store(
        tmp_path / "tapes", tmp_path / "train.tape", test_out=tmp_path / "test.tape", test_fraction=0.25
    )
    assert (parts["episodes"], parts["test"]["episodes"]) == (30, 10)
    assert "40 games are doubles" in capfd.readouterr().err
    undercroft.import_data([tmp_path / "train.tape", tmp_path / "test.tape"], tmp_path / "again.tape")
    assert (
        undercroft.store_info(tmp_path / "again.tape")["identity"] == undercroft.store_info(tape)["identity"]
    )


def test_the_training_games_are_known_in_any_form_and_the_held_out_ones_are_not_played(tape, store, tmp_path):
    learned, _ = train(tape, tmp_path)
    for data in (tape, store):
        played = undercroft.evaluate(tmp_path, seeds_from=data, workers=1)
        assert played.protocol["seeds"] == "of the training games"
        assert {(f"recall/{game['seed']}", game["seen"]) for game in played.episodes} == {
            (w, True) for w in learned
        }


def test_the_default_evaluation_plays_no_world_that_an_ancestor_learned_from(
    recall_run, recall_store, tmp_path
):
    first = undercroft.evaluate(recall_run, out=tmp_path / "played.store", episodes=6, workers=1)
    train(tmp_path / "played.store", tmp_path / "parent")
    train(recall_store, tmp_path / "child", init=tmp_path / "parent")
    later = undercroft.evaluate(tmp_path / "child", episodes=6, workers=1)
    assert not {game["seed"] for game in first.episodes} & {game["seed"] for game in later.episodes}
    assert [game["seen"] for game in later.episodes] == [False] * 6


def test_an_export_has_every_stage_and_the_worlds_that_they_played(recall_run, tmp_path):
    tiny = {"update_steps": 2, "batch_size": 2, "seq_len": 6, "online_workers": 1}
    undercroft.train("ppo", init=recall_run, out=tmp_path / "ppo", **tiny)
    undercroft.export_policy(tmp_path / "ppo", tmp_path / "ppo.safetensors")
    with open_saved(tmp_path / "ppo.safetensors") as saved:
        lineage = lineage_of(saved)
    assert [(s.algorithm, s.updates, s.env_steps) for s in lineage.stages] == [("bc", 200, 0), ("ppo", 2, 24)]
    assert [lineage.has_seen("recall", first_online_seed(42) + n) for n in (0, 1000)] == [True, False]


def test_data_that_an_ancestor_held_out_whole_is_refused(store, tmp_path):
    _, held_out = train(store, tmp_path / "first")
    undercroft.subset_store(store, tmp_path / "one.store", where=f"seed={min(held_out).partition('/')[2]}")
    with pytest.raises(UndercroftError, match="they stay held out"):
        train(tmp_path / "one.store", tmp_path / "next", init=tmp_path / "first")
