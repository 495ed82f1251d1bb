"""Filling frozen dataclasses from values as people and files give them."""

import dataclasses
import typing
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from undercroft.errors import UndercroftError, require

Config = TypeVar("Config")

LARGEST_FLOAT32 = 3e38
"""Rounded down. torch refuses to mix a larger number with a network's tensors."""


@dataclasses.dataclass(frozen=True)
class NoSettings:
    pass


def adjustable(default: Any) -> Any:
    """A setting that leaves the weights as they are, and so may change when a run is resumed."""
    return dataclasses.field(default=default, metadata={"adjustable": True})


def added(default: Any) -> Any:
    """A setting that is younger than some users' files. If one has its own of that name, ours gives way."""
    return dataclasses.field(default=default, metadata={"added": True})


def without(kind: type[Any], names: Collection[str]) -> type[Any]:
    """The same config, but that those of its settings can no longer be given, and keep their defaults."""
    fixed = {name: typing.ClassVar[Any] for name in field_names(kind) if name in names}
    if not fixed:
        return kind
    members = {"__annotations__": fixed, "__doc__": kind.__doc__, "__module__": kind.__module__}
    return dataclasses.dataclass(frozen=True)(type(kind.__name__, (kind,), members))


def field_names(kind: type[Any]) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def defaults_of(kind: type[Any]) -> dict[str, Any]:
    """Of the fields that have one."""
    return {
        field.name: field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        for field in dataclasses.fields(kind)
        if field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
    }


def typed(kind: type[Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `values` that are its fields, each converted to the field's type."""
    from undercroft.system.conversion import convert  # pydantic is slow to import

    chosen = {}
    for field in dataclasses.fields(kind):
        if field.init and field.name in values:
            value = values[field.name]
            unset = value is None and field.default is None  # as in `limit: int = None`
            chosen[field.name] = None if unset else convert(kind, field.name, value)
    return chosen


def fill(kind: type[Config], values: Mapping[str, Any]) -> Config:
    """An instance with those of `values` that are its fields, each converted to the field's type."""
    chosen, defaults = typed(kind, values), defaults_of(kind)
    for field in dataclasses.fields(typing.cast(Any, kind)):
        if field.init and field.name not in chosen and field.name not in defaults:
            raise UndercroftError(f"{field.name} has no default. Give it a value.")
    return kind(**chosen)


def as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """In the form that a JSON file gives back, from which `fill` makes them again."""
    from undercroft.system.conversion import to_json

    return {name: to_json(name, value) for name, value in values.items()}


def check_ranges(config: object, positive: str = "", non_negative: str = "", fractions: str = "") -> None:
    """Each argument is a list of field names, with spaces between. A value of None always passes."""
    for names, wording, passes in (
        (positive, "more than 0", lambda value: 0 < value < float("inf")),
        (non_negative, "0 or more", lambda value: 0 <= value < float("inf")),
        (fractions, "between 0 and 1", lambda value: 0 <= value <= 1),
    ):
        for name in names.split():
            value = getattr(config, name)
            require(value is None or passes(value), f"{name} must be {wording}, not {value}.")


def check_limits(config: object, **limits: float) -> None:
    """For sizes, which may come from a stranger's run folder. A value of None always passes."""
    for name, limit in limits.items():
        if (value := getattr(config, name)) is not None:
            require(value <= limit, f"{name} must be at most {limit:,}, not {value:,}.")
