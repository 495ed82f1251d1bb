"""The flags of `train` depend on the algorithm, the game and the preset, so those are read first."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from undercroft.cli.parsing import (
    Flag,
    Keywords,
    Printing,
    Switch,
    flags_of,
    parse,
    parse_with_settings,
    shown,
    wants_help,
)
from undercroft.cli.printing import figure, print_facts, print_json, print_table
from undercroft.config import settings
from undercroft.config.fields import field_names
from undercroft.errors import require
from undercroft.runs.agent import BUILT_IN
from undercroft.training.configure import RunConfig, merge_config
from undercroft.training.train import TrainResult, train

_ALGORITHMS = f"ALGO is {', '.join(BUILT_IN)}, or a .py file with your own algorithm, encoder or core."
_MORE = "These are the flags that apply; --game, --sampler, --log wandb and --online-share bring others."
_SHOWN = ("train/loss", "train/accuracy", "held_out/loss", "held_out/accuracy")
_KATAKOMBAS = (
    Flag(
        "checkpoints_path", str, "PATH", "Without --out, make the run folder here instead of under runs/.", ""
    ),
    Flag("render_processes", str, "INT", "It has no effect, since nothing is rendered.", ""),
)
_OF_SAMPLERS = {
    "sequential": {"start", "jump_chance", "start_within"},
    "clips": {"task_mix", "open_clips"},
    "replay": {"task_mix", "buffer_size", "buffer_readers"},
    "uniform": {"task_mix"},
}


@dataclass(frozen=True)
class Train(Printing):
    data: Annotated[tuple[Path, ...], arg(metavar="DATA [DATA ...]")] = ()
    """A store, a tape, `builtin`, a Minari dataset or other recordings, or several to mix. By default, the
    tasks' published data is downloaded."""
    out: Path | None = None
    """The run folder; by default, one under runs/. A run that is there resumes, with its saved settings."""
    character: Annotated[tuple[str, ...], arg(metavar="TASK [TASK ...]")] = ()
    """Train on, and play, only these tasks."""
    game: str | None = None
    """nethack, minecraft, crafter, a Gymnasium id, or a .py file that makes an environment. By default, the data's."""
    game_options: Keywords = ()
    """Keyword arguments of that Gymnasium environment."""
    preset: str | None = None
    """Sets the defaults below: small, paper, or for NetHack large. By default small, or paper with --config."""
    init: Path | None = None
    """A run folder, an exported policy, `builtin:monk` or `builtin:all`. The network takes its shape and weights."""
    config: Annotated[Path | None, arg(aliases=["--config-path"])] = None
    """A YAML file of settings, such as Katakomba's config.yaml. Flags take precedence over it."""
    dry_run: Switch = False
    """Print every setting as it is resolved, and where its value came from. Nothing is written."""


def train_main(arguments: Sequence[str]) -> None:
    named = bool(arguments) and not arguments[0].startswith("-")
    require(named or wants_help(arguments), f"Name the algorithm first: train ALGO. {_ALGORITHMS}")
    algorithm, flags = (arguments[0], arguments[1:]) if named else ("bc", arguments)
    config = _early_config(algorithm, flags)
    groups = flag_groups(config)
    if wants_help(flags):
        idle = _idle_settings(config)
        groups = {title: [flag for flag in group if flag.name not in idle] for title, group in groups.items()}
    command, given = parse_with_settings(Train, "train", flags, groups, "ALGO", f"{_ALGORITHMS} {_MORE}")
    choices = {name: value for name, value in vars(command).items() if name != "json"}
    result = train(algorithm, **choices, **given)
    if "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("RANK") != "0":
        return
    if command.dry_run and command.json:
        print_json({"settings": result.settings})
    elif command.json:
        print_json({name: getattr(result, name) for name in ("run", "step", "seconds", "metrics")})
    elif command.dry_run:
        names = [flag.name for group in groups.values() for flag in group if flag.name in result.settings]
        print_table(
            ["setting", "value", "from"], [[n, shown(result.settings[n]), result.origins[n]] for n in names]
        )
        print(f"\nThis would train {config.algorithm} on {config.game.name} into {result.run}.")
    else:
        _print_result(result)


