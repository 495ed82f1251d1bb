"""From a spec to its jobs. Every setting is checked here, before anything runs."""

import difflib
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from undercroft.config.fields import field_names, fill
from undercroft.config.settings import ON_POLICY_SHARE, DataConfig, ModelConfig, TrainConfig
from undercroft.data.importing import located
from undercroft.data.opening import game_of
from undercroft.data.tapes import is_builtin
from undercroft.errors import UndercroftError, require, unknown
from undercroft.evaluation.options import PlayOptions, check_option_names, check_options
from undercroft.game import Benchmark, Catalogue, Environments, Game, Training
from undercroft.game.base import task_names
from undercroft.game.parts import default_data
from undercroft.game.parts import varied as varied_game
from undercroft.game.registry import choose_game, definition_of, game_names, game_of_tasks
from undercroft.runs.agent import build_agent
from undercroft.runs.saved import is_shipped, shipped_file
from undercroft.sweep.jobs import ALL_CHECKPOINTS, DataJob, RunJob
from undercroft.sweep.spec import OWN_DATA, Spec
from undercroft.training.configure import RunConfig, merge_config, resolve_config

_MOST_COMBINATIONS = 10_000
_ORIGINS = ("init",)
_DATA = "data"


def plan_runs(spec: Spec, folder: Path) -> list[RunJob]:
    runs = [
        run
        for name in spec.options.game or [None]
        for run in _plan_game(spec, _choose_game(spec, name), folder)
    ]
    require(len({run.name for run in runs}) == len(runs), "Two games would have runs of one name.")
    return runs


def _plan_game(spec: Spec, game: Game, folder: Path) -> list[RunJob]:
    """A setting applies to the algorithms that have it. Combinations that come out alike are one run."""
    base = {"game": game if definition_of(game) else game.name, "preset": spec.options.preset}
    parts = {
        role: spec.settings[role] for role in ("encoder", "core") if role in spec.settings
    }  # with their settings
    merged = {
        algorithm: merge_config(algorithm, None, base | parts, may_resume=False)
        for algorithm in spec.algorithms
    }
    known = {algorithm: config.names for algorithm, config in merged.items()}
    every_name = {*_ORIGINS, _DATA, *itertools.chain(*known.values())}
    for name in {*spec.settings, *spec.grid, *itertools.chain(*spec.variants)} - every_name:
        raise unknown("setting", name, every_name)
    later = [
        merge_config(sequel["algorithm"], None, base | parts, may_resume=False) for sequel in spec.sequels
    ]
    for sequel, config in zip(spec.sequels, later, strict=True):
        for name in sequel.keys() - {"algorithm", *_ORIGINS, *config.names}:
            raise unknown(f"setting of {config.algorithm} under `then`", name, config.names)
    play_names = {name for config in (*merged.values(), *later) for name in config.play_names}
    evaluations = _evaluations(spec, game, play_names)
    require(
        math.prod(map(len, spec.grid.values())) <= _MOST_COMBINATIONS,
        f"The grid is over the limit of {_MOST_COMBINATIONS:,} points.",
    )
    combinations = [
        dict(zip(spec.grid, values, strict=True)) for values in itertools.product(*spec.grid.values())
    ]

    def add(job: RunJob, config: RunConfig) -> RunJob:
        """Returns the run that it is, which may have been planned already."""
        identity = repr(
            (
                job.data.tasks,
                config.needs_data and job.data.source,
                job.algorithm,
                config.settings,
                config.init,
                job.after,
            )
        )
        if identity not in runs:
            require(
                job.name not in names, f"Two different runs would both be named {job.name}. Rename a file."
            )
            names.add(job.name)
            others = play_names - {
                *config.play_names,
                *field_names(PlayOptions),
                *field_names(Environments.of(game).PlayConfig),
            }
            its_own = tuple({n: v for n, v in options.items() if n not in others} for options in evaluations)
            its_own = tuple(_on_own_data(its_own, job.data.sources if config.needs_data else ()))
            runs[identity] = replace(job, evaluations=its_own, uses_data=config.needs_data)
        return runs[identity]

    runs: dict[str, RunJob] = {}
    names, encoders = set[str](), set[str]()
    for tasks, algorithm in itertools.product(_task_groups(spec, game), spec.algorithms):
        for variant, combination, seed in itertools.product(spec.variants, combinations, spec.seeds):
            named = (spec.settings | variant | combination).get(_DATA, spec.options.data)
            data = _data_job(spec, game, tasks, named, is_varied=_DATA in variant | combination)
            takes = {*_ORIGINS, *known[algorithm]}
            varied = {name: value for name, value in (variant | combination).items() if name in takes}
            given = {name: value for name, value in spec.settings.items() if name in takes} | varied
            given |= {"train_seed": seed}
            for name in _ORIGINS:
                if isinstance(given.get(name), str):
                    given[name] = given[name].replace("{task}", "+".join(tasks)).replace("{seed}", str(seed))
            config = _config(algorithm, base | given, data)
            _check_parts(config, spec, encoders)
            require(
                bool(data.source or not config.needs_data or not definition_of(game)),
                f"{algorithm} needs data of {game.name}. Add a line such as `data: games.store`.",
            )
            shown = (dict.fromkeys(_ORIGINS, config.init.name) if config.init else {}) | {**config.settings}
            group = "+".join(tasks) or ("" if data.label else _data_name(data.sources)) or game.name
            label = f"{group}/{_label(config, {name: shown.get(name) for name in varied})}"
            label += data.label if config.needs_data else ""
            ending = f"-seed{shown['train_seed']}"
            first = add(RunJob(label + ending, folder, algorithm, base | given, data, ()), config)
            for sequel in spec.sequels:
                arguments, goes_on = _sequel_arguments(sequel, config)
                its_config = _config(sequel["algorithm"], base | arguments, data)
                _check_parts(its_config, spec, encoders)
                its_label = _label(
                    its_config, {n: its_config.settings[n] for n in _telling(sequel, spec.sequels)}
                )
                name = f"{label}-then-{its_label}" if goes_on else f"{group}/{its_label}-from-nothing"
                job = RunJob(name + ending, folder, sequel["algorithm"], base | arguments, data, ())
                add(replace(job, after=first.name if goes_on else None), its_config)
    return list(runs.values())


