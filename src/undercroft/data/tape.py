"""The bytes of a tape: games kept as their seeds and actions. docs/reference/formats.md describes them."""

import bz2
import hashlib
import json
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from isal.isal_zlib import crc32

from undercroft.data import layout
from undercroft.data.schema import Arrays
from undercroft.errors import DamagedError, UndercroftError, require
from undercroft.game import Field, Game
from undercroft.game.registry import definition_of
from undercroft.system.files import publishing

CHECK_STEPS = 128
ACTION_SET = "action_set"
"""The key of a setup that names the form of the actions, if it is not the usual one."""
OBSERVE_EVERY = "observe_every"
"""A key of a game's setup. Its player looked at one step in so many, and the others may not have been drawn."""

VERSION = 1
MAGIC = b"UNDRTAPE"
SUFFIX = ".tape"
MAX_STEPS = 5_000_000
MAX_HEADS = 64
_HEADER = struct.Struct("<8sIQ")  # the magic, the version, and the size of the index
_DIGEST_BYTES = hashlib.sha256().digest_size
_ACTION_TYPE = np.dtype("<u2")
_CHECK_TYPE = np.dtype("<u4")
_ENTRY_TYPES = {
    "task": str,
    "seed": int,
    "setup": dict,
    "steps": int,
    "heads": int,
    "end": str,
    "terminal": bool,
    "metadata": dict,
    "action_bytes": int,
}


