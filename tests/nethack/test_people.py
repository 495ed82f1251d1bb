"""People's recordings. Most are made here, from what the real NetHack writes under people's options."""

import bz2
import gzip
import json
import lzma
import shutil
import struct
from datetime import UTC, datetime

import numpy as np
import pytest
from nle.nethack import NETHACKOPTIONS

import undercroft
from undercroft import UndercroftError, cli
from undercroft.nethack import NetHackChallenge
from undercroft.nethack.demonstrator import Demonstrator
from undercroft.nethack.fields import ACTION_OF_KEY, OBSERVATIONS
from undercroft.nethack.importers.emulator import Emulator

START = 1_600_000_000
PACKERS = {"": bytes, ".bz2": bz2.compress, ".gz": gzip.compress, ".xz": lzma.compress}
BANNER = b"\x1b[2J\x1b[1;1HPlayer: Ada\r\nGame: NetHack 3.6.6\r\n\x1b[2JNetHack, Copyright 1985-2020"
WELCOME = b"Hello Ada, welcome to NetHack!  You are a lawful dwarven Valkyrie."
WELCOME_BACK = b"Hello Ada, the dwarven Valkyrie, welcome back to NetHack!"
GAME_OVER = b"\x1b[HDo you want your possessions identified? [ynq] (n) "


def screen(turn, message=b"", score=None, depth=1):
    upper = b"Ada the Stripling   St:18 Dx:9 Co:9 In:9 Wi:9 Ch:9  Lawful" + (
        b" S:%d" % score if score else b""
    )
    lower = b"Dlvl:%d  $:0  HP:9(9) Pw:1(1) AC:6  Exp:1 T:%d" % (depth, turn)
    return b"\x1b[H\x1b[2J%s\x1b[23;1H%s\x1b[24;1H%s\x1b[5;%dH@\x08" % (message, upper, lower, 5 + turn % 50)


def session(first_turn=1, steps=3, **facts):
    opening = screen(first_turn, WELCOME if first_turn == 1 else WELCOME_BACK, **facts)
    return [BANNER, opening, *(screen(first_turn + step, **facts) for step in range(1, steps))]


def write(folder, seconds, outputs, suffix=".bz2", gaps=None):
    times = seconds + np.cumsum([0, *(gaps or [0.5] * (len(outputs) - 1))])
    records = [
        struct.pack("<iii", int(t), round(t % 1 * 1e6), len(o)) + o
        for t, o in zip(times, outputs, strict=True)
    ]
    path = folder / f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d.%H:%M:%S}.ttyrec{suffix}"
    folder.mkdir(parents=True, exist_ok=True)
    path.write_bytes(PACKERS[suffix](b"".join(records)))
    return path


def line(start, end, separator="\t", **changes):
    facts = {"version": "3.6.6", "points": 50, "deathlev": 1, "maxlvl": 1, "role": "Val", "race": "Dwa"}
    facts |= {"align": "Law", "name": "Ada", "death": "killed by a newt", "turns": 99}
    facts |= {"starttime": start, "endtime": end} | changes
    return separator.join(f"{key}={value}" for key, value in facts.items()) + "\n"


def imported(source, **options):
    out = source.parent / f"{len(list(source.parent.glob('*')))}.store"
    summary = undercroft.import_data(source, out, workers=1, **options)
    return undercroft.open_dataset(out), summary.notices


def turns(dataset, number):
    return [int(row.tobytes().split(b"T:")[1]) for row in dataset[number]["tty_chars"][:, 23]]


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "nao"
    ada = root / "ada"
    write(ada, START, [*session(), b"\x1b[HSaving...", b"Be seeing you..."])
    write(ada, START + 9000, [*session(4, score=7), GAME_OVER, b"y"], ".gz")
    write(
        ada, START + 9100, [*session(steps=5, depth=3), GAME_OVER], ".xz"
    )  # so soon that both lines are near
    write(ada, START + 5000, session(70), "")  # of another version, while the first game was saved
    write(root / "Bob", START, [*session(steps=6), GAME_OVER])
    banned = write(root / "Bob", START + 500, session(steps=7))
    write(root / "Bob", START + 900, [*session(steps=8), GAME_OVER])
    write(root / "Bob", START + 2000, session(steps=9, depth=12))
    path = next(ada.glob("*.ttyrec"))
    path.write_bytes(path.read_bytes().replace(b"NetHack 3.6.6", b"NetHack 3.4.3"))
    (root / "blacklist.txt").write_text(f"Bob/{banned.name.replace(':', '_')}\r\n")
    (root / "xlogfile.nh366").write_text(
        line(START + 20, START + 9010)
        + line(START + 9105, START + 9110, points=900, maxlvl=3, death="ascended")
        + "half a li\n"
        + line(START + 903, START + 910, name="bob", death="quit", turns=4)
        + line(START, START + 99, name="Nobody")
    )
    (root / "xlogfile.full.txt").write_text(
        line(START - 90_000, START + 90_000, ":", version="3.4.3", points=3)
        + line(START + 1, START + 9, ":", version="3.4.3", name="Bob", role="Wiz", race="Elf", align="Cha")
    )
    return root


