"""The agent's ten discrete choices, their relation to MineRL's actions, and the fields that a store keeps them in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from undercroft.game import ActionHead, Field
from undercroft.minecraft.rules import BUTTONS, COMMANDS, HELD, ITEMS, POV_SHAPE, RECIPES

_TURN_THRESHOLD = 1.0
_TURNS = (0.0, -2.0, 2.0)
"""Degrees a tick, for each option of a camera head."""
_MASKED = {"equip": ("air",), "nearbyCraft": ("wooden_axe", "stone_axe", "iron_axe")}


def _button(name: str) -> ActionHead:
    return ActionHead(name, ("no", "yes"))


def _command(name: str) -> ActionHead:
    return ActionHead(name, COMMANDS[name], repeats=False, masked=_MASKED.get(name, ()))


HEADS = (
    _button("attack"),
    ActionHead("yaw", ("still", "left", "right")),
    ActionHead("pitch", ("still", "up", "down")),
    _command("craft"),
    _command("equip"),
    _button("forward"),
    _button("jump"),
    _command("nearbyCraft"),
    _command("nearbySmelt"),
    _command("place"),
)
HEAD = {head.name: number for number, head in enumerate(HEADS)}


def choose(**options: str) -> np.ndarray:
    """An action by names, as in `choose(forward="yes", yaw="left")`."""
    action = np.zeros(len(HEADS), np.int64)
    for name, option in options.items():
        action[HEAD[name]] = HEADS[HEAD[name]].options.index(option)
    return action


def from_input(buttons: np.ndarray, camera: np.ndarray, commands: Mapping[str, np.ndarray]) -> np.ndarray:
    """[ticks, heads]. Strafing, backing, sneaking, sprinting and slight turns are ignored."""
    turns = (camera < -_TURN_THRESHOLD) + 2 * (camera > _TURN_THRESHOLD)  # [ticks, (pitch, yaw)]
    columns = dict(zip(BUTTONS, buttons.T, strict=True)) | {"pitch": turns[:, 0], "yaw": turns[:, 1]}
    return np.stack([{**columns, **commands}[head.name] for head in HEADS], -1).astype(np.int8)


def to_minerl(action: np.ndarray) -> dict[str, Any]:
    """One tick's action in MineRL's space. Commands go by name, as their numbers vary with its version."""
    chosen = dict(zip(HEAD, action.tolist(), strict=True))
    return (
        {name: chosen.get(name, 0) for name in BUTTONS}
        | {name: options[chosen[name]] for name, options in COMMANDS.items()}
        | {"camera": np.array((_TURNS[chosen["pitch"]], _TURNS[chosen["yaw"]]), np.float32)}
    )


def has_command(actions: np.ndarray) -> np.ndarray:
    return actions[..., [HEAD[name] for name in COMMANDS]].max(-1) > 0


def _materials() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    options = [(head.name, option) for head in HEADS for option in head.options]
    needs = np.zeros((len(options), len(ITEMS)), np.int16)
    for row, (head, option) in enumerate(options):
        if head in COMMANDS and option in ITEMS:
            for item, count in (RECIPES[head][option].needs if head in RECIPES else {option: 1}).items():
                needs[row, ITEMS.index(item)] = count
    equips = np.array([HELD.index(option) if head == "equip" else -1 for head, option in options])
    playable = np.array([option not in _MASKED.get(head, ()) for head, option in options])
    return needs, needs.any(-1) & playable, equips


_NEEDS, _IS_RARE, _EQUIPS = _materials()


def feasible(inventory: np.ndarray, held: np.ndarray) -> np.ndarray:
    """[games, options]: the commands for which the materials are there. A tool in hand cannot be equipped."""
    return (inventory[:, None] >= _NEEDS).all(-1) & _IS_RARE & (held[:, :1] != _EQUIPS)


OBSERVATIONS = ("pov", "inventory", "held")
FIELDS = (
    Field("pov", "uint8", POV_SHAPE, codec="video"),
    Field("inventory", "int16", (len(ITEMS),), section="state"),
    Field("held", "int16", (3,), section="state"),  # type, damage, maxDamage
    Field("actions", "int8", (len(HEADS),)),
    # The player's own input, of which `actions` is a reduction.
    Field("buttons", "uint8", (len(BUTTONS),), section="input"),
    Field("camera", "float32", (2,), section="input"),
    Field("rewards", "float32"),
    Field("dones", "bool"),
)
