"""The commands that take an agent: `eval`, `record`, `watch` and `export`."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from tyro.conf import Positional, arg

from undercroft.cli.parsing import (
    Command,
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
from undercroft.cli.printing import print_evaluation, print_json
from undercroft.config.fields import defaults_of, field_docs, field_names
from undercroft.errors import UndercroftError, require
from undercroft.evaluation.evaluate import evaluate, record
from undercroft.evaluation.options import PlayOptions
from undercroft.game import Environments, Training
from undercroft.game.registry import game_names, game_of_tasks, load_game
from undercroft.play.exporting import export_policy
from undercroft.replay.watch import watch
from undercroft.runs.documents import RunSpec, game_of_agent
from undercroft.runs.saved import is_saved_policy, saved_spec
from undercroft.system.progress import format_bytes, printable

_MORE = "Name the policy, or the --game, to see its own flags too."


@dataclass(frozen=True, kw_only=True)
class Playing(Printing, PlayOptions):
    greedy: Switch = False
    """Play the likeliest action. With neither this nor --sample, play as the run was configured."""
    sample: Switch = False
    """Sample actions."""
    character: Annotated[tuple[str, ...], arg(metavar="TASK [TASK ...]")] = ()
    """The tasks to play; by default, those that the run was trained on."""
    game_options: Keywords = ()
    """Keyword arguments of that Gymnasium environment."""
    observations: Annotated[tuple[str, ...], arg(metavar="NAME [NAME ...]")] = ()
    """Further observations to record, and to show to a script of your own. NetHack has inv_strs, inv_letters,
    inv_oclasses, inv_glyphs, blstats, glyphs and message."""
    trust_code: Switch = False
    """Allow running the custom algorithm or encoder kept in the run folder."""

    def options(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in field_names(PlayOptions)}
        return options | {"greedy": greedy_or_sampled(self.greedy, self.sample)}


@dataclass(frozen=True)
class Eval(Playing):
    run: Annotated[Positional[str], arg(metavar="RUN")]
    """A run folder, an exported file, `builtin:monk` or `builtin:all`; a .py file; `autoascend`,
    `demonstrator` or `random`."""
    out: Path | None = None
    """Also keep the games here, as a store or a .tape. A run keeps a tape of its own in any case."""


@dataclass(frozen=True)
class Record(Playing):
    out: Path
    """The store to write, or the tape if it ends in .tape. The same command again goes on after a stop."""
    policy: str = "demonstrator"
    """Any policy that `eval` takes, such as a run folder, `builtin:monk`, `autoascend` or `demonstrator`; or
    `human`, to play NetHack yourself in this terminal."""


def eval_main(arguments: Sequence[str]) -> None:
    command, settings = parse_playing(Eval, "eval", arguments)
    evaluation = evaluate(command.run, out=command.out, **command.options(), **settings)
    if command.json:
        print_json(evaluation.to_json())
    else:
        print_evaluation(evaluation)


def record_main(arguments: Sequence[str]) -> None:
    command, settings = parse_playing(Record, "record", arguments)
    evaluation = record(command.policy, command.out, **command.options(), **settings)
    if command.json:
        print_json(evaluation.to_json())
    else:
        print_evaluation(evaluation)
        print(printable(f"Wrote {command.out}."))


def parse_playing(kind: type[Command], name: str, arguments: Sequence[str]) -> tuple[Command, dict[str, Any]]:
    """Also gives the game's own options, and the agent's settings of play, that were flagged."""
    spec = _named_agent(arguments)
    games = [_named_game(arguments, spec)] if wants_help(arguments) else game_names()
    of_agent = _agent_flags(spec) if spec else []
    of_games: dict[str, Flag] = {}
    for options in (Environments.of(load_game(game)).PlayConfig for game in games if game in game_names()):
        of_games |= {flag.name: flag for flag in flags_of(options, defaults_of(options))}
    for flag in of_agent:
        of_games.pop(flag.name, None)
    groups = {"agent": of_agent, "game_specific": list(of_games.values())}
    return parse_with_settings(kind, name, arguments, groups, note=_MORE)


def _named_agent(arguments: Sequence[str]) -> RunSpec | None:
    for word in arguments:
        with suppress(UndercroftError, OSError):  # the command itself reports a damaged one
            if is_saved_policy(path := Path(word.removeprefix("--policy="))):
                return saved_spec(path)
    return None


def _named_game(arguments: Sequence[str], spec: RunSpec | None) -> str:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--game")
    parser.add_argument("--character", nargs="*")
    early, _ = parser.parse_known_args(arguments)
    return spec.game if spec else early.game or game_of_tasks(early.character).name


def _agent_flags(spec: RunSpec) -> list[Flag]:
    """From the saved values alone, as an agent's own code may not be run yet."""
    docs = field_docs(Training.of(game_of_agent(spec)).AgentConfig)
    flags = []
    for name, value in spec.playing.items():
        form = bool if isinstance(value, bool) else tuple[str, ...] if isinstance(value, list) else str
        text = docs.get(name, f"The setting of {spec.algorithm}, as in train.")
        flags.append(Flag(name, form, "VALUE", text, f"(default: {shown(value)})"))
    return flags


