"""The 130 actions of Amiranashvili et al. (2020), as one head: 112 ways to move, and 18 commands."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from undercroft.game import ActionHead
from undercroft.minecraft.actions import HEAD, HEADS
from undercroft.minecraft.rules import BUTTONS, COMMANDS, PICKAXES


class Pace(NamedTuple):
    """How the actions are played, and read from a recording."""

    ticks: int
    """That a choice lasts."""
    degrees: float
    """Of a turn, in each tick. In a recording, half of that counts as one."""
    camera_ticks: int
    """A recorded turn is the sum of so many ticks', as people turn slowly."""
    camera_noise: float = 0.0
    always_jumps: bool = False


PACES = {
    "joint": Pace(ticks=4, degrees=2.0, camera_ticks=1),
    "amiranashvili": Pace(ticks=1, degrees=22.5, camera_ticks=3, camera_noise=0.5, always_jumps=True),
}

_TURNS = {"still": (0, 0), "up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_OVERRIDES = {"forward": "back", "left": "right", "attack": "jump"}
_DROPPED_FIRST = ("sprint", "left", "right", "back")
_MOST_AT_ONCE = 3
_COMMANDS = {
    "craft": COMMANDS["craft"][1:],
    "equip": ("air", *PICKAXES),
    "nearbyCraft": (*PICKAXES, "furnace"),
    "nearbySmelt": COMMANDS["nearbySmelt"][1:],
    "place": ("dirt", "crafting_table", "furnace", "torch"),
}
_MIRRORED = {"left": "right", "right": "left"}


class _Action(NamedTuple):
    buttons: tuple[str, ...] = ()
    turn: str = "still"
    command: tuple[str, str] | None = None

    @property
    def name(self) -> str:
        if self.command:
            return "=".join(self.command)
        return "+".join((*self.buttons, *[f"turn_{self.turn}"] * (self.turn != "still"))) or "none"


def _simplified(buttons: set[str], turn: str) -> _Action:
    buttons = buttons - {"sneak", *(lost for name, lost in _OVERRIDES.items() if name in buttons)}
    if "forward" not in buttons:
        buttons.discard("sprint")
    for name in _DROPPED_FIRST:
        if len(buttons) + (turn != "still") > _MOST_AT_ONCE:
            buttons.discard(name)
    return _Action(tuple(sorted(buttons)), turn)


_EVERY_INPUT = [
    _simplified({name for bit, name in enumerate(BUTTONS) if pressed >> bit & 1}, turn)
    for pressed, turn in itertools.product(range(2 ** len(BUTTONS)), _TURNS)
]
_ACTIONS = [
    *dict.fromkeys(_EVERY_INPUT),
    *(_Action(command=(head, item)) for head, items in _COMMANDS.items() for item in items),
]
_NUMBER = {action: number for number, action in enumerate(_ACTIONS)}
_OF_INPUT = np.array([_NUMBER[action] for action in _EVERY_INPUT], np.int16).reshape(-1, len(_TURNS))

JOINT_HEAD = ActionHead(
    "action",
    tuple(action.name for action in _ACTIONS),
    once=tuple(action.name for action in _ACTIONS if action.command),
)
IS_COMMAND = np.array([action.command is not None for action in _ACTIONS])
IS_TURN = np.array([action.turn != "still" for action in _ACTIONS])
MIRROR_IMAGES = np.array(
    [
        _NUMBER[
            _Action(tuple(sorted(_MIRRORED.get(b, b) for b in buttons)), _MIRRORED.get(turn, turn), command)
        ]
        for buttons, turn, command in _ACTIONS
    ]
)
_TEN_HEADS_OPTIONS = [(head.name, option) for head in HEADS for option in head.options]
TEN_HEADS_OPTIONS = np.array([_TEN_HEADS_OPTIONS.index(a.command) if a.command else 0 for a in _ACTIONS])
"""For each command, its place among the options of the ten heads."""


def from_recording(game: Mapping[str, np.ndarray], pace: Pace) -> np.ndarray:
    """For each tick of a whole game. A command goes before all else, and looking up or down before turning."""
    pitch, yaw = _summed_turns(game["camera"], game["rewards"], pace.camera_ticks).T
    half = pace.degrees / 2
    turns = np.select([pitch <= -half, pitch >= half, yaw <= -half, yaw >= half], [1, 2, 3, 4])
    chosen = _OF_INPUT[(game["buttons"] > 0) @ 2 ** np.arange(len(BUTTONS)), turns]
    by_head = game["actions"]
    for head, items in reversed(_COMMANDS.items()):
        for item in items:
            given = by_head[:, HEAD[head]] == COMMANDS[head].index(item)
            chosen[given] = _NUMBER[_Action(command=(head, item))]
    chosen[(by_head < 0).any(-1)] = -1
    return chosen


def _summed_turns(camera: np.ndarray, rewards: np.ndarray, ticks: int) -> np.ndarray:
    """A sum stops at a later tick that has a reward. The last ticks of a game stay as they are."""
    summed, whole = camera.copy(), max(0, len(camera) - ticks + 1)
    goes_on = np.ones(whole, bool)
    for later in range(1, ticks):
        summed[:whole] += camera[later : later + whole] * goes_on[:, None]
        goes_on &= rewards[later : later + whole] == 0
    return summed


def to_minerl(number: int, pace: Pace, rng: np.random.Generator) -> dict[str, Any]:
    """One tick's action in MineRL's space."""
    buttons, turn, command = _ACTIONS[number]
    sent: dict[str, Any] = {name: int(name in buttons) for name in BUTTONS}
    if pace.always_jumps and "attack" not in buttons and (command is None or command[0] == "equip"):
        sent["jump"] = 1
    camera = pace.degrees * np.array(_TURNS[turn]) + rng.normal(0, pace.camera_noise, 2)
    commands = dict.fromkeys(COMMANDS, "none") | dict([command] if command else [])
    return sent | commands | {"camera": camera.astype(np.float32)}
