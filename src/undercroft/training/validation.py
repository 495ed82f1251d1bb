"""How a run is doing: its loss on held-out games, and its score in play."""

import itertools
import math
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import torch

from undercroft.evaluation.evaluate import play
from undercroft.evaluation.options import PlayOptions
from undercroft.game import load_game
from undercroft.runs.config import PlayConfig
from undercroft.runs.folder import RunFolder
from undercroft.system.machine import usable_cores
from undercroft.system.progress import say
from undercroft.training.data import TrainingData
from undercroft.training.learner import Learner
from undercroft.training.transforms import make_source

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


def score_checkpoint(run: RunFolder, config: PlayConfig, step: int, device: torch.device) -> dict[str, float]:
    """The means of its games. There are none if it has been scored already, or if that fails."""
    if any(record["step"] == step and "eval/mean_score" in record for record in run.read_metrics()):
        return {}
    try:
        spec = run.read_spec()
        options = play_options(config, step, len(load_game(spec.game).tasks_to_play((), spec.tasks)), device)
        result = play(run.path, "training", options)
    except Exception as error:  # whatever it was, the checkpoint is saved, and training needs no score
        say(f"The evaluation of update {step} failed, which does not stop training: {error}")
        return {}
    say(f"Update {step}: score {result.score_text()} in {options.episodes} games")
    return {name: value for name, value in result.means().items() if value is not None}


def play_options(config: PlayConfig, step: int, tasks: int, device: torch.device) -> PlayOptions:
    workers = config.eval_processes and min(config.eval_processes, usable_cores())
    if device.type == "cuda":
        workers = 1  # each holds a CUDA context and a network, in the memory that training is using
    return PlayOptions(
        episodes=tasks * math.ceil(config.eval_episodes / tasks),
        seed=config.eval_seed,
        checkpoint=step,
        max_steps=config.eval_max_steps,
        workers=workers,
        device=str(device),
        trust_code=True,  # it is a copy of the files that this training was given
    )
