"""How a run is doing: its loss on held-out games, and its score in play."""

import itertools
import math
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import torch

from undercroft.config.settings import EvaluationConfig
from undercroft.evaluation.evaluate import play
from undercroft.evaluation.options import PlayOptions
from undercroft.evaluation.policy_spec import is_large
from undercroft.game import Environments
from undercroft.game.registry import load_game
from undercroft.runs.folder import RunFolder
from undercroft.runs.saved import open_saved
from undercroft.system.machine import usable_cores
from undercroft.system.progress import say
from undercroft.training.data import TrainingData
from undercroft.training.learner import Learner
from undercroft.training.sources import make_source

_HELD_OUT_STEPS = 32_768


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
            tasks = Environments.of(load_game(saved.spec.game)).tasks_to_play((), saved.spec.tasks)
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
