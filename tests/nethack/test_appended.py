import bz2
import io
import os
import shutil
import zipfile

import pytest
from makers import assert_same_arrays, ttyrec_bytes

import undercroft
from undercroft.game.registry import load_game
from undercroft.nethack import NetHackChallenge
from undercroft.nethack.fields import OBSERVATIONS
from undercroft.nethack.importers.ttyrec import Glimpse, Ttyrec, game_extents, match_lines

VALKYRIE = b"You are a lawful dwarven Valkyrie."
WIZARD = b"You are a chaotic female elven Wizard."
UNUSUAL = b"\x1b[2Lseen"  # only NLE's converter knows it


def stream(welcome, steps, last=b"x"):
    return bz2.compress(ttyrec_bytes([(welcome, 0, b"k"), *[(b"x", 1, b"l")] * (steps - 2), (last, 2, b"j")]))


def line(name, task, points=9):
    role, race, align = task.title().split("-")
    return f"points={points}\trole={role}\trace={race}\talign={align}\tdeath=starved\tttyrecname={name}.ttyrec3.bz2\n"


def games(path):
    dataset = undercroft.open_dataset(path)
    return [(e.metadata["role"], e.steps, e.end, e.metadata.get("seed")) for e in dataset.episodes]


@pytest.fixture
def folder(tmp_path):
    files = {
        "both": stream(VALKYRIE, 3) + bz2.compress(b"") + stream(WIZARD, 4, UNUSUAL),
        "abandoned": stream(WIZARD, 5)[:-6] + stream(VALKYRIE, 6),
        "over": stream(VALKYRIE, 7),
    }
    (tmp_path / "nld").mkdir()
    for name, data in files.items():
        (tmp_path / f"nld/{name}.ttyrec3.bz2").write_bytes(data)
    tasks = {"both": ("wiz-elf-cha", "val-dwa-law"), "abandoned": ("val-dwa-law",)}
    tasks["over"] = ("val-dwa-law", "wiz-elf-cha")
    (tmp_path / "nld/nle.xlogfile").write_text("".join(line(n, task) for n in tasks for task in tasks[n]))
    (tmp_path / "seeds.csv").write_text(
        "recording,seed\nboth.ttyrec3.bz2#1,11\nboth.ttyrec3.bz2#2,12\nabandoned.ttyrec3.bz2,13\nover.ttyrec3.bz2,14"
    )
    return tmp_path / "nld"


def test_each_game_of_a_recording_gets_its_own_line_seed_id_and_screens(folder, tmp_path):
    archive = shutil.make_archive(tmp_path / "nld", "zip", folder)
    summary = undercroft.import_data(archive, tmp_path / "a.store", seeds=tmp_path / "seeds.csv", workers=1)
    assert games(tmp_path / "a.store") == [
        ("Val", 3, "death", 11),
        ("Wiz", 4, "death", 12),
        ("Wiz", 5, "cut", None),
        ("Val", 6, "death", None),
        ("Val", 7, "death", 14),
    ]
    assert "several games" in dict(summary.notices)["abandoned.ttyrec3.bz2#2"]
    assert "2 xlogfile lines" in dict(summary.notices)["over.ttyrec3.bz2"]
    dataset = undercroft.open_dataset(tmp_path / "a.store")
    assert dataset.gameids == ["1", "4", "2", "5", "3"]
    (tmp_path / "alone.bz2").write_bytes(stream(WIZARD, 4, UNUSUAL))
    assert_same_arrays(dataset[1], next(Ttyrec(tmp_path / "alone.bz2", 3, io.BytesIO()).screens_by_nle()))


def test_a_character_selects_among_the_games_of_a_recording(folder, tmp_path):
    undercroft.import_data(
        folder, tmp_path / "a.store", character="val-dwa-law", seeds=tmp_path / "seeds.csv", workers=1
    )
    assert games(tmp_path / "a.store") == [
        ("Val", 3, "death", 11),
        ("Val", 6, "death", None),
        ("Val", 7, "death", 14),
    ]


