"""The scripted crafting assist. It reads the inventory, and never moves, turns or attacks."""

from collections.abc import Mapping

import numpy as np

from undercroft.minecraft.actions import HEAD, choose
from undercroft.minecraft.crafting import (
    SPARE_LOGS,
    STATIONS,
    best_pickaxe,
    better_pickaxe,
    can_make,
    stock_to_make,
)
from undercroft.minecraft.names import HELD, ITEMS

_PATIENCE_TICKS = 40
"""How long a station that was just placed is taken to be at hand."""
_WAIT_FOR_WOOD_TICKS = 1200
"""How long the first pickaxe is held back for spare logs, since an agent that has one goes underground."""


class Assist:
    """For one game."""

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
