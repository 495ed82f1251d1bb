"""How far a run has got, how long it lasts, and the learning rate along the way."""

import math

from undercroft.config.settings import USUAL_ENV_STEPS, BudgetConfig, OptimizerConfig


class Budget:
    def __init__(
        self, config: BudgetConfig, epoch_steps: int, batch_steps: int, env_steps: int | None = None
    ) -> None:
        self.step = 0
        self.seconds = 0.0
        self.env_steps = 0
        self.env_steps_played = 0
        """Also those of the rollout that is being learned from."""
        self._most_seconds = math.inf if config.max_minutes is None else 60 * config.max_minutes
        self._most_updates = config.update_steps or math.inf
        self._most_env_steps = env_steps or math.inf
        if (config.update_steps, config.max_minutes, env_steps) == (None, None, None):
            if config.epochs and epoch_steps:
                self._most_updates = max(1, math.ceil(config.epochs * epoch_steps / batch_steps))
            else:
                self._most_env_steps = USUAL_ENV_STEPS

    @property
    def used(self) -> float:
        """The share of the run that is over, by whichever limit is nearest."""
        by_updates, by_time = self.step / self._most_updates, self.seconds / self._most_seconds
        return min(1.0, max(by_updates, by_time, self.env_steps / self._most_env_steps))

    @property
    def spent(self) -> bool:
        return self.used >= 1

    @property
    def is_last_update(self) -> bool:
        """Of the one in hand. A limit on time cannot tell."""
        return self.step + 1 >= self._most_updates or self.env_steps_played >= self._most_env_steps

    def every(self, period: int) -> bool:
        return period > 0 and self.step % period == 0

    def learning_rate(self, config: OptimizerConfig) -> float:
        warmth = min(1.0, (self.step + 1) / (config.warmup_steps + 1))
        left = 1 - self.used if config.schedule == "linear" else 1.0
        return config.learning_rate * warmth * left
