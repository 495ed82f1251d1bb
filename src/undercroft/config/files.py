"""Reading a YAML file of settings: one typed by hand, or one that Katakomba or W&B saved."""

import ast
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from undercroft.errors import UndercroftError, require

_MAX_BYTES = 1 << 20
_MAX_VALUES = 100_000
_WANDB_KEYS = ("_wandb", "wandb_version")


class _Constructor(SafeConstructor):
    """Dates, and numbers with leading zeros, stay text. The type of the setting then decides."""

    def whole_number(self, node: ScalarNode) -> Any:
        return node.value if re.fullmatch(r"0\d+", node.value) else self.construct_yaml_int(node)


_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.whole_number)
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_yaml_str)


def parse_yaml(data: bytes | str, source: object) -> Any:
    """`source` names it in messages."""
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _Constructor
    try:
        if (tree := reader.compose(data)) is not None:
            _check(tree, source)
        return reader.load(data)
    except (YAMLError, ValueError, RecursionError, AttributeError, LookupError, AssertionError) as error:
        # To YAML such a space joins two words, and its own complaint is about the next line.
        mark = getattr(error, "context_mark", None)
        if mark and ":\N{NO-BREAK SPACE}" in (mark.get_snippet() or ""):
            raise UndercroftError(
                f"In {source}, line {mark.line + 1} has a no-break space after its colon. Type a plain space."
            ) from error
        raise UndercroftError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from error


def read_config_file(path: Path) -> dict[str, Any]:
    require(path.is_file(), f"{path} does not exist.")
    require(path.stat().st_size <= _MAX_BYTES, f"{path} is larger than the limit of {_MAX_BYTES:,} bytes.")
    document = parse_yaml(path.read_bytes(), path)
    require(document is not None, f"{path} is empty.")
    require(isinstance(document, dict), f"{path} must hold lines of the form `name: value`.")
    return {
        standard_key(key): value["value"] if isinstance(value, dict) and "value" in value else value
        for key, value in document.items()
        if key not in _WANDB_KEYS
    }


def parse_keywords(given: Mapping[str, Any] | Sequence[str] | str | None, name: str) -> dict[str, Any]:
    """From a mapping, or from words that are each KEY=VALUE or a JSON object. A value is Python's or YAML's."""
    if given is None or isinstance(given, Mapping):
        return {str(key): value for key, value in (given or {}).items()}
    keywords: dict[str, Any] = {}
    for word in map(str, given if isinstance(given, list | tuple) else [given]):
        key, equals, text = word.partition("=")
        if word.lstrip().startswith("{"):
            entries = _value(word, name)
        else:
            entries = (
                {key.strip(): _value(text, f"{name} {key}")}
                if equals and key.strip().isidentifier()
                else None
            )
        require(isinstance(entries, dict), f"{name} takes KEY=VALUE or a JSON object, not {word!r}.")
        keywords |= entries
    return keywords


def _value(text: str, source: str) -> Any:
    require(
        text.strip().lower() not in ("yes", "no", "on", "off"),
        f"{source} is {text}, which could be a word or a switch. Write true or false, or \"'{text}'\" for the word.",
    )
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return parse_yaml(text, source)


def standard_key(key: object) -> str:
    return "_".join(str(key).lower().replace("-", " ").split())


def _check(tree: Node, source: object) -> None:
    """Two spellings of a key are one setting, and a few aliases can stand for billions of values."""
    waiting = [tree]
    count = 1
    while waiting:
        node = waiting.pop()
        if isinstance(node, MappingNode):
            require(
                all(isinstance(key, ScalarNode) for key, _ in node.value),
                f"{source} has a key that is no name.",
            )
            names = Counter(standard_key(key.value) for key, _ in node.value if key.value != "<<")
            repeated = sorted(name for name, times in names.items() if times > 1)
            require(not repeated, f"{source} sets {', '.join(repeated)} more than once. Keep one.")
        if not isinstance(node, ScalarNode):
            waiting += [entry[1] if isinstance(entry, tuple) else entry for entry in node.value]
            count += len(node.value)
        require(count <= _MAX_VALUES, f"{source} has more than the limit of {_MAX_VALUES:,} values.")