def _config(algorithm: str, arguments: dict[str, Any], data: DataJob) -> RunConfig:
    """The sweep's data is for every run that leaves it a share of the batch."""
    weights = {"data_weights": ()}  # they are checked against the data, which may not have been fetched yet
    count = len(fill(DataConfig, arguments).data_weights)
    require(
        count in (0, len(data.sources)), f"There are {count} data_weights for {len(data.sources)} datasets."
    )
    config = resolve_config(algorithm, None, arguments | weights, may_resume=False)
    if data.source and not config.needs_data and "online_share" not in arguments:
        shared = arguments | weights | {"online_share": ON_POLICY_SHARE}
        config = resolve_config(algorithm, None, shared, may_resume=False)
    given = list(fill(DataConfig, arguments).data_weights)
    return replace(config, settings={**config.settings, "data_weights": given})


def _on_own_data(evaluations: Iterable[dict[str, Any]], sources: Sequence[str]) -> Iterator[dict[str, Any]]:
    for options in evaluations:
        if options.get("seeds_from") == OWN_DATA:
            yield from (options | {"seeds_from": source} for source in sources)
        else:
            yield options


def _data_name(sources: Sequence[str]) -> str:
    return "+".join(Path(source).stem.replace(":", "-") for source in sources)


def _sequel_arguments(sequel: dict[str, Any], first: RunConfig) -> tuple[dict[str, Any], bool]:
    """Also says whether it starts from `first`. Code of one's own has to be named again, with its settings."""
    given = {name: value for name, value in sequel.items() if name not in ("algorithm", "init")}
    require(
        isinstance(sequel.get("init", True), bool),
        "An entry of `then` starts from the run before it, or with `init: false` from nothing.",
    )
    shape = {*field_names(ModelConfig), *Training.of(first.game).network_settings}
    for name in shape.intersection(given) if sequel.get("init", True) else ():
        raise UndercroftError(f"Under `then`, {name} is that of the run before. Put it under settings.")
    own = {role: str(first.code[role]) for role in ("encoder", "core") if role in first.code}
    own |= vars(first.groups.encoder) | vars(first.groups.core)
    return own | given | {"train_seed": first.groups.common.train_seed}, sequel.get("init", True)


def _telling(sequel: dict[str, Any], sequels: list[dict[str, Any]]) -> list[str]:
    """The settings that tell it from the first of its kind. So an entry added later renames no run."""
    kinds = [(entry["algorithm"], entry.get("init", True)) for entry in sequels]
    first = sequels[kinds.index((sequel["algorithm"], sequel.get("init", True)))]
    return [name for name in sequel | first if name != "init" and first.get(name) != sequel.get(name)]


