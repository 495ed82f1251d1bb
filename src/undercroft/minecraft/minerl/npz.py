"""Reading rendered.npz, in the key spellings of 2019, of the Zenodo zips, and of MineRL 0.4.4."""

import io
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from tokenize import TokenError
from typing import NamedTuple

import numpy as np

from undercroft.data.schema import Arrays
from undercroft.errors import DamagedError, UndercroftError
from undercroft.minecraft.actions import from_input
from undercroft.minecraft.names import BUTTONS, COMMANDS, HELD, ITEMS, MAX_COUNT, MAX_DAMAGE, held_number

MAX_BYTES = 1 << 30
"""Unpacked. The longest real recordings come to about 20 MB."""
VECTOR_OBF = (
    "it is MineRL's VectorObf variant, whose actions and inventory are scrambled into 64 numbers. "
    "Use the same recordings from the environment without VectorObf in its name"
)


class Trajectory(NamedTuple):
    steps: Arrays
    """T of each field that is not an observation."""
    states: Arrays
    """T + 1 of `inventory` and `held`."""
    has_inventory: bool


def read_trajectory(data: bytes) -> Trajectory:
    arrays = _load(data)
    if "action.vector" in arrays:
        raise UndercroftError(VECTOR_OBF)
    ticks = np.size(arrays.get("reward", ()))
    if not ticks:
        raise DamagedError("its rendered.npz has no rewards")
    reader, has_inventory = _Reader(arrays), any(key.startswith("observation.inventory") for key in arrays)
    buttons = np.stack([reader.integers(f"action.{name}", (ticks,), 1) for name in BUTTONS], -1)
    camera = reader.numbers("action.camera", (ticks, 2)).astype(np.float32)
    commands = {name: np.zeros(ticks, int) for name in COMMANDS}
    states = {"inventory": np.zeros((ticks + 1, len(ITEMS)), int), "held": np.zeros((ticks + 1, 3), int)}
    if has_inventory or "action.craft" in arrays:
        commands = {
            name: reader.choices(f"action.{name}", ticks, options) for name, options in COMMANDS.items()
        }
        states = {"inventory": reader.inventory(ticks + 1), "held": reader.held(ticks + 1)}
    steps = {
        "actions": from_input(buttons, camera, commands),
        "buttons": buttons,
        "camera": camera,
        "rewards": reader.numbers("reward", (ticks,)).astype(np.float32),
        "dones": np.arange(ticks) == ticks - 1,
    }
    return Trajectory(steps, states, has_inventory)


def _load(data: bytes) -> Arrays:
    """With one spelling: `action.forward`, `observation.inventory.log`, `observation.type`."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES:,} bytes")
            return {
                _standard(name): np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)
                for name in archive.namelist()
                if name.endswith(".npy")
            }
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        EOFError,
        RuntimeError,
        MemoryError,
        SyntaxError,
        TokenError,
    ) as error:
        raise DamagedError(f"its rendered.npz cannot be read ({error})") from error


def _standard(member: str) -> str:
    dotted = re.sub(r"^(action|observation)_|\$", r"\1.", member.removesuffix(".npy"))
    return dotted.replace("equipped_items.mainhand.", "")


class _Reader:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays

    def numbers(self, key: str, shape: tuple[int, ...]) -> np.ndarray:
        array = self._shaped(key, shape)
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise DamagedError(f"its {key} has values that are not numbers")
        return array

    def integers(self, key: str, shape: tuple[int, ...], most: int, least: int = 0) -> np.ndarray:
        array = self.numbers(key, shape).astype(float)
        if array.min() < least or array.max() > most or (array % 1).any():
            raise DamagedError(f"its {key} has values that are not whole numbers from {least} to {most}")
        return array.astype(int)

    def choices(self, key: str, length: int, options: Sequence[str]) -> np.ndarray:
        """Names, or in 2019 their numbers. An item that the options lack is `other`, or else `none`."""
        array = self._shaped(key, (length,))
        if array.dtype.kind not in "US":
            return self.integers(key, (length,), len(options) - 1)
        names, numbers = np.unique(array.astype(str), return_inverse=True)
        unlisted = options.index("other" if "other" in options else "none")
        return np.array([options.index(name) if name in options else unlisted for name in names])[numbers]

    def inventory(self, length: int) -> np.ndarray:
        if "observation.inventory" in self._arrays:
            return self.integers("observation.inventory", (length, len(ITEMS)), MAX_COUNT)
        return np.stack(
            [self.integers(f"observation.inventory.{i}", (length,), MAX_COUNT) for i in ITEMS], -1
        )

    def held(self, length: int) -> np.ndarray:
        kind = np.array([held_number(name) for name in HELD])[self.choices("observation.type", length, HELD)]
        wear = [
            self.integers(f"observation.{key}", (length,), MAX_DAMAGE, -1) for key in ("damage", "maxDamage")
        ]
        return np.stack((kind, *wear), -1).clip(0)

    def _shaped(self, key: str, shape: tuple[int, ...]) -> np.ndarray:
        if key not in self._arrays:
            raise DamagedError(f"its rendered.npz has no {key}")
        if self._arrays[key].shape not in (shape, (*shape, 1)):
            raise DamagedError(f"its {key} has the shape {self._arrays[key].shape}, not {shape}")
        return self._arrays[key].reshape(shape)
