"""Declaring a setting, and giving it a value as people and files spell it. pydantic converts and checks."""

import ast
import dataclasses
import enum
import inspect
import itertools
import textwrap
import typing
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import Field, PydanticSchemaGenerationError, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, to_jsonable_python

from undercroft.errors import UndercroftError, require

Group = TypeVar("Group")

_LARGEST_FLOAT32 = 3e38
"""Rounded down. torch refuses to mix a larger number with a network's tensors."""

Positive = Annotated[float, Field(gt=0, le=_LARGEST_FLOAT32)]
NonNegative = Annotated[float, Field(ge=0, le=_LARGEST_FLOAT32)]
Fraction = Annotated[float, Field(ge=0, le=1)]
PositiveInt = Annotated[int, Field(gt=0, lt=2**63)]
NonNegativeInt = Annotated[int, Field(ge=0, lt=2**63)]

_LISTS = (tuple, list, set, frozenset, Sequence)
_BOUNDS = {"gt": "more than", "ge": "at least", "lt": "less than", "le": "at most"}


@dataclasses.dataclass(frozen=True)
class Settings:
    """A group of settings. The limits in its fields' types are checked when it is made."""

    def __post_init__(self) -> None:
        for name, hint in type_hints(type(self)).items():
            if any(typing.get_origin(part) is Annotated for part in _parts(hint)):
                convert(type(self), name, getattr(self, name))


def adjustable(default: Any) -> Any:
    """A setting that leaves the weights as they are, and so may change when a run is resumed."""
    return dataclasses.field(default=default, metadata={"adjustable": True})


def field_names(kind: type[Any]) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def adjustable_names(*kinds: type[Any]) -> list[str]:
    return [f.name for kind in kinds for f in dataclasses.fields(kind) if f.metadata.get("adjustable")]


