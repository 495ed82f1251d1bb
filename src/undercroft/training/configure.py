"""The one place where a run's settings are merged. No setting's default depends on the value of another."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from undercroft.algorithms import OnPolicyConfig, TDConfig
from undercroft.config.fields import adjustable_names, as_json, defaults_of, field_names, fill
from undercroft.config.files import read_config_file
from undercroft.config.settings import ModelConfig, OnlineConfig, TrainConfig, check_device_name
from undercroft.data.importing import located
from undercroft.data.opening import fields_offered, game_of
from undercroft.data.tapes import is_builtin
from undercroft.errors import UndercroftError, require, unknown
from undercroft.evaluation.worlds import MAX_GAMES, MAX_SEED
from undercroft.game import Game, OnlineTraining, Training, Variants
from undercroft.game.base import task_names
from undercroft.game.registry import (
    best_described,
    choose_game,
    definition_of,
    game_in,
    game_names,
    game_of_tasks,
    load_game,
    require_fit,
)
from undercroft.runs import migrate
from undercroft.runs.agent import ROLES, Code, Groups, defined_in, filled, setting_groups, values_of
from undercroft.runs.checkpoints import checkpoint_steps
from undercroft.runs.documents import RunSpec
from undercroft.runs.folder import RunFolder, changed_modules
from undercroft.runs.saved import open_saved, saved_spec
from undercroft.system.files import StrPath

CHOICES = (
    "game",
    "game_options",
    "preset",
    "character",
    "data",
    "out",
    "init",
    "checkpoints_path",
    "render_processes",
)
"""What `train` is told besides settings. The last is Katakomba's, and is ignored."""

ON_POLICY_DEFAULTS: dict[str, Any] = {
    "sampler": "sequential",
    "batch_size": 32,
    "seq_len": 128,
    "start": "random",
    "jump_chance": 1.0,
    "holdout": 0.0,
    "update_steps": None,
    "epochs": None,
    "learning_rate": 3e-4,
    "schedule": "linear",
    "warmup_steps": 0,
    "weight_decay": 0.0,
    "l2": 0.0,
    "adam_epsilon": 1e-5,
    "clip_grad_norm": 1.0,
    "greedy": False,
    "eval_every": 0,
    "log_every": 10,
    "checkpoint_every": 100,
}
"""An update is a whole rollout. The game's `online_settings` replace these in turn."""

_BY_THE_USER = ("config file", "flag")
_PARTS = ("encoder", "core")


@dataclass(frozen=True)
class RunConfig:
    """Everything that `train` was told, and what follows from it."""

    game: Game
    algorithm: str
    preset: str
    tasks: tuple[str, ...]
    sources: tuple[Path, ...]
    """The datasets, in the order of `data_weights`."""
    init: Path | None
    out: Path
    code: Code
    kinds: Groups
    settings: Mapping[str, Any]
    origins: Mapping[str, str]
    """For each setting, the name of the layer that its value came from."""
    begun: RunSpec | None
    """The run in `out`, if it has a checkpoint to resume from."""

    @cached_property
    def groups(self) -> Groups:
        return filled(self.kinds, self.settings)

    @property
    def data(self) -> Path | None:
        return self.sources[0] if self.sources else None

    @property
    def names(self) -> list[str]:
        return [name for kind in self.kinds for name in field_names(kind)]

    @property
    def play_names(self) -> list[str]:
        """The settings that bear on play alone, and that not every run has."""
        return adjustable_names(*self.kinds.own, self.kinds.agent)

    @property
    def given(self) -> list[str]:
        return [name for name, origin in self.origins.items() if origin in _BY_THE_USER]

    @property
    def on_policy(self) -> bool:
        return issubclass(self.kinds.algorithm, OnPolicyConfig)

    @property
    def online_share(self) -> float:
        return self.groups.online.share(on_policy=self.on_policy, has_data=self.data is not None)

    @property
    def games_in_play(self) -> int:
        return round(self.online_share * self.groups.common.batch_size)

    @property
    def needs_data(self) -> bool:
        return self.online_share != 1

    def outline(self) -> RunSpec:
        """The run's spec, as far as it can be known without the data."""
        if self.begun:
            playing = {name: self.settings.get(name, value) for name, value in self.begun.playing.items()}
            return replace(self.begun, settings=dict(self.settings), playing=playing)
        fixed = set(self.given) - set(adjustable_names(*self.kinds))
        return RunSpec(
            game=self.game.name,
            algorithm=self.algorithm,
            preset=self.preset,
            tasks=[self.game.default_task],
            settings=dict(self.settings),
            dataset={},
            code={role: path.name for role, path in self.code.items()},
            playing={name: self.settings[name] for name in self.play_names},
            character=list(self.tasks),
            given=sorted(fixed | ({"data"} if self.data else set())),
            game_definition=dict(definition) if (definition := definition_of(self.game)) else None,
        )


