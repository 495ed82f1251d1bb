"""An environment's spaces as JSON, and as the fields and action heads that follow from them."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from undercroft.data.schema import SCORES, Arrays
from undercroft.errors import UndercroftError, require
from undercroft.game import ActionHead, Field

Description = dict[str, Any]
"""A space as JSON: its `type`, and what that type has."""

PICTURE = "picture"
"""The observation that an environment's own rendering is given as."""

_TAKEN = (
    "actions",
    "rewards",
    "dones",
    "is_first",
    "is_terminal",
    "memory",
    "previous_actions",
    SCORES,
    PICTURE,
)
_DISCRETE = ("Discrete", "MultiDiscrete", "MultiBinary")
_MOST_OPTIONS = 2**16 - 1
_MOST_VALUES = 2**24
_SHORTEST_SIDE = 36
"""The least that the image encoder's convolutions can take."""


def describe(space: Space[Any]) -> Description:
    match space:
        case spaces.Box():
            bounds = {"low": _as_text(space.low), "high": _as_text(space.high)}
            return {"type": "Box", "dtype": str(space.dtype), "shape": list(space.shape), **bounds}
        case spaces.Discrete():
            return {"type": "Discrete", "shape": [], "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            ranges = {"n": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", "shape": list(space.shape), **ranges}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "shape": list(space.shape), "n": 2, "start": 0}
        case spaces.Dict():
            return {"type": "Dict", "spaces": {str(key): describe(part) for key, part in space.items()}}
        case spaces.Tuple():
            return {"type": "Tuple", "spaces": [describe(part) for part in space]}
    is_text = space.dtype is not None and space.dtype.kind == "U"  # as MiniGrid's mission is
    return {"type": "Text" if is_text else type(space).__name__}


def _as_text(bounds: np.ndarray) -> Any:
    """JSON has no infinity."""
    bounds = bounds.astype(np.uint8) if bounds.dtype == bool else bounds
    return str(bounds.flat[0]) if len(np.unique(bounds)) == 1 else bounds.astype(str).tolist()


