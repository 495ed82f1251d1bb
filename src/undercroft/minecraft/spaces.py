"""The observation and action spaces of MineRLObtainDiamond-v0, in gymnasium's terms."""

import multiprocessing
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import utils as vector

from undercroft.errors import UndercroftError, unknown
from undercroft.minecraft.rules import BUTTONS, COMMANDS, HELD, ITEMS, MAX_COUNT, MAX_DAMAGE, POV_SHAPE

_NO_OP = dict.fromkeys(BUTTONS, 0) | dict.fromkeys(COMMANDS, "none") | {"camera": (0.0, 0.0)}

Shape = tuple[int, ...]


class _NoOp:
    def no_op(self, batch_shape: Shape = ()) -> Any:
        """A new value that does nothing, to be filled in; or an array of them."""
        raise NotImplementedError

    def noop(self, batch_shape: Shape = ()) -> Any:
        """MineRL's older name for `no_op`."""
        return self.no_op(batch_shape)


class Box(spaces.Box, _NoOp):
    def no_op(self, batch_shape: Shape = ()) -> np.ndarray:
        return np.zeros((*batch_shape, *self.shape), self.dtype)


class Discrete(spaces.Discrete, _NoOp):
    def no_op(self, batch_shape: Shape = ()) -> Any:
        return np.zeros(batch_shape, self.dtype) if batch_shape else 0


class Dict(spaces.Dict, _NoOp):
    def no_op(self, batch_shape: Shape = ()) -> dict[str, Any]:
        parts: Mapping[str, Any] = self.spaces
        return {name: part.no_op(batch_shape) for name, part in parts.items()}


class Enum(spaces.Text, _NoOp):
    """A choice among names. As in MineRL 0.4.4, they are sorted, and a number is not one of them.

    It is a `Text`, so that tools that know only Gymnasium's own spaces can store it.
    """

    default = "none"

    def __init__(self, values: Iterable[str]) -> None:
        self.values = tuple(sorted(values))
        self.n = len(self.values)
        super().__init__(max(map(len, self.values)), charset="".join(sorted(set("".join(self.values)))))

    def no_op(self, batch_shape: Shape = ()) -> Any:
        return np.full(batch_shape, self.default, _dtype(self)) if batch_shape else self.default

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        """`mask` and `probability` have an entry for each of `values`, as for a `Discrete`."""
        return self.values[spaces.Discrete(self.n, seed=self.np_random).sample(mask, probability)]

    def contains(self, x: Any) -> bool:
        return isinstance(x, str) and x in self.values

    def __getitem__(self, name: str) -> int:
        """The name's place in `values`."""
        if name not in self:
            raise unknown("name", str(name), self.values)
        return self.values.index(name)

    def __len__(self) -> int:
        return self.n

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Enum) and self.values == other.values

    def __repr__(self) -> str:
        return f"Enum({', '.join(self.values)})"


# To Gymnasium's wrappers an Enum is one-hot when flattened, and to its vector environments an array of strings.
@spaces.flatdim.register(Enum)
def _flatdim(space: Enum) -> int:
    return space.n


@spaces.flatten_space.register(Enum)
def _flatten_space(space: Enum) -> spaces.Box:
    return spaces.Box(0, 1, (space.n,), np.int64)


@spaces.flatten.register(Enum)
def _flatten(space: Enum, name: str) -> np.ndarray:  # type: ignore[misc]
    return np.eye(space.n, dtype=np.int64)[space[name]]


@spaces.unflatten.register(Enum)
def _unflatten(space: Enum, one_hot: np.ndarray) -> str:  # type: ignore[misc]
    return space.values[one_hot.argmax()]


@vector.concatenate.register(Enum)
def _concatenate(space: Enum, names: Iterable[str], out: Any) -> np.ndarray:
    return np.array(list(names), _dtype(space))


@vector.create_shared_memory.register(Enum)
def _create_shared_memory(space: Enum, n: int = 1, ctx: Any = multiprocessing) -> Any:
    return ctx.Array("B", n * _dtype(space).itemsize)


@vector.read_from_shared_memory.register(Enum)
def _read_from_shared_memory(space: Enum, shared_memory: Any, n: int = 1) -> np.ndarray:
    """A view, since `AsyncVectorEnv` reads only once. The strings that it makes of a `Text` never change."""
    return np.frombuffer(shared_memory.get_obj(), _dtype(space))


@vector.write_to_shared_memory.register(Enum)
def _write_to_shared_memory(space: Enum, index: int, name: str, shared_memory: Any) -> None:
    _read_from_shared_memory(space, shared_memory)[index] = name


for _kind in (Box, Discrete, Dict, Enum):  # this function alone refuses a subclass that is not registered
    vector.batch_differing_spaces.register(_kind, vector.batch_differing_spaces.dispatch(_kind))


def _dtype(space: Enum) -> np.dtype:
    return np.dtype(f"U{space.max_length}")


def observation_space(*, pov_only: bool = False) -> Dict:
    def count(low: int, high: int, dtype: Any = np.int64) -> Box:
        return Box(low, high, (), dtype)

    pov = Box(0, 255, POV_SHAPE, np.uint8)
    if pov_only:
        return Dict({"pov": pov})
    hand = Dict({"type": Enum(HELD), "damage": count(-1, MAX_DAMAGE), "maxDamage": count(-1, MAX_DAMAGE)})
    inventory = Dict({item: count(0, MAX_COUNT, np.int32) for item in ITEMS})
    return Dict({"pov": pov, "inventory": inventory, "equipped_items": Dict({"mainhand": hand})})


def action_space() -> Dict:
    parts: dict[str, spaces.Space[Any]] = {name: Discrete(2) for name in BUTTONS}
    parts |= {name: Enum(options) for name, options in COMMANDS.items()}
    return Dict(parts | {"camera": Box(-180, 180, (2,), np.float32)})


def whole_action(action: Mapping[str, Any]) -> dict[str, Any]:
    """The action, checked, with its missing keys doing nothing."""
    whole: dict[str, Any] = _NO_OP | dict(action)
    for key in whole.keys() - _NO_OP.keys():
        raise unknown("action key", str(key), _NO_OP)
    for command, options in COMMANDS.items():
        if whole[command] not in options:
            raise UndercroftError(
                f"{command} takes one of the names {', '.join(options)}, not {whole[command]!r}."
            )
    for button in BUTTONS:
        if whole[button] not in (0, 1):
            raise UndercroftError(f"{button} takes 0 or 1, not {whole[button]!r}.")
    camera = np.asarray(whole["camera"], float)
    if camera.shape != (2,) or not (abs(camera[0]) <= 180 and abs(camera[1]) <= 180):
        raise UndercroftError(
            f"camera takes a pitch and a yaw from -180 to 180 degrees, not {whole['camera']!r}."
        )
    return whole
