"""Made-up terminals, a taped game, and what a reader makes of them."""

import hashlib
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np

from undercroft import nethack
from undercroft.data.tape import read_tape
from undercroft.nethack.encoders.logbook import book
from undercroft.nethack.fields import ACTION_OF_KEY, INVENTORY, OBSERVATIONS

ROOM = """
-------
|..%..|   r
|.@...O####
|...>.|   #
---+---
"""


def screen(picture=ROOM, message="", status="T:10", cursor=None, lines=()):
    """O is an open door. The cursor is on the hero, unless it is given."""
    chars, colors = np.full((24, 80), ord(" "), np.uint8), np.full((24, 80), 7, np.int8)
    rows = {0: message, 23: f"Dlvl:1 $:0 HP:9(14) Pw:5(5) AC:4 Xp:1/0 {status}"}
    for row, text in (dict(enumerate(picture.split("\n"), start=2)) | rows | dict(lines)).items():
        chars[row, : len(text)] = list(text.encode())
    colors[(chars == ord("O")) | (chars == ord("+"))] = 3
    chars[1:22][chars[1:22] == ord("O")] = ord("-")
    return {
        "tty_chars": chars,
        "tty_colors": colors,
        "tty_cursor": np.int16(cursor or np.argwhere(chars == 64)[0]),
    }


def read_by(reader, *steps):
    """Steps of (the key before, the screen). Returns the notes, and the last step's fields."""
    state = np.zeros(1, reader.state_type)
    screens = {name: np.stack([s[name] for _, s in steps]) for name in steps[0][1]}
    previous = np.array([-1 if key is None else ACTION_OF_KEY[key[0]] for key, _ in steps])
    fields = reader.read(screens, previous, state, np.zeros(len(steps), int))
    return state[0], {name: array[-1] for name, array in fields.items()}


def route(notes, sort):
    distance, ways, _ = notes["routes"][sort]
    return distance, "".join(chr(key) for bit, key in enumerate(book.DIRECTION_KEYS) if ways >> bit & 1)


@cache
def taped_game(steps=3000):
    """The start of the first built-in monk's game."""
    taped = read_tape(Path(nethack.__file__).parent / "tapes/monks.tape").episodes[0]
    actions = taped.actions()[:steps]
    names = OBSERVATIONS + INVENTORY
    with closing(nethack.NetHackChallenge(character=taped.task, observation_keys=names)) as env:
        seen = [env.reset(seed=taped.seed, options={"start_time": taped.setup["start_time"]})[0]]
        seen += [env.step(action)[0] for action in actions[:-1]]
    return {name: np.stack([step[name] for step in seen]) for name in names} | {"actions": actions}


def read_taped_game(reader):
    game = taped_game()
    previous = np.append(-1, game["actions"][:-1])
    return reader.read(game, previous, np.zeros(1, reader.state_type), np.zeros(len(previous), int))


def digests(reader):
    """Of the taped game's features: as read, and as augmented."""
    fields = read_taped_game(reader)
    actions = taped_game()["actions"]
    batch = {name: array[None].copy() for name, array in (fields | {"actions": actions}).items()}
    augmented = reader.augment(batch, np.arange(len(actions))[None], np.random.default_rng(0))
    return [
        hashlib.sha256(b"".join(array.tobytes() for array in arrays.values())).hexdigest()[:12]
        for arrays in (fields, augmented)
    ]