def _label(config: RunConfig, varied: dict[str, Any]) -> str:
    return "-".join((config.algorithm, *(f"{name}={_tidy(value)}" for name, value in varied.items())))


def _check_parts(config: RunConfig, spec: Spec, known_encoders: set[str]) -> None:
    common = config.groups.common
    if start := config.init:
        require((shipped_file(start) if is_shipped(start) else start).exists(), f"{start} does not exist.")
    require(
        common.device in ("auto", "cpu") or spec.options.gpus > 0, f"The device {common.device} needs gpus."
    )
    if common.encoder not in known_encoders:
        known_encoders.add(common.encoder)
        settings = {**config.settings} | {"rnn_hidden_dim": 1, "trunk_dim": 0}
        build_agent(replace(config.outline(), settings=settings), config.code)


def _choose_game(spec: Spec, name: str | None) -> Game:
    named = [
        spec.options.data,
        spec.settings.get(_DATA),
        *spec.grid.get(_DATA, ()),
        *(v.get(_DATA) for v in spec.variants),
    ]
    data = next((str(one[0] if isinstance(one, list) else one) for one in named if one), None)
    options = spec.options.game_options
    if name and name.lower() in game_names():
        return choose_game(name, options)
    if name and data:
        data = data.replace("{task}", choose_game(name, options).name)
    if data and "{task}" not in data and not is_builtin(data):
        game = choose_game(name, options, game_of(Path(data)), data)
    else:
        game = choose_game(name or game_of_tasks([task.split("+")[0] for task in spec.tasks]), options)
    if definition_of(game):
        game.env_protocol()  # it raises if its games cannot be played, or come of code that is not trusted
    return game


def _task_groups(spec: Spec, game: Game) -> Iterator[tuple[str, ...]]:
    """The tasks of each run. With none named, a run learns from all its data."""
    if definition_of(game):
        yield task_names(game, spec.tasks or game.default_task)
        return
    require(
        bool(spec.tasks) or "{task}" not in (spec.options.data or ""),
        "data has {task} in it, so name the tasks.",
    )
    if not spec.tasks:
        has_data = spec.options.data or any(
            _DATA in part for part in (spec.settings, spec.grid, *spec.variants)
        )
        yield () if has_data else default_data(game, str(spec.options.preset).lower())
    for name in spec.tasks:
        if name.lower() in ("all", *Benchmark.of(game).categories):
            yield from (
                (task,)
                for task in Catalogue.of(game).published_data()
                if name.lower() in ("all", Benchmark.of(game).category(task))
            )
        elif difflib.get_close_matches(name.lower(), Benchmark.of(game).categories, cutoff=0.7):
            raise unknown("group of tasks", name, Benchmark.of(game).categories)
        else:
            yield task_names(game, name.split("+"))


def _data_job(spec: Spec, game: Game, tasks: tuple[str, ...], named: Any, *, is_varied: bool) -> DataJob:
    """A list of datasets is a mixture."""
    listed = named if isinstance(named, list) else [named] if named else []
    sources = tuple(str(one).replace("{task}", "+".join(tasks)) for one in listed)
    for source in sources:
        require(is_builtin(source) or located(source).exists(), f"{source} does not exist.")
    preset = game.presets.get(str(spec.options.preset or "small").lower(), {})
    encoder = str(spec.settings.get("encoder") or preset.get("encoder"))
    extras = Training.of(game).preset_encoders.get(encoder, ())
    label = f"-data={_tidy(_data_name(sources))}" if is_varied else ""
    return DataJob(game.name, tasks, sources[0] if len(sources) == 1 else sources or None, extras, label)


def _evaluations(spec: Spec, game: Game, play_settings: set[str]) -> tuple[dict[str, Any], ...]:
    checked = []
    for evaluation in spec.evaluations:
        every = str(evaluation.get("checkpoint")).lower() == ALL_CHECKPOINTS
        given = {name: value for name, value in evaluation.items() if not (every and name == "checkpoint")}
        check_option_names(given.keys() - play_settings, game)
        options, own = fill(PlayOptions, given), fill(Environments.of(game).PlayConfig, given)
        check_options(replace(options, seeds_from=None) if given.get("seeds_from") == OWN_DATA else options)
        TrainConfig().way_of_playing(options.greedy, options.sample_temperature)
        Environments.of(varied_game(game, play=own)).tasks_to_play(task_names(game, options.character), ())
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
    text = "+".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return re.sub(r"[^\w.+-]", "_", text.lower() if isinstance(value, bool) else text)
