"""A NetHack player that presses keys about as often as a person does, to no purpose. A labeller learns from it.

undercroft record --policy examples/novice.py --episodes 100 --max-steps 2000 --out novice.tape
"""

import random
import re

from nle.nethack import ACTIONS

ACTION_OF_KEY = {int(key): action for action, key in enumerate(ACTIONS)}
MOVES = b"hjklyubn"
CTRL_D = b"\x04"
COMMANDS = b"sssss....iiii,,,::<>>eeddwWTPRqrzZZattfEocx;\\+" + 2 * CTRL_D
TYPED_COMMANDS = (
    b"pray",
    b"loot",
    b"untrap",
    b"enhance",
    b"chat",
    b"dip",
    b"force",
    b"offer",
    b"sit",
    b"wipe",
)


class Novice:
    def __init__(self):
        self.planned = []
        self.heading = random.choice(MOVES)

    def act(self, observation):
        row, column = observation["tty_cursor"]
        lines = [line.tobytes() for line in observation["tty_chars"]]
        if row > 0 or not self.planned:
            self.planned = list(self.choose(lines, lines[row][:column], row))
        return ACTION_OF_KEY.get(self.planned.pop(0), ACTION_OF_KEY[27])

    def choose(self, lines, before_cursor, row):
        if before_cursor.endswith(b"--More--"):
            return random.choices((b" ", b"\r", b"\x1b"), (8, 1, 1))[0]
        if re.search(rb"(\(end\)|of \d+\)) ?$", before_cursor):
            entries = re.findall(rb" ([a-zA-Z]) - ", b" ".join(lines))
            return (
                random.choice(entries) if entries and random.random() < 0.3 else random.choice((b" ", b"\r"))
            )
        if row == 0:
            return self.answer(lines[0])
        kind = random.choices(("move", "command", "typed", "any"), (65, 28, 2, 5))[0]
        if kind == "move":
            self.heading = self.heading if random.random() < 0.5 else random.choice(MOVES)
            return [self.heading]
        if kind == "typed":
            return b"#" + random.choice(TYPED_COMMANDS) + b"\r"
        return [random.choice(COMMANDS if kind == "command" else list(ACTION_OF_KEY))]

    def answer(self, prompt):
        if b"direction" in prompt:
            return [random.choice(MOVES + b".>")]
        if re.search(rb"Really|no return", prompt):
            return b"n"
        if offered := re.search(rb"\[(?:- )?([$a-zA-Z]+)", prompt):
            return [random.choice(3 * offered[1] + b"?\x1b")]
        return random.choice((b"\x1b", b"Elbereth\r", b"ok\r"))
