"""The training loop: update, log, checkpoint, measure and evaluate. It does not know where trajectories come from."""

import itertools
import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import torch
from torch import Tensor

from undercroft.config.settings import EvaluationConfig
from undercroft.data.trajectory import Source
from undercroft.errors import DamagedError
from undercroft.evaluation.evaluate import play
from undercroft.evaluation.options import PlayOptions
from undercroft.evaluation.policy_spec import is_large
from undercroft.game import Environments
from undercroft.game.registry import game_in
from undercroft.play.live_games import LiveGames
from undercroft.runs.agent import Agent
from undercroft.runs.checkpoints import (
    BELOW_THE_START,
    checkpoint_steps,
    find_checkpoint,
    prune_checkpoints,
    save_checkpoint,
)
from undercroft.runs.folder import RunFolder
from undercroft.runs.saved import open_saved
from undercroft.system.interrupts import deferred_interrupts
from undercroft.system.machine import keep_freed_memory, usable_cores
from undercroft.system.progress import ProgressBar, say
from undercroft.training.budget import Budget
from undercroft.training.data import TrainingData
from undercroft.training.learner import Learner
from undercroft.training.metrics_log import MetricsLog, diverged
from undercroft.training.prefetch import Prefetched, Timed
from undercroft.training.process_group import ProcessGroup
from undercroft.training.sources import make_source

Measure = Callable[[Mapping[str, Any]], dict[str, float]]
"""The metrics of held-out games, given the source's position."""

_HELD_OUT_STEPS = 32_768
_FEWEST_GAMES_TO_COMPARE = 8


class Loop:
    def __init__(
        self,
        run: RunFolder,
        agent: Agent,
        learner: Learner,
        source: Source,
        budget: Budget,
        group: ProcessGroup,
        measure: Measure | None,
        live: LiveGames | None = None,
        evaluates: bool = True,
    ) -> None:
        self._run = run
        self._agent = agent
        self._learner = learner
        self._live = live
        self._source = Timed(source) if live else Prefetched(source, learner.transfer)
        self._budget = budget
        self._group = group
        self._measure = measure
        self._evaluates = evaluates and agent.config.evaluates
        if checkpoint_steps(run):
            self._resume()
        group.on_rank_zero(lambda: run.rewind(budget.step))
        self._log = MetricsLog(run, agent.config, budget, group, agent.config.batch_steps, live)

    def run(self) -> None:
        keep_freed_memory()
        with closing(self._log), closing(self._source):
            if self._starts_from_a_player and not self._group.on_rank_zero(
                lambda: checkpoint_steps(self._run)
            ):
                self._checkpoint()
            self._group.on_rank_zero(self._evaluate_if_due)
            while not self._budget.spent:
                self._source.start()
                with deferred_interrupts() as signalled, ProgressBar("Training", 1, self._budget.used) as bar:
                    interrupted = self._train_to_evaluation(signalled, bar)
                if interrupted and self._group.size > 1:  # the signal went to another process
                    raise KeyboardInterrupt
                self._group.on_rank_zero(self._evaluate_if_due)

    @property
    def _starts_from_a_player(self) -> bool:
        """If so, update 0 is kept and scored, to measure the gain from."""
        return bool(self._live and self._agent.spec.init_from)

    def _train_to_evaluation(self, signalled: Callable[[], bool], bar: ProgressBar) -> bool:
        """Or to the end, or to a signal. Returns whether it was a signal."""
        config, budget, group = self._agent.config, self._budget, self._group
        origin = time.monotonic() - budget.seconds
        for trajectory in self._source:
            learning_rate = budget.learning_rate(config)
            group.seed_update(config.train_seed, budget.step)
            budget.env_steps_played = self._live.steps if self._live else 0
            self._log.add(self._learner.update(trajectory, learning_rate))
            budget.step += 1
            budget.env_steps = budget.env_steps_played
            budget.seconds, interrupted = group.greatest(time.monotonic() - origin, signalled())

            pausing = interrupted or budget.spent or budget.every(config.eval_every)
            saving = pausing or budget.every(config.checkpoint_every)
            if saving or budget.every(config.log_every):
                self._log.write_updates(learning_rate, self._source.seconds_waited)
            bar.update(budget.used, self._log.status())
            if saving:
                self._checkpoint()
                origin = time.monotonic() - budget.seconds  # saving is not training time
            if pausing:
                break
        if interrupted:
            say(f"Saved update {budget.step}. The same command resumes from there.")
        return bool(interrupted)

    def _evaluate_if_due(self) -> None:
        config, budget = self._agent.config, self._budget
        wanted = (budget.step or self._starts_from_a_player) and self._evaluates
        due = wanted and (budget.spent or budget.every(config.eval_every))
        if due and (scored := score_checkpoint(self._run, config, budget.step, self._group.device)):
            kind, means = scored
            if self._starts_from_a_player and kind == "eval" and self._has_fallen(means["mean_score"]):
                means[BELOW_THE_START] = 1
            self._log.write(kind, means)

    def _has_fallen(self, score: float) -> bool:
        """Whether it is below the starting policy's, on the same games, and those are enough to tell by."""
        starting = (
            record.get("eval/mean_score") for record in self._run.read_metrics() if record["step"] == 0
        )
        is_lower = any(first is not None and score < first for first in starting)
        return is_lower and self._agent.config.eval_episodes >= _FEWEST_GAMES_TO_COMPARE

    def _checkpoint(self) -> None:
        training = self._learner.training_state()
        self._group.on_rank_zero(lambda: self._save(training))

    def _save(self, training: Mapping[str, Tensor]) -> None:
        step, position = self._budget.step, self._source.state_dict()
        weights = self._learner.network.state_dict()
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise diverged(self._run, step)
        if self._measure:
            self._log.write("held_out", self._measure(position))
        state = {"seconds": self._budget.seconds, "feed": position}
        save_checkpoint(self._run, step, weights, training, state, self._agent.model_card())
        prune_checkpoints(self._run, step, self._agent.config.keep_checkpoints)

    def _resume(self) -> None:
        checkpoint = find_checkpoint(self._run)
        state = checkpoint.state()
        self._learner.restore(checkpoint.weights(), checkpoint.training_tensors())
        try:
            self._source.load_state_dict(state["feed"])
        except (LookupError, TypeError, ValueError) as error:  # each sampler has keys of its own
            raise DamagedError(
                f"The sampler's position in {checkpoint.path} is damaged ({error!r}). "
                "Remove that folder to resume from the checkpoint before."
            ) from error
        self._budget.step = checkpoint.step
        self._budget.seconds = state["seconds"]
        self._budget.env_steps = self._live.steps if self._live else 0
        finished = self._budget.spent
        say(
            f"{self._run.path} has finished training."
            if finished
            else f"Resuming from update {checkpoint.step}."
        )


