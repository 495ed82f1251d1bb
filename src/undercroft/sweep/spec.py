"""Reading a sweep's YAML file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from undercroft.config.fields import check_ranges, field_names, fill
from undercroft.config.files import read_config_file, standard_key
from undercroft.data.tapes import is_builtin
from undercroft.errors import UndercroftError, require, unknown
from undercroft.runs.saved import is_shipped

OWN_DATA = "{data}"
"""As an evaluation's `seeds_from`: each run's own data."""
_SOURCES = ("data", "seeds_from")
_PATHS = (*_SOURCES, "init_from")
_FILE = re.compile(r".*\.py(:\w+)?")
_DATASET_ID = re.compile(r"[-\w/]+-v\d+")
_SECTIONS = ("tasks", "algorithms", "seeds", "settings", "grid", "variants", "then", "eval")


@dataclass(frozen=True)
class Options:
    game: tuple[str, ...] = ()
    game_options: Any = None
    preset: str | None = None
    data: str | None = None
    cpus: int = 1
    gpus: float = 0.0
    retries: int = 2

    def __post_init__(self) -> None:
        check_ranges(self, positive="cpus", non_negative="gpus retries")
        require(self.gpus <= 1, "gpus must be 1 or less: a run of a sweep uses one GPU, or a share of one.")


@dataclass(frozen=True)
class Spec:
    options: Options
    tasks: list[str]
    algorithms: list[str]
    seeds: list[Any]
    settings: dict[str, Any]
    grid: dict[str, list[Any]]
    variants: list[dict[str, Any]]
    evaluations: list[dict[str, Any]]
    sequels: list[dict[str, Any]]
    """Under `then`: each is an `algorithm` and its settings, which start from every run of the others."""


def read_spec(path: Path, changes: Mapping[str, Any]) -> Spec:
    """Paths in the file are relative to it, and those in `changes` to the working folder."""
    document = _located(read_config_file(path), path.parent)
    for key in document.keys() - {*_SECTIONS, *field_names(Options)}:
        raise unknown(f"key of {path.name}", key, (*_SECTIONS, *field_names(Options)))
    settings, grid = (_mapping(document.get(name), name) for name in ("settings", "grid"))
    variants, evaluations = (
        [_mapping(m, name) for m in _listed(document.get(name))] or [{}] for name in ("variants", "eval")
    )
    settings, grid = _located(settings, path.parent), _located(grid, path.parent)
    variants, evaluations = (
        [_located(entry, path.parent) for entry in some] for some in (variants, evaluations)
    )
    sequels = [_located(_mapping(entry, "then"), path.parent) for entry in _listed(document.get("then"))]
    for key, value in _located({standard_key(key): value for key, value in changes.items()}, Path()).items():
        section, _, name = key.rpartition(".")
        if key == "data":  # it holds for every run
            for varied in (settings, grid, *variants):
                varied.pop(key, None)
        require(
            key not in ("settings", "grid", "variants", "then", "eval"),
            f"Change one entry of {key}, as in eval.episodes=5.",
        )
        if section == "eval":
            evaluations = [evaluation | {name: value} for evaluation in evaluations]
        elif section == "then":
            require(bool(sequels), f"{path} has no `then` to change.")
            sequels = [sequel | {name: value} for sequel in sequels]
        elif section == "grid":
            grid[name] = value
        elif not section and name in (*_SECTIONS, *field_names(Options)):
            document[name] = value
        elif section in ("", "settings"):  # it holds for every run, so it is varied no more
            settings[name] = value
            for varied in (grid, *variants):
                varied.pop(name, None)
        else:
            raise unknown("section", section, ("eval", "grid", "settings", "then"))
    algorithms, seeds = _names(document.get("algorithms")), document.get("seeds", [0])
    require(bool(algorithms), f"{path} names no algorithms. Add a line such as `algorithms: [bc]`.")
    require(
        isinstance(seeds, list) or (isinstance(seeds, str) and "," in seeds),
        f"seeds must be a list, such as [0, 1, 2]: {seeds!r} could be a seed or a number of them.",
    )
    for name, values in {"seeds": seeds, **grid}.items():
        require(values not in ([], None), f"{name} has no values, so there would be no runs.")
    for section_name, section_values in (
        ("settings", settings),
        ("grid", grid),
        *(("variants", v) for v in variants),
        *(("then", sequel) for sequel in sequels),
    ):
        require(
            "train_seed" not in section_values, f"train_seed does not go under {section_name}. Use seeds."
        )
    for sequel in sequels:
        require(
            isinstance(sequel.get("algorithm"), str),
            "Each entry of `then` names one algorithm, as in `then: {algorithm: ppo, online_share: 1}`.",
        )
    return Spec(
        fill(Options, document | {"game": _names(document.get("game"))}),
        _names(document.get("tasks")),
        algorithms,
        _names(seeds),
        settings,
        {name: _listed(values) for name, values in grid.items()},
        variants,
        evaluations,
        sequels,
    )


def _located(entries: dict[str, Any], folder: Path) -> dict[str, Any]:
    """With every path made absolute."""

    def whole(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [whole(key, entry) for entry in value]
        if value == OWN_DATA or (key in _SOURCES and is_builtin(str(value))) or is_shipped(Path(str(value))):
            return value
        if key in _SOURCES and not (folder / str(value)).exists() and _DATASET_ID.fullmatch(str(value)):
            return value
        is_path = key in _PATHS or (
            key in ("algorithms", "algorithm", "encoder", "core", "game")
            and bool(_FILE.fullmatch(str(value)))
        )
        if key == "init":  # which may instead be a word, for an algorithm's own setting of that name
            is_path = "/" in str(value) or (folder / str(value)).exists()
        return str((folder / Path(str(value)).expanduser()).absolute()) if is_path and value else value

    return {
        key: whole(key.rpartition(".")[2], _names(value) if key == "algorithms" else value)
        for key, value in entries.items()
    }


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _names(value: Any) -> list[str]:
    """From a list, or from text with commas."""
    entries = value.split(",") if isinstance(value, str) else _listed(value)
    for entry in entries:
        require(not isinstance(entry, list | dict), f"{entry} is not a name. Join tasks of one run with +.")
    return [name for entry in entries if (name := str(entry).strip())]


def _mapping(value: Any, name: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise UndercroftError(f"{name} must hold lines of the form `name: value`, not {value!r}.")
    return {standard_key(key): entry for key, entry in (value or {}).items()}