@dataclass(frozen=True)
class Estimate(Printing):
    run: Annotated[Positional[Path], arg(metavar="RUN")]
    """A run folder, an exported file, `builtin:monk` or `builtin:all`."""
    data: Path
    """The recorded games, in any form that `train` takes."""
    update_steps: int = 2000
    """For the Q function."""
    gamma: float | None = None
    """The discount; by default, that of the game's TD algorithms."""
    character: Annotated[tuple[str, ...], arg(metavar="TASK [TASK ...]")] = ()
    """Use only the games of these tasks."""
    checkpoint: int | Literal["best"] | None = None
    """The update whose weights are judged, or `best`; by default, the newest."""
    greedy: Switch = False
    """Judge the likeliest action. By default, the agent plays as it was configured."""
    sample_temperature: float | None = None
    """Judge sampling, with the logits divided by this."""
    seed: int = 0
    """For the order of the data."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""
    trust_code: Switch = False
    """Allow running the custom algorithm or encoder kept in the run folder."""


def estimate_main(arguments: Sequence[str]) -> None:
    from undercroft.training.estimating import estimate  # `train` need not wait for SciPy

    options = dict(vars(parse(Estimate, "estimate", arguments)))
    as_json = options.pop("json")
    options["greedy"] = options["greedy"] or None
    result = estimate(**options)
    if as_json:
        print_json(vars(result))
    else:
        method = f"fitted Q evaluation: {result.updates:,} updates, {result.episodes:,} games, gamma {result.gamma:g}"
        print_facts({"value": figure(result.value), "of the data": figure(result.data_value), "by": method})


def flag_groups(config: RunConfig) -> dict[str, list[Flag]]:
    """The common ones come first."""
    kinds = config.kinds
    classes = {
        "budget": [settings.BudgetConfig],
        "algorithm": [kinds.algorithm],
        "optimizer": [settings.OptimizerConfig],
        "network": [settings.ModelConfig, kinds.encoder, kinds.core],
        "batch": [settings.DataConfig],
        "online_play": [kinds.online, kinds.play],
        "game_specific": [kinds.game, kinds.agent],
        "evaluation": [settings.EvaluationConfig],
        "logging": [settings.LoggingConfig],
        "hardware": [settings.DeviceConfig],
    }
    values = {**config.settings, **{role: path.name for role, path in config.code.items()}}
    # A stored run's own file may have a setting whose name we have taken since. It has one flag.
    taken = set(field_names(Train))
    groups: dict[str, list[Flag]] = {title: [] for title in classes}
    for title, members in classes.items():
        for flag in (flag for kind in members for flag in flags_of(kind, values)):
            if flag.name not in taken:
                taken.add(flag.name)
                groups[title].append(flag)
    return groups | {"katakomba": list(_KATAKOMBAS)}


def _early_config(algorithm: str, arguments: Sequence[str]) -> RunConfig:
    parser = argparse.ArgumentParser("undercroft train", add_help=False, allow_abbrev=False)
    for name in ("game", "out", "preset", "init", "encoder", "core", "sampler"):
        parser.add_argument(f"--{name}")
    parser.add_argument("--online-share", "--online_share")
    parser.add_argument("--character", nargs="*")
    parser.add_argument("--game-options", "--game_options", nargs="*", action="extend")
    parser.add_argument("--data", nargs="*", action="extend")
    parser.add_argument("--log", nargs="*")
    parser.add_argument("--config", "--config-path", "--config_path")
    early = {name: value for name, value in vars(parser.parse_known_args(arguments)[0]).items() if value}
    return merge_config(algorithm, early.pop("config", None), early, may_resume="out" in early)


def _idle_settings(config: RunConfig) -> set[str]:
    """Those that the run would not read, as it stands. The help leaves them out."""
    values = config.settings
    idle = set.union(*_OF_SAMPLERS.values()) - _OF_SAMPLERS.get(str(values["sampler"]), set())
    if len(config.sources) < 2:
        idle |= {"data_weights"}
    if "wandb" not in values["log"]:
        idle |= {"project", "group", "version", "name"}
    if config.on_policy:
        idle |= {"holdout", "sampler"}
        idle |= set() if config.data else {"epochs", *field_names(settings.DataConfig)}
    elif values["online_share"]:
        idle -= {"buffer_size"}
    else:  # a clone of its own play would learn nothing
        idle |= set(field_names(config.kinds.online)) - (
            set() if config.algorithm == "bc" else {"online_share"}
        )
    return idle if config.preset == "paper" else idle | {flag.name for flag in _KATAKOMBAS}


def _print_result(result: TrainResult) -> None:
    facts = {"run": str(result.run), "updates": f"{result.step:,} in {result.seconds / 60:.1f} minutes"}
    if "online/env_steps" in result.metrics:
        steps, games = (int(result.metrics[f"online/{name}"]) for name in ("env_steps", "games"))
        facts["played"] = f"{steps:,} steps, in which {games:,} games ended"
    metrics = {
        name: value for name, value in result.metrics.items() if name in _SHOWN or "/mean_score" in name
    }
    print_facts(facts | {name: f"{value:,.3f}" for name, value in metrics.items()})
