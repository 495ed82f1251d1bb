import os
import pty
import re
import select
import subprocess
import termios
from contextlib import closing
from dataclasses import replace
from functools import partial

import av
import numpy as np
import pytest
from makers import COMMAND, game_arrays, game_metadata, make_store
from PIL import Image

import undercroft
from undercroft.cli import main
from undercroft.data.writer import store_writer
from undercroft.game import Drawing
from undercroft.game.registry import load_game
from undercroft.play.driver import Assignment, RolloutSpec
from undercroft.play.players import NetworkPlayer
from undercroft.replay import watch as watching
from undercroft.replay.replays import LiveGame, StoredGame, captions
from undercroft.replay.viewer import MAX_SPEED, MIN_SPEED, Playback


def test_pause_step_seek_and_speed(nethack_store):
    playback = Playback(StoredGame(undercroft.open_dataset(nethack_store), 1), start=5, speed=10)

    def after(keys, seconds=1):
        for key in keys:
            playback.press(key)
        playback.advance(seconds)
        return playback.frame.step

    moves = ["", "", "+", " ", "..", ",", "]", "42\n", "[", ["end"], ",", ["home"], " --"]
    assert [after(keys) for keys in moves] == [5, 15, 35, 35, 37, 36, 136, 42, 0, 299, 298, 0, 5]


def test_a_24_line_terminal_still_shows_the_hero_the_status_and_the_keys(nethack_store):
    lines = Playback(StoredGame(undercroft.open_dataset(nethack_store), 0), 0, 1).lines(80, 24)
    plain = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))
    assert len(lines) == 24
    for words in ("@", "Dlvl:1", "step 0/", "q quit"):
        assert words in plain


def test_control_characters_in_a_recording_never_reach_the_terminal():
    observation = {name: array[0] for name, array in game_arrays(1).items()}
    observation["tty_chars"][0, :4] = list(b"\x1b]\x07\x9b")
    text = "".join(Drawing.of(load_game("nethack")).draw_text(observation))
    assert re.sub(r"\x1b\[[\d;]*m", "", text).isprintable()


def test_an_agent_plays_the_very_game_of_its_evaluation(tmp_path, nethack_run):
    played = undercroft.evaluate(
        nethack_run, out=tmp_path / "a.store", episodes=2, max_steps=40, workers=1, seed=7
    )
    stored = undercroft.open_dataset(tmp_path / "a.store")[1]
    game = load_game("nethack")
    spec = RolloutSpec(game, partial(NetworkPlayer.load, game, run=nethack_run), num_envs=1)
    with closing(LiveGame(spec, Assignment(0, "mon-hum-neu", played.episodes[1]["seed"]))) as replay:
        for step in (39, 3):
            frame = replay.frame(step)
            np.testing.assert_array_equal(frame.observation["tty_chars"], stored["tty_chars"][step])
            assert frame.action == stored["actions"][step]
        name = replay.game.action_heads[0].options[frame.probabilities.argmax()]
        assert captions(replay, frame)[1].startswith(f"likeliest: {name} {frame.probabilities.max():.0%}")


def test_an_episode_is_that_of_eval_even_where_eval_passes_over_a_seen_world(tmp_path, monkeypatch):
    seen = undercroft.evaluate("demonstrator", game="toy", out=tmp_path / "a.store", episodes=4, workers=1)
    run = undercroft.train(
        "bc", data=tmp_path / "a.store", out=tmp_path / "run", update_steps=1, eval_every=0
    ).run
    played = undercroft.evaluate(run, episodes=2, workers=1).episodes[1]["seed"]
    assert played not in [game["seed"] for game in seen.episodes]
    watched = []
    monkeypatch.setattr(
        watching, "LiveGame", lambda *given: watched.append(given[1].seed) or LiveGame(*given)
    )
    monkeypatch.setattr(watching, "write_film", lambda *given: 0)
    undercroft.watch(run, tmp_path / "a.gif", episode=1)
    assert watched == [played]


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
@pytest.mark.parametrize("speed", [MIN_SPEED, MAX_SPEED])
def test_a_film_can_have_any_speed_that_is_allowed(tmp_path, nethack_store, name, speed):
    undercroft.watch(nethack_store, tmp_path / name, frames=2, speed=speed)
    with av.open(tmp_path / name) as film:
        assert len(list(film.decode(video=0))) == 2


