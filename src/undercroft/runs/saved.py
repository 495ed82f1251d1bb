"""Weights, with all that rebuilds their network: a run's checkpoint, or an exported file. It needs no torch."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from undercroft.data.tapes import is_builtin
from undercroft.errors import UndercroftError, require, unknown
from undercroft.game.parts import builtin_files
from undercroft.game.registry import game_names, load_game
from undercroft.runs.checkpoints import Which, held_checkpoint, usual_step
from undercroft.runs.documents import ModelCard, RunSpec, validated
from undercroft.runs.folder import RunFolder
from undercroft.runs.policy_file import load_tensors, read_metadata, read_policy_file
from undercroft.system.cache import cache_folder
from undercroft.system.files import publishing

if TYPE_CHECKING:
    from torch import Tensor

_PREFIX = "builtin:"


@dataclass(frozen=True)
class SavedPolicy:
    source: Path
    spec: RunSpec
    """Its `dataset` also says how much the run had played, by this update."""
    model: ModelCard | None
    """A checkpoint need not have one."""
    step: int
    weights_path: Path
    digest: str
    weights_digest: str
    code_folder: RunFolder
    """Whose code/ has the researcher's own files. For a checkpoint, it is the run."""

    @property
    def run(self) -> RunFolder | None:
        return self.code_folder if self.code_folder.path == self.source else None

    def code(self, trust_code: bool) -> dict[str, Path]:
        return self.code_folder.code(self.spec, trust_code, self.source)

    def weights(self) -> dict[str, Tensor]:
        return load_tensors(self.weights_path)


def is_saved_policy(path: Path) -> bool:
    """A damaged file may count too, so that opening it says what is wrong."""
    if path.is_file():
        with suppress(UndercroftError):
            return bool(read_metadata(path))
    return is_shipped(path) or path.suffix == ".safetensors" or RunFolder(path).exists()


@contextmanager
def open_saved(source: Path, checkpoint: Which = None) -> Iterator[SavedPolicy]:
    """A checkpoint is kept from pruning until the block ends."""
    if file := _exported_file(source):
        require(
            checkpoint is None, f"{source} is an exported policy, which has no checkpoints to choose from."
        )
        yield _open_file(source, file)
        return
    run = RunFolder(source)
    spec = run.read_spec()
    if checkpoint is None and spec.plays_online and spec.init_from:
        checkpoint = usual_step(run)
    with held_checkpoint(run, checkpoint) as found:
        card = read_metadata(found.weights_path).get("model")
        model = None if card is None else validated(ModelCard, card, found.weights_path)
        if live := found.state()["feed"].get("live"):
            games = max(game["number"] for game in live["games"]) + 1 if live["steps"] else 0
            spec = replace(spec, dataset=spec.dataset | {"env_steps": live["steps"], "online_games": games})
        yield SavedPolicy(
            source, spec, model, found.step, found.weights_path, found.digest, found.weights_digest, run
        )


def saved_spec(source: Path) -> RunSpec:
    file = _exported_file(source)
    return read_policy_file(file).run if file else RunFolder(source).read_spec()


def _exported_file(source: Path) -> Path | None:
    if is_shipped(source):
        return shipped_file(source)
    return source if source.is_file() else None


def _open_file(source: Path, path: Path) -> SavedPolicy:
    policy = read_policy_file(path)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    folder = cache_folder() / "policies" / digest[:16]
    for name, text in policy.code.items():  # unpacked to be read; only `trust_code` runs it
        copy, contents = folder / "code" / name, text.encode("latin-1", "replace")
        if not copy.exists() or copy.read_bytes() != contents:
            with publishing(copy, replace=True) as draft:
                draft.write_bytes(contents)
    return SavedPolicy(source, policy.run, policy.model, policy.step, path, digest, digest, RunFolder(folder))


def is_shipped(source: Path) -> bool:
    """A file or folder of one's own with such a name comes first."""
    return str(source).lower().startswith(_PREFIX) and not (os.path.lexists(source) or is_builtin(source))


def shipped_file(source: Path) -> Path:
    games = map(load_game, game_names())
    files = {
        _PREFIX + path.stem: path for game in games for path in builtin_files(game, "agents/*.safetensors")
    }
    if (name := str(source).lower()) not in files:
        raise unknown("agent", str(source), sorted(files))
    return files[name]
