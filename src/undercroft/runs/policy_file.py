"""Weights as safetensors files, with a JSON document in their metadata. An exported policy is one such file.

Only the tensors themselves cost an import of torch.
"""

from __future__ import annotations

import hashlib
import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from undercroft.errors import DamagedError, UndercroftError, require
from undercroft.runs import migrate
from undercroft.runs.documents import ModelCard, RunSpec, validated
from undercroft.system.files import publishing

if TYPE_CHECKING:
    from torch import Tensor


METADATA_KEY = "undercroft"
"""The only one, as several would be written in no fixed order."""

FORMAT = "undercroft-policy"
VERSION = 2
_HEADER_SIZE = struct.Struct("<Q")


def pack_tensors(tensors: Mapping[str, Tensor], document: Mapping[str, Any] | None = None) -> bytes:
    from safetensors.torch import save

    plain = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
    return save(plain, {METADATA_KEY: json.dumps(document)} if document else None)


def load_tensors(path: Path) -> dict[str, Tensor]:
    from safetensors.torch import load_file

    try:
        return load_file(path)
    except SafetensorError as error:
        raise DamagedError(f"{path} is not a safetensors file ({error}).") from error


def read_metadata(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "numpy") as file:
            return dict(json.loads((file.metadata() or {}).get(METADATA_KEY, "{}")))
    except (SafetensorError, ValueError, TypeError, RecursionError) as error:
        raise DamagedError(f"{path} is not a safetensors file ({error}).") from error


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies of those whose names begin so, without that beginning."""
    return {name.removeprefix(prefix): t.clone() for name, t in tensors.items() if name.startswith(prefix)}


@dataclass(frozen=True)
class PolicyFile:
    step: int
    run: RunSpec
    model: ModelCard | None
    code: dict[str, str]
    """The files of the run's code/, by their paths within it. Each character is a byte."""


def write_policy_file(
    path: Path,
    weights: Mapping[str, Tensor],
    step: int,
    spec: RunSpec,
    model: ModelCard | None,
    code: Path | None,
) -> None:
    # The file is for sharing, so it does not say where things lay on this machine.
    origin = spec.init_from and spec.init_from | {"path": Path(spec.init_from["path"]).name}
    spec = replace(spec, dataset=spec.dataset | {"path": Path(spec.dataset["path"]).name}, init_from=origin)
    if others := spec.dataset.get("other_paths"):
        spec.dataset["other_paths"] = [Path(path).name for path in others]
    sources = sorted(code.rglob("*.py")) if code else []
    document = {
        "format": FORMAT,
        "version": VERSION,
        "step": step,
        "run": vars(spec),
        "model": model and vars(model),
        "code": {
            file.relative_to(code or "").as_posix(): file.read_bytes().decode("latin-1") for file in sources
        },
    }
    document["sha256"] = _checksum(document, pack_tensors(weights))
    with publishing(path) as draft:
        draft.write_bytes(pack_tensors(weights, document))


def read_policy_file(path: Path) -> PolicyFile:
    document = read_metadata(path)
    require(
        document.get("format") == FORMAT,
        f"{path} is not an exported policy. Make one with `undercroft export RUN --out FILE`.",
    )
    if isinstance(document.get("version"), int) and document["version"] > VERSION:
        raise UndercroftError(
            f"{path} has policy format version {document['version']}, and this Undercroft reads up to {VERSION}. "
            "Upgrade Undercroft."
        )
    if document.pop("sha256", None) != _checksum(document, path.read_bytes()):
        raise DamagedError(f"{path} is damaged: it fails its checksum. Copy or export it again.")
    policy = validated(PolicyFile, document, path)
    for name in map(PurePosixPath, policy.code):
        if name.is_absolute() or ".." in name.parts or name.suffix != ".py":
            raise DamagedError(f"{path} is damaged: its code has a file named {name}.")
    return (
        policy
        if document.get("version") == VERSION
        else replace(policy, run=migrate.upgraded_spec(policy.run))
    )


def _checksum(document: Mapping[str, Any], packed: bytes) -> str:
    """Of the document, of how the tensors are described, and of their bytes."""
    data_start = _HEADER_SIZE.size + _HEADER_SIZE.unpack_from(packed)[0]
    tensors = json.loads(packed[_HEADER_SIZE.size : data_start])
    tensors.pop("__metadata__", None)
    described = json.dumps({METADATA_KEY: document, "tensors": tensors}, sort_keys=True).encode()
    return hashlib.sha256(described + packed[data_start:]).hexdigest()
