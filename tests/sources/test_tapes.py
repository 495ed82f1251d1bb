import csv
from dataclasses import replace

import numpy as np
import pytest

import undercroft
from undercroft import UndercroftError
from undercroft.data.replayer import replayer_of
from undercroft.data.tape import read_tape, write_tape
from undercroft.game.registry import load_game
from undercroft.nethack import NetHackChallenge
from undercroft.nethack.fields import EXTRA_OBSERVATIONS, KEYS

EXTRAS = [field.name for field in EXTRA_OBSERVATIONS]
WANDER = [KEYS.index(key) for key in b"hjklyubn\r\x1b"]
QUIT = [KEYS.index(key) for key in (0x80 | ord("q"), ord("y"))]


def assert_same_games(first, second):
    with undercroft.open_dataset(first) as a, undercroft.open_dataset(second) as b:
        assert a.fields == b.fields
        assert a.fingerprint == b.fingerprint  # of every byte of every field, and of the final observations
        assert [(e.metadata, e.end) for e in a.episodes] == [(e.metadata, e.end) for e in b.episodes]


@pytest.fixture(scope="module")
def nethack_tape(tmp_path_factory, nethack_store):
    path = tmp_path_factory.mktemp("tape") / "games.tape"
    assert undercroft.export_data(nethack_store, path, format="tape", workers=1) == []
    return path


def test_a_store_comes_back_from_its_tape(nethack_store, nethack_tape, tmp_path):
    undercroft.import_data(nethack_tape, tmp_path / "again.store", workers=1)
    assert_same_games(nethack_store, tmp_path / "again.store")
    info, stored = undercroft.store_info(nethack_tape), undercroft.store_info(nethack_store)
    assert info == stored | {"bytes": nethack_tape.stat().st_size, "fingerprint": None}


def test_games_that_end_in_death_are_the_same_on_a_tape_as_in_a_store(tmp_path):
    for name in ("games.tape", "games.store"):
        played = undercroft.record(
            "demonstrator",
            tmp_path / name,
            character="tou-hum-neu",
            episodes=2,
            workers=1,
            observations="blstats",
        )
    assert [game["end"] for game in played.episodes] == ["death", "death"]  # and in one environment
    assert_same_games(tmp_path / "games.tape", tmp_path / "games.store")


def test_the_sandbox_has_tapes_with_what_the_assist_did(tmp_path):
    options = {"game": "minecraft", "episodes": 1, "max_steps": 300, "assist": True}
    undercroft.record("demonstrator", tmp_path / "games.store", **options)
    assert undercroft.export_data(tmp_path / "games.store", tmp_path / "games.tape", format="tape") == []
    assert_same_games(tmp_path / "games.tape", tmp_path / "games.store")


def test_further_observations_are_those_of_the_environment(nethack_tape, tmp_path):
    undercroft.subset_store(nethack_tape, tmp_path / "one.tape", episodes=1, sampling="top")
    undercroft.import_data(tmp_path / "one.tape", tmp_path / "more.store", observations=EXTRAS)
    with (
        undercroft.open_dataset(tmp_path / "more.store") as dataset,
        NetHackChallenge(character="mon-hum-neu") as env,
    ):
        stored = dataset.read(0)
        observation, _ = env.reset(seed=dataset.metadata(0)["seed"])
        for step, action in enumerate(stored["actions"]):
            assert all(np.array_equal(stored[name][step], observation[name]) for name in EXTRAS)
            observation, *_ = env.step(action)
        assert b"robe" in stored["inv_strs"][0].tobytes()


def test_observations_are_refused_where_they_cannot_be_had(nethack_tape, nethack_store, tmp_path):
    undercroft.export_data(nethack_store, tmp_path / "games.hdf5", format="katakomba")
    for source, name, message in (
        (nethack_tape, "glyph", "Did you mean 'glyphs'"),
        (tmp_path / "games.hdf5", "glyphs", "is not a tape"),
    ):
        with pytest.raises(UndercroftError, match=message):
            undercroft.import_data(source, tmp_path / "out.store", observations=name)


