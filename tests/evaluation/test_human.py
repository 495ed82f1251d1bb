"""`record --policy human`, through a real pseudo-terminal."""

import os
import pty
import select
import signal
import subprocess
import termios

import pytest
from makers import COMMAND

import undercroft
from undercroft import UndercroftError
from undercroft.data.tape import read_tape
from undercroft.nethack.fields import KEYS


class Terminal:
    def __init__(self, out, *flags):
        self.ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 80))
        self.settings = termios.tcgetattr(self.ours)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        # It is the process's controlling terminal, so closing it sends SIGHUP.
        command = ["setsid", "--ctty", *COMMAND, "record", "--policy", "human", "--out", str(out), *flags]
        self.process = subprocess.Popen(command, **streams)
        os.close(theirs)
        self.expect(b"Ctrl-C stops")

    def expect(self, text):
        shown = b""
        while text not in shown:
            assert select.select([self.ours], [], [], 120)[0], shown
            shown += os.read(self.ours, 1 << 16)
        return shown

    def type(self, *keys):
        for key in keys:
            os.write(self.ours, key)
            shown = self.expect(b"Ctrl-C stops")
        return shown

    def finish(self, keys=b""):
        os.write(self.ours, keys)
        self.expect(b"Wrote")
        assert self.process.wait() == 0
        assert termios.tcgetattr(self.ours) == self.settings
        os.close(self.ours)


def games_on(tape):
    assert undercroft.verify_store(tape)
    return [(bytes(KEYS[a] for a in game.actions()), game.end) for game in read_tape(tape).episodes]


def test_keys_are_kept_until_the_person_quits(tmp_path):
    terminal = Terminal(tmp_path / "own.tape")
    assert b"Weapons" not in terminal.type(b"s", b"\x1b[A", b"\x1bOC")
    assert b"not one of the agents' actions" in terminal.type(b"\x7f")
    assert b"Comestibles" in terminal.type(b"i")
    assert b"quit?" in terminal.type(b"\x1b", b"\x1bq")
    terminal.finish(b"y")
    assert games_on(tmp_path / "own.tape") == [(b"skli\x1b\xf1y", "quit")]
    assert read_tape(tmp_path / "own.tape").episodes[0].metadata["player"] == "human"
    assert [path.name for path in tmp_path.iterdir()] == ["own.tape"]


@pytest.mark.parametrize("how", ["Ctrl-C", "SIGTERM", "closed"])
def test_any_stop_keeps_what_was_played(tmp_path, how):
    terminal = Terminal(tmp_path / "own.tape")
    terminal.type(b"s", b"j")
    if how == "closed":
        os.close(terminal.ours)
        assert terminal.process.wait() == 0
    else:
        if how == "SIGTERM":
            terminal.process.send_signal(signal.SIGTERM)
        terminal.finish(b"\x03" * (how == "Ctrl-C"))
    assert games_on(tmp_path / "own.tape") == [(b"sj", "cut")]


def test_a_person_takes_over_one_game_after_another(nethack_store, tmp_path):
    flags = ("--start-from", str(nethack_store), "--start-step", "40", "--max-steps", "2")
    terminal = Terminal(tmp_path / "own.tape", *flags)
    terminal.type(b"\x1b")
    os.write(terminal.ours, b"s")
    terminal.expect(b"Enter plays the next game")
    terminal.type(b"\r", b":")
    terminal.finish(b"\x03")
    with undercroft.open_dataset(nethack_store) as earlier:
        openings = [bytes(KEYS[a] for a in earlier[number]["actions"][:40]) for number in (0, 1)]
    assert games_on(tmp_path / "own.tape") == [
        (openings[0] + b"\x1bs", "step_limit"),
        (openings[1] + b":", "cut"),
    ]
    assert [game.metadata["start_step"] for game in read_tape(tmp_path / "own.tape").episodes] == [40, 40]


def test_it_needs_a_terminal_and_a_game_with_a_keyboard(tmp_path):
    with pytest.raises(UndercroftError, match="standard input is not one"):
        undercroft.record("human", tmp_path / "own.tape")
    with pytest.raises(UndercroftError, match="cannot be played by a person"):
        undercroft.record("human", tmp_path / "own.store", game="minecraft")
    with pytest.raises(UndercroftError, match="record --policy human"):
        undercroft.evaluate("human")
    assert not list(tmp_path.iterdir())
