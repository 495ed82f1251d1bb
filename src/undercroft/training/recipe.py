"""Settling what to train: defaults, then the preset, then a config file, then what the user gave."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from undercroft.algorithms import TDConfig
from undercroft.algorithms.loading import defined_in
from undercroft.errors import require, unknown
from undercroft.game import Game, game_of_tasks, load_game
from undercroft.runs.agent import ROLES, Code, Configs, config_kinds, is_on_policy
from undercroft.runs.checkpoints import checkpoint_steps
from undercroft.runs.config import ModelConfig
from undercroft.runs.folder import RunFolder
from undercroft.runs.migrate import former_presets
from undercroft.runs.saved import is_saved_policy, saved_spec
from undercroft.sources.opening import fields_offered, game_of
from undercroft.system.config_files import read_config_file
from undercroft.system.files import StrPath
from undercroft.system.settings import field_names, fill
from undercroft.training.limits import check_trainable
from undercroft.training.online_settings import ON_POLICY_SETTINGS, settle_online

_CHOICES = ("game", "preset", "character", "data", "out", "init_from", "checkpoints_path")
_PARTS = ("encoder", "core")
_IGNORED = ("render_processes",)  # Katakomba's; nothing is rendered here


@dataclass(frozen=True)
class Recipe:
    game: Game
    algorithm: str
    preset: str
    tasks: tuple[str, ...]
    data: Path | None
    out: Path
    init_from: Path | None
    code: Code
    configs: Configs
    passed_over: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The preset's values for settings that a researcher's own algorithm declares, and that were not given."""
    adopts: bool = False
    """Whether it starts from `init`, and not from `init_from`."""

    @property
    def needs_data(self) -> bool:
        return getattr(self.configs.online, "online_share", None) != 1

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for config in self.configs for name, value in vars(config).items()}

    @property
    def play_settings(self) -> dict[str, Any]:
        """Those that bear on this agent's play alone, but for the ones that every run has."""
        fixed = {field.name for field in self.fixed_fields}
        own = {name: value for config in self.configs.own for name, value in vars(config).items()}
        return {name: value for name, value in own.items() if name not in fixed} | self.configs.steps.of_play

    @property
    def fixed_fields(self) -> list[dataclasses.Field[Any]]:
        """The settings that bear on the weights."""
        fields = [field for config in self.configs for field in dataclasses.fields(config)]
        return [field for field in fields if not field.metadata.get("adjustable")]


@dataclass(frozen=True)
class Draft:
    """Which settings there are, and the values so far. None has been checked, as flags may yet change them."""

    game: Game
    algorithm: str
    preset: str
    code: Code
    kinds: Configs
    values: Mapping[str, Any]
    choices: Mapping[str, Any]

    @property
    def names(self) -> list[str]:
        return [name for kind in self.kinds for name in field_names(kind)]

    @property
    def play_names(self) -> list[str]:
        """The settings that bear on play alone, but for those of every run."""
        fields = [field for kind in (*self.kinds.own, self.kinds.steps) for field in dataclasses.fields(kind)]
        return [field.name for field in fields if field.metadata.get("adjustable")]

    @property
    def whole_preset(self) -> Mapping[str, Any]:
        usual = self.game.presets[self.preset].get("encoder", "")
        encoder = str(self.code.get("encoder") or self.values.get("encoder") or usual)
        return self.game.preset_settings(self.preset, encoder)

    @property
    def preset_values(self) -> dict[str, Any]:
        """A preset speaks of the built-in algorithms' settings, not of others that happen to share a name."""
        own = {name for kind in self.kinds.own for name in _own_settings(kind)}
        values = dict(self.whole_preset)
        if values.get("sampler") == "clips" and self.values.keys() & {"buffer_size", "buffer_readers"}:
            values["sampler"] = "replay"  # or they would be passed over in silence
        if self.values.get("online_share") == 1:
            values.pop("rare_share", None)  # it is about recorded games
        if is_on_policy(self.kinds.algorithm):
            values |= ON_POLICY_SETTINGS | dict(self.game.online_settings)
        elif issubclass(self.kinds.algorithm, TDConfig) and "action_set" not in values:
            values |= self.game.td_settings
        return {name: value for name, value in values.items() if name not in own}


def draft_recipe(algorithm: StrPath, config: StrPath | None, given: Mapping[str, Any]) -> Draft:
    values = {} if config is None else {"preset": "paper"} | read_config_file(Path(config))
    values |= {
        name: value for name, value in given.items() if name not in _CHOICES or value not in (None, ())
    }
    choices = {name: values.pop(name, None) for name in (*_CHOICES, *_IGNORED)}
    start = origin_of(choices["init_from"] or values.get("init"), choices["out"])
    game = _choose_game(choices["game"], _path(choices["data"]), choices["character"], start)
    name, code = _find_code(str(algorithm), values)
    preset = str(choices["preset"] or "small").lower()
    if preset not in game.presets:
        raise unknown("preset", preset, game.presets)
    kinds = config_kinds(game, name, code)
    require(all(map(dataclasses.is_dataclass, kinds)), f"The Config of {algorithm} must be a dataclass.")
    # An algorithm may have a setting called `init`, which then stays its own.
    if not any("init" in field_names(kind) for kind in kinds) and (init := values.pop("init", None)):
        require(not choices["init_from"], "init and init_from both say where to start. Give one.")
        choices |= {"init_from": init, "adopts": True}
        values = _shape_of(init, choices["out"], game, code, values) | values
    draft = Draft(game, name, preset, code, kinds, values, choices)
    _check_names(draft)
    return draft


