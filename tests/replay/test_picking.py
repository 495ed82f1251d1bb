from dataclasses import replace

import pytest

import undercroft
from undercroft.cli import main
from undercroft.data.store import Store
from undercroft.data.writer import store_writer
from undercroft.game.registry import load_game
from undercroft.replay import films
from undercroft.replay.watch import Pick, pick_episode

MONK = {"role": "Mon", "race": "Hum", "align": "Neu"}
GAMES = [
    {"points": 50, "death": "killed by a newt"},
    {"points": 900, "death": "killed by a Grey-elf while fainted from lack of food"},
    {"points": 10, "death": "killed by a fox while fainted from lack of food", "role": "Val"},
    {"points": 70},
]


@pytest.fixture
def store(nethack_store, tmp_path):
    source = Store(nethack_store)
    with store_writer(
        tmp_path / "games.store", load_game("nethack"), tuple(source.fields.values())
    ) as writer:
        for episode, facts in zip(source.episodes, GAMES, strict=True):
            writer.copy(nethack_store, replace(episode, metadata=MONK | facts, end="cut"))
    return tmp_path / "games.store"


@pytest.fixture
def captions(monkeypatch):
    shown = []
    usual = films.captions
    monkeypatch.setattr(films, "captions", lambda *both: shown.append(usual(*both)[0]) or usual(*both))
    return shown


def test_games_are_counted_among_those_that_fit(store):
    def picked(episode=0, cause=None, best=False, worst=False, character=None):
        return pick_episode(store, Pick(episode, cause, best, worst), character)

    assert [picked(best=True), picked(1, best=True), picked(worst=True)] == [1, 3, 2]
    assert [picked(cause="Fainted"), picked(cause="fainted", worst=True), picked(cause="cut")] == [
        1,
        2,
        3,
    ]
    assert picked(worst=True, character="mon-hum-neu") == 0
    with pytest.raises(undercroft.UndercroftError, match="commonest are: while fainted;"):
        picked(cause="dragon")
    with pytest.raises(undercroft.UndercroftError, match="episodes 0 to 1, not 2"):
        picked(2, cause="fainted")


def test_the_last_steps_reach_the_end_however_few_frames_there_are(store, tmp_path, captions):
    main(["watch", str(store), "--cause", "newt", "--last", "3", "--out", str(tmp_path / "a.gif")])
    assert [line.split()[1] for line in captions] == ["297/299", "298/299", "299/299"]
    assert captions[-1].endswith("end: killed by a newt")
    assert undercroft.watch(store, tmp_path / "b.gif", last=1000, frames=2) == 2
    assert [line.split()[1] for line in captions[3:]] == ["149/299", "299/299"]
    assert undercroft.watch("random", tmp_path / "c.gif", last=1, max_steps=30) == 1
    assert captions[-1].startswith("step 29/29")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"best": True, "worst": True}, "one of best and worst"),
        ({"last": 5, "start": 5}, "one of start and last"),
        ({"last": 0}, "at least 1"),
        ({"best": True, "checkpoint": 12345}, "kept no games"),
        ({"best": True, "source": "random"}, "eval --out"),
    ],
)
def test_a_pick_that_cannot_be_made_is_refused(nethack_run, tmp_path, options, message):
    with pytest.raises(undercroft.UndercroftError, match=message):
        undercroft.watch(**{"source": nethack_run, "out": tmp_path / "a.gif"} | options)
