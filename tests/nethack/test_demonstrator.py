import numpy as np
import pytest

from undercroft.nethack.demonstrator import Demonstrator
from undercroft.nethack.env import NetHackChallenge
from undercroft.nethack.fields import KEYS

PRAY, KICK, ESCAPE = "\xf0", "\x04", "\x1b"
COLOURS = {"+": 3, "e": 4}  # a door and a floating eye


def screen(*rows, message="", asking=False, hit_points=14, turn=500, condition=""):
    status = f"Dlvl:1 $:0 HP:{hit_points}(14) Pw:5(5) AC:4 Xp:1/0 T:{turn} {condition}"
    lines = [message, "", *(f"  {row}" for row in rows), *[""] * (21 - len(rows)), status]
    chars = np.array([list(line.ljust(80).encode()) for line in lines], np.uint8)
    colors = np.full(chars.shape, 7, np.int8)
    for character, colour in COLOURS.items():
        colors[chars == ord(character)] = colour
    cursor = (0, len(message)) if asking else np.argwhere(chars == ord("@"))[0]
    return {"tty_chars": chars, "tty_colors": colors, "tty_cursor": np.array(cursor, np.uint8)}


def room(row, **kwargs):
    wall = "-" * (len(row) + 2)
    return screen(wall, f"|{row}|", wall, **kwargs)


def keys_for(*screens):
    demonstrator = Demonstrator(np.random.default_rng(0))
    return "".join(chr(KEYS[demonstrator.act(observation)]) for observation in screens)


def play(character, seed, steps):
    keys = ["tty_chars", "tty_colors", "tty_cursor"]
    with NetHackChallenge(
        character=character, observation_keys=keys, max_episode_steps=steps, no_progress_timeout=100
    ) as env:
        demonstrator = Demonstrator(np.random.default_rng(seed))
        observation, info = env.reset(seed=seed)
        while "end" not in info:
            observation, *_, info = env.step(demonstrator.act(observation))
    return info


@pytest.mark.parametrize(
    ("message", "key"),
    [
        ("You hit the newt.--More--", "\r"),
        ("Really attack the watchman? [yn] (n)", "n"),
        ("Are you sure you want to pray? [yn] (n)", "y"),
        ("There is a kobold corpse here; eat it? [ynq] (n)", "n"),
        ("What do you want to eat? [fgh or ?*]", "f"),
        ("Call a scroll labeled NR 9:", ESCAPE),
    ],
)
def test_answers_prompts(message, key):
    assert keys_for(room("@.>", message=message, asking=True)) == key


@pytest.mark.parametrize(
    ("observation", "key"),
    [
        pytest.param(room("Z@.>"), "h", id="fights before leaving"),
        pytest.param(room("e@.>"), "l", id="leaves a floating eye alone"),
        pytest.param(room("$.@>"), "h", id="fetches nearby gold"),
        pytest.param(room("$......@>"), "l", id="ignores distant gold"),
        pytest.param(room("@.>", condition="Hungry"), "e", id="eats"),
        pytest.param(room("@.>", hit_points=7), "9", id="rests"),
        pytest.param(room("Z@", hit_points=3), PRAY, id="prays when dying"),
        pytest.param(room("Z@", hit_points=3, turn=20), "h", id="does not pray too early"),
        pytest.param(screen("---+-", "|.@.|", "-----"), "l", id="meets a door head on"),
    ],
)
def test_priorities(observation, key):
    assert keys_for(observation) == key


def test_remembers_the_stairs_beneath_it():
    assert keys_for(room("@>"), room(".@", turn=501)) == "l>"


def test_kicks_a_locked_door():
    rows = ("---", "|@+", "---")
    locked = screen(*rows, message="This door is locked.")
    asked = screen(*rows, message="In what direction?", asking=True)
    assert keys_for(screen(*rows), locked, asked) == f"l{KICK}l"


def test_walks_away_from_a_peaceful_monster():
    asked = room("G@.>", message="Really attack the gnome? [yn] (n)", asking=True)
    assert keys_for(room("G@.>"), asked, room("G@.>")) == "hnl"


def test_stops_trying_to_eat_with_no_food():
    refused = room("@.>", condition="Hungry", message="You don't have anything to eat.")
    assert keys_for(room("@.>", condition="Hungry"), refused) == "el"


def test_tries_to_pass_a_turn_when_the_game_stands_still():
    assert "s" in keys_for(*[room("Z@", message="You miss the zombie.")] * 40)


def test_monks_score_well():
    assert np.mean([play("mon-hum-neu", seed, 1200)["score"] for seed in range(3)]) > 300


@pytest.mark.parametrize("character", ["val-dwa-law", "wiz-elf-cha", "tou-hum-neu"])
def test_other_roles_make_progress(character):
    info = play(character, 1, 600)
    assert info["end"] in ("death", "step_limit")
    assert info["depth"] > 1