def make_recipe(algorithm: StrPath, config: StrPath | None, given: Mapping[str, Any]) -> Recipe:
    """`given` holds settings and the other arguments of `train`; of the latter, None means "not given"."""
    draft = draft_recipe(algorithm, config, given)
    recipe = _settle(draft, {})
    if "encoder" not in draft.values and recipe.configs.common.encoder in draft.game.preset_encoders:
        draft = replace(draft, values={**draft.values, "encoder": _fitting_encoder(recipe)})
    run = RunFolder(recipe.out)
    return _settle(draft, former_presets(run.read_spec()) if checkpoint_steps(run) else {})


def _fitting_encoder(recipe: Recipe) -> str:
    """Of those that a preset can have: the one that the first weights are for, or the best that the data can feed."""
    game = recipe.game
    origin = recipe.out if checkpoint_steps(RunFolder(recipe.out)) else recipe.init_from
    if (
        origin
        and is_saved_policy(origin)
        and (had := saved_spec(origin).settings["encoder"]) in game.preset_encoders
    ):
        return str(had)
    if not recipe.needs_data:
        return next(iter(game.preset_encoders))
    offered = fields_offered(recipe.data, game) if recipe.data else set()
    return next(name for name, read in game.preset_encoders.items() if offered >= set(read))


def _settle(draft: Draft, former: Mapping[str, Any]) -> Recipe:
    game, name, preset, code = draft.game, draft.algorithm, draft.preset, draft.code
    paths = {n: _path(draft.choices[n]) for n in ("data", "out", "init_from", "checkpoints_path")}
    chosen = {**former, **draft.values}
    merged = {**draft.preset_values, **chosen}
    filled = Configs._make(fill(kind, merged) for kind in draft.kinds)
    configs = settle_online(filled, has_data=bool(paths["data"]), by_epochs="epochs" in chosen)
    check_trainable(configs.common)
    encoders = ("", *game.preset_encoders)
    usual = {1, *(game.preset_settings(preset, encoder).get("sample_temperature") for encoder in encoders)}
    require(
        not configs.common.greedy or configs.common.sample_temperature in usual,
        "Greedy play has no temperature. Add --no-greedy.",
    )
    # A file is copied into the run, so where it lies now is of no account.
    own_parts = {role: code[role].name for role in _PARTS if role in code}
    configs = configs._replace(common=replace(configs.common, **own_parts))
    tasks = game.tasks(draft.choices["character"])
    about = "+".join(tasks) if 0 < len(tasks) <= 3 else paths["data"].stem if paths["data"] else game.name
    label = f"{name}-{about}-{preset}-seed{configs.common.train_seed}"
    out = paths["out"] or (paths["checkpoints_path"] or Path("runs")) / label
    passed_over = {
        n: value
        for n, value in draft.whole_preset.items()
        if n not in merged and hasattr(configs.algorithm, n)
    }
    adopts = "adopts" in draft.choices
    return Recipe(
        game, name, preset, tasks, paths["data"], out, paths["init_from"], code, configs, passed_over, adopts
    )


def _path(value: Any) -> Path | None:
    return Path(str(value)).expanduser() if value else None


def _choose_game(name: Any, data: Path | None, tasks: Any, start: Path | None) -> Game:
    name = None if name is None else str(name)
    found = None if data is None else game_of(data)
    require(None in (name, found) or name == found, f"{data} holds games of {found}, not of {name}.")
    if not (name or found or tasks) and start and is_saved_policy(start):
        found = saved_spec(start).game
    return load_game(chosen) if (chosen := name or found) else game_of_tasks(tasks)


def _find_code(algorithm: str, values: Mapping[str, Any]) -> tuple[str, Code]:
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
        if (part := str(values.get(role) or "")).endswith(".py"):
            code[role] = Path(part)
        elif part:
            code.pop(role, None)
    return algorithm, code


def origin_of(init: Any, out: Any) -> Path | None:
    """What gives the game and the network's shape. A run that has begun has them, and needs `init` no more."""
    run = _path(out)
    return run if init and run and checkpoint_steps(RunFolder(run)) else _path(init)


def _shape_of(init: Any, out: Any, game: Game, code: Code, given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that make the network of `init`."""
    spec = saved_spec(origin_of(init, out) or Path())
    require(spec.game == game.name, f"{init} plays {spec.game}, not {game.name}.")
    for role in _PARTS:
        require(
            role not in spec.code or role in code or bool(given.get(role)),
            f"{init} has its own {role}, {spec.settings[role]}. Name that file again, with --{role}.",
        )
    names = {*field_names(ModelConfig), *game.network_settings} - {*spec.code, *code}
    names |= {"action_set"} if spec.settings.get("action_set") in game.action_sets else set()
    return {name: value for name, value in spec.settings.items() if name in names}


def _own_settings(kind: type[Any]) -> set[str]:
    """The fields that are not a built-in config's, whether directly or by inheritance."""
    bases = [base for base in kind.__mro__ if base.__module__.startswith("undercroft.")]
    built_in = [field for base in bases for field in dataclasses.fields(base)]
    return {field.name for field in dataclasses.fields(kind) if field not in built_in}


def _check_names(draft: Draft) -> None:
    names = draft.names
    repeated = sorted({name for name in names if names.count(name) > 1 or name in _CHOICES})
    require(not repeated, f"The algorithm's settings {', '.join(repeated)} are taken already. Rename them.")
    for name in draft.values:
        if name not in names:
            raise unknown(f"{draft.algorithm} setting", name, (*names, *_CHOICES, "init"))