def as_space(description: Description) -> Space[Any]:
    """Without its text."""
    match description["type"]:
        case "Box":
            dtype, shape = np.dtype(description["dtype"]), tuple(description["shape"])
            bounds = (
                np.array(description[end], np.uint8 if dtype.kind == "b" else dtype)
                for end in ("low", "high")
            )
            low, high = (np.broadcast_to(bound, shape).astype(dtype) for bound in bounds)
            return spaces.Box(low, high, shape, dtype.type)
        case "Discrete":
            return spaces.Discrete(description["n"], start=description["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(description["n"], start=description["start"])
        case "MultiBinary":
            shape = description["shape"]
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
        case "Tuple":
            return spaces.Tuple([as_space(part) for part in description["spaces"] if part["type"] != "Text"])
    parts = description["spaces"].items()
    return spaces.Dict({key: as_space(part) for key, part in parts if part["type"] != "Text"})


class Leaf(NamedTuple):
    """A part of an observation that is neither a dict nor a tuple."""

    path: tuple[str | int, ...]
    space: Description

    @property
    def name(self) -> str:
        """A key of a dict is its own name, if that is free."""
        inner = ".".join(map(str, self.path)).replace("/", ".")
        is_free = self.path and isinstance(self.path[0], str) and inner not in _TAKEN
        return inner if is_free else f"observations.{inner}".rstrip(".")

    @property
    def field(self) -> Field:
        dtype = self.space.get("dtype", "int8" if self.space["type"] == "MultiBinary" else "int64")
        return Field(self.name, dtype, tuple(self.space["shape"]))

    @property
    def is_discrete(self) -> bool:
        return self.space["type"] in _DISCRETE

    @property
    def height_axis(self) -> int | None:
        """For an image, the first of its two long axes. Any others are channels, or stacked frames."""
        shape = self.space["shape"]
        axes = (axis for axis in range(len(shape) - 1) if min(shape[axis : axis + 2]) >= _SHORTEST_SIDE)
        return next(axes, None) if self.space["type"] == "Box" else None

    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """For a discrete one: the lowest value at each place, and the number of values."""
        starts, sizes = (np.broadcast_to(self.space[key], self.space["shape"]) for key in ("start", "n"))
        return starts.astype(np.int64), sizes.astype(np.int64)

    def within(self, observation: Any) -> Any:
        for key in self.path:
            is_row = isinstance(key, int) and isinstance(
                observation, np.ndarray
            )  # a tuple that NumPy has stacked
            observation = observation[..., key] if is_row else observation[key]
        return observation


def _leaves(space: Description, path: tuple[str | int, ...] = ()) -> Iterator[Leaf]:
    if space["type"] not in ("Dict", "Tuple"):
        yield Leaf(path, space)
        return
    parts = sorted(space["spaces"].items()) if space["type"] == "Dict" else enumerate(space["spaces"])
    for key, part in parts:
        yield from _leaves(part, (*path, key))


class Spaces:
    """A store numbers each head's options from 0, whatever the action space's `start`."""

    def __init__(self, name: str, observation_space: Description, action_space: Description) -> None:
        kind = action_space["type"]
        require(
            kind in _DISCRETE,
            f"{name} has {'continuous actions (Box)' if kind == 'Box' else f'a {kind} of actions'}, and only discrete "
            f"ones are supported: {', '.join(_DISCRETE)}.",
        )
        leaves = list(_leaves(observation_space))
        self.text = [leaf.name for leaf in leaves if leaf.space["type"] == "Text"]
        self.leaves = [leaf for leaf in leaves if leaf.space["type"] != "Text"]
        self._action = Leaf((), action_space)
        _check_leaves(name, self.leaves, self._action)
        self._starts, sizes = self._action.ranges()
        require(sizes.sum() <= _MOST_OPTIONS, f"{name} has more than the limit of {_MOST_OPTIONS:,} actions.")
        self.sizes = tuple(sizes.ravel().tolist())
        self._fields = [leaf.field for leaf in self.leaves]

    @property
    def fields(self) -> tuple[Field, ...]:
        actions = Field("actions", "int32", () if len(self.sizes) == 1 else (len(self.sizes),))
        return (*self._fields, actions, Field("rewards", "float32"), Field("dones", "bool"))

    @property
    def heads(self) -> tuple[ActionHead, ...]:
        names = ["action"] if len(self.sizes) == 1 else [f"action{n}" for n in range(len(self.sizes))]
        return tuple(
            ActionHead(name, tuple(map(str, range(start, start + size))))
            for name, start, size in zip(names, self._starts.ravel().tolist(), self.sizes, strict=True)
        )

    @property
    def signature(self) -> str:
        """Equal if data and agents can be exchanged. A Box's bounds and its precision do not matter to an agent."""
        keys = ("type", "shape", "n", "start")
        leaves = [*self.leaves, self._action]
        return json.dumps([[leaf.name, *(leaf.space.get(key) for key in keys)] for leaf in leaves])

    def as_fields(self, observation: Any) -> Arrays:
        """Of one observation, or of a stack of them. Fields stay as they are."""
        if isinstance(observation, Mapping) and all(field.name in observation for field in self._fields):
            return {field.name: np.asarray(observation[field.name]) for field in self._fields}
        try:
            return {f.name: np.asarray(leaf.within(observation)) for leaf, f in self._pairs()}
        except (LookupError, TypeError, ValueError) as error:
            names = ", ".join(field.name for field in self._fields)
            raise UndercroftError(f"The observations must be arrays of {names} ({error!r}).") from error

    def copied(self, observation: Any) -> Arrays:
        """Of the environment's own observation, which it may overwrite."""
        return {field.name: np.array(leaf.within(observation), field.dtype) for leaf, field in self._pairs()}

    def check(self, fields: Arrays) -> None:
        """They are `[steps, ...]`."""
        for field in self._fields:
            shape = list(fields[field.name].shape[1:])
            require(
                shape == list(field.shape),
                f"{field.name} has the shape {shape}, and its space {list(field.shape)}.",
            )
        for leaf in (leaf for leaf in self.leaves if leaf.is_discrete):
            starts, sizes = leaf.ranges()
            values = fields[leaf.name]
            outside = values[(values < starts) | (values >= starts + sizes)]
            require(
                not len(outside),
                f"{leaf.name} has the value {outside[:1].sum()}, which is outside its space.",
            )

    def native_actions(self, actions: np.ndarray) -> np.ndarray:
        leading = actions.shape if len(self.sizes) == 1 else actions.shape[:-1]
        native = actions.reshape(leading + self._starts.shape) + self._starts
        return np.asarray(native, self._action.field.dtype)

    def stored_actions(self, native: np.ndarray) -> np.ndarray:
        leading = native.shape[: native.ndim - self._starts.ndim]
        require(
            leading + self._starts.shape == native.shape,
            f"actions has the shape {list(native.shape)}, and one action has {list(self._starts.shape)}.",
        )
        return (native - self._starts).reshape(leading + ((len(self.sizes),) if len(self.sizes) > 1 else ()))

    def _pairs(self) -> Iterator[tuple[Leaf, Field]]:
        return zip(self.leaves, self._fields, strict=True)


def _check_leaves(name: str, leaves: list[Leaf], action: Leaf) -> None:
    require(bool(leaves), f"{name} shows nothing but text, which is left out. Wrap it to give numbers.")
    for leaf in (*leaves, action):
        kind = leaf.space["type"]
        require(
            kind in ("Box", *_DISCRETE),
            f"{name} has a {kind} space in {leaf.name}, which has no fixed shape. Wrap it to give arrays.",
        )
        require(
            0 < math.prod(leaf.space["shape"]) <= _MOST_VALUES,
            f"{leaf.name} of {name} must have from 1 to {_MOST_VALUES:,} values.",
        )
    names = [leaf.name for leaf in leaves]
    require(
        len(set(names)) == len(names), f"Two observations of {name} have one name, among {', '.join(names)}."
    )
