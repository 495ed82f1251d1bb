"""Crafter (Hafner, 2022), which has no Gymnasium interface of its own, and its score."""

import math
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

import gymnasium
import numpy as np

from undercroft.errors import import_optional
from undercroft.game import ActionHead, Outcomes
from undercroft.gym.envs import Env, Recipe
from undercroft.gym.game import ONLINE_SETTINGS, Definition, GymGame

_MATERIALS = ("wood", "stone", "iron")
_TOOLS = [f"make_{material}_{tool}" for tool in ("pickaxe", "sword") for material in _MATERIALS]
_PLACED = [f"place_{thing}" for thing in ("stone", "table", "furnace", "plant")]
ACTIONS = (
    "noop",
    *(f"move_{way}" for way in ("left", "right", "up", "down")),
    "do",
    "sleep",
    *_PLACED,
    *_TOOLS,
)
ACHIEVEMENTS = (
    *("wake_up", "collect_sapling", "place_plant", "collect_wood", "collect_drink", "place_table", "eat_cow"),
    *(
        "defeat_zombie",
        "make_wood_pickaxe",
        "make_wood_sword",
        "collect_stone",
        "place_stone",
        "defeat_skeleton",
    ),
    *("collect_coal", "place_furnace", "make_stone_pickaxe", "make_stone_sword", "eat_plant", "collect_iron"),
    *("make_iron_pickaxe", "make_iron_sword", "collect_diamond"),
)
_STEP_LIMIT = 10_000
# The rollouts and the discounts are those of Moon et al. (2023).
_PPO_SETTINGS = {
    "seq_len": 128,
    "minibatches": 8,
    "update_epochs": 3,
    "gamma": 0.95,
    "gae_lambda": 0.65,
    "learning_rate": 5e-4,
}


class CrafterEnv(Env):
    observation_space = gymnasium.spaces.Box(0, 255, (64, 64, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(len(ACTIONS))

    def __init__(self) -> None:
        self._game = import_optional("crafter", "Playing Crafter", "crafter").Env(length=_STEP_LIMIT)
        # It picks the creature to remove from a set, whose order follows their addresses and not the seed.
        balance = self._game._balance_chunk
        self._game._balance_chunk = lambda chunk, things: balance(
            chunk, sorted(things, key=lambda t: tuple(t.pos))
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is not None:  # it takes a seed only as it is made
            self._game._seed = seed
            self._game._episode = 0
        return self._game.reset(), {"milestones": []}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, is_over, info = self._game.step(action)
        is_dead = not info["discount"]
        reached = [name for name in ACHIEVEMENTS if info["achievements"][name]]
        return observation, reward, is_dead, is_over and not is_dead, {"milestones": reached}


def crafter_score(rates: np.ndarray) -> np.ndarray:
    """The geometric mean of the achievements' success rates `[..., achievements]`, in percent, each raised by 1."""
    return np.expm1(np.log1p(100 * rates).mean(-1))


class Crafter(GymGame, Outcomes):
    milestones = ACHIEVEMENTS
    drawn_from = ()  # its rendering draws random numbers at night, which would change the game
    online_settings = ONLINE_SETTINGS | _PPO_SETTINGS

    def __init__(self) -> None:
        defined = Definition.of(
            Recipe(step_limit=_STEP_LIMIT), CrafterEnv.observation_space, CrafterEnv.action_space
        )
        super().__init__("crafter", defined)
        self.definition = None  # its name says it all
        self.action_heads = (ActionHead("action", ACTIONS),)

    def episode_metadata(self, task: str, result: Mapping[str, Any]) -> dict[str, Any]:
        return {"score": result["score"], "reached": " ".join(result.get("milestones", ()))}

    def episode_results(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        reached = (
            {"milestones": metadata["reached"].split()} if isinstance(metadata.get("reached"), str) else {}
        )
        return super().episode_results(metadata) | reached

    def summarise(self, results: Sequence[Mapping[str, Any]]) -> dict[str, float]:
        """The error is the jackknife's."""
        reached = np.array([[name in result["milestones"] for name in ACHIEVEMENTS] for result in results])
        summary = {"crafter_score": float(crafter_score(reached.mean(0)))}
        if (games := len(reached)) > 1:
            without_each = crafter_score((reached.sum(0) - reached) / (games - 1))
            summary["crafter_score_error"] = math.sqrt((games - 1) * without_each.var())
        return summary

    def env_protocol(self, max_steps: int | None = None, tasks: Sequence[str] = ()) -> dict[str, Any]:
        import_optional("crafter", "Playing Crafter", "crafter")
        return {"environment": f"crafter {metadata.version('crafter')}", "max_steps": self._limit(max_steps)}

    def replayer(self) -> None:
        return None

    def minari_form(self) -> None:
        return None

    def _make_native(self, renders: bool) -> Env:
        return CrafterEnv()