def resolve_config(
    algorithm: StrPath, config_file: StrPath | None, flags: Mapping[str, Any], *, may_resume: bool = True
) -> RunConfig:
    """Merged and checked, with each setting as JSON."""
    config = merge_config(algorithm, config_file, flags, may_resume=may_resume)
    # A file is copied into the run, so where it lies now is of no account.
    own_parts = {role: config.code[role].name for role in _PARTS if role in config.code}
    config = replace(config, settings=values_of(config.groups) | own_parts)
    _check_evaluation(config)
    _check_online(config)
    _check_weights(config)
    if config.begun:
        _check_resume(config, config.begun)
    return config


def merge_config(
    algorithm: StrPath, config_file: StrPath | None, flags: Mapping[str, Any], *, may_resume: bool = True
) -> RunConfig:
    """Nothing but the names is checked. `flags` has settings and `CHOICES`, of which None means "not given"."""
    from_file = {} if config_file is None else read_config_file(Path(config_file))
    flags = {name: value for name, value in flags.items() if name not in CHOICES or value not in (None, ())}
    given = from_file | flags
    name, code = _find_code(str(algorithm), given)
    sources = _paths(given.get("data"))
    init, out = (_path(given.get(choice)) for choice in ("init", "out"))

    begun = _begun(out) if may_resume else None
    game = _choose_game(given, sources, begun, init, out)
    usual = "paper" if config_file and "paper" in game.presets else begun.preset if begun else "small"
    preset = str(given.get("preset") or usual).lower()
    if preset not in game.presets:
        raise unknown("preset", preset, game.presets)
    tasks = task_names(game, given.get("character"))
    if out is None:
        out = _default_folder(game, name, preset, tasks, sources, given)
        if may_resume and (begun := _begun(out)):
            require_nothing_dropped(out, begun, given)
    if begun:
        from_file, flags = (migrate.upgraded_settings(values, begun) for values in (from_file, flags))
        init = init or _path(flags.get("init"))
        sources = sources or _data_of(out, begun)
        tasks = tasks or tuple(begun.character)
    kinds = setting_groups(game, name, code, begun.agent_of if begun else None)

    # Each layer replaces the values of those before it.
    layers: dict[str, Mapping[str, Any]] = {"default": defaults_of(*kinds, *kinds.own)}
    if begun:
        layers["saved run"] = begun.settings
    else:
        layers["preset"] = game.presets[preset]
        layers["data"] = _encoder_for_data(game, preset, kinds, sources, given)
        layers["algorithm"] = _algorithm_defaults(game, preset, kinds)
        layers["init"] = _network_shape(init, game, code, given) if init else {}
    layers["config file"] = from_file
    layers["flag"] = flags

    names = [name for kind in kinds for name in field_names(kind)]
    settings = {}
    origins = {}
    for origin, values in layers.items():
        for setting in (setting for setting in names if setting in values):
            if origin in ("default", "saved run") or setting not in CHOICES:
                settings[setting] = values[setting]
                origins[setting] = origin

    config = RunConfig(game, name, preset, tasks, sources, init, out, code, kinds, settings, origins, begun)
    _check_names(config, (from_file | flags).keys())
    return config