def test_one_game_in_several_streams_is_one_game(tmp_path):
    whole = ttyrec_bytes([(VALKYRIE, 0, b"k")] * 9)
    packed = bz2.compress(b"") + bz2.compress(whole[:100]) + bz2.compress(whole[100:])
    (tmp_path / "a.ttyrec3.bz2").write_bytes(packed)
    (tmp_path / "nle.xlogfile").write_text(line("a", "val-dwa-law"))
    assert games(tmp_path) == [("Val", 9, "death", None)]


@pytest.mark.parametrize(
    ("ends", "logged", "expected"),
    [
        ((100.9, 100.1), (100, 101), [101, 100]),
        ((100, 200), (200,), [None, 200]),
        ((100, 101), (101,), [None, None]),
        ((100, 300), (100, 200, 300), [100, 300]),
        ((None, 300), (100, 300), [None, 300]),
    ],
)
def test_games_of_one_character_are_matched_by_when_they_ended(ends, logged, expected):
    monks = [end and Glimpse(("Mon", "Hum"), end) for end in ends]
    lines = [{"role": "Mon", "race": "Hum", "endtime": end} for end in logged]
    assert [found and found["endtime"] for found in match_lines(monks, lines)] == expected


def test_two_environments_that_share_a_folder_and_close_in_the_other_order(tmp_path):
    options = {"observation_keys": OBSERVATIONS, "savedir": str(tmp_path), "save_ttyrec_every": 1}
    envs = [NetHackChallenge(character="mon-hum-neu", max_episode_steps=n, **options) for n in (5, 60)]
    for env in envs:
        info = env.reset(seed=1)[1]
        while "end" not in info:
            info = env.step(75)[4]  # search
    for env in reversed(envs):
        env.close()
    long, short = undercroft.open_dataset(tmp_path).episodes
    assert long.steps > short.steps
    assert long.metadata["turns"] > short.metadata["turns"]


def test_nles_two_games_in_one_file(real_data):
    dataset = undercroft.open_dataset(real_data / "untidy/two-games-one-file")
    assert [(e.metadata["role"], e.steps, e.metadata["points"]) for e in dataset.episodes] == [
        ("Val", 159, 5),
        ("Wiz", 101, 4),
    ]


def test_nles_three_games_a_file_keep_their_endings(real_data, tmp_path):
    summary = undercroft.import_data(real_data / "untidy/three-games-a-file", tmp_path / "a.store", workers=1)
    episodes = undercroft.open_dataset(tmp_path / "a.store").episodes
    assert [e.end for e in episodes] == ["death", "quit", "quit", "quit", "death", "quit"]
    assert ([e.metadata["turns"] for e in episodes], summary.notices) == ([7, 9, 6, 6, 28, 10], [])


def test_a_files_later_games_get_their_lines_even_if_its_first_was_abandoned(tmp_path):
    env = NetHackChallenge(
        savedir=str(tmp_path), save_ttyrec_every=2, character="mon-hum-neu", max_episode_steps=5
    )
    for seed in range(2):
        env.reset(seed=seed)
        while seed and "end" not in env.step(75)[4]:  # search
            pass
    env.close()
    (log,) = tmp_path.glob("*xlogfile")
    assert "ttyrecname" not in log.read_text()
    # The two games end within a second, so the line can be placed only once their characters differ.
    (recording,) = tmp_path.glob("*.0.ttyrec3.bz2")
    recording.write_bytes(stream(VALKYRIE, 3) + recording.read_bytes()[game_extents(recording)[1].start :])
    assert [game[::2] for game in games(tmp_path)] == [("Val", "cut"), ("Mon", "quit")]


def test_a_zip_that_is_replaced_or_grows_is_read_afresh(tmp_path):
    def write(path, mode, name, points):
        with zipfile.ZipFile(path, mode) as archive:
            archive.writestr(f"{name}.ttyrec3.bz2", stream(VALKYRIE, 2 + points))
            archive.writestr(f"{name}.xlogfile", line(name, "val-dwa-law", points))

    def points():
        return [episode.metadata["points"] for episode in undercroft.open_dataset(path).episodes]

    path = tmp_path / "games.zip"
    write(path, "w", "a", 1)
    load_game("nethack").plan_import(path, ())
    write(tmp_path / "new.zip", "w", "a", 2)
    os.replace(tmp_path / "new.zip", path)
    assert points() == [2]
    write(path, "a", "b", 3)
    assert points() == [2, 3]