def test_a_tree_is_joined_by_player_and_time(tree):
    dataset, notices = imported(tree)
    games = {(e.metadata["name"], e.metadata.get("points")): n for n, e in enumerate(dataset.episodes)}
    found = {
        key: (turns(dataset, n), dataset.episodes[n].end, dataset.episodes[n].terminal)
        for key, n in games.items()
    }
    assert found == {
        ("Ada", 50): ([1, 2, 3, 4, 5, 6], "death", True),
        ("Ada", 900): ([1, 2, 3, 4, 5], "ascended", True),
        ("Ada", 3): ([70, 71, 72], "death", False),  # its last session is missing
        ("Bob", 50): ([1, 2, 3, 4, 5, 6], "death", True),
        ("Ada", None): (list(range(1, 10)), "unknown", False),  # the name in its banner
    }
    assert all((episode["actions"] == -1).all() and episode["dones"].sum() == 1 for episode in dataset)
    said = "\n".join(message for _, message in notices)
    for remark in (
        "blacklist",
        "within 10 turns",
        "from line 3",
        "ending is unknown",
        "stop before the game's end",
    ):
        assert remark in said


def test_a_players_folder_or_one_file_finds_the_xlogfiles_of_its_tree(tree, tmp_path):
    with undercroft.open_dataset(tree / "ada") as dataset:
        assert sorted(episode.metadata["points"] for episode in dataset.episodes) == [3, 50, 900]
    with undercroft.open_dataset(next((tree / "ada").glob("*.xz"))) as dataset:
        assert [episode.end for episode in dataset.episodes] == ["ascended"]


@pytest.mark.parametrize(
    ("where", "steps"),
    [
        (["role=wiz"], [6]),
        (["version~3.4", "points<10"], [3]),
        (["points>=100"], [5]),
        (["depth>=3"], [5, 9]),
        (["ascended=true"], [5]),
        (["steps>6"], [9]),
    ],
)
def test_where_selects_alike_in_an_import_and_in_a_subset(tree, tmp_path, where, steps):
    assert sorted(episode.steps for episode in imported(tree, where=where)[0].episodes) == steps
    undercroft.subset_store(tree, tmp_path / "subset.store", where=where)
    with undercroft.open_dataset(tmp_path / "subset.store") as subset:
        assert sorted(episode.steps for episode in subset.episodes) == steps


def test_a_wrong_condition_is_refused_before_any_recording_is_read(tree):
    with pytest.raises(UndercroftError, match="Did you mean 'points'"):
        imported(tree, where="point>1")
    with pytest.raises(UndercroftError, match="No game meets"):
        imported(tree, where="points>1000")


def test_without_an_xlogfile_a_restored_game_goes_on_and_a_second_game_in_a_file_is_its_own(tmp_path):
    folder = tmp_path / "ada"
    write(folder, START, session())
    write(folder, START + 999, [*session(4), GAME_OVER, b"\x1b[2Jp) Play  q) Quit", *session(steps=2)])
    dataset, _ = imported(folder)
    assert [turns(dataset, number) for number in range(len(dataset))] == [[1, 2, 3, 4, 5, 6], [1, 2]]
    assert dataset.metadata(0).items() >= {"role": "Val", "align": "Law", "version": "3.6.6"}.items()


def test_later_games_in_one_file_have_their_own_lines_whatever_becomes_of_the_first(tmp_path):
    samurai = [output.replace(b"dwarven Valkyrie", b"human Samurai") for output in session(steps=4)]
    write(tmp_path / "nao/ada", START, [*session(), GAME_OVER, *samurai, b"Saving...", *session(steps=5)])
    quit_at_once = line(START, START + 2, death="quit", turns=1)
    (tmp_path / "nao/xlogfile").write_text(quit_at_once + line(START + 3, START + 5, role="Sam", race="Hum"))
    dataset, _ = imported(tmp_path / "nao")
    found = [(game.metadata["role"], game.steps, game.end, game.terminal) for game in dataset.episodes]
    assert found == [("Sam", 4, "death", False), ("Val", 5, "unknown", False)]
    assert [game.steps for game in imported(tmp_path / "nao", where="role=Sam")[0].episodes] == [4]


