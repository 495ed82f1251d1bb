"""Environments with the less usual spaces. Importing this registers them."""

import itertools
import string

import gymnasium
import numpy as np
from gymnasium import spaces


class Echo(gymnasium.Env):
    """Three steps. Each pays 1 if the action is the one that the observation's `sign` stands for."""

    metadata = {"render_modes": []}  # noqa: RUF012

    def __init__(self, actions="shifted", pay=1.0):
        self.pay = pay
        self.action_space, self.answers = {
            "shifted": (spaces.Discrete(2, start=5), [5, 6]),
            "grid": (spaces.MultiDiscrete([[2, 3]], start=[[1, -1]]), [[[1, 1]], [[2, -1]]]),
            "switches": (spaces.MultiBinary(2), [[0, 1], [1, 0]]),
        }[actions]
        self.observation_space = spaces.Dict(
            {
                "mission": spaces.Text(20, charset=string.ascii_lowercase + " "),
                "parts": spaces.Tuple(
                    (spaces.Discrete(2, start=3), spaces.Box(-np.inf, np.inf, (2,), np.float64))
                ),
                "rewards": spaces.MultiBinary(2),
            }
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = self.pay * np.array_equal(action, self.answers[self.sign])
        self.time += 1
        return self._observe(), reward, self.time == 3, False, {}

    def _observe(self):
        self.sign = int(self.np_random.integers(2))
        parts = (np.int64(3 + self.sign), 1e6 + self.np_random.normal(size=2))
        return {"mission": "say the sign", "parts": parts, "rewards": np.zeros(2, np.int8)}


class Lamp(gymnasium.Env):
    """One step. The answer is whether the top of the picture is lit."""

    action_space = spaces.Discrete(2)

    def __init__(self, channels_first=False):
        self.channels_first = channels_first
        self.observation_space = spaces.Box(0, 255, (3, 40, 44) if channels_first else (40, 44, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        np.random.seed(seed)  # noqa: NPY002 (as many environments do, and it takes only 32 bits)
        self.is_lit = int(np.random.randint(2))  # noqa: NPY002
        return self._observe(), {}

    def step(self, action):
        return self._observe(), float(action == self.is_lit), True, False, {}

    def _observe(self):
        picture = np.zeros((40, 44, 3), np.uint8)
        picture[:20] = 255 * self.is_lit
        return picture.transpose(2, 0, 1) if self.channels_first else picture


class Drifting(Echo):
    """No seed fixes it."""

    resets = itertools.count()

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=next(self.resets))


for kind in (Echo, Lamp, Drifting):
    gymnasium.register(f"{kind.__name__}-v0", f"odd_envs:{kind.__name__}")
