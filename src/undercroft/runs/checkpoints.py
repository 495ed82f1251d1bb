"""Checkpoints: a folder of safetensors and JSON for each step, with checksums, published whole."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from undercroft.errors import DamagedError, UndercroftError
from undercroft.runs.folder import VERSION, RunFolder, refuse_newer
from undercroft.system.files import publishing, read_json, scratch_beside
from undercroft.system.progress import say

if TYPE_CHECKING:
    from torch import Tensor

_WEIGHTS, _TRAINING, _STATE, _SUMS = "network.safetensors", "training.safetensors", "state.json", "SHA256SUMS"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    step: int

    @property
    def digest(self) -> str:
        return hashlib.sha256((self.path / _SUMS).read_bytes()).hexdigest()

    def weights(self) -> dict[str, Tensor]:
        return self._tensors(_WEIGHTS)

    def training_tensors(self) -> dict[str, Tensor]:
        return self._tensors(_TRAINING)

    def state(self) -> dict[str, Any]:
        return read_json(self.path / _STATE)

    def _tensors(self, name: str) -> dict[str, Tensor]:
        from safetensors import SafetensorError

        try:
            return _safetensors().load_file(self.path / name)
        except SafetensorError as error:
            raise DamagedError(f"{self.path / name} is not a safetensors file ({error}).") from error


def save_checkpoint(
    run: RunFolder,
    step: int,
    weights: Mapping[str, Tensor],
    training: Mapping[str, Tensor],
    state: Mapping[str, Any],
) -> None:
    target = _folder(run, step)
    if target.exists():  # only a damaged checkpoint is passed over and reached again
        _remove(target)
    with publishing(target) as draft:
        draft.mkdir()
        for name, tensors in ((_WEIGHTS, weights), (_TRAINING, training)):
            plain = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
            (draft / name).write_bytes(_safetensors().save(plain))
        (draft / _STATE).write_text(json.dumps({"version": VERSION, "step": step, **state}))
        (draft / _SUMS).write_bytes(_checksums(draft))


def prune_checkpoints(run: RunFolder, newest: int, keep: int) -> None:
    steps = [step for step in checkpoint_steps(run) if step <= newest]
    for step in steps[:-keep] if keep else ():
        _remove(_folder(run, step))


def checkpoint_steps(run: RunFolder) -> list[int]:
    return sorted(int(path.name) for path in run.checkpoints.glob("*") if path.name.isdecimal())


def find_checkpoint(run: RunFolder, step: int | None = None) -> Checkpoint:
    """The checkpoint of that step, or else the newest that is whole."""
    steps = checkpoint_steps(run)
    if not steps:
        raise UndercroftError(f"{run.path} has no checkpoint yet.")
    if step is not None:
        if step not in steps:
            raise UndercroftError(
                f"{run.path} has no checkpoint {step}. It has: {', '.join(map(str, steps))}."
            )
        return _verified(run, step)
    for candidate in steps[:0:-1]:
        try:
            return _verified(run, candidate)
        except DamagedError as error:
            say(f"{error} Trying the one before.")
    return _verified(run, steps[0])


def _verified(run: RunFolder, step: int) -> Checkpoint:
    checkpoint = Checkpoint(_folder(run, step), step)
    try:
        whole = (checkpoint.path / _SUMS).read_bytes() == _checksums(checkpoint.path)
    except FileNotFoundError:
        whole = False
    if not whole:
        raise DamagedError(
            f"The checkpoint {checkpoint.path} is damaged: a file is missing or fails its checksum."
        )
    refuse_newer(checkpoint.state()["version"], checkpoint.path)
    return checkpoint


def _checksums(folder: Path) -> bytes:
    lines = []
    for name in (_WEIGHTS, _TRAINING, _STATE):
        with (folder / name).open("rb") as file:
            lines.append(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {name}\n")
    return "".join(lines).encode()


def _folder(run: RunFolder, step: int) -> Path:
    return run.checkpoints / f"{step:09d}"


def _remove(folder: Path) -> None:
    with scratch_beside(folder) as scratch:  # renamed first, so a kill leaves no half of it
        shutil.move(folder, scratch)


def _safetensors() -> Any:
    import safetensors.torch  # finding and checking a checkpoint should not cost an import of torch

    return safetensors.torch
