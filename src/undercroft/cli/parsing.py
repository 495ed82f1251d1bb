"""From arguments to a command's dataclass, and to the settings that depend on its algorithm, game or agent."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypedDict, TypeVar

import tyro
from tyro.conf import OmitArgPrefixes, arg

from undercroft.cli import COMMANDS

_LISTS = (
    "character",
    "columns",
    "data",
    "game_options",
    "observations",
    "set",
    "where",
    "thresholds",
    "rename",
    "order",
)

Command = TypeVar("Command")
Keywords = Annotated[tuple[str, ...], arg(metavar="KEY=VALUE [KEY=VALUE ...]")]
Switch = tyro.conf.FlagCreatePairsOff[bool]


@dataclass(frozen=True, kw_only=True)
class Printing:
    json: Switch = False
    """Print the result as JSON, and nothing else, on standard output."""


class Flag(NamedTuple):
    """A setting's. Its value stays text, to be converted just as a config file's is."""

    name: str
    form: Any
    """`bool`, `str` or `tuple[str, ...]`."""
    metavar: str
    help: str
    default: str
    """As the help shows it."""


def flags_of(kind: type[Any], values: Mapping[str, Any]) -> list[Flag]:
    """For a dataclass of settings. The help shows `values` as the defaults."""
    from undercroft.config.fields import field_docs, options_of, takes_a_list, type_hints, type_name

    docs = field_docs(kind)
    flags = []
    for name, hint in type_hints(kind).items():
        options = options_of(hint)
        metavar = f"{{{','.join(options)}}}" if options else type_name(hint)
        form = bool if hint is bool else tuple[str, ...] if takes_a_list(hint) else str
        default = f"(default: {shown(values[name])})" if name in values else "(required)"
        flags.append(Flag(name, form, metavar, docs.get(name, ""), default))
    return flags


def shown(value: Any) -> str:
    """As it would be typed."""
    if isinstance(value, list | tuple):
        return " ".join(map(shown, value)) or "none"
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def wants_help(arguments: Sequence[str]) -> bool:
    return bool({"-h", "--help"} & set(arguments))


def parse(kind: type[Command], name: str, arguments: Sequence[str]) -> Command:
    return parse_with_settings(kind, name, arguments, {})[0]


def parse_with_settings(
    kind: type[Command],
    name: str,
    arguments: Sequence[str],
    groups: Mapping[str, Sequence[Flag]],
    operand: str = "",
    note: str = "",
) -> tuple[Command, dict[str, Any]]:
    """Also gives the settings that were flagged, of those in the `groups`."""
    fields = [
        (title, OmitArgPrefixes[_group(flags)], dataclasses.field(kw_only=True))  # type: ignore[misc]
        for title, flags in groups.items()
        if flags
    ]
    whole = dataclasses.make_dataclass(kind.__name__, fields, bases=(kind,), frozen=True) if fields else kind
    command: Any = tyro.cli(
        whole,
        prog=f"undercroft {name} {operand}".strip(),
        description=f"{COMMANDS[name]}. {note}".strip(),
        args=_respelled(arguments, [flag for flags in groups.values() for flag in flags]),
    )
    settings = {key: value for title, *_ in fields for key, value in getattr(command, title).items()}
    return kind(**{field.name: getattr(command, field.name) for field in dataclasses.fields(kind)}), settings  # type: ignore[arg-type]


def _group(flags: Sequence[Flag]) -> Any:
    """Of a `TypedDict` that is not total, tyro gives only the keys that were flagged."""
    hints = {}
    for flag in flags:
        metavar = {bool: None, str: flag.metavar}.get(flag.form, f"{flag.metavar} ...")
        hints[flag.name] = Annotated[
            flag.form, arg(metavar=metavar, help=flag.help, help_behavior_hint=flag.default)
        ]
    return TypedDict("Settings", hints, total=False)  # type: ignore[operator]


def _respelled(arguments: Sequence[str], flags: Sequence[Flag]) -> list[str]:
    """tyro would keep only the last of `--log a --log b`, and refuse Katakomba's `--use_prev_action False`."""
    switches = {flag.name for flag in flags if flag.form is bool}
    lists = {*_LISTS, *(flag.name for flag in flags if flag.form not in (bool, str))}
    chunks: list[list[str]] = [[]]
    for word in arguments:
        if word.startswith("--") or word == "-h":
            chunks.append([])
        chunks[-1].append(word)
    plain = chunks.pop(0)
    gathered: dict[str, list[str]] = {}
    for first, *rest in chunks:
        flag, _, attached = first.partition("=")
        name = flag[2:].replace("-", "_")
        values = [attached, *rest] if attached else rest
        if name in lists:
            gathered.setdefault(name, [flag]).extend(values)
        elif name in switches and values and values[0].lower() in ("true", "false"):
            plain += [flag if values[0].lower() == "true" else f"--no-{flag[2:]}", *values[1:]]
        else:
            plain += [first, *rest]
    return plain + [word for words in gathered.values() for word in words]
