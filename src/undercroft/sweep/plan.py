"""From a spec to its jobs. Every setting is checked here, before anything runs."""

import difflib
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from undercroft.errors import UndercroftError, require, unknown
from undercroft.evaluation.options import PlayOptions, check_option_names, check_options
from undercroft.game import Game, game_of_tasks, load_game
from undercroft.runs.agent import build_agent
from undercroft.runs.config import ModelConfig, TrainConfig
from undercroft.runs.folder import RunSpec
from undercroft.runs.shipped import is_shipped, shipped_file
from undercroft.sources.builtin import is_builtin
from undercroft.sources.opening import game_of
from undercroft.sweep.jobs import ALL_CHECKPOINTS, DataJob, RunJob
from undercroft.sweep.spec import Spec
from undercroft.system.settings import field_names, fill
from undercroft.training.online_settings import SHARE_WITH_DATA
from undercroft.training.recipe import Recipe, draft_recipe, make_recipe

_MOST_COMBINATIONS = 10_000
_ORIGINS = ("init", "init_from")


def plan_runs(spec: Spec, folder: Path) -> list[RunJob]:
    """A setting applies to the algorithms that have it. Combinations that come out alike are one run."""
    game = _choose_game(spec)
    base = {"game": game.name, "preset": spec.options.preset}
    parts = {
        role: spec.settings[role] for role in ("encoder", "core") if role in spec.settings
    }  # with their settings
    drafts = {algorithm: draft_recipe(algorithm, None, base | parts) for algorithm in spec.algorithms}
    known = {algorithm: draft.names for algorithm, draft in drafts.items()}
    every_name = {*_ORIGINS, *itertools.chain(*known.values())}
    for name in {*spec.settings, *spec.grid, *itertools.chain(*spec.variants)} - every_name:
        raise unknown("setting", name, every_name)
    later = [draft_recipe(sequel["algorithm"], None, base | parts) for sequel in spec.sequels]
    for sequel, draft in zip(spec.sequels, later, strict=True):
        for name in sequel.keys() - {"algorithm", *_ORIGINS, *draft.names}:
            raise unknown(f"setting of {draft.algorithm} under `then`", name, draft.names)
    play_names = {name for draft in (*drafts.values(), *later) for name in draft.play_names}
    evaluations = _evaluations(spec, game, play_names)
    require(
        math.prod(map(len, spec.grid.values())) <= _MOST_COMBINATIONS,
        f"The grid is over the limit of {_MOST_COMBINATIONS:,} points.",
    )
    combinations = [
        dict(zip(spec.grid, values, strict=True)) for values in itertools.product(*spec.grid.values())
    ]

    def add(job: RunJob, recipe: Recipe) -> RunJob:
        """Returns the run that it is, which may have been planned already."""
        identity = repr((job.data.tasks, job.algorithm, recipe.settings, recipe.init_from, job.after))
        if identity not in runs:
            require(
                job.name not in names, f"Two different runs would both be named {job.name}. Rename a file."
            )
            names.add(job.name)
            others = play_names - {
                *recipe.play_settings,
                *field_names(PlayOptions),
                *field_names(game.PlayConfig),
            }
            its_own = tuple({n: v for n, v in options.items() if n not in others} for options in evaluations)
            runs[identity] = replace(job, evaluations=its_own, uses_data=recipe.needs_data)
        return runs[identity]

    runs: dict[str, RunJob] = {}
    names, encoders = set[str](), set[str]()
    for tasks, algorithm in itertools.product(_task_groups(spec, game), spec.algorithms):
        data = _data_job(spec, game, tasks)
        for variant, combination, seed in itertools.product(spec.variants, combinations, spec.seeds):
            takes = {*_ORIGINS, *known[algorithm]}
            varied = {name: value for name, value in (variant | combination).items() if name in takes}
            given = {name: value for name, value in spec.settings.items() if name in takes} | varied
            given |= {"train_seed": seed}
            for name in _ORIGINS:
                if isinstance(given.get(name), str):
                    given[name] = given[name].replace("{task}", "+".join(tasks)).replace("{seed}", str(seed))
            recipe = _recipe(algorithm, base | given, data)
            _check_parts(recipe, spec, encoders)
            shown = (
                dict.fromkeys(_ORIGINS, recipe.init_from.name) if recipe.init_from else {}
            ) | recipe.settings
            group = "+".join(tasks) or Path(data.source or game.name).stem
            label = f"{group}/{_label(recipe, {name: shown.get(name) for name in varied})}"
            ending = f"-seed{shown['train_seed']}"
            first = add(RunJob(label + ending, folder, algorithm, base | given, data, ()), recipe)
            for sequel in spec.sequels:
                arguments, goes_on = _sequel_arguments(sequel, recipe)
                its_recipe = _recipe(sequel["algorithm"], base | arguments, data)
                _check_parts(its_recipe, spec, encoders)
                its_label = _label(
                    its_recipe, {n: its_recipe.settings[n] for n in _telling(sequel, spec.sequels)}
                )
                name = f"{label}-then-{its_label}" if goes_on else f"{group}/{its_label}-from-nothing"
                job = RunJob(name + ending, folder, sequel["algorithm"], base | arguments, data, ())
                add(replace(job, after=first.name if goes_on else None), its_recipe)
    return list(runs.values())