def require_nothing_dropped(run: Path, begun: RunSpec, given: Collection[str]) -> None:
    """For a folder that the user did not name: a command without a setting means its default, not the saved value."""
    dropped = [f"{name} {begun.settings[name]}" for name in begun.given if name not in (*given, "data")]
    require(
        not dropped,
        f"{run} cannot be resumed, because it has {', '.join(dropped)}. "
        "Use the original settings, or another output folder.",
    )


# The layers


def _encoder_for_data(
    game: Game, preset: str, kinds: Groups, sources: Sequence[Path], given: Mapping[str, Any]
) -> dict[str, Any]:
    """The preset's encoder, in a form that does without what the data lacks. Published data has no further fields."""
    forms = Training.of(game).preset_encoders
    usual = game.presets[preset].get("encoder")
    on_policy = issubclass(kinds.algorithm, OnPolicyConfig)
    if usual not in forms or (
        not sources and fill(OnlineConfig, given).share(on_policy=on_policy, has_data=False) == 1
    ):
        return {}
    offered = set.intersection(*[fields_offered(source, game) for source in sources] or [set()])
    fitting = next(name for name, read in forms.items() if offered >= set(read))
    return {} if fitting == usual else {"encoder": fitting}


def _algorithm_defaults(game: Game, preset: str, kinds: Groups) -> dict[str, Any]:
    """A game speaks of the built-in algorithms' settings. One that a researcher's file declares has its own default."""
    values: dict[str, Any] = {}
    if issubclass(kinds.algorithm, OnPolicyConfig):
        values |= ON_POLICY_DEFAULTS | dict(OnlineTraining.of(game).online_settings)
    elif issubclass(kinds.algorithm, TDConfig):
        values |= Training.of(game).td_settings.get(preset, {})
    for kind in kinds.own:
        bases = [base for base in kind.__mro__ if base.__module__.startswith("undercroft.")]
        built_in = [field for base in bases for field in dataclasses.fields(base)]
        declared = {field.name for field in dataclasses.fields(kind) if field not in built_in}
        values |= {name: value for name, value in defaults_of(kind).items() if name in declared}
    return values


def _network_shape(init: Path, game: Game, code: Code, given: Mapping[str, Any]) -> dict[str, Any]:
    spec = saved_spec(init)
    require_fit(game_in(spec), game, init, is_agent=True)
    for role in _PARTS:
        require(
            role not in spec.code or role in code or bool(given.get(role)),
            f"{init} has its own {role}, {spec.settings[role]}. Name that file again, with --{role}.",
        )
    names = {*field_names(ModelConfig), *Training.of(game).network_settings} - {*spec.code, *code}
    return {name: value for name, value in spec.settings.items() if name in names and value is not None}


# The choices


def _path(value: Any) -> Path | None:
    return Path(str(value)).expanduser() if value else None


def _paths(value: Any) -> tuple[Path, ...]:
    return tuple(filter(None, map(_path, value if isinstance(value, list | tuple) else [value])))


def _begun(out: Path | None) -> RunSpec | None:
    return RunFolder(out).read_spec() if out and checkpoint_steps(RunFolder(out)) else None


def _choose_game(
    given: Mapping[str, Any],
    sources: Sequence[Path],
    begun: RunSpec | None,
    init: Path | None,
    out: Path | None,
) -> Game:
    choice, options = given.get("game"), given.get("game_options")
    stored = [game_of(source) for source in sources]
    is_resumed = begun is not None and begun.game_definition is not None
    if stored or is_resumed:
        if begun and is_resumed:  # it may have been named with other options than its data has
            game = choose_game(choice, options, game_in(begun), out, is_agent=True)
        else:
            alike = [
                one for one in stored if one.name == stored[0].name and _variant(one) == _variant(stored[0])
            ]
            game = choose_game(choice, options, best_described(alike), sources[0])
        for one, source in zip(stored, sources, strict=True):
            require_fit(one, game, source)
        return game
    spec = begun or (saved_spec(init) if init else None)
    if spec and (spec.game_definition or not (choice or given.get("character"))):
        return choose_game(choice, options, game_in(spec), init or out, is_agent=True)
    return choose_game(game_of_tasks(given.get("character")) if choice is None else choice, options)