def test_of_two_copies_of_a_recording_the_fuller_is_read(tree):
    expected = [(game.digest, game.end) for game in imported(tree)[0].episodes]
    shutil.copytree(tree / "ada", tree / "backup/ada")
    whole = next((tree / "ada").glob("*.bz2"))
    whole.with_name(whole.name.replace(".ttyrec.bz2", " (1).ttyrec")).write_bytes(
        bz2.decompress(whole.read_bytes())[:200]
    )
    (tree / "blacklist.txt").write_text((tree / "blacklist.txt").read_text().replace("/", "\\"), "utf-8-sig")
    assert [(game.digest, game.end) for game in imported(tree)[0].episodes] == expected


def test_a_step_is_a_wait_for_a_key(tmp_path):
    outputs = [screen(turn) for turn in range(1, 7)]
    write(tmp_path / "timed", START, outputs, gaps=[0.001, 0.03, 0.0502, 0.0503, 2])
    assert turns(imported(tmp_path / "timed")[0], 0) == [2, 5, 6]
    write(tmp_path / "running", START, [screen(1), screen(2) + b"\x1b[24;48H", screen(3)])
    assert turns(imported(tmp_path / "running")[0], 0) == [1, 3]
    mark = b"\x1b[1;3z"
    write(tmp_path / "marked", START, [screen(1) + mark + screen(2) + mark, screen(3), screen(4) + mark])
    assert turns(imported(tmp_path / "marked")[0], 0) == [1, 2, 4]


def test_damage_loses_only_what_cannot_be_read(tmp_path):
    folder = tmp_path / "ada"
    cut = write(folder, START, session(steps=5), "")
    cut.write_bytes(cut.read_bytes()[:-9])
    write(folder, START + 10, [BANNER, b"Shall I pick a character for you?"])
    write(folder, START + 20, [b"\x1b[1;2;3;4H\x1b[?5m\x1b[9K\xff\x00", *session(steps=2)])
    (folder / "notes.ttyrec.gz").write_text("no gzip")
    (folder / "text.ttyrec").write_text("These words are no recording.")
    dataset, notices = imported(folder)
    assert [episode.steps for episode in dataset.episodes] == [4, 2]
    said = "\n".join(message for _, message in notices)
    for remark in ("stops mid-stream", "shows no game", "it is damaged", "no ttyrec of version 1"):
        assert remark in said


def test_rewards_come_from_a_score_on_the_status_line_and_their_lack_is_refused(tmp_path, capsys):
    write(
        tmp_path / "nao/ada",
        START,
        [screen(turn, score=score) for turn, score in enumerate((5, 5, 25, 20), 1)],
    )
    write(tmp_path / "nao/bob", START, session(steps=30))
    dataset, _ = imported(tmp_path / "nao")
    assert dataset[0]["rewards"].tolist() == [0, 20, 0, 0]
    assert (dataset.has_actions, dataset.has_rewards, dataset.select([0]).has_rewards) == (False, False, True)
    assert cli.main(["data", "info", str(dataset.path), "--json"]) == 0
    info = json.loads(capsys.readouterr().out)
    assert (info["episodes_without_actions"], info["episodes_without_rewards"]) == (2, 1)

    tiny = {"update_steps": 1, "batch_size": 2, "eval_every": 0}
    with pytest.raises(UndercroftError, match=r"no keys in 2 of its 2 games.*data label"):
        undercroft.train("bc", data=dataset.path, out=tmp_path / "run", **tiny)
    labelled = tmp_path / "labelled.store"
    undercroft.nethack.label_data(dataset.path, labelled, workers=1)
    for algorithm in ("iql", "fbc"):
        with pytest.raises(UndercroftError, match=r"needs rewards.*has_rewards=true"):
            undercroft.train(algorithm, data=labelled, out=tmp_path / "run", **tiny)
    assert not (tmp_path / "run").exists()
    assert undercroft.train("bc", data=labelled, out=tmp_path / "run", **tiny).step == 1


def played(folder, keys=None, options=()):
    """The screens of a real game, its keys, and what NetHack wrote before each key."""
    env = NetHackChallenge(
        character="mon-hum-neu", options=[*NETHACKOPTIONS, *options], savedir=str(folder), save_ttyrec_every=1
    )
    observation, _ = env.reset(seed=5)
    player = Demonstrator(np.random.default_rng(0))
    screens, actions = [], []
    for step in range(250):
        screens.append(observation)
        opening = [*ACTION_OF_KEY[list(b"i\x1b")]]
        actions.append(keys[step] if keys else opening[step] if step < 2 else player.act(observation))
        observation = env.step(actions[-1])[0]
    env.close()
    data, outputs = bz2.decompress(next(folder.glob("*.ttyrec3.bz2")).read_bytes()), [b""]
    while data:
        *_, length, channel = struct.unpack_from("<iiiB", data)
        outputs[-1] += data[13 : 13 + length] if channel == 0 else b""
        outputs += [b""] * (channel == 1)
        data = data[13 + length :]
    return screens, actions, outputs[:-1]