def greedy_or_sampled(greedy: bool, sample: bool) -> bool | None:
    require(not (greedy and sample), "Choose one of --greedy and --sample.")
    return greedy if greedy or sample else None


@dataclass(frozen=True)
class Watch(Printing):
    source: Annotated[Positional[Path], arg(metavar="RUN_OR_STORE")]
    """Any policy that `eval` takes; or a store, a tape, or other data."""
    out: Path | None = None
    """Write a .gif or .mp4, or the first step as a .png, instead of using the terminal."""
    episode: int = 0
    """Which game, from 0: of the store, or of those that `eval` plays with this --seed."""
    cause: str | None = None
    """Count only the games with this in the cause of their end, such as fainted. With this, --best or --worst,
    a run's games are those that its newest evaluation kept."""
    best: Switch = False
    """Count the games from the highest score down."""
    worst: Switch = False
    """Count the games from the lowest score up."""
    policy: str | None = None
    """For a recorded game: an agent whose likeliest actions and value are shown at each step."""
    disagreement: int | None = None
    """Begin at the step whose recorded action that agent finds least likely, if 0; at the second such, if 1."""
    start: int = 0
    """The step to begin at."""
    last: int | None = None
    """Show only this many steps, at the game's end."""
    frames: int = 300
    """The most frames that a film has."""
    every: int = 1
    """Film one step in this many."""
    speed: float = 10
    """Frames a second, from 0.01 to 5000."""
    character: str | None = None
    """The task to play, or to count a store's games within."""
    game: str | None = None
    """As for `eval`."""
    game_options: Keywords = ()
    """Keyword arguments of that Gymnasium environment."""
    observations: Annotated[tuple[str, ...], arg(metavar="NAME [NAME ...]")] = ()
    """Further observations to show to a script of your own."""
    seed: int = 0
    """As for `eval`."""
    start_from: Path | None = None
    """The policy takes over game --episode of this tape, or of this store with seeds."""
    start_step: int = 0
    """The step at which it takes over. A negative number counts from the game's end."""
    repeats: int | None = None
    """As for `eval`, where the repeats of a game have consecutive numbers."""
    max_steps: int | None = None
    """Truncate the policy's game this many steps after its start."""
    checkpoint: int | Literal["best"] | None = None
    """The update whose weights play, or `best`; by default, the newest."""
    greedy: Switch = False
    """Play the likeliest action. With neither this nor --sample, play as the run was configured."""
    sample: Switch = False
    """Sample actions."""
    trust_code: Switch = False
    """Allow running the custom algorithm or encoder kept in the run folder."""


def watch_main(arguments: Sequence[str]) -> None:
    command, settings = parse_playing(Watch, "watch", arguments)
    options = dict(vars(command))
    of_play = ("game", "game_options", "observations", "start_from", "start_step", "repeats", "max_steps")
    settings |= {name: value for name in of_play if (value := options.pop(name))}
    as_json = options.pop("json")
    require(not as_json or options["out"] is not None, "--json goes with --out.")
    options["greedy"] = greedy_or_sampled(options["greedy"], options.pop("sample"))
    frames = watch(**options, **settings)
    if as_json:
        print_json({"out": options["out"], "frames": frames})
    elif frames is not None:
        print(printable(f"Wrote {options['out']}: {frames} frame{'s' * (frames != 1)}."))


@dataclass(frozen=True)
class Export(Printing):
    run: Annotated[Positional[Path], arg(metavar="RUN")]
    out: Path
    """The file to write, such as agent.safetensors; or the folder, for nethackers."""
    checkpoint: int | Literal["best"] | None = None
    """An update, or `best` by held-out loss or else by score in training; by default, the newest."""
    format: Literal["safetensors", "onnx", "nethackers"] | None = None
    """safetensors for Undercroft, onnx for other programs, or nethackers for that arena. By default, as --out ends."""
    trust_code: Switch = False
    """Allow running the custom algorithm or encoder kept in the run folder, which onnx and nethackers need."""


def export_main(arguments: Sequence[str]) -> None:
    command = parse(Export, "export", arguments)
    export_policy(
        command.run,
        command.out,
        checkpoint=command.checkpoint,
        format=command.format,
        trust_code=command.trust_code,
    )
    size = sum(file.stat().st_size for file in (command.out, *command.out.glob("*")) if file.is_file())
    if command.json:
        print_json({"out": command.out, "bytes": size})
    else:
        print(f"Wrote {command.out}: {format_bytes(size)}.")
