"""A few trials of the soak script. Training and sweeps are stopped in the tests of their own folders."""

import signal
import subprocess

import pytest
from faults.soak import soak
from makers import COMMAND, wait_until

import undercroft


@pytest.mark.parametrize("scenario", ["import", "download"])
def test_a_killed_command_leaves_nothing_and_can_be_given_again(tmp_path, scenario):
    assert any(soak(scenario, 3, tmp_path, latest=0.8)), "no kill landed"


def test_a_killed_evaluation_keeps_the_games_that_it_finished(tmp_path, recall_store, monkeypatch, capfd):
    run = undercroft.train("bc", data=recall_store, out=tmp_path / "run", update_steps=1).run
    (tmp_path / f"hang-once-{10**15 + 90}").touch()
    monkeypatch.setenv("TOY_FAULTS", str(tmp_path))
    with subprocess.Popen([*COMMAND, "eval", run, "--episodes=100", "--workers=1"]) as process:
        wait_until(
            process, lambda: not any(tmp_path.glob("hang-*")) and any(run.glob("evaluations/unfinished-*"))
        )
        process.send_signal(signal.SIGKILL)
    (journal,) = run.glob("evaluations/*")
    first_line = journal.read_bytes().split(b"\n")[1]
    journal.write_bytes(
        journal.read_bytes().replace(first_line, first_line.replace(b'"steps": 4', b'"steps": 5'))
    )
    result = undercroft.evaluate(run, episodes=100, workers=1)
    assert [(game["seed"] - 10**15, game["steps"]) for game in result.episodes] == [
        (n, 4) for n in range(100)
    ]
    assert sorted(path.suffix for path in run.glob("evaluations/*")) == [".json", ".tape"]
    assert "of these games were finished earlier" in capfd.readouterr().err
