"""The commands `eval` and `record`, and the flags that they share with `watch`."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import Positional, arg

from undercroft.cli.parsing import (
    Command,
    Flag,
    Printing,
    Switch,
    flags_of,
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
from undercroft.runs.documents import RunSpec
from undercroft.runs.saved import is_saved_policy, saved_spec
from undercroft.system.progress import printable

_MORE = "Name the policy, or the --game, to see its own flags too."


@dataclass(frozen=True, kw_only=True)
class Playing(Printing, PlayOptions):
    greedy: Switch = False
    """Play the likeliest action. With neither this nor --sample, play as the run was configured."""
    sample: Switch = False
    """Sample actions."""
    character: Annotated[tuple[str, ...], arg(metavar="TASK [TASK ...]")] = ()
    """The tasks to play; by default, those that the run was trained on."""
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
    """Any policy that `eval` takes, such as a run folder, `builtin:monk`, `autoascend` or `demonstrator`."""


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
    for options in (Environments.of(load_game(game)).PlayConfig for game in games):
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
    docs = field_docs(Training.of(load_game(spec.agent_of or spec.game)).AgentConfig)
    flags = []
    for name, value in spec.playing.items():
        form = bool if isinstance(value, bool) else tuple[str, ...] if isinstance(value, list) else str
        text = docs.get(name, f"The setting of {spec.algorithm}, as in train.")
        flags.append(Flag(name, form, "VALUE", text, f"(default: {shown(value)})"))
    return flags


def greedy_or_sampled(greedy: bool, sample: bool) -> bool | None:
    require(not (greedy and sample), "Choose one of --greedy and --sample.")
    return greedy if greedy or sample else None