def check_count(steps: int) -> int:
    return -(-steps // CHECK_STEPS)


class Checksums:
    """Each field has a CRC-32 of all its steps so far. A checksum is their sum, taken every `CHECK_STEPS`.

    So steps give the same checksums whether they come one by one, as in play, or in spans, as from a store.
    """

    def __init__(self, fields: Sequence[Field], every: int = 1) -> None:
        self._every = every
        self._types = {field.name: np.dtype(field.dtype) for field in fields}
        self._crcs = dict.fromkeys(self._types, 0)
        self.steps = 0
        self.taken: list[int] = []

    def append(self, step: Mapping[str, Any]) -> None:
        self._add(None if self.steps % self._every else step, 1)

    def extend(self, span: Arrays) -> None:
        start = 0
        steps = len(span["rewards"])
        while start < steps:
            stop = min(steps, start + CHECK_STEPS - self.steps % CHECK_STEPS)
            observed = slice(start + -self.steps % self._every, stop, self._every)
            self._add({name: span[name][observed] for name in self._types}, stop - start)
            start = stop

    def so_far(self) -> list[int]:
        """Those of a game that ends here."""
        return [*self.taken, self._checksum()] if self.steps % CHECK_STEPS else list(self.taken)

    def finish(self) -> list[int]:
        self.taken = self.so_far()
        return self.taken

    def _add(self, values: Mapping[str, Any] | None, steps: int) -> None:
        crcs = self._crcs
        if values is not None:
            for name, dtype in self._types.items():
                crcs[name] = crc32(np.ascontiguousarray(values[name], dtype), crcs[name])
        self.steps += steps
        if self.steps % CHECK_STEPS == 0:
            self.taken.append(self._checksum())

    def _checksum(self) -> int:
        return sum(self._crcs.values()) % 2**32


@dataclass(frozen=True)
class TapedEpisode:
    """One game on a tape. `steps`, `end`, `terminal` and `metadata` are as in a store's `Episode`."""

    task: str
    seed: int
    setup: dict[str, Any]
    """What else the game depends on, in its own terms: for NetHack, the time at which it began."""
    steps: int
    heads: int
    end: str
    terminal: bool
    metadata: dict[str, Any]
    packed_actions: bytes
    checks: bytes

    @classmethod
    def of(cls, actions: np.ndarray, checksums: Sequence[int], **facts: Any) -> Self:
        """`facts` are the `task`, `seed`, `setup`, `end`, `terminal` and `metadata`."""
        require(len(actions) <= MAX_STEPS, f"A tape's games have at most {MAX_STEPS:,} steps.")
        by_step = actions.reshape(len(actions), -1).astype(_ACTION_TYPE)
        planes = by_step.view(np.uint8).T  # alike bytes side by side compress best
        return cls(
            steps=len(actions),
            heads=by_step.shape[1],
            packed_actions=bz2.compress(planes.tobytes()),
            checks=np.array(checksums, _CHECK_TYPE).tobytes(),
            **facts,
        )

    def actions(self) -> np.ndarray:
        """`[steps]`, or `[steps, heads]` with several heads."""
        size = self.steps * self.heads * _ACTION_TYPE.itemsize
        try:
            planes = bz2.BZ2Decompressor().decompress(self.packed_actions, size + 1)
        except OSError as error:
            raise DamagedError(f"its actions do not unpack ({error})") from error
        if len(planes) != size:
            raise DamagedError("it has more or fewer actions than steps")
        by_step = np.frombuffer(planes, np.uint8).reshape(-1, self.steps).T.copy().view(_ACTION_TYPE)
        return by_step.astype(np.int64).reshape((self.steps, self.heads) if self.heads > 1 else self.steps)

    def cut(self, steps: int) -> Self:
        """Its first steps, as far as the last checksum among them."""
        checks = max(1, steps // CHECK_STEPS)
        if self.steps <= checks * CHECK_STEPS:
            return self
        facts = {"task": self.task, "seed": self.seed, "setup": self.setup, "metadata": self.metadata}
        actions = self.actions()[: checks * CHECK_STEPS]
        return self.of(actions, self.checksums()[:checks], **facts, end="cut", terminal=False)

    def checksums(self) -> list[int]:
        return np.frombuffer(self.checks, _CHECK_TYPE).tolist()


@dataclass(frozen=True)
class Tape:
    game: str
    environment: str
    """The version of the game that made it."""
    extras: tuple[str, ...]
    """The game's optional fields that its store has."""
    episodes: Sequence[TapedEpisode]
    game_definition: Mapping[str, Any] | None = None

    @classmethod
    def of(
        cls, game: Game, environment: str, extras: tuple[str, ...], episodes: Sequence[TapedEpisode]
    ) -> Self:
        return cls(game.name, environment, extras, episodes, definition_of(game))


def is_tape(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def names_a_tape(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def pack_tape(tape: Tape) -> bytes:
    entries = []
    for episode in tape.episodes:
        facts = vars(episode) | {"action_bytes": len(episode.packed_actions)}
        entries.append({name: facts[name] for name in _ENTRY_TYPES})
    document = {name: value for name, value in vars(tape).items() if value is not None} | {
        "episodes": entries
    }
    index = layout.compress(json.dumps(document).encode())
    games = b"".join(episode.packed_actions + episode.checks for episode in tape.episodes)
    data = _HEADER.pack(MAGIC, VERSION, len(index)) + index + games
    return data + hashlib.sha256(data).digest()


def write_tape(path: Path, tape: Tape, *, replace: bool = False) -> None:
    require(bool(tape.episodes), f"There are no games to write to {path}.")
    with publishing(path, replace=replace) as draft:
        draft.write_bytes(pack_tape(tape))


def read_tape(path: Path) -> Tape:
    require(is_tape(path), f"{path} is not a tape. Make one with `undercroft data export --format tape`.")
    return unpack_tape(path.read_bytes(), path)


def unpack_tape(data: bytes, source: object) -> Tape:
    try:
        _, version, index_bytes = _HEADER.unpack_from(data)
        if version > VERSION:
            raise UndercroftError(
                f"{source} has tape format version {version}, and this Undercroft reads up to {VERSION}. "
                "Upgrade Undercroft."
            )
        body = data[:-_DIGEST_BYTES]
        if hashlib.sha256(body).digest() != data[-_DIGEST_BYTES:]:
            raise ValueError("it is cut short, or fails its checksum")
        games_start = _HEADER.size + index_bytes
        index = json.loads(layout.decompress(body[_HEADER.size : games_start]))
        texts = [index["game"], index["environment"], *index["extras"]]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("its index has something else where text belongs")
        definition = None if index.get("game_definition") is None else dict(index["game_definition"])
        episodes = _episodes(index["episodes"], body[games_start:])
    except (ValueError, KeyError, TypeError, RecursionError, struct.error) as error:
        raise DamagedError(f"{source} is damaged: {error}. Copy or export it again.") from error
    return Tape(index["game"], index["environment"], tuple(index["extras"]), episodes, definition)


def _episodes(entries: list[dict[str, Any]], data: bytes) -> list[TapedEpisode]:
    episodes = []
    position = 0
    for entry in entries:
        for name, kind in _ENTRY_TYPES.items():
            if type(entry[name]) is not kind:
                raise ValueError(f"a game's {name} is not of the type {kind.__name__}")
        if not (0 < entry["steps"] <= MAX_STEPS and 0 < entry["heads"] <= MAX_HEADS):
            raise ValueError(
                f"a game is empty, or over the limit of {MAX_STEPS:,} steps or {MAX_HEADS} heads"
            )
        if not (0 <= entry["seed"] < 2**64 and entry["action_bytes"] > 0):
            raise ValueError("a game has an impossible seed or size")
        checks_start = position + entry.pop("action_bytes")
        stop = checks_start + check_count(entry["steps"]) * _CHECK_TYPE.itemsize
        packed = data[position:checks_start]
        episodes.append(TapedEpisode(**entry, packed_actions=packed, checks=data[checks_start:stop]))
        position = stop
    if not episodes or position != len(data):
        raise ValueError("its games are not as long as its index says")
    return episodes
