import bz2
import shutil

import numpy as np
import pytest
from makers import assert_same_arrays, make_ttyrec, ttyrec_bytes

import undercroft
from undercroft.nethack import NetHackChallenge
from undercroft.nethack.demonstrator import Demonstrator
from undercroft.nethack.fields import OBSERVATIONS

WELCOME = b"Hello Agent, welcome to NetHack!  You are a lawful dwarven Valkyrie."
STEPS = [(WELCOME, 0, b"k"), (b"\r\nb", 7, b"$"), (b"c", 4, b"l"), (b"d", 9, b" ")]


def log_line(name, role="Mon"):
    return f"points=9\trole={role}\trace=Hum\talign=Neu\tdeath=killed by a newt\twhile=asleep\tttyrecname={name}\n"


@pytest.fixture
def untidy(tmp_path):
    run = tmp_path / "nle data" / "run"
    make_ttyrec(run / "whole.ttyrec3.bz2", STEPS)
    # Their scores differ from that game's, or they would count as its doubles.
    make_ttyrec(run / "unlogged.ttyrec3.bz2", [(WELCOME, 1, b"k"), *STEPS[1:]])
    make_ttyrec(run / "labelled.ttyrec4.bz2", [(WELCOME, 2, b"k"), *STEPS[1:]], version=4)
    make_ttyrec(run / "old.ttyrec2.bz2", STEPS, version=2)
    make_ttyrec(run / "strange.ttyrec3.bz2", [(b"a", 0, b"\0"), (b"b", 0, b"k")])
    make_ttyrec(run / "keyless.ttyrec3.bz2", [])
    (run / "cut.ttyrec3.bz2").write_bytes(bz2.compress(ttyrec_bytes(STEPS)[:-25]))
    (run / "empty.ttyrec3.bz2").touch()
    (run / "garbage.ttyrec3.bz2").write_bytes(b"not bz2 at all")
    (run / "human.ttyrec.bz2").write_bytes(bz2.compress(b"x"))
    logged = [
        "whole.ttyrec3",
        "labelled.ttyrec4",
        "old.ttyrec2",
        "strange.ttyrec3",
        "cut.ttyrec3",
        "gone.ttyrec3",
    ]
    (run / "nle.1.xlogfile").write_text("".join(log_line(f"{name}.bz2") for name in logged) + "points=many\n")
    return run.parent


def test_an_untidy_folder_imports_what_it_can_and_names_the_rest(untidy, tmp_path):
    summary = undercroft.import_data(untidy, tmp_path / "a.store")
    notices = {source.removeprefix("run/").split(".")[0]: message for source, message in summary.notices}
    expected = {
        "gone": "the recording is missing",
        "nle": "line 7 is unreadable",
        "empty": "the file is empty",
        "human": "no keys",
        "keyless": "no keys",
        "garbage": "bz2 stream is damaged",
        "old": "no scores",
        "strange": "codes [0]",
        "cut": "first 3 steps",
        "unlogged": "no xlogfile line",
    }
    assert notices.keys() == expected.keys()
    assert all(words in notices[name] for name, words in expected.items())

    dataset = undercroft.open_dataset(tmp_path / "a.store")
    whole, labelled, old, strange, cut, _ = dataset
    assert whole["actions"].tolist() == [0, 120, 1, 107]
    assert whole["scores"].tolist() == [0, 7, 4, 9]
    assert whole["rewards"].tolist() == [7, 0, 5, 5]
    assert whole["tty_cursor"].tolist() == [[0, len(WELCOME)], [1, 1], [1, 2], [1, 3]]
    assert (whole["strategies"].tolist(), labelled["strategies"].tolist()) == ([-1] * 4, [0, 1, 2, 3])
    assert_same_arrays(labelled, {name: whole[name] for name in (*OBSERVATIONS, "actions")})
    assert labelled["rewards"].tolist() == [5, 0, 5, 5]
    assert_same_arrays(old, {name: whole[name] for name in (*OBSERVATIONS, "actions")})
    assert strange["actions"].tolist() == [-1, 0]
    assert cut["dones"].tolist() == [False, False, True]
    assert [episode.end for episode in dataset.episodes] == ["death"] * 4 + ["cut"] * 2
    assert [episode.terminal for episode in dataset.episodes] == [True] * 4 + [False] * 2
    assert dataset.metadata(0)["death"] == "killed by a newt while asleep"
    assert {key: dataset.metadata(5)[key] for key in ("role", "race", "points")} == {
        "role": "Val",
        "race": "Dwa",
        "points": 9,
    }


@pytest.mark.parametrize("zipped", [False, True])
def test_every_file_is_read_or_named(tmp_path, zipped):
    source = tmp_path / "games"
    make_ttyrec(source / "deep/A.TTYREC3.BZ2", STEPS)
    (source / "deep/NLE.XLOGFILE").write_text(log_line("A.TTYREC3.BZ2"))
    for name in ("b.ttyrec3", "c.ttyrec3.bz2.part", ".DS_Store"):
        (source / name).write_bytes(ttyrec_bytes(STEPS))
    source = shutil.make_archive(source, "zip", source) if zipped else source
    summary = undercroft.import_data(source, tmp_path / "a.store", workers=1)
    assert (summary.episodes, [name for name, _ in summary.notices]) == (
        1,
        ["b.ttyrec3", "c.ttyrec3.bz2.part"],
    )