def test_escapes_in_metadata_and_file_names_are_spelled_out(tmp_path, capsys):
    escape = "\x1b]0;title\x07\x9b"
    store = make_store(
        tmp_path / f"{escape}.store", [3, 4], metadata=lambda n: game_metadata(n, death=escape)
    )
    for words in (
        ["data", "info", store],
        ["data", "info", tmp_path / escape],
        ["watch", store, "--best", "--out", tmp_path / f"{escape}.gif"],
    ):
        main(list(map(str, words)))
        printed = "".join(capsys.readouterr())
        assert r"\x1b]0;title\x07\x9b" in printed
        assert printed.replace("\n", "").isprintable()
    replay = StoredGame(undercroft.open_dataset(store), 0)
    assert captions(replay, replay.frame(2))[0].endswith(r"end: \x1b]0;title\x07\x9b")


def test_data_info_counts_doubles(tmp_path, capsys):
    store = make_store(tmp_path / "a.store", [3])
    source = undercroft.open_dataset(store)
    with store_writer(tmp_path / "b.store", load_game("nethack"), tuple(source.fields.values())) as writer:
        for gameid in (1, 2):
            writer.copy(store, replace(source.episodes[0], metadata={"gameid": gameid}))
    main(["data", "info", str(tmp_path / "b.store")])
    assert re.search(r"^doubles +1 ", capsys.readouterr().out, re.MULTILINE)


def test_a_real_terminal_is_driven_by_keys_and_left_as_it_was(nethack_store):
    ours, theirs = pty.openpty()
    before = termios.tcgetattr(theirs)

    def wait_for(words):
        seen = b""
        while words not in seen:
            assert select.select([ours], [], [], 120)[0], seen
            seen += os.read(ours, 65536)
        return seen

    with subprocess.Popen(
        [*COMMAND, "watch", nethack_store, "--episode", "1"], stdin=theirs, stdout=theirs
    ) as process:
        try:
            assert b"\x1b[7;97m@" in wait_for(b"q quit")
            os.write(ours, b" 200\n\x1b[C")
            wait_for(b"step 201/299")
            os.write(ours, b"q")
            wait_for(b"\x1b[?1049l")
            assert process.wait() == 0
        finally:
            process.kill()
    assert termios.tcgetattr(theirs) == before


def test_films(tmp_path, nethack_store, nethack_run):
    assert (
        main(["watch", str(nethack_run), "--out", str(tmp_path / "a.gif"), "--frames", "6", "--speed", "5"])
        == 0
    )
    gif = Image.open(tmp_path / "a.gif")
    assert (gif.n_frames, gif.info["duration"]) == (6, 200)
    assert undercroft.watch(nethack_store, tmp_path / "a.mp4", episode=1, start=279, every=5) == 5
    with av.open(tmp_path / "a.mp4") as film:
        frames = [frame.to_ndarray(format="rgb24") for frame in film.decode(video=0)]
    last = {name: array[0] for name, array in undercroft.open_dataset(nethack_store).read(1, 299).items()}
    scene = Drawing.of(load_game("nethack")).draw(last)
    assert len(frames) == 5
    assert np.corrcoef(frames[-1][: len(scene)].ravel(), scene.ravel())[0, 1] > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "a.avi"}, r"must end in \.gif, \.mp4 or \.png"),
        ({"out": "a.gif", "episode": 4}, "episodes 0 to 3"),
        ({"out": "a.gif", "frames": 10**6}, "write an .mp4"),
        *[({"out": "a.gif", "speed": speed}, "speed must be") for speed in (0.001, 0, -1, np.nan, 1e12)],
        ({}, "needs a terminal"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, nethack_store, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(undercroft.UndercroftError, match=message):
        undercroft.watch(nethack_store, **options)
    assert list(tmp_path.iterdir()) == []
