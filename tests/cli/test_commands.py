import json
import subprocess
from dataclasses import replace

import pytest
from makers import COMMAND, make_hdf5, run_python

import undercroft
from undercroft import quickstart
from undercroft.cli import COMMANDS, main
from undercroft.data.tape import read_tape, write_tape
from undercroft.game.registry import load_game


@pytest.fixture
def run(capsys):
    def run(*words):
        assert main([str(word) for word in words]) == 0
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in words else printed

    return run


def test_import_info_and_verify(run, tmp_path):
    store = tmp_path / "mes données.store"
    imported = run("data", "import", make_hdf5(tmp_path / "a.hdf5", (4, 5)), "--out", store, "--json")
    info = run("data", "info", store, "--json")
    for result in (imported, info):
        assert (result["episodes"], result["steps"], result["bytes"]) == (2, 9, store.stat().st_size)
    assert "2 mon-hum-neu" in run("data", "info", store)
    assert run("data", "verify", store, "--json") == {"ok": True, "chunks": 2}


def test_record_train_and_eval(run, tmp_path):
    store, out = tmp_path / "a.store", tmp_path / "run"
    assert "1.0 ± 0.0" in run("record", "--game", "toy", "--episodes", 5, "--workers", 1, "--out", store)
    assert run("train", "bc", "--data", store, "--out", out, "--update-steps", 3, "--json")["step"] == 3
    assert "play greedy" in run("eval", out, "--episodes", 2, "--workers", 1, "--greedy")


def test_quickstart_prints_json_alone_and_can_be_run_again(run, tmp_path):
    words = ["quickstart", "--out", str(tmp_path), "--scale", "0.02"]
    results = json.loads(
        subprocess.run([*COMMAND, *words, "--json"], stdout=subprocess.PIPE, check=True).stdout
    )
    assert results["demonstrator"]["mean_score"] > results["random"]["mean_score"]
    assert results["clone"]["episodes"][0].keys() >= {"score", "depth", "steps", "end", "seed"}
    teacher = results["teacher"]
    assert (teacher["name"], teacher["episodes"]) == ("autoascend", 2)
    assert teacher["at_the_cut"]["mean_score"] < 200 < teacher["whole_games"]["mean_score"]
    assert "data:image/gif" in (tmp_path / "report/index.html").read_text()
    assert run(*words).split()[:3] == ["random", "clone", "demonstrator"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("data info missing.store", "missing.store does not exist"),
        ("data info notes.txt", "not an Undercroft store"),
        ("data import notes.txt --out a.store", "no recordings in a known format"),
        ("data import notes.txt --out notes.txt", "exists already"),
        ("record --out notes.txt/a.store", "notes.txt"),
        ("train bcc --data STORE --out run", "Did you mean 'bc'"),
        ("train --data STORE --out run", "Name the algorithm"),
        ("eval .", "not a run folder"),
        ("eval random --greedy --sample", "Choose one of"),
    ],
)
def test_a_mistake_exits_2_with_one_line(capsys, tmp_path, monkeypatch, recall_store, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("hello")
    assert main(words.replace("STORE", str(recall_store)).split()) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert message in printed.err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    assert f"undercroft {command}" in capsys.readouterr().out


def test_help_and_reading_data_stay_light(nethack_store):
    script = f"""
import sys, undercroft.cli
undercroft.cli.main(["--help"])
assert "numpy" not in sys.modules
undercroft.SequentialBuffer(undercroft.open_dataset({str(nethack_store)!r}, character="mon-hum-neu"), 2, 2).sample()
print(sorted({{"torch", "nle"}} & sys.modules.keys()))
"""
    assert run_python(script).endswith("[]\n")


def test_training_needs_no_nle(nethack_store, tmp_path):
    script = f"""
import sys, undercroft
sys.modules["nle"] = None
print(undercroft.train("bc", data={str(nethack_store)!r}, out={str(tmp_path)!r}, update_steps=2).step)
"""
    assert run_python(script) == "2\n"


def test_a_repeated_list_flag_keeps_every_value(run, tmp_path):
    source, out = make_hdf5(tmp_path / "a.hdf5", (4, 5, 6)), tmp_path / "b.store"
    assert (
        run("data", "subset", source, "--where=steps>4", "--out", out, "--where", "steps<6", "--json")[
            "steps"
        ]
        == 5
    )


def test_quickstart_turns_to_the_demonstrator_where_tapes_depart(tmp_path, monkeypatch, capsys):
    game = load_game("nethack")
    tape = read_tape(game.builtin_folder / "tapes/monks.tape")
    other_games = [replace(episode, seed=episode.seed + 1) for episode in tape.episodes[:2]]
    write_tape(tmp_path / "tapes/monks.tape", replace(tape, episodes=other_games))
    monkeypatch.setattr(type(game), "builtin_folder", tmp_path)
    teacher, store = quickstart._get_games(game, None, tmp_path, 0.02, 100)
    assert (teacher, undercroft.store_info(store)["steps"]) == ("demonstrator", 200)
    assert "departs from the tape between steps 0 and 127" in capsys.readouterr().err
