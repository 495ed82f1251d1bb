"""Filling frozen dataclasses from values as people and files give them."""

import dataclasses
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from undercroft.errors import UndercroftError, require

Config = TypeVar("Config")

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclasses.dataclass(frozen=True)
class NoSettings:
    pass


def adjustable(default: Any) -> Any:
    """A setting that leaves the weights as they are, and so may change when a run is resumed."""
    return dataclasses.field(default=default, metadata={"adjustable": True})


def field_names(kind: type[Any]) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def fill(kind: type[Config], values: Mapping[str, Any]) -> Config:
    """An instance with those of `values` that are its fields, each converted to the field's type."""
    hints = typing.get_type_hints(kind)
    chosen = {}
    for name in field_names(kind):
        if name in values:
            try:
                chosen[name] = _convert(values[name], hints[name])
            except (ValueError, TypeError, OverflowError) as error:
                raise UndercroftError(f"{name} must be {error}, not {values[name]!r}.") from None
    return kind(**chosen)


def _convert(value: Any, hint: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        if value is None or str(value).strip().lower() in ("none", "null"):
            return None
        return _convert(value, arguments[0])
    if origin is tuple:
        return tuple(_convert(item, arguments[0]) for item in ([value] if isinstance(value, str) else value))
    if origin is Literal:
        if str(value).strip().lower() not in arguments:
            raise ValueError(f"one of {', '.join(arguments)}")
        return str(value).strip().lower()
    if hint is bool:
        if str(value).strip().lower() not in _BOOLEANS:
            raise ValueError("true or false")
        return _BOOLEANS[str(value).strip().lower()]
    if hint in (int, float):
        return _number(value, hint)
    return str(value) if hint is str else value


def _number(value: Any, kind: type[int] | type[float]) -> int | float:
    if type(value) is kind:
        return value
    try:
        number = float(str(value))  # YAML 1.1 reads 3e-4 as text
    except ValueError:
        raise ValueError("a number") from None
    if kind is int and not number.is_integer():
        raise ValueError("a whole number")
    return kind(number)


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


def check_limits(config: object, **limits: int) -> None:
    """For sizes, which may come from a stranger's run folder."""
    for name, limit in limits.items():
        require(
            getattr(config, name) <= limit,
            f"{name} must be at most {limit:,}, not {getattr(config, name):,}.",
        )
