import json
import subprocess
import sys

import pytest
from nle.nethack import NETHACKOPTIONS

import undercroft
from undercroft import UndercroftError, cli
from undercroft.nethack import ArenaBot, NetHackChallenge


def test_the_arenas_own_runner_plays_an_exported_bot(tmp_path):
    assert cli.main(["export", "builtin:monk", "--format", "nethackers", "--out", str(tmp_path / "bot")]) == 0
    flags = ["--solution", tmp_path / "bot", "--batch", '[[0, "mon-hum-neu-mal"]]', "--max-steps", "600"]
    subprocess.run(
        [sys.executable, "-m", "nethackers.arena.run", *flags, "--out", tmp_path / "out.json"], check=True
    )
    (game,) = json.loads((tmp_path / "out.json").read_text())
    assert (game["status"], game["error"]) == ("completed", None)
    assert game["turns"] > 100


def test_the_bot_turns_autopickup_on_in_each_game():
    env = NetHackChallenge(character="mon-hum-neu", options=[*NETHACKOPTIONS[1:], "!autopickup"])
    bot = ArenaBot("builtin:monk")
    for seed in (0, 1):
        observation, _ = env.reset(seed=seed)
        bot.reset(observation)
        messages = b""
        for _ in range(4):
            observation = env.step(bot.act(observation))[0]
            messages += observation["message"].tobytes()
        assert b"Autopickup: ON" in messages
    env.close()


def test_another_games_agent_is_refused(recall_run, tmp_path):
    with pytest.raises(UndercroftError, match="format for an agent of toy"):
        undercroft.export_policy(recall_run, tmp_path / "bot", format="nethackers")
    assert not list(tmp_path.iterdir())