def test_a_replay_that_departs_names_the_game_and_the_steps(nethack_tape, tmp_path):
    tape = read_tape(nethack_tape)
    second = tape.episodes[1]
    actions = second.actions()
    actions[140] = KEYS.index(ord("i"))
    facts = {name: getattr(second, name) for name in ("task", "seed", "setup", "end", "terminal", "metadata")}
    write_tape(
        tmp_path / "bad.tape", replace(tape, episodes=[second.of(actions, second.checksums(), **facts)])
    )
    message = rf"game 2 \(mon-hum-neu, seed {second.seed}\).* between steps 128 and 255"
    with pytest.raises(UndercroftError, match=message):
        undercroft.import_data(tmp_path / "bad.tape", tmp_path / "out.store")
    with pytest.raises(UndercroftError, match=message):
        undercroft.verify_store(tmp_path / "bad.tape")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.tape"]


@pytest.fixture(scope="module")
def ttyrec_store(tmp_path_factory):
    """Three games that NLE wrote as ttyrec files. The table has a wrong seed for one, and none for another."""
    folder = tmp_path_factory.mktemp("ttyrec")
    rng = np.random.default_rng(0)
    with NetHackChallenge(character="wiz-elf-cha-fem", savedir=str(folder), save_ttyrec_every=1) as env:
        for seed in (5, 6, 7):
            env.reset(seed=seed, options={"start_time": 1_234_567_890})
            while "end" not in env.step(rng.choice(WANDER) if seed == 5 else QUIT[env._steps % 2])[-1]:
                pass
    with (folder / "seeds.csv").open("w") as file:
        first, second, _ = sorted(path.name for path in folder.glob("*.bz2"))
        csv.writer(file).writerows([("recording", "seed"), (first, 5), (second, 60)])
    undercroft.import_data(folder, folder / "games.store", seeds=folder / "seeds.csv", workers=1)
    return folder / "games.store"


def test_a_ttyrec_comes_back_whole_and_what_cannot_is_named(ttyrec_store, tmp_path):
    notices = undercroft.export_data(ttyrec_store, tmp_path / "games.tape", format="tape", workers=1)
    assert [source[:20] for source, _ in notices] == ["game 2 (wiz-elf-cha,", "game 3 (wiz-elf-cha,"]
    assert "departs from it at step 0" in notices[0].message
    assert "no seed" in notices[1].message
    undercroft.subset_store(ttyrec_store, tmp_path / "first.store", where="seed=5")
    assert_same_games(tmp_path / "first.store", tmp_path / "games.tape")

    (episode,) = read_tape(tmp_path / "games.tape").episodes
    assert episode.setup["start_time"] == episode.metadata["starttime"] == 1_234_567_890
    game = load_game("nethack")
    *_, last = replayer_of(game).replay(
        episode.task, 5, episode.setup | {"year": 1999}, episode.actions(), game.fields[:1]
    )
    assert b"|       1999       |" in last.arrays["tty_chars"].tobytes()


def test_a_tape_is_taken_wherever_a_store_is(recall_store, tmp_path):
    undercroft.record("demonstrator", tmp_path / "games.tape", game="toy", episodes=6, workers=1)
    undercroft.subset_store(recall_store, tmp_path / "games.store", where="gameid<=6")
    losses = [
        undercroft.train("bc", data=tmp_path / name, out=tmp_path / f"{name}-run", update_steps=3).metrics
        for name in ("games.tape", "games.store")
    ]
    assert losses[0]["train/loss"] == losses[1]["train/loss"]
    seen = undercroft.evaluate(tmp_path / "games.tape-run", seeds_from=tmp_path / "games.tape", workers=1)
    assert (len(seen.episodes), seen.protocol["seeds"]) == (6, "of the training games")


def test_watching_a_tape_shows_what_watching_its_store_does(nethack_tape, nethack_store, tmp_path):
    for name, source in (("tape", nethack_tape), ("store", nethack_store)):
        undercroft.watch(source, tmp_path / f"{name}.gif", episode=2, start=200, frames=3)
    assert (tmp_path / "tape.gif").read_bytes() == (tmp_path / "store.gif").read_bytes()
    with pytest.raises(UndercroftError, match="episodes 0 to 3, not 4"):
        undercroft.watch(nethack_tape, tmp_path / "none.gif", episode=4)
