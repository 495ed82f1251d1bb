"""Building the agent and opening its data. All that can be refused is refused here, before anything is written."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from undercroft.data.dataset import Dataset
from undercroft.errors import require
from undercroft.evaluation.seeds import first_online_seed
from undercroft.game import Game, game_of_task
from undercroft.nn.encoder import extras_read_by
from undercroft.nn.network import Network
from undercroft.runs import migrate
from undercroft.runs.agent import Agent, build_agent
from undercroft.runs.checkpoints import checkpoint_steps
from undercroft.runs.folder import RunFolder, RunSpec
from undercroft.runs.lineage import Lineage, lineage_of
from undercroft.runs.saved import open_saved, saved_spec
from undercroft.sources.conformity import require_fields
from undercroft.sources.identity import dataset_identity, doubles_note, identities
from undercroft.sources.opening import open_with_extras
from undercroft.sources.published import published_store
from undercroft.system.progress import say
from undercroft.system.settings import as_json
from undercroft.training.data import TrainingData, fields_asked_for, require_playable_inputs
from undercroft.training.feature_cache import as_read_by
from undercroft.training.holdout import Split, choose_held_out, split_games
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
    begun = run.read_spec() if checkpoint_steps(run) else None
    stored = None
    if recipe.needs_data:
        source = recipe.data or published_store(game, recipe.tasks or game.preset_data(recipe.preset))
        asked = (*fields_asked_for(agent), *extras_read_by(agent.network.encoder))
        replayed = [field.name for field in game.extra_fields if field.name in asked]
        keep_doubles = begun is not None and migrate.splits_by_position(begun)
        stored = stack.enter_context(
            open_with_extras(source, recipe.tasks, replayed, keep_doubles=keep_doubles)
        )
        require_fields(stored, game)
        spec = _with_data(agent.spec, game, source, stored)
    else:
        spec = _without_data(agent, run, recipe)
    origin = begun.init_from if begun else _first_weights(recipe, spec, agent.network, stored)
    spec = replace(spec, init_from=origin)
    require_same_result(run, spec, recipe)
    ancestors = Lineage.before(origin)
    if agent.online.online_share:
        first = first_online_seed(config.train_seed)
        spec.dataset["first_online_seed"] = ancestors.next_online_seed(first, config.train_seed)
    if stored is not None:
        split, worlds = _split(stored, game, config.holdout, ancestors, begun)
        spec.dataset.update(worlds, held_out=stored.select(split.held_out).gameids)
    agent = replace(agent, spec=spec)
    require_playable_inputs(agent)
    plan = OnlinePlan(agent, group) if agent.online.online_share else None
    if stored is None:
        require_room_for_batch(agent, None, group.device, rows)
        return Prepared(agent, None, None, plan)

    data = TrainingData(agent, stack.enter_context(as_read_by(agent, stored, config.data_mode)), stored)
    data.require_metadata()
    training = data.select(split.learned)
    make_source(training, seed=0, measuring=True)  # it works out the derived fields, which may fail
    require_room_for_batch(agent, training, group.device, rows)
    if agent.network.prior_shift is not None:
        agent.network.prior_shift.copy_(training.prior_shift())
    if len(agent.game.action_heads) > 1:  # for the report; one head's counts say little
        spec.dataset["action_counts"] = training.action_counts.tolist()
    measured = split.held_out and not agent.on_policy
    return Prepared(agent, training, data.select(split.held_out) if measured else None, plan)


def _without_data(agent: Agent, run: RunFolder, recipe: Recipe) -> RunSpec:
    """Its tasks are those asked for, or else those that the starting policy learned."""
    origin = run.path if checkpoint_steps(run) else recipe.init_from
    learned = saved_spec(origin).tasks if origin else agent.spec.tasks
    tasks = agent.game.for_play(agent.play).tasks_to_play(recipe.tasks, learned)
    nothing = {"path": "", "fingerprint": "", "episodes": 0, "steps": 0, "held_out": []}
    return replace(agent.spec, tasks=sorted(tasks), dataset=nothing | {"identity": "", "learned_worlds": []})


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


def _with_data(spec: RunSpec, game: Game, source: Path, dataset: Dataset) -> RunSpec:
    found = {game.episode_task(episode.metadata) for episode in dataset.episodes}
    record = {
        "path": str(source),
        "fingerprint": dataset.fingerprint,
        "episodes": len(dataset),
        "steps": dataset.steps,
    }
    tasks = sorted(task for task in found if task and game_of_task(task))
    return replace(spec, tasks=tasks or spec.tasks, dataset=record)


def _first_weights(
    recipe: Recipe, spec: RunSpec, network: Network, stored: Dataset | None
) -> dict[str, Any] | None:
    """Returns where they came from, if that is another policy."""
    if not recipe.init_from:
        network.encoder.initialize()
        network.encoder.initialize_heads(network.heads, network.action_sizes)
        return None
    origin = start_from(recipe.init_from, spec, network, recipe.adopts)
    # That run may have a newer checkpoint by now.
    with open_saved(recipe.init_from, origin["step"] if recipe.init_from.is_dir() else None) as start:
        lineage = lineage_of(start, stored.path if stored else None)
    if not lineage.is_known:
        say(f"The games that {recipe.init_from} learned from cannot be found, so some may be held out here.")
    return origin | {"lineage": lineage.to_json()}


def _split(
    stored: Dataset, game: Game, share: float, ancestors: Lineage, begun: RunSpec | None
) -> tuple[Split, dict[str, Any]]:
    """Also gives what the spec says of the games. A run that has begun keeps the split that it has."""
    if begun and migrate.splits_by_position(begun):
        held_out = migrate.held_out_places(begun)
        return Split(sorted(set(range(len(stored))) - set(held_out)), held_out), {}
    games = identities(stored, game)
    worlds = {identity.world for identity in games}
    unused = set(begun.dataset["held_out_worlds"]) if begun else choose_held_out(worlds, share, ancestors)
    split = split_games(games, unused)
    require(
        bool(split.learned),
        "The starting policy held out every one of these games, and they stay held out. Add other games.",
    )
    if doubles := len(games) - len(set(games)):
        say(f"In the data, {doubles_note(doubles)}.")
    if share and not unused and worlds <= ancestors.learned:
        say("The starting policy has learned from all of these games, so none is held out.")
    return split, {
        "identity": dataset_identity(games),
        "learned_worlds": sorted(worlds - unused),
        "held_out_worlds": sorted(unused),
    }
