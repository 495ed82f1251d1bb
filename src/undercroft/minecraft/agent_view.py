"""A MineRL environment, or the sandbox, as the agent sees it and as a store records it."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from undercroft.errors import UndercroftError
from undercroft.game.base import StepInfo
from undercroft.minecraft import joint_actions
from undercroft.minecraft.actions import HEAD, HEADS, choose, from_input, to_minerl
from undercroft.minecraft.rules import (
    BUTTONS,
    COMMANDS,
    HELD,
    ITEMS,
    MAX_COUNT,
    MAX_DAMAGE,
    POV_SHAPE,
    REWARDS,
    SPARE_LOGS,
    STATIONS,
    best_pickaxe,
    better_pickaxe,
    can_make,
    held_number,
    stock_to_make,
)

_SIZES = np.array([len(head.options) for head in HEADS])

_PATIENCE_TICKS = 40
"""How long a station that was just placed is taken to be at hand."""
_WAIT_FOR_WOOD_TICKS = 1200
"""How long the first pickaxe is held back for spare logs, since an agent that has one goes underground."""


class Milestones(list[str]):
    """The items reached, in that order. As an array, which is how Minari stores it, a flag for each reward."""

    shape = (len(REWARDS),)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array([item in self for item in REWARDS], dtype)


class AgentView(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Observations become the arrays `pov`, `inventory` and `held`; an action is an option of each head.

    A step is one tick. `info` has the `score` and the `milestones` reached so far.

    Args:
        assist: Let a script craft, place stations and equip, in the agent's stead.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], *, assist: bool = False) -> None:
        RecordConstructorArgs.__init__(self, assist=assist)
        super().__init__(env)
        self.action_space = gymnasium.spaces.MultiDiscrete(_SIZES)
        self.observation_space = gymnasium.spaces.Dict(
            pov=gymnasium.spaces.Box(0, 255, POV_SHAPE, np.uint8),
            inventory=gymnasium.spaces.Box(0, MAX_COUNT, (len(ITEMS),), np.int16),
            held=gymnasium.spaces.Box(0, MAX_DAMAGE, (3,), np.int16),
        )
        self._assisted = assist

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._assist = Assist() if self._assisted else None
        self._score, self._reached = 0.0, Milestones()
        self._observation = _arrays(observation)
        return self._observation, StepInfo(info, score=0.0, milestones=self._reached)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action, sent = self._translate(np.asarray(action))
        observation, reward, terminated, truncated, info = self.env.step(sent)
        self._observation = _arrays(observation)
        self._score += float(reward)
        counts = observation.get("inventory", {}) | {"diamond": float(reward) >= REWARDS["diamond"]}
        if new := [item for item in REWARDS if item not in self._reached and counts.get(item)]:
            self._reached = Milestones(self._reached + new)
        recorded = {"actions": action, "buttons": [sent[name] for name in BUTTONS], "camera": sent["camera"]}
        info = StepInfo(info, score=self._score, milestones=self._reached, recorded=recorded)
        return self._observation, float(reward), terminated, truncated, info

    def _translate(self, action: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        """As a store has it, and as MineRL does."""
        if action.shape != _SIZES.shape or not ((action >= 0) & (action < _SIZES)).all():
            raise UndercroftError(f"An action is ten numbers below {_SIZES.tolist()}, not {action.tolist()}.")
        if self._assist:
            action = self._assist.amend(action, self._observation)
        return action, to_minerl(action)


class JointView(AgentView):
    """The same, but that an action is one of the joint head's."""

    def __init__(self, env: gymnasium.Env[Any, Any], pace: joint_actions.Pace) -> None:
        RecordConstructorArgs.__init__(self, pace=pace)
        super().__init__(env)
        self._options = len(joint_actions.JOINT_HEAD.options)
        self.action_space = gymnasium.spaces.Discrete(self._options)
        self._pace = joint_actions.Pace(*pace)  # a spec's JSON has it as a list
        self._noise = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._noise = np.random.default_rng(seed)
        return super().reset(seed=seed, options=options)

    def _translate(self, action: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        if action.shape or not 0 <= action < self._options:
            raise UndercroftError(f"An action is one number below {self._options}, not {action.tolist()}.")
        sent = joint_actions.to_minerl(int(action), self._pace, self._noise)
        buttons = np.array([[sent[name] for name in BUTTONS]])
        commands = {name: np.array([options.index(sent[name])]) for name, options in COMMANDS.items()}
        return from_input(buttons, sent["camera"][None], commands)[0], sent


def _arrays(observation: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Treechop has only the picture."""
    counts, hand = observation.get("inventory", {}), observation.get("equipped_items", {}).get("mainhand")
    held = (
        (held_number(hand["type"]), max(0, hand["damage"]), max(0, hand["maxDamage"])) if hand else (0, 0, 0)
    )
    return {
        "pov": observation["pov"],
        "inventory": np.array([counts.get(item, 0) for item in ITEMS], np.int16),
        "held": np.array(held, np.int16),
    }


class Assist:
    """The scripted crafting assist, for one game. It reads the inventory, and never moves, turns or attacks."""

    def __init__(self) -> None:
        self._tick = self._waited = 0
        self._carried = dict.fromkeys(STATIONS.values(), 0)
        self._placed_at = dict.fromkeys(STATIONS.values(), -_PATIENCE_TICKS)

    def amend(self, action: np.ndarray, observation: Mapping[str, np.ndarray]) -> np.ndarray:
        """The script's commands replace the agent's in the same heads."""
        counts = dict(zip(ITEMS, observation["inventory"].tolist(), strict=True))
        self._tick += 1
        for station, before in self._carried.items():
            if counts[station] < before:
                self._placed_at[station] = self._tick
            self._carried[station] = counts[station]
        if not (commands := self._commands(counts, HELD[observation["held"][0]])):
            return action
        amended, heads = action.copy(), [HEAD[name] for name in commands]
        amended[heads] = choose(**commands)[heads]
        return amended

    def _commands(self, counts: Mapping[str, int], held: str) -> dict[str, str]:
        commands = {}
        if (pickaxe := best_pickaxe(counts)) and pickaxe != held:
            commands["equip"] = pickaxe
        if job := self._job(counts):
            command, item = job
            commands[command] = item
            if self._at_hand(STATIONS[command]):
                return commands  # so that the materials are not made into something else meanwhile
            if counts[STATIONS[command]]:
                return commands | {"place": STATIONS[command]}
        if stock := stock_to_make(counts):
            commands["craft"] = stock
        return commands

    def _job(self, counts: Mapping[str, int]) -> tuple[str, str] | None:
        if pickaxe := better_pickaxe(counts):
            self._waited += 1
            short_of_wood = pickaxe == "wooden_pickaxe" and counts["log"] < SPARE_LOGS
            if not short_of_wood or self._waited > _WAIT_FOR_WOOD_TICKS or self._at_hand("crafting_table"):
                return "nearbyCraft", pickaxe
        # A station is seldom picked up again, so none is put down before there is iron for a pickaxe.
        has_iron = counts["iron_ore"] > 0 and counts["iron_ore"] + counts["iron_ingot"] >= 3
        if counts["iron_ore"] and (self._at_hand("furnace") or (counts["furnace"] and has_iron)):
            return "nearbySmelt", "iron_ingot"
        lacks_furnace = not (counts["furnace"] or self._at_hand("furnace"))
        if (
            lacks_furnace
            and can_make("nearbyCraft", "furnace", counts)
            and (has_iron or self._at_hand("crafting_table"))
        ):
            return "nearbyCraft", "furnace"
        return None

    def _at_hand(self, station: str) -> bool:
        return self._tick - self._placed_at[station] < _PATIENCE_TICKS
