"""Katakomba's wrapper: normalised scores, depth, and the task's dataset."""

from typing import Any, SupportsFloat, TypeVar

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from undercroft.data.opening import open_dataset
from undercroft.data.published import published_store
from undercroft.errors import require, unknown
from undercroft.game.registry import load_game
from undercroft.nethack.big_dataset import open_big_dataset
from undercroft.nethack.tasks import TASKS, task_name

Score = TypeVar("Score", float, np.ndarray)


class OfflineNetHackChallengeWrapper(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Wraps a `NetHackChallenge`. It also adds `current_depth` to `info`."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)

    @property
    def character(self) -> str:
        return self._challenge.character

    def seed(
        self, core: int | None = None, disp: int | None = None, reseed: bool = False, lgen: int | None = None
    ) -> tuple[int, int, bool] | tuple[int, int, bool, int]:
        """Choose the seeds of the next game."""
        return self._challenge.seed(core, disp, reseed, lgen)

    def get_normalized_score(self, score: Score) -> Score:
        """The score as a fraction of AutoAscend's mean on this task. Reports multiply it by 100."""
        return score / TASKS[self._task()].mean_score

    def get_current_depth(self) -> int:
        """The hero's depth; once the game is over, the depth at which it ended."""
        return self._challenge.depth

    def get_dataset(self, scale: str = "small", **kwargs: Any) -> Any:
        """The task's games.

        `small` is Katakomba's dataset, downloaded if need be, as a `Dataset`; it takes `mode`.
        `big` is NLE's `TtyrecDataset` over a local copy of NLD-AA; it takes `data_path`, `db_path`,
        `seq_len`, `batch_size`, `num_workers`, `genders`, `game_versions` and `game_ids`.
        """
        if scale == "small":
            return open_dataset(published_store(load_game("nethack"), [self._task()]), **kwargs)
        if scale == "big":
            return open_big_dataset(self._task(), **kwargs)
        raise unknown("scale", scale, ("small", "big"))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        info["current_depth"] = self.get_current_depth()
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        info["current_depth"] = self.get_current_depth()
        return observation, reward, terminated, truncated, info

    @property
    def _challenge(self) -> Any:
        return self.unwrapped

    def _task(self) -> str:
        require(self.character != "@", "A random character has no dataset or reference score. Name a task.")
        return task_name(self.character)