def measure_held_out(
    learner: Learner, held_out: TrainingData, position: Mapping[str, Any]
) -> dict[str, float]:
    """Always on the same steps. Rewards are scaled as at the training source's `position`."""
    source = make_source(held_out, seed=0, measuring=True)
    if "rewards" in position:
        source.load_state_dict(source.state_dict() | {"rewards": position["rewards"]})
    batches = math.ceil(min(_HELD_OUT_STEPS, held_out.dataset.steps) / held_out.agent.config.batch_steps)
    with closing(source):
        return learner.measure(itertools.islice(source, batches))


def score_checkpoint(
    run: RunFolder, config: EvaluationConfig, step: int, device: torch.device
) -> tuple[str, dict[str, float]] | None:
    """The name of its metrics, and the means of its games. None if it has been scored already, or if that fails."""
    logged = (name for record in run.read_metrics() if record["step"] == step for name in record)
    if any(name.startswith("eval") for name in logged):
        return None
    try:
        with open_saved(run.path, step) as saved:
            tasks = Environments.of(game_in(saved.spec)).tasks_to_play((), saved.spec.tasks)
            where = device if is_large(saved) else torch.device("cpu")
        result = play(run.path, "training", play_options(config, step, len(tasks), where))
    except Exception as error:  # whatever it was, the checkpoint is saved, and training needs no score
        say(f"The evaluation of update {step} failed, which does not stop training: {error}")
        return None
    say(f"Update {step}: {result.score_name} {result.score_text()} in {len(result.episodes)} games")
    kind = "eval" if result.step_limit is None else f"eval_within_{result.step_limit}_steps"
    return kind, {name: value for name, value in result.means().items() if value is not None}


def play_options(config: EvaluationConfig, step: int, tasks: int, device: torch.device) -> PlayOptions:
    return PlayOptions(
        episodes=tasks * math.ceil(config.eval_episodes / tasks),
        seed=config.eval_seed,
        checkpoint=step,
        max_steps=config.eval_max_steps,
        workers=config.eval_processes and min(config.eval_processes, usable_cores()),
        device=str(device),
        trust_code=True,  # it is a copy of the files that this training was given
    )