@pytest.mark.parametrize(
    ("status", "flags", "words"),
    [
        (b"Xp:1/0 T:1", "0x4", None),
        (b"Xp:1/0 T:1", "0x5", "wizard mode"),
        (b"Xp:1/0 T:1", "0x6", "explore mode"),
        (b"Xp:1/0", "0x4", "MiniHack"),
    ],
)
def test_a_game_by_other_rules_is_named(tmp_path, status, flags, words):
    opening = b"Dlvl:1 $:0 HP:12(12) Pw:2(2) AC:7 " + status + b"\x1b[K\x1b[H" + WELCOME
    make_ttyrec(tmp_path / "nld/a.ttyrec3.bz2", [(opening, 0, b"k"), *STEPS[1:]])
    (tmp_path / "nld/xlogfile").write_text(f"flags={flags}\t" + log_line("a.ttyrec3.bz2"))
    notices = undercroft.import_data(tmp_path / "nld", tmp_path / "a.store", workers=1).notices
    assert [words in message for _, message in notices] == ([True] if words else [])


def test_nles_wizard_mode_is_named_with_or_without_its_log(real_data, tmp_path):
    alone = shutil.copy(real_data / "untidy/wizard-mode/nle.8610.0.ttyrec3.bz2", tmp_path)
    for number, source in enumerate([real_data / "untidy/wizard-mode", alone]):
        notices = undercroft.import_data(source, tmp_path / f"{number}.store", workers=1).notices
        assert "wizard mode" in notices[0].message


def test_a_zip_and_any_number_of_workers_give_the_same_store(untidy, tmp_path):
    archive = shutil.make_archive(str(tmp_path / "games"), "zip", untidy)
    undercroft.import_data(untidy, tmp_path / "folder.store", workers=1)
    undercroft.import_data(archive, tmp_path / "zip.store", workers=2)
    assert (tmp_path / "folder.store").read_bytes() == (tmp_path / "zip.store").read_bytes()


def test_a_character_selects_games_even_without_their_log(untidy):
    dataset = undercroft.open_dataset(untidy, character="VAL-DWA-LAW")
    assert [episode.metadata["role"] for episode in dataset.episodes] == ["Val"]


def test_a_conversion_is_cached_until_its_source_changes(tmp_path):
    make_ttyrec(tmp_path / "a.ttyrec3.bz2", STEPS)
    first = undercroft.open_dataset(tmp_path).path
    written = first.stat().st_ino
    assert undercroft.open_dataset(tmp_path).path.stat().st_ino == written
    make_ttyrec(tmp_path / "a.ttyrec3.bz2", STEPS[:2])
    assert undercroft.open_dataset(tmp_path).steps == 2


def test_what_nle_records_imports_as_what_was_played(tmp_path):
    env = NetHackChallenge(
        character="mon-hum-neu",
        observation_keys=OBSERVATIONS,
        max_episode_steps=400,
        savedir=str(tmp_path / "nld"),
        save_ttyrec_every=1,
    )
    observation, info = env.reset(seed=2)
    player, seen, actions = Demonstrator(np.random.default_rng(0)), [], []
    while "end" not in info:
        seen.append(observation)
        actions.append(player.act(observation))
        observation, _, _, _, info = env.step(actions[-1])
    env.close()
    dataset = undercroft.open_dataset(tmp_path / "nld")
    recorded = dataset[0]
    start = next(n for n in range(4) if recorded["actions"][n : n + 400].tolist() == actions)
    for name in OBSERVATIONS:
        np.testing.assert_array_equal(recorded[name][start : start + 400], [step[name] for step in seen])
    assert (dataset.episodes[0].end, dataset.episodes[0].terminal) == ("quit", False)


def test_hihacks_published_games(real_data, tmp_path):
    summary = undercroft.import_data(real_data / "hihack", tmp_path / "a.store")
    dataset = undercroft.open_dataset(tmp_path / "a.store")
    assert [(e.steps, e.end) for e in dataset.episodes] == [
        (8993, "cut"),
        (712, "death"),
        (8048, "death"),
        (62990, "cut"),
    ]
    assert "missing" in dict(summary.notices)["7/nle.349182.0.ttyrec4.bz2"]
    assert len(np.unique(dataset[1]["strategies"])) == 5


@pytest.mark.parametrize(("name", "frame"), [("nle.2734875.0.ttyrec2", 150), ("nle.2783801.0.ttyrec3", 44)])
def test_nles_own_expected_frames(real_data, name, frame):
    folder = real_data / "nle-tests"
    screen = undercroft.open_dataset(folder / f"{name}.bz2")[0]["tty_chars"][frame - 1]
    expected = (folder / f"{name.rpartition('.')[0]}.frame.{frame}.txt").read_text().splitlines()
    assert [row.tobytes().decode().rstrip() for row in screen] == [line.rstrip() for line in expected]


def test_linked_folders_and_zips_that_reuse_names_lose_no_game(tmp_path):
    (tmp_path / "all").mkdir()
    for name, steps in (("a", 2), ("b", 4), ("c", 3)):
        make_ttyrec(tmp_path / name / "run/nle.1.0.ttyrec3.bz2", STEPS[:steps])
        (tmp_path / name / "run/nle.1.xlogfile").write_text(
            log_line("nle.1.0.ttyrec3.bz2", "Wiz") + log_line("nle.1.0.ttyrec3.bz2")
        )
    for name in "ab":
        shutil.make_archive(str(tmp_path / "all" / name), "zip", tmp_path / name)
    (tmp_path / "all/c").symlink_to(tmp_path / "c")
    (tmp_path / "all/loop").symlink_to(tmp_path / "all")
    dataset = undercroft.open_dataset(tmp_path / "all")
    assert [(e.steps, e.end, e.metadata["role"]) for e in dataset.episodes] == [
        (n, "death", "Mon") for n in (2, 4, 3)
    ]
    (tmp_path / "all/training.log").write_text("unrelated")
    assert undercroft.open_dataset(tmp_path / "all").path == dataset.path
