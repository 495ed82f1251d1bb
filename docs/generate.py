"""A hook for MkDocs, which fills the reference of functions and of settings from the code."""

import dataclasses
import html
import importlib
import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any

from undercroft.cli.parsing import shown
from undercroft.config import settings
from undercroft.config.fields import (
    adjustable_names,
    defaults_of,
    field_docs,
    field_names,
    options_of,
    type_hints,
)
from undercroft.game import Environments, Training
from undercroft.game.registry import choose_game
from undercroft.runs.agent import BUILT_IN, built_in_algorithm
from undercroft.training.configure import resolve_config

PACKAGES = [f"undercroft{name}" for name in ("", ".algorithms", ".game", ".nethack", ".minecraft", ".stats")]
GROUPS = {
    "Budget": settings.BudgetConfig,
    "Optimizer": settings.OptimizerConfig,
    "Network": settings.ModelConfig,
    "Batches": settings.DataConfig,
    "Evaluation": settings.EvaluationConfig,
    "Logging": settings.LoggingConfig,
    "Hardware": settings.DeviceConfig,
    "Online play": settings.OffPolicyConfig,
}
GAMES = {"nethack": "NetHack", "minecraft": "Minecraft", "CartPole-v1": "Gymnasium"}


def on_page_markdown(markdown: str, **context: Any) -> str:
    pages = {"api": api_page, "settings": settings_page}
    return re.sub(r"<!-- generated: (\w+) -->", lambda found: "\n\n".join(pages[found[1]]()), markdown)


def settings_page() -> Iterator[str]:
    """The columns are what the preset `small` resolves to in each game."""
    for title, kind in GROUPS.items():
        yield f"## {title}\n\n{inspect.getdoc(kind)}"
        yield _table(kind, {name: _resolved("bc", game) for game, name in GAMES.items()})
    for algorithm in BUILT_IN:
        kind = built_in_algorithm(algorithm)
        yield f"## {algorithm}\n\n{_objective(inspect.getdoc(inspect.getmodule(kind)) or '')}"
        columns = {name: _resolved(algorithm, game) for game, name in GAMES.items()}
        yield _table(kind.Config, columns)
        yield _changes(
            f"`{algorithm}`", {name: (columns[name], _resolved("bc", g)) for g, name in GAMES.items()}
        )
    for game, name in GAMES.items():
        training = Training.of(choose_game(game))
        yield f"## {name}"
        for kind in (training.Config, training.AgentConfig, Environments.of(choose_game(game)).PlayConfig):
            if field_names(kind):
                yield inspect.getdoc(kind) or ""
                yield _table(kind, {"Default": defaults_of(kind) | _resolved("bc", game)})
        for preset in [preset for preset in choose_game(game).presets if preset != "small"]:
            yield _changes(
                f"The preset `{preset}`", {name: (_resolved("bc", game, preset), _resolved("bc", game))}
            )


def _resolved(algorithm: str, game: str, preset: str = "small") -> dict[str, Any]:
    given = {"game": game, "preset": preset, "data": "builtin" if game == "nethack" else None}
    return dict(resolve_config(algorithm, None, given, may_resume=False).settings)


def _table(kind: type[Any], columns: Mapping[str, Mapping[str, Any]]) -> str:
    docs = field_docs(kind)
    rows = [["Setting", *columns, "Meaning"], ["---"] * (len(columns) + 2)]
    for name, hint in type_hints(kind).items():
        star = "\\*" if name in adjustable_names(kind) else ""
        options = f" One of: {', '.join(options_of(hint))}." if options_of(hint) else ""
        rows.append(
            [f"`{name}`{star}", *(shown(values[name]) for values in columns.values()), docs[name] + options]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _changes(who: str, pairs: Mapping[str, tuple[Mapping[str, Any], Mapping[str, Any]]]) -> str:
    sentences = []
    for game, (values, usual) in pairs.items():
        if changed := [
            f"`{name}` {shown(value)}" for name, value in values.items() if usual.get(name, value) != value
        ]:
            sentences.append(f"{who} also sets, in {game}: {', '.join(changed)}.")
    return "\n\n".join(sentences)


def _objective(text: str) -> str:
    """A paragraph with a formula is shown as it was laid out."""
    paragraphs = text.split("\n\n")
    return "\n\n".join(
        f"```text\n{part}\n```" if " = " in part or "   " in part else part for part in paragraphs
    )


def api_page() -> Iterator[str]:
    for package in map(importlib.import_module, PACKAGES):
        yield f"## {package.__name__}"
        for name in package.__all__:
            member = getattr(package, name)
            if inspect.isfunction(member):
                yield f"### {name}\n\n{_function(name, member)}"
            elif inspect.isclass(member) and member.__module__.startswith("undercroft."):
                yield f"### {name}\n\n{_docstring(member)}"
                yield from _members(member)


def _members(kind: type[Any]) -> Iterator[str]:
    docs = field_docs(kind)
    names = field_names(kind) if dataclasses.is_dataclass(kind) else vars(kind).get("__annotations__", ())
    yield "\n".join(
        f"- `{name}`{': ' + docs[name] if name in docs else ''}" for name in names if name[0] != "_"
    )
    for name, member in vars(kind).items():
        if inspect.isfunction(member) and name[0] != "_":
            yield _function(f"{kind.__name__}.{name}", member)
        elif isinstance(member, property) and name[0] != "_":
            yield f"`{kind.__name__}.{name}`. {_docstring(member)}"


def _function(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    plain = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    call = html.escape(f"{name}{inspect.Signature(plain)}")
    return f"<pre style='white-space: pre-wrap'><code>{call}</code></pre>\n\n{_docstring(function)}"


def _docstring(member: Any) -> str:
    """Its `Args` become a list. A dataclass's automatic docstring is left out."""
    text = inspect.cleandoc(member.__doc__ or "")
    if text.startswith(f"{getattr(member, '__name__', '')}("):
        return ""
    prose, _, arguments = text.partition("Args:\n")
    return prose + re.sub(r"^    (\w+): ", r"- `\1`: ", arguments, flags=re.M).replace("\n        ", " ")
