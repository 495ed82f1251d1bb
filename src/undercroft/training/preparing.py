"""Building the agent and opening its data. All that can be refused is refused here, before anything is written."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from undercroft.data.dataset import Dataset, require_fields
from undercroft.data.identity import (
    dataset_identity,
    doubles_note,
    first_copies,
    identities,
    short_name,
    world_of,
)
from undercroft.data.mixing import best_games, mixed, nested
from undercroft.data.moments import Starts
from undercroft.data.opening import open_with_extras
from undercroft.data.published import published_store
from undercroft.data.schema import MIXED_FROM, Arrays
from undercroft.errors import require
from undercroft.evaluation.worlds import first_online_seed
from undercroft.game import Environments, Game
from undercroft.game.parts import default_data, extra_names, varied
from undercroft.game.registry import game_of_task
from undercroft.nn.encoder import extras_read_by
from undercroft.play.driver import Assignment, Driver, RolloutSpec
from undercroft.play.players import RandomPlayer, ScriptPlayer
from undercroft.runs.agent import Agent, build_agent
from undercroft.runs.documents import RunSpec
from undercroft.runs.lineage import Lineage
from undercroft.runs.saved import saved_spec
from undercroft.system.progress import say, silenced
from undercroft.training.configure import RunConfig, cannot_resume
from undercroft.training.data import (
    TrainingData,
    fields_asked_for,
    require_actions_and_rewards,
    require_playable_inputs,
)
from undercroft.training.feature_cache import as_read_by
from undercroft.training.online import OnlinePlan
from undercroft.training.process_group import ProcessGroup
from undercroft.training.sources import make_source
from undercroft.training.starting import StartingPolicy

_RANDOM_STEPS = 1000


class Prepared(NamedTuple):
    agent: Agent
    data: TrainingData | None
    held_out: TrainingData | None
    plan: OnlinePlan | None


def prepare(config: RunConfig, group: ProcessGroup, stack: ExitStack, *, is_kept: bool = True) -> Prepared:
    """If the agent is not kept, it may learn from games that its starting policy held out."""
    settings = config.groups.common
    group.rows(settings.batch_size)  # it raises if they do not divide
    group.seed(settings.train_seed)
    agent = build_agent(config.outline(), config.code)
    agent.require_logits()
    require_playable_inputs(agent)
    origin, stored = _open_data(config, agent, stack) if config.needs_data else ({"path": ""}, None)

    start = None
    if config.begun:
        agent.spec = _resumed_spec(agent, config, origin, stored)
    else:
        if config.init:
            with nullcontext() if is_kept else silenced(True):
                start = StartingPolicy(config.init, agent, stored.path if stored else None)
        else:
            agent.network.encoder.initialize()
            agent.network.encoder.initialize_heads(agent.network.heads, agent.network.action_sizes)
        agent.spec = _new_spec(
            agent, config, origin, stored, start.lineage if start and is_kept else Lineage()
        )

    ancestors = start.lineage if start else Lineage.before(agent.spec.init_from)
    starts = _starts(agent, config, ancestors) if agent.online.start_from else None
    plan = OnlinePlan(agent, config.games_in_play, group, starts) if config.games_in_play else None
    training, held_out = (None, None) if stored is None else _training_data(agent, stored, stack)
    if not (start or config.begun):
        agent.network.encoder.fit(training.observations() if training else _random_play(agent))
    if start and is_kept:  # last, as the agent has now been fitted to its data
        agent.spec = replace(agent.spec, init_from=start.keep_its_play())
    return Prepared(agent, training, held_out, plan)


def _random_play(agent: Agent) -> Iterator[Arrays]:
    """In the worlds that the run will begin with."""
    game = agent.game
    tasks, first = agent.spec.tasks, agent.spec.dataset["first_online_seed"]
    seen: list[Mapping[str, np.ndarray]] = []
    with closing(Driver(RolloutSpec(game, partial(ScriptPlayer, game, RandomPlayer), 1))) as driver:
        numbers = itertools.cycle(range(agent.config.batch_size))
        while len(seen) < _RANDOM_STEPS:
            if not driver.playing:
                number = next(numbers)
                driver.start(Assignment(number, tasks[number % len(tasks)], first + number, repeat=len(seen)))
            seen += [episode.observation for episode in driver.playing.values()]
            driver.step()
    yield {name: np.array([observation[name] for observation in seen]) for name in game.observations}


def _open_data(config: RunConfig, agent: Agent, stack: ExitStack) -> tuple[dict[str, Any], Dataset]:
    """The games that the run is given, and what its spec says of where they came from."""
    game, most, best_share = config.game, agent.config.max_episodes, agent.algorithm.needs.best_share
    sources = config.sources or [published_store(game, config.tasks or default_data(game, config.preset))]
    asked = (*fields_asked_for(agent), *extras_read_by(agent.network.encoder))
    replayed = [name for name in extra_names(game) if name in asked]
    keep_doubles = agent.spec.dataset.get("keeps_doubles", False)
    datasets = [
        stack.enter_context(open_with_extras(source, config.tasks, replayed, keep_doubles=keep_doubles))
        for source in sources
    ]
    for source, dataset in zip(sources, datasets, strict=True):
        require_fields(dataset, game)
        require_actions_and_rewards(agent, dataset, source)
    origin: dict[str, Any] = {"path": str(sources[0])}
    if len(sources) > 1:
        origin["other_paths"] = list(map(str, sources[1:]))
    games = [identities(dataset, game) for dataset in datasets]
    # A report tells a chosen part from the whole by the settings, and knows the data as it was named.
    origin["identity"] = dataset_identity(itertools.chain(*games))
    if agent.config.data_weights:  # which go by the order
        origin["identity"] = hashlib.sha256(repr(list(map(dataset_identity, games))).encode()).hexdigest()
    places = [nested(its, most) if most else range(len(its)) for its in games]
    origin["given_games"] = sorted(
        {short_name(its[n]) for its, some in zip(games, places, strict=True) for n in some}
    )
    if most or best_share < 1:
        origin["is_a_part"] = True
    datasets = [dataset.select(some) for dataset, some in zip(datasets, places, strict=True)]
    if best_share < 1 and agent.config.data_weights:  # or a dataset could have no games for its rows
        datasets = [dataset.select(best_games(dataset, game, best_share)) for dataset in datasets]
        best_share = 1
    stored = datasets[0] if len(datasets) == 1 else stack.enter_context(mixed(datasets, game))
    return origin, stored.select(best_games(stored, game, best_share)) if best_share < 1 else stored


def _new_spec(
    agent: Agent, config: RunConfig, origin: Mapping[str, Any], stored: Dataset | None, ancestors: Lineage
) -> RunSpec:
    game, settings = config.game, agent.config
    if stored is None:
        learned = saved_spec(config.init).tasks if config.init else [game.default_task]
        tasks = _tasks_to_play(agent, config, learned)
        record = {"path": "", "fingerprint": "", "episodes": 0, "steps": 0, "held_out": []}
        record |= {"identity": "", "learned_worlds": []}
    else:
        found = {game.episode_task(episode.metadata) for episode in stored.episodes}
        tasks = sorted(task for task in found if task and game_of_task(task)) or [game.default_task]
        record = {"fingerprint": stored.fingerprint, "episodes": len(stored)}
        record |= {"steps": stored.steps, **split_games(stored, game, settings.holdout, ancestors), **origin}
    if config.games_in_play:
        first = first_online_seed(settings.train_seed)
        record["first_online_seed"] = ancestors.next_online_seed(first, settings.train_seed)
    return replace(agent.spec, tasks=tasks, dataset=record)


def _resumed_spec(
    agent: Agent, config: RunConfig, origin: Mapping[str, Any], stored: Dataset | None
) -> RunSpec:
    """The games must be the same, though they may have moved."""
    spec, record = agent.spec, agent.spec.dataset
    if (stored.fingerprint if stored else "") != record["fingerprint"]:
        had = f"{record['episodes']} games of {', '.join(spec.tasks)} from {record['path']}"
        raise cannot_resume(
            config.out, f"the data was {had if record['episodes'] else 'none'} and is now other games"
        )
    if stored is None and (tasks := _tasks_to_play(agent, config, spec.tasks)) != spec.tasks:
        raise cannot_resume(
            config.out, f"it played {', '.join(spec.tasks)} and would now play {', '.join(tasks)}"
        )
    return replace(
        spec, dataset=record | {key: origin[key] for key in ("path", "other_paths") if key in origin}
    )


def _starts(agent: Agent, config: RunConfig, ancestors: Lineage) -> Starts:
    """The run learns from their worlds, so none may be held out, and its spec lists them."""
    assert agent.online.start_from is not None
    record = agent.spec.dataset
    held_out = {*ancestors.held_out, *record.get("held_out_worlds", ())}
    source = Path(agent.online.start_from).expanduser()
    starts = Starts(source, agent.online.start_step, agent.game, agent.spec.tasks, held_out)
    if record.setdefault("starts", starts.identity) != starts.identity:
        raise cannot_resume(config.out, f"{source} now has other games")
    worlds = {world_of(*starts.world(number)) for number in starts.numbers}
    record["learned_worlds"] = sorted({*record["learned_worlds"], *worlds})
    return starts


def _tasks_to_play(agent: Agent, config: RunConfig, learned: list[str]) -> list[str]:
    game = varied(agent.game, play=agent.groups.play) if agent.on_policy else agent.game
    return sorted(Environments.of(game).tasks_to_play(config.tasks, learned))


def _training_data(
    agent: Agent, stored: Dataset, stack: ExitStack
) -> tuple[TrainingData, TrainingData | None]:
    """The games to learn from, and those to measure on."""
    record = agent.spec.dataset
    data = TrainingData(agent, stack.enter_context(as_read_by(agent, stored, agent.config.data_mode)), stored)
    data.require_metadata()
    held_out = record.get("held_out_places", [])
    unused = {*held_out, *record.get("double_places", ())}
    training = data.select([place for place in range(len(stored)) if place not in unused])
    training.mixture()  # it raises for a dataset that would have no rows
    make_source(training, seed=0, measuring=True)  # it works out the derived fields, which may fail
    training.fit_agent()
    if len(agent.game.action_heads) > 1:  # for the report; one head's counts say little
        record["action_counts"] = training.action_counts.tolist()
    return training, data.select(held_out) if held_out and not agent.on_policy else None


_FEWEST_TO_SPARE_ONE = 4


def split_games(stored: Dataset, game: Game, share: float, ancestors: Lineage) -> dict[str, Any]:
    """What a run's spec says of its games. It learns from those that are neither held out nor doubles."""
    games = identities(stored, game)
    worlds = {identity.world for identity in games}
    unused = choose_held_out(worlds, share, ancestors)
    require(
        unused != worlds,
        "The starting policy held out every one of these games, and they stay held out. Add other games.",
    )
    # Short games without seeds repeat by chance, and how often they do is part of what is learned.
    # A game that two datasets of a mixture share counts in each.
    places = [episode.metadata.get(MIXED_FROM) for episode in stored.episodes]
    in_datasets = [
        game._replace(actions=f"{game.actions} {place}") for game, place in zip(games, places, strict=True)
    ]
    distinct = sorted({*first_copies(in_datasets), *(n for n, game in enumerate(games) if not game.has_seed)})
    if doubles := sorted(set(range(len(games))) - set(distinct)):
        say(f"In the data, {doubles_note(len(doubles))}.")
    if share and not unused and worlds <= ancestors.learned:
        say("The starting policy has learned from all of these games, so none is held out.")
    held_out = [place for place in distinct if games[place].world in unused]
    return {
        "identity": dataset_identity(games),
        "learned_worlds": sorted(worlds - unused),
        "held_out_worlds": sorted(unused),
        "held_out": stored.select(held_out).gameids,
        "held_out_places": held_out,
        "double_places": doubles,
    }


def choose_held_out(worlds: set[str], share: float, ancestors: Lineage) -> set[str]:
    """What an ancestor held out stays held out, and what one learned from cannot be.

    Any other world is held out if its draw is under `share`, whatever the training seed and the rest of the data.
    """
    inherited = worlds & ancestors.held_out
    free = sorted(worlds - inherited - ancestors.learned, key=_draw)
    drawn = [world for world in free if _draw(world) < share]
    if share and not (inherited or drawn) and len(worlds) >= _FEWEST_TO_SPARE_ONE:
        drawn = free[:1]
    if len(inherited) + len(drawn) == len(worlds):  # something must be left to learn from
        drawn = drawn[:-1]
    return inherited | set(drawn)


def _draw(world: str) -> float:
    """Uniform from 0 to 1."""
    return int.from_bytes(hashlib.sha256(world.encode()).digest()[:8]) / 2**64
