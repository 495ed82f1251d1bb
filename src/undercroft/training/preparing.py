"""Building the agent and opening its data. All that can be refused is refused here, before anything is written."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from undercroft.data.dataset import Dataset
from undercroft.data.holdout import held_out_places
from undercroft.game import Game, game_of_task
from undercroft.nn.encoder import extras_read_by
from undercroft.nn.network import Network
from undercroft.runs.agent import Agent, build_agent
from undercroft.runs.checkpoints import checkpoint_steps
from undercroft.runs.folder import RunFolder, RunSpec
from undercroft.runs.saved import saved_spec
from undercroft.sources.conformity import require_fields
from undercroft.sources.opening import open_with_extras
from undercroft.sources.published import published_store
from undercroft.system.settings import as_json
from undercroft.training.data import TrainingData, fields_asked_for, require_playable_inputs
from undercroft.training.feature_cache import as_read_by
from undercroft.training.memory import require_room_for_batch, weights_counted
from undercroft.training.online import OnlinePlan
from undercroft.training.process_group import ProcessGroup
from undercroft.training.recipe import Recipe
from undercroft.training.starting import require_same_result, start_from
from undercroft.training.transforms import make_source


class Prepared(NamedTuple):
    agent: Agent
    data: TrainingData | None
    held_out: TrainingData | None
    plan: OnlinePlan | None


def prepare(run: RunFolder, recipe: Recipe, group: ProcessGroup, stack: ExitStack) -> Prepared:
    config, game = recipe.configs.common, recipe.game
    rows = group.rows(config.batch_size)
    torch.manual_seed(config.train_seed)
    with weights_counted(config, group.device):
        agent = build_agent(_outline(recipe), recipe.code)
    stored = None
    if recipe.needs_data:
        source = recipe.data or published_store(game, recipe.tasks or game.preset_data(recipe.preset))
        asked = (*fields_asked_for(agent), *extras_read_by(agent.network.encoder))
        replayed = [field.name for field in game.extra_fields if field.name in asked]
        stored = stack.enter_context(open_with_extras(source, recipe.tasks, replayed))
        require_fields(stored, game)
        kept, unused = _split(len(stored), config.holdout)
        spec = _with_data(agent.spec, game, source, stored, stored.select(unused))
    else:
        spec = _without_data(agent, run, recipe)
    spec = replace(spec, init_from=_first_weights(run, recipe, spec, agent.network))
    agent = replace(agent, spec=spec)
    require_same_result(run, spec, recipe)
    require_playable_inputs(agent)
    plan = OnlinePlan(agent, group) if agent.online.online_share else None
    if stored is None:
        require_room_for_batch(agent, None, group.device, rows)
        return Prepared(agent, None, None, plan)

    data = TrainingData(agent, stack.enter_context(as_read_by(agent, stored, config.data_mode)), stored)
    data.require_metadata()
    training = data.select(kept)
    make_source(training, seed=0, measuring=True)  # it works out the derived fields, which may fail
    require_room_for_batch(agent, training, group.device, rows)
    if agent.network.prior_shift is not None:
        agent.network.prior_shift.copy_(training.prior_shift())
    if len(agent.game.action_heads) > 1:  # for the report; one head's counts say little
        spec.dataset["action_counts"] = training.action_counts.tolist()
    return Prepared(agent, training, data.select(unused) if unused else None, plan)


def _without_data(agent: Agent, run: RunFolder, recipe: Recipe) -> RunSpec:
    """Its tasks are those asked for, or else those that the starting policy learned."""
    origin = run.path if checkpoint_steps(run) else recipe.init_from
    learned = saved_spec(origin).tasks if origin else agent.spec.tasks
    tasks = agent.game.for_play(agent.play).tasks_to_play(recipe.tasks, learned)
    nothing = {"path": "", "fingerprint": "", "episodes": 0, "steps": 0, "held_out": []}
    return replace(agent.spec, tasks=sorted(tasks), dataset=nothing)


def _outline(recipe: Recipe) -> RunSpec:
    """The spec, as far as it can be known without the data."""
    return RunSpec(
        game=recipe.game.name,
        algorithm=recipe.algorithm,
        preset=recipe.preset,
        tasks=[recipe.game.default_task],
        settings=as_json(recipe.settings),
        dataset={},
        code={role: path.name for role, path in recipe.code.items()},
        playing=as_json(recipe.play_settings),
    )


def _with_data(spec: RunSpec, game: Game, source: Path, dataset: Dataset, held_out: Dataset) -> RunSpec:
    found = {game.episode_task(episode.metadata) for episode in dataset.episodes}
    record = {
        "path": str(source),
        "fingerprint": dataset.fingerprint,
        "episodes": len(dataset),
        "steps": dataset.steps,
        "held_out": held_out.gameids,
    }
    tasks = sorted(task for task in found if task and game_of_task(task))
    return replace(spec, tasks=tasks or spec.tasks, dataset=record)


def _first_weights(run: RunFolder, recipe: Recipe, spec: RunSpec, network: Network) -> dict[str, Any] | None:
    """Returns where they came from, if that is another policy."""
    if checkpoint_steps(run):
        return run.read_spec().init_from
    if recipe.init_from:
        return start_from(recipe.init_from, spec, network, recipe.adopts)
    network.encoder.initialize()
    network.encoder.initialize_heads(network.heads, network.action_sizes)
    return None


def _split(games: int, share: float) -> tuple[list[int], list[int]]:
    """Those to learn from and those held out, which are the same whatever the seed, so that runs can be compared."""
    count = min(round(share * games), games - 1)
    if share and games >= 4:  # with fewer, one game is too much of the data to give up
        count = max(count, 1)
    held_out = list(held_out_places(games, count))
    return sorted(set(range(games)) - set(held_out)), held_out