def _recipe(algorithm: str, arguments: dict[str, Any], data: DataJob) -> Recipe:
    """The sweep's data is for every run that leaves it a share of the batch."""
    alone = make_recipe(algorithm, None, arguments)
    if alone.needs_data or not data.source or "online_share" in arguments:
        return alone
    return make_recipe(algorithm, None, arguments | {"online_share": SHARE_WITH_DATA})


def _sequel_arguments(sequel: dict[str, Any], first: Recipe) -> tuple[dict[str, Any], bool]:
    """Also says whether it starts from `first`. Code of one's own has to be named again, with its settings."""
    given = {name: value for name, value in sequel.items() if name not in ("algorithm", "init")}
    require(
        "init_from" not in sequel and isinstance(sequel.get("init", True), bool),
        "An entry of `then` starts from the run before it, or with `init: false` from nothing.",
    )
    shape = {*field_names(ModelConfig), *first.game.network_settings}
    for name in shape.intersection(given) if sequel.get("init", True) else ():
        raise UndercroftError(f"Under `then`, {name} is that of the run before. Put it under settings.")
    own = {role: str(first.code[role]) for role in ("encoder", "core") if role in first.code}
    own |= vars(first.configs.encoder) | vars(first.configs.core)
    return own | given | {"train_seed": first.configs.common.train_seed}, sequel.get("init", True)


def _telling(sequel: dict[str, Any], sequels: list[dict[str, Any]]) -> list[str]:
    """The settings that tell it from the first of its kind. So an entry added later renames no run."""
    kinds = [(entry["algorithm"], entry.get("init", True)) for entry in sequels]
    first = sequels[kinds.index((sequel["algorithm"], sequel.get("init", True)))]
    return [name for name in sequel | first if name != "init" and first.get(name) != sequel.get(name)]


def _label(recipe: Recipe, varied: dict[str, Any]) -> str:
    return "-".join((recipe.algorithm, *(f"{name}={_tidy(value)}" for name, value in varied.items())))


def _check_parts(recipe: Recipe, spec: Spec, known_encoders: set[str]) -> None:
    config = recipe.configs.common
    if start := recipe.init_from:
        require((shipped_file(start) if is_shipped(start) else start).exists(), f"{start} does not exist.")
    require(
        config.device in ("auto", "cpu") or spec.options.gpus > 0, f"The device {config.device} needs gpus."
    )
    if config.encoder not in known_encoders:
        known_encoders.add(config.encoder)
        settings = recipe.settings | {"rnn_hidden_dim": 1, "trunk_dim": 0}
        build_agent(RunSpec(recipe.game.name, recipe.algorithm, recipe.preset, [], settings, {}), recipe.code)


def _choose_game(spec: Spec) -> Game:
    data = spec.options.data
    if spec.options.game or (data and "{task}" not in data and not is_builtin(data)):
        return load_game(spec.options.game.lower() if spec.options.game else game_of(Path(str(data))))
    return game_of_tasks([name.split("+")[0] for name in spec.tasks])


def _task_groups(spec: Spec, game: Game) -> Iterator[tuple[str, ...]]:
    """The tasks of each run. With none named, a run learns from all its data."""
    require(
        bool(spec.tasks) or "{task}" not in (spec.options.data or ""),
        "data has {task} in it, so name the tasks.",
    )
    if not spec.tasks:
        yield () if spec.options.data else game.preset_data(str(spec.options.preset).lower())
    for name in spec.tasks:
        if name.lower() in ("all", *game.categories):
            yield from (
                (task,) for task in game.published_data() if name.lower() in ("all", game.category(task))
            )
        elif difflib.get_close_matches(name.lower(), game.categories, cutoff=0.7):
            raise unknown("group of tasks", name, game.categories)
        else:
            yield game.tasks(name.split("+"))


def _data_job(spec: Spec, game: Game, tasks: tuple[str, ...]) -> DataJob:
    source = spec.options.data and spec.options.data.replace("{task}", "+".join(tasks))
    require(not source or is_builtin(source) or Path(source).exists(), f"{source} does not exist.")
    preset = game.presets.get(str(spec.options.preset or "small").lower(), {})
    encoder = str(spec.settings.get("encoder") or preset.get("encoder"))
    return DataJob(game.name, tasks, source, game.preset_encoders.get(encoder, ()))


def _evaluations(spec: Spec, game: Game, play_settings: set[str]) -> tuple[dict[str, Any], ...]:
    checked = []
    for evaluation in spec.evaluations:
        every = str(evaluation.get("checkpoint")).lower() == ALL_CHECKPOINTS
        given = {name: value for name, value in evaluation.items() if not (every and name == "checkpoint")}
        check_option_names(given.keys() - play_settings, game)
        options, own = fill(PlayOptions, given), fill(game.PlayConfig, given)
        check_options(options)
        TrainConfig().way_of_playing(options.greedy, options.sample_temperature)
        game.for_play(own).tasks_to_play(game.tasks(options.character), ())
        typed = given | vars(options) | vars(own)
        checked.append(
            {name: _as_written(typed[name]) for name in given}
            | ({"checkpoint": ALL_CHECKPOINTS} if every else {})
        )
    return tuple(checked)


def _as_written(value: Any) -> Any:
    """A sweep's receipts know an evaluation by these values, with a path as text."""
    return str(value) if isinstance(value, Path) else value


def _tidy(value: Any) -> str:
    """As a part of a folder's name."""
    text = "+".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return re.sub(r"[^\w.+-]", "_", text.lower() if isinstance(value, bool) else text)