def _variant(game: Game) -> str:
    return Variants.of(game).variant


def _find_code(algorithm: str, given: Mapping[str, Any]) -> tuple[str, Code]:
    """The algorithm's name, and the researcher's own files."""
    code = {}
    if algorithm.endswith(".py"):
        path = Path(algorithm)
        code = {role: path for role, base in ROLES.items() if defined_in(path, base)}
        require(
            bool(code),
            f"{path} defines no subclass of undercroft.algorithms.Algorithm or Encoder, nor of Core.",
        )
        algorithm = path.stem if "algorithm" in code else "bc"
    else:
        algorithm = algorithm.lower()
    for role in _PARTS:
        part = str(given.get(role) or "")
        if part.endswith(".py"):
            code[role] = code[role] if role in code and part == code[role].name else Path(part)
        elif part:
            code.pop(role, None)
    return algorithm, code


def _default_folder(
    game: Game,
    algorithm: str,
    preset: str,
    tasks: tuple[str, ...],
    sources: Sequence[Path],
    given: Mapping[str, Any],
) -> Path:
    names = tasks if 0 < len(tasks) <= 3 else [source.stem for source in sources] or [game.name]
    about = "+".join(names).replace("/", "-").replace(":", "-")
    seeds = {name: value for name, value in {**game.presets[preset], **given}.items() if name == "train_seed"}
    name = f"{algorithm}-{about}-{preset}-seed{fill(TrainConfig, seeds).train_seed}"
    return (_path(given.get("checkpoints_path")) or Path("runs")) / name


def _data_of(out: Path, begun: RunSpec) -> tuple[Path, ...]:
    """Empty for a run that has no data, and for published data that is to be found again."""
    paths = _paths([begun.dataset["path"], *begun.dataset.get("other_paths", ())])
    for path in (path for path in paths if not (located(path).exists() or is_builtin(path))):
        require(
            "data" not in begun.given,
            f"{out} learned from {path}, which is not there now. Name it by --data.",
        )
        return ()
    return paths


# The checks that span groups of settings


def _check_names(config: RunConfig, given: Collection[str]) -> None:
    names = config.names
    taken = sorted(
        {name for name in names if names.count(name) > 1 or name in (*CHOICES, "config", "dry_run")}
    )
    require(
        not taken or bool(config.begun), f"The settings {', '.join(taken)} are taken already. Rename them."
    )
    for name in (name for name in given if name not in (*names, *CHOICES)):
        parts = (Training.of(load_game(other)) for other in game_names())
        owners = [
            part.name for part in parts if name in (*field_names(part.Config), *field_names(part.AgentConfig))
        ]
        if owners:
            raise UndercroftError(
                f"{name} is a setting of {', '.join(owners)}, and the game here is {config.game.name}."
            )
        raise unknown(f"{config.algorithm} setting", name, (*names, *CHOICES))


