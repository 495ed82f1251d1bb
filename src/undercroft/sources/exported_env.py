"""A game with the spaces of its exports. Exported datasets name this class, so it must stay where it is."""

from typing import Any

import gymnasium
import numpy as np

from undercroft.data.exporting import action_space, observation_space
from undercroft.data.schema import Arrays
from undercroft.errors import require
from undercroft.game import Drawing, Environments
from undercroft.game.parts import varied
from undercroft.game.registry import load_game


class ExportedEnv(gymnasium.Env[Any, Any]):
    """`play` has the game's own options of `eval`."""

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 20}  # noqa: RUF012

    def __init__(
        self, game: str, task: str, max_steps: int | None = None, render_mode: str | None = None, **play: Any
    ) -> None:
        require(
            render_mode in (None, *self.metadata["render_modes"]),
            f"render_mode must be rgb_array or ansi, not {render_mode!r}.",
        )
        rules = load_game(game)
        self._game = varied(rules, play=Environments.of(rules).PlayConfig(**play))
        self._fields = [field for field in rules.fields if field.name in rules.observations]
        (task,) = Environments.of(self._game).tasks_to_play([rules.task(task)], ())
        self._env = self._game.make_env(task, max_steps)
        self._observation: Arrays = {}
        self.observation_space = observation_space(self._fields)
        self.action_space = action_space(rules.action_sizes)
        self.render_mode = render_mode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Arrays, dict[str, Any]]:
        super().reset(seed=seed)
        observation, info = self._env.reset(seed=seed, options=options)
        return self._observe(observation), info

    def step(self, action: Any) -> tuple[Arrays, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._env.step(action)
        return self._observe(observation), reward, terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode == "ansi":
            return "\n".join(Drawing.of(self._game).draw_text(self._observation))
        return Drawing.of(self._game).draw(self._observation) if self.render_mode else None

    def close(self) -> None:
        self._env.close()

    def _observe(self, observation: Arrays) -> Arrays:
        self._observation = {f.name: np.array(observation[f.name], f.dtype) for f in self._fields}
        return self._observation
