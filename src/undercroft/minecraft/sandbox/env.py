"""The sandbox as a gymnasium environment."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from undercroft.errors import require
from undercroft.game.base import StepInfo
from undercroft.minecraft import spaces
from undercroft.minecraft.rules import ITEMS, REWARDS, SANDBOX, TASKS, TICKS_A_SECOND
from undercroft.minecraft.sandbox.world import World, make_world


class SandboxEnv(gymnasium.Env[dict[str, Any], Mapping[str, Any]]):
    """A voxel world with the spaces, recipes, rewards and limits of MineRLObtainDiamond-v0.

    A step is one tick. Keys left out of an action do nothing. The last step's `info` has `end`.

    Args:
        render_every: Draw `pov` afresh only at every so many ticks and when the inventory changes, for a player
            that looks no more often.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": TICKS_A_SECOND}  # noqa: RUF012
    action_space: spaces.Dict

    def __init__(
        self,
        max_episode_steps: int = TASKS[SANDBOX].max_steps,
        *,
        render_every: int = 1,
        render_mode: str | None = None,
    ) -> None:
        require(
            min(max_episode_steps, render_every) > 0, "max_episode_steps and render_every must be at least 1."
        )
        self.observation_space, self.action_space = spaces.observation_space(), spaces.action_space()
        self._max_steps, self._render_every, self.render_mode = max_episode_steps, render_every, render_mode
        self._playing = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        blocks, feet = make_world(self.np_random)
        self._world = World(blocks, feet, self.np_random.uniform(0, 360), self.np_random.uniform(-45, 60))
        self._tick, self._playing, self._unpaid = 0, True, dict(REWARDS)
        self._hand, self._carried = self._world.inventory.hand(), [0] * len(ITEMS)
        return self._observe(), StepInfo()

    def step(self, action: Mapping[str, Any]) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        require(self._playing, "No game is in play. Call reset first.")
        self._hand = self._world.inventory.hand()  # as in MineRL, the hand is seen a step late
        self._world.tick(spaces.whole_action(action))
        self._tick += 1
        counts = self._world.inventory.counts
        reward = sum(self._unpaid.pop(item) for item in list(self._unpaid) if counts[item])
        won = counts["diamond"] > 0
        truncated = not won and self._tick >= self._max_steps
        self._playing = not (won or truncated)
        info = StepInfo() if self._playing else StepInfo(end="diamond" if won else "step_limit")
        return self._observe(), float(reward), won, truncated, info

    def render(self) -> Any:
        require(hasattr(self, "_world"), "There is nothing to render yet. Call reset first.")
        return self._world.picture()

    def _observe(self) -> dict[str, Any]:
        counts, (held, damage, most) = self._world.inventory.counts, self._hand
        carried = [counts.get(item, 0) for item in ITEMS]
        if self._tick % self._render_every == 0 or carried != self._carried or not self._playing:
            self._pov, self._carried = self._world.picture(), carried
        hand = {"type": held, "damage": np.array(damage), "maxDamage": np.array(most)}
        return {
            "pov": self._pov,
            "inventory": {
                item: np.array(count, np.int32) for item, count in zip(ITEMS, carried, strict=True)
            },
            "equipped_items": {"mainhand": hand},
        }


def world_of(env: Any) -> World:
    """That of the game in play. It is no attribute of the environment, whose interface is public."""
    return env.unwrapped._world
