"""The flags of `train` depend on the algorithm, the game and the preset, so those are read first."""

import argparse
import copy
import dataclasses
import os
import re
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from tyro import MISSING
from tyro.conf import OmitArgPrefixes, arg

from undercroft.algorithms.loading import BUILT_IN
from undercroft.cli.parsing import Printing, parse
from undercroft.cli.printing import print_facts, print_json
from undercroft.errors import require
from undercroft.runs.saved import is_saved_policy, saved_spec
from undercroft.system.settings import defaults_of, field_names, typed
from undercroft.training.recipe import Draft, draft_recipe, origin_of
from undercroft.training.train import train

_ALGORITHMS = f"ALGO is {', '.join(BUILT_IN)}, or a .py file with your own algorithm, encoder or core."
_GROUPS = ("training", "algorithm", "game_specific", "own_encoder", "own_core", "step", "online", "play")
_SHOWN = (
    "train/loss",
    "train/accuracy",
    "held_out/loss",
    "held_out/accuracy",
    "online/mean_score",
    "eval/mean_score",
)


@dataclass(frozen=True)
class Train(Printing):
    out: Path | None = None
    """The run folder; by default, one under runs/. The same command again resumes the run."""
    data: Path | None = None
    """A store, a tape, `builtin` or other recordings; by default, the tasks' published data is downloaded."""
    character: Annotated[tuple[str, ...], arg(metavar="TASK [TASK ...]")] = ()
    """Train on, and play, only these tasks."""
    game: str | None = None
    """By default, the data's."""
    preset: str | None = None
    """Sets the defaults below: small, paper, or for NetHack large. By default small, or paper with --config."""
    config: Annotated[Path | None, arg(aliases=["--config-path"])] = None
    """A YAML file of settings, such as Katakomba's config.yaml. Flags take precedence over it."""
    init_from: Path | None = None
    """As --init, for the weights alone: the settings must give a network that they fit."""
    checkpoints_path: Path | None = None
    """Without --out, make the run folder here instead of under runs/."""
    render_processes: int | None = None
    """Katakomba's flag. It has no effect, since nothing is rendered."""


@dataclass(frozen=True)
class TrainWithInit(Train):
    init: Path | None = None
    """A run folder, an exported policy, `builtin:monk` or `builtin:all`. The network takes its shape and weights."""


def main(arguments: Sequence[str]) -> None:
    named = bool(arguments) and not arguments[0].startswith("-")
    require(
        named or bool({"-h", "--help"} & set(arguments)),
        f"Name the algorithm first: train ALGO. {_ALGORITHMS}",
    )
    algorithm, flags = (arguments[0], arguments[1:]) if named else ("bc", arguments)
    flagged = _flagged(flags)
    draft = _early_draft(algorithm, flags)
    defaults = _defaults(draft, flagged)
    kind = Train if "init" in draft.names else TrainWithInit  # an algorithm may have a setting of that name
    command = parse(
        _with_settings(kind, defaults), "train", _with_plain_switches(flags, defaults), "ALGO", _ALGORITHMS
    )
    settings = {
        name: value
        for group, default in zip(_GROUPS, defaults, strict=True)
        for name, value in vars(getattr(command, group)).items()
        if name in flagged or value != getattr(default, name, value)
    }
    choices = {name: getattr(command, name) for name in field_names(kind) if name != "json"}
    result = train(algorithm, **choices, **settings)
    if "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("RANK") != "0":
        return
    if command.json:
        print_json(vars(result))
        return
    facts = {"run": str(result.run), "updates": f"{result.step:,} in {result.seconds / 60:.1f} minutes"}
    if "online/env_steps" in result.metrics:
        steps, games = (int(result.metrics[f"online/{name}"]) for name in ("env_steps", "games"))
        facts["played"] = f"{steps:,} steps, in which {games:,} games ended"
    print_facts(facts | {name: f"{value:,.3f}" for name, value in result.metrics.items() if name in _SHOWN})


def _early_draft(algorithm: str, arguments: Sequence[str]) -> Draft:
    parser = argparse.ArgumentParser("undercroft train", add_help=False, allow_abbrev=False)
    for flag in ("--game", "--data", "--out", "--preset", "--encoder", "--core"):
        parser.add_argument(flag)
    parser.add_argument("--init", "--init-from", "--init_from", dest="start")
    parser.add_argument("--character", nargs="*")
    parser.add_argument("--config", "--config-path", "--config_path")
    early = vars(parser.parse_known_args(arguments)[0])
    early = {name: value for name, value in early.items() if value or name not in ("encoder", "core")}
    early["character"] = tuple(early["character"] or ())
    start = origin_of(early.pop("start"), early.pop("out"))
    game_is_open = not (early["game"] or early["data"] or early["character"] or early["config"])
    if game_is_open and start and is_saved_policy(start):
        early["game"] = saved_spec(start).game
    return draft_recipe(algorithm, early.pop("config"), early)


def _flagged(arguments: Sequence[str]) -> set[str]:
    names = {word[2:].partition("=")[0].replace("-", "_") for word in arguments if word.startswith("--")}
    return names | {name.removeprefix("no_") for name in names}


def _defaults(draft: Draft, flagged: set[str]) -> list[Any]:
    """The configs as they are without the flags. They check nothing: `train` does, once all is merged."""
    values = draft.preset_values | {n: value for n, value in draft.values.items() if n not in flagged}
    values |= {role: str(draft.code[role]) for role in ("encoder", "core") if role in draft.code}
    configs = []
    for kind in draft.kinds:
        members = {"__post_init__": lambda self: None, "__doc__": kind.__doc__, "__module__": kind.__module__}
        unchecked = type(kind.__name__, (kind,), members)
        known = defaults_of(kind) | typed(kind, values)
        configs.append(
            unchecked(**{f.name: known.get(f.name, MISSING) for f in dataclasses.fields(kind) if f.init})
        )
    return configs


def _with_settings(kind: type[Any], defaults: Sequence[Any]) -> type[Any]:
    groups = [
        (group, OmitArgPrefixes[type(config)], dataclasses.field(default_factory=partial(copy.copy, config)))  # type: ignore[misc]
        for group, config in zip(_GROUPS, defaults, strict=True)
    ]
    return dataclasses.make_dataclass("Train", groups, bases=(kind,), frozen=True)


def _with_plain_switches(arguments: Sequence[str], defaults: Sequence[Any]) -> list[str]:
    """Katakomba writes `--use_prev_action False` where the parser expects `--no-use-prev-action`."""
    names = "|".join(
        name.replace("_", "[-_]")
        for config in defaults
        for name, hint in typing.get_type_hints(type(config)).items()
        if hint is bool and isinstance(getattr(config, name, None), bool)
    )

    def plain(match: re.Match[str]) -> str:
        return f"--{'no-' if match[2].lower() == 'false' else ''}{match[1].replace('_', '-')}"

    joined = re.sub(
        rf"(?<![^\0])--({names})[=\0](true|false)(?![^\0])", plain, "\0".join(arguments), flags=re.I
    )
    return joined.split("\0") if arguments else []