def _check_evaluation(config: RunConfig) -> None:
    common: TrainConfig = config.groups.common
    usual = (1, config.game.presets[config.preset].get("sample_temperature"))
    require(
        not common.greedy or common.sample_temperature in usual or "sample_temperature" not in config.given,
        "Greedy play has no temperature. Add --no-greedy.",
    )
    check_device_name(common.device)
    if common.evaluates:
        require(common.eval_seed < MAX_SEED, f"eval_seed must be at most {MAX_SEED - 1:,}.")
        # Their number is rounded up for the tasks.
        require(common.eval_episodes <= MAX_GAMES // 2, f"eval_episodes must be at most {MAX_GAMES // 2:,}.")


def _check_online(config: RunConfig) -> None:
    common: TrainConfig = config.groups.common
    share = config.online_share
    if not share:
        require(
            not config.on_policy,
            "This algorithm learns from its own play, so online_share must be more than 0.",
        )
        for name, default in defaults_of(config.kinds.online).items():
            require(
                name == "online_share" or getattr(config.groups.online, name) == default,
                f"{name} is about the agent's own games, and it plays none. Add --online-share.",
            )
        require(
            any((common.epochs, common.update_steps, common.max_minutes)),
            "The run has no limit. Give it epochs, update_steps or max_minutes.",
        )
        return
    online = config.groups.online
    require(online.start_from is not None or not online.start_step, "start_step needs start_from.")
    rows = common.batch_size
    require(
        config.games_in_play > 0,
        f"online_share {share} is less than one of a batch's {rows} rows. Raise either.",
    )
    require(
        share == 1 or config.games_in_play < rows,
        f"online_share {share} leaves none of a batch's {rows} rows to the data.",
    )
    require(
        share < 1 or config.data is None,
        "With online_share 1 the data would not be used. Lower it, or leave out --data.",
    )
    if config.on_policy:
        require(common.seq_len > 1, "seq_len is the length of a rollout here, and must be at least 2.")
        require(common.sampler == "sequential", "An on-policy algorithm needs the sampler sequential.")
        require(not common.holdout, "An on-policy algorithm has no held-out loss. Leave out holdout.")


def _check_weights(config: RunConfig) -> None:
    weights, datasets = len(config.groups.common.data_weights), len(config.sources)
    require(
        weights in (0, datasets),
        f"There are {weights} data_weights for {datasets} datasets. Give one for each.",
    )


def _check_resume(config: RunConfig, begun: RunSpec) -> None:
    """Refuse whatever would make the weights come out differently. The data is checked when it is opened."""
    free = set(adjustable_names(*config.kinds))
    if begun.plays_online:  # it learns from games that are played by those settings
        free -= set(config.play_names)
    before = {"game": begun.game, "algorithm": begun.algorithm, "preset": begun.preset}
    before["variant"] = Variants.of(game_in(begun)).variant
    before |= as_json(defaults_of(*config.kinds)) | begun.settings
    now = {
        "game": config.game.name,
        "algorithm": config.algorithm,
        "preset": config.preset,
        "variant": Variants.of(config.game).variant,
        **config.settings,
    }
    changes = [
        f"{name} was {before.get(name)} and is now {value}"
        for name, value in now.items()
        if name not in free and value != before.get(name)
    ]
    kept = RunFolder(config.out).code(begun, trust_code=True)  # it is read, not run
    for role in sorted(kept.keys() | config.code.keys()):
        if role not in config.code:
            changes.append(f"its {role} was {begun.code[role]}, which must be named again")
        elif role not in kept or kept[role].read_bytes() != config.code[role].read_bytes():
            changes.append(f"the code of the {role} has changed")
        elif modules := changed_modules(kept[role], config.code[role]):
            changes.append(f"the code of the {role} has changed, in {', '.join(modules)}")
    if config.init and not _is_origin(config.init, begun.init_from):
        changes.append(f"init was {begun.init_from and begun.init_from['path']} and is now {config.init}")
    if changes:
        raise cannot_resume(config.out, "; ".join(changes))


def cannot_resume(run: Path, reason: str) -> UndercroftError:
    return UndercroftError(
        f"{run} cannot be resumed, because {reason}. Use the original settings, or another output folder."
    )


def _is_origin(init: Path, origin: Mapping[str, Any] | None) -> bool:
    if origin is None or origin["path"] == str(init):
        return origin is not None
    with open_saved(init) as saved:
        return origin["digest"] == saved.digest