@pytest.mark.parametrize("options", [(), ("hitpointbar", "hilite_pet", "boulder:0")])
def test_whatever_the_options_the_screens_are_those_that_nle_shows(tmp_path, options):
    expected, keys, _ = played(tmp_path / "plain")
    _, _, outputs = played(tmp_path / "own", keys, options)
    write(tmp_path / "agent", START, outputs)
    dataset, _ = imported(tmp_path / "agent")
    game = dataset[0]
    for name in OBSERVATIONS:
        found, wanted = game[name][-len(expected) :], np.array([seen[name] for seen in expected])
        if options and name != "tty_cursor":  # the bar pushes the score's third digit off the line
            found[:, 22, 77] = wanted[:, 22, 77]
        np.testing.assert_array_equal(found, wanted, name)
    assert dataset.has_rewards == (not options)


def shown(output):
    emulator = Emulator()
    emulator.feed(screen(1) + output)
    observation = emulator.observation()
    return [row.tobytes().decode().rstrip() for row in observation["tty_chars"]], observation


@pytest.mark.parametrize(
    "room",
    [
        b"\x1b(0lq\x1b[33ma\x1b[mk\r\n\x1b[33ma\x1b[m~`x\r\nmqqj\x1b(B#",
        b"\x1b)0\x0elq\x1b[33ma\x1b[mk\r\n\x1b[33ma\x1b[m~`x\r\nmqqj\x0f#",
        "┌─\x1b[33m■\x1b[m┐\r\n\x1b[33m■\x1b[m·≈│\r\n└──┘▒".encode("cp437"),
        "┌─\x1b[33m▒\x1b[m┐\r\n\x1b[33m▒\x1b[m·≈│\r\n└──┘░".encode(),
    ],
)
def test_line_drawing_becomes_the_default_symbols(room):
    assert shown(b"\x1b[10;1H" + room + b"\x1b[5;6H")[0][9:12] == ["--|-", "-.}|", "----#"]


def test_every_way_to_write_a_colour_gives_nles_number():
    styles = (b"33", b"1;33", b"93", b"38;5;3", b"1;38;5;3", b"38;5;226", b"38;2;255;255;0", b"7;1;37", b"0")
    _, observation = shown(
        b"\x1b[10;1H" + b"".join(b"\x1b[%smd\x1b[m" % style for style in styles) + b"\x1b[5;6H"
    )
    assert observation["tty_colors"][9, :10].tolist() == [3, 11, 11, 3, 11, 11, 11, 15, 7, 0]


def test_what_lies_beyond_a_wide_terminals_80th_column_is_brought_in():
    entries = [b"\x1b[%d;83H\x1b[K \x1b[32ma - 10 darts\x1b[m" % row for row in range(1, 31)]
    lines, observation = shown(b"".join(entries) + b"\x1b[31;83H (end) ")
    assert (lines[1], lines[4][5], lines[23][66:]) == (" " * 67 + "a - 10 darts", "@", " (end)")
    assert observation["tty_cursor"].tolist() == [23, 73]
    assert set(observation["tty_colors"][1].tolist()) == {0, 7}

    message = b"The jackal bites!  " * 4 + b"You kill the jackal!"
    assert (
        shown(b"\x1b[H" + message + b"\x1b[5;6H")[0][0] == "The jackal bites!  " * 3 + "You kill the jackal!"
    )
    lines, observation = shown(b"\x1b[H" + message + b"--More--")
    assert (lines[1], observation["tty_cursor"].tolist()) == ("kill the jackal!--More--", [1, 24])


def test_the_real_recordings(real_data, tmp_path):
    undercroft.import_data(real_data / "human", tmp_path / "people.store")
    dataset = undercroft.open_dataset(tmp_path / "people.store")
    facts = [dataset.metadata(number) for number in range(len(dataset))]
    assert [(game["name"], game["role"], game["version"], game["has_rewards"]) for game in facts] == [
        ("Anarchos", "Val", "3.6.6", False),
        ("Qvazzler", "Wiz", "3.4.3", True),
        ("fare", "Wiz", "3.4.3", True),
        ("heather", "Wiz", "3.6.6", False),
        ("mackeyth", "Mon", "3.6.0", False),
    ]
    for game in dataset:
        assert b"Dlvl:" in game["tty_chars"][0].tobytes()
        assert 32 <= game["tty_chars"].min() <= game["tty_chars"].max() < 127
    assert dataset[3]["tty_chars"][-1, 0].tobytes().rstrip() == b"You die...--More--"
    assert undercroft.watch(dataset.path, out=tmp_path / "game.gif", episode=4) == 12
