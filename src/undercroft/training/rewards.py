"""Reward normalisation, as in Katakomba."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from undercroft.algorithms import TDConfig

_SMALLEST_SCALE = 0.01


class RewardScaler:
    """Divides rewards by the root of the cumulative mean of G squared, G being a row's discounted sum."""

    def __init__(self, config: TDConfig, rows: int) -> None:
        self._config = config
        self._sums, self._squares, self._count = np.zeros(rows), 0.0, 0

    def __call__(self, rewards: np.ndarray, is_first: np.ndarray) -> np.ndarray:
        # rewards, is_first: [batch, time]
        for step in range(rewards.shape[1]):
            self._sums = np.where(is_first[:, step], 0, self._config.gamma * self._sums) + rewards[:, step]
            self._squares += float(self._sums @ self._sums)
        self._count += rewards.size
        scale = (
            max(_SMALLEST_SCALE, (self._squares / self._count) ** 0.5)
            if self._config.normalize_rewards
            else 1
        )
        return (rewards / scale).clip(-self._config.clip_range, self._config.clip_range).astype(np.float32)

    def state_dict(self) -> dict[str, Any]:
        return {"sums": self._sums.tolist(), "squares": self._squares, "count": self._count}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._sums, self._squares, self._count = np.array(state["sums"]), state["squares"], state["count"]
