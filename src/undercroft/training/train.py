"""Starting, or resuming, a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from undercroft.data.dataset import Dataset
from undercroft.errors import UndercroftError, require
from undercroft.game import DEFAULT_GAME, Game, load_game
from undercroft.nn.device import choose_device
from undercroft.runs.agent import build_agent
from undercroft.runs.checkpoints import checkpoint_steps
from undercroft.runs.config import TrainConfig
from undercroft.runs.folder import RunFolder, RunSpec
from undercroft.runs.provenance import record_provenance
from undercroft.sources.opening import Characters, game_of, open_dataset
from undercroft.system.files import StrPath
from undercroft.system.progress import say
from undercroft.training.loop import Loop
from undercroft.training.recipe import make_recipe


@dataclass(frozen=True)
class TrainResult:
    run: Path
    step: int
    seconds: float
    """Training time, over all resumes."""
    metrics: dict[str, float]
    """The last value of everything in metrics.jsonl."""


def train(
    algorithm: str,
    *,
    out: StrPath,
    data: StrPath,
    character: Characters = None,
    game: str | None = None,
    preset: str = "small",
    **settings: Any,
) -> TrainResult:
    """Train an agent into the run folder `out`. The same call again resumes it.

    Args:
        data: A store, or anything that `import_data` reads.
        character: Train on, and play, only these tasks.
        game: By default, the data's.
        settings: Changes to the preset, named as the flags of `undercroft train` are.
    """
    run = RunFolder(Path(out))
    run.require_run_or_empty()
    rules = choose_game(game, data)
    recipe = make_recipe(rules, algorithm, preset, settings)
    config: TrainConfig = recipe.configs[0]
    device = choose_device(config.device)
    if config.eval_every and config.eval_episodes:
        _require_playable(rules)
    with open_dataset(data, config.data_mode, character=character) as dataset:
        _require_fields(dataset, rules)
        training, held_out = _split(dataset, config.holdout)
        summary = {
            "path": str(data),
            "fingerprint": dataset.fingerprint,
            "episodes": len(dataset),
            "steps": dataset.steps,
            "held_out": held_out.gameids,
        }
        spec = RunSpec(rules.name, recipe.algorithm, preset, _tasks(dataset, rules), recipe.settings, summary)
        torch.manual_seed(config.train_seed)
        agent = build_agent(spec)
        with run.claimed():
            if run.exists():
                recipe.require_same_result(run.read_spec(), spec, out)
            if not checkpoint_steps(run):
                agent.network.encoder.initialize()
            run.write_spec(spec)
            loop = Loop(run, agent, training, held_out, device)
            if not loop.finished:
                record_provenance(run, loop.step, device)
                size = sum(parameter.numel() for parameter in agent.network.parameters())
                say(
                    f"Training {recipe.algorithm} ({size:,} parameters, {device}) on {len(training)} games, "
                    f"{training.steps:,} steps; {len(held_out)} held out."
                )
            loop.run()
    metrics = {name: value for record in run.read_metrics() for name, value in record.items() if "/" in name}
    return TrainResult(run.path, loop.step, loop.seconds, metrics)


def choose_game(name: str | None, data: StrPath | None) -> Game:
    found = None if data is None else game_of(Path(data))
    require(None in (name, found) or name == found, f"{data} holds games of {found}, not of {name}.")
    return load_game(name or found or DEFAULT_GAME)


def _require_playable(game: Game) -> None:
    try:
        game.env_protocol()
    except UndercroftError as error:  # better now than at the first evaluation
        raise UndercroftError(f"{error}; or train without evaluation, by eval_every 0.") from error


def _require_fields(dataset: Dataset, game: Game) -> None:
    for field in game.fields:
        found = dataset.fields.get(field.name)
        if found is None or (found.dtype, found.shape) != (field.dtype, field.shape):
            raise UndercroftError(f"{dataset.path} has no {field.name} of {field.dtype} {field.shape}.")


def _split(dataset: Dataset, share: float) -> tuple[Dataset, Dataset]:
    """The same games are held out whatever the seed, so that runs can be compared on them."""
    count = min(round(share * len(dataset)), len(dataset) - 1)
    if share and len(dataset) >= 4:  # with fewer, one game is too much of the data to give up
        count = max(count, 1)
    order = np.random.default_rng(0).permutation(len(dataset)).tolist()
    return dataset.select(sorted(order[count:])), dataset.select(sorted(order[:count]))


def _tasks(dataset: Dataset, game: Game) -> list[str]:
    found: Sequence[str | None] = [game.episode_task(episode.metadata) for episode in dataset.episodes]
    return sorted({task for task in found if task}) or [game.default_task]