def defaults_of(*kinds: type[Any]) -> dict[str, Any]:
    """Of the fields that have one."""
    defaults = {}
    for field in (field for kind in kinds for field in dataclasses.fields(kind)):
        if field.default is not dataclasses.MISSING:
            defaults[field.name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory()
    return defaults


def type_hints(kind: type[Any]) -> dict[str, Any]:
    return _type_hints(typing.cast(Any, kind))


@cache
def _type_hints(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.init}


def fill(kind: type[Group], values: Mapping[str, Any]) -> Group:
    """An instance with those of `values` that are its fields, each converted to the field's type."""
    defaults = defaults_of(kind)
    chosen = {}
    for name in type_hints(kind):
        require(name in values or name in defaults, f"{name} has no default. Give it a value.")
        # A default need not have its field's type, as in `limit: int = None`.
        if name in values and not (name in defaults and values[name] is defaults[name]):
            chosen[name] = convert(kind, name, values[name])
    return kind(**chosen)


def convert(kind: Any, name: str, value: Any) -> Any:
    """`value` as the type of that field of a dataclass."""
    faults: list[ErrorDetails] = []
    for spelling in _spellings(type_hints(kind)[name], value):
        try:
            return _adapter(kind, name).validate_python(spelling)
        except ValidationError as error:
            faults = faults or error.errors()
    wanted = " or ".join(dict.fromkeys(map(_requirement, faults)))
    raise UndercroftError(f"{name} must be {wanted}, not {value!r}.")


def as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """In the form that a JSON file gives back, from which `fill` makes them again."""
    plain = {}
    for name, value in values.items():
        try:
            plain[name] = to_jsonable_python(
                sorted(value, key=str) if isinstance(value, set | frozenset) else value
            )
        except ValueError:
            raise UndercroftError(
                f"The setting {name} is {value!r}, which cannot be saved as JSON. "
                "Use numbers, text, paths, enums, or lists of them."
            ) from None
    return plain


def takes_a_list(hint: Any) -> bool:
    return any((typing.get_origin(part) or part) in _LISTS for part in _parts(hint))


def options_of(hint: Any) -> dict[str, Any]:
    """The values of the literals and enums in a type, by name."""
    options: dict[str, Any] = {}
    for part in _parts(hint):
        if isinstance(part, enum.EnumMeta):
            options |= part.__members__
        elif typing.get_origin(part) is Literal:
            options |= {str(option): option for option in typing.get_args(part)}
    return options


def type_name(hint: Any) -> str:
    """For a flag's help."""
    kinds = [part for part in _parts(hint) if part in (int, float, str, Path)]
    return "|".join(dict.fromkeys(kind.__name__.upper() for kind in kinds)) or "VALUE"


def field_docs(kind: type[Any]) -> dict[str, str]:
    """The string under each field, on one line."""
    docs = {}
    for base in reversed(kind.__mro__):
        with suppress(OSError, TypeError):  # it has no source
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            for above, below in itertools.pairwise(typing.cast(ast.ClassDef, definition).body):
                match above, below:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        docs[name] = " ".join(text.split())
    return docs


def _parts(hint: Any) -> Iterator[Any]:
    yield hint
    for argument in typing.get_args(hint):
        yield from _parts(argument)


@cache
def _adapter(kind: Any, name: str) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(type_hints(kind)[name])
    except PydanticSchemaGenerationError:  # a class of the user's own, which their config may check
        return TypeAdapter(Any)


def _spellings(hint: Any, value: Any) -> Iterator[Any]:
    """What a value may mean, likeliest first."""
    options = options_of(hint)
    by_folded_name = {name.lower(): option for name, option in options.items()}

    def as_option(entry: Any) -> Any:
        word = entry.strip() if isinstance(entry, str) else ""
        return options.get(word, by_folded_name.get(word.lower(), entry))

    text = str(value).strip()
    if isinstance(value, list | tuple | set | frozenset):
        yield [as_option(entry) for entry in value]
    elif value is None or isinstance(value, Mapping):
        yield value
    else:
        if text.lower() in ("none", "null") and text not in options and type(None) in _parts(hint):
            yield None
        # As text, True is no number, and NumPy's numbers are plain ones.
        is_unusual = isinstance(value, np.generic) or (isinstance(value, bool) and bool not in _parts(hint))
        given = text if is_unusual and hint is not Any else as_option(value)
        yield [given] if takes_a_list(hint) and (typing.get_origin(hint) or hint) in _LISTS else given
        yield text
        with suppress(ValueError):
            yield float(text)  # 1e5 for a whole number
        yield [given]


def _requirement(fault: ErrorDetails) -> str:
    for bound, limit in fault.get("ctx", {}).items():
        if bound in _BOUNDS:
            return f"{_BOUNDS[bound]} {limit:{',' if isinstance(limit, int) else 'g'}}"
    if not fault["msg"].startswith("Input should be "):
        return f"of another form ({fault['msg'].lower()})"
    wanted = fault["msg"].removeprefix("Input should be ").replace("a valid integer", "a whole number")
    return wanted.replace("a valid", "a").partition(", unable")[0].partition(", got")[0]


def check_ranges(config: object, positive: str = "", non_negative: str = "", fractions: str = "") -> None:
    """For the algorithm files that stored runs keep. Each argument is field names, with spaces between."""
    for names, wording, passes in (
        (positive, "more than 0", lambda value: 0 < value < float("inf")),
        (non_negative, "0 or more", lambda value: 0 <= value < float("inf")),
        (fractions, "between 0 and 1", lambda value: 0 <= value <= 1),
    ):
        for name in names.split():
            value = getattr(config, name)
            require(value is None or passes(value), f"{name} must be {wording}, not {value}.")


def check_limits(config: object, **limits: float) -> None:
    """For those files too."""
    for name, limit in limits.items():
        if (value := getattr(config, name)) is not None:
            require(value <= limit, f"{name} must be at most {limit:,}, not {value:,}.")
