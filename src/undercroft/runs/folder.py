"""A run is a folder of plain files. This reads and writes all of them but the checkpoints, without torch."""

import hashlib
import json
import os
import typing
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from undercroft.errors import DamagedError, UndercroftError, require
from undercroft.system.files import claimed, publishing, read_json, write_json

VERSION = 1
_LOCK = ".undercroft-lock"
RUN_FORMAT, EVALUATION_FORMAT = "undercroft-run", "undercroft-evaluation"
TRAINING_SEEDS = "of the training games"
"""What an evaluation's protocol has under `seeds` if it played those."""


@dataclass(frozen=True)
class RunSpec:
    """What a run is: the contents of its config.json."""

    game: str
    algorithm: str
    preset: str
    tasks: list[str]
    settings: dict[str, Any]
    """The fields of `TrainConfig`, of the algorithm's config and of the game's."""
    dataset: dict[str, Any]
    code: dict[str, str] = field(default_factory=dict)
    """The names of a researcher's own files, by what they supply. Copies lie under code/."""
    init_from: dict[str, Any] | None = None
    playing: dict[str, Any] = field(default_factory=dict)
    """The algorithm's settings that bear on sampled play alone."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / "checkpoints"
        self._config, self._metrics = path / "config.json", path / "metrics.jsonl"

    def exists(self) -> bool:
        return self._config.is_file()

    def read_spec(self) -> RunSpec:
        require(self.path.exists(), f"{self.path} does not exist.")
        require(self.exists(), f"{self.path} is not a run folder: it has no config.json.")
        document = read_json(self._config)
        if not isinstance(document, dict) or document.pop("format", None) != RUN_FORMAT:
            raise UndercroftError(
                f"{self._config} was not written by Undercroft, so that is not a run folder."
            )
        try:
            refuse_newer(document.pop("version"), self.path)
            spec = RunSpec(**document)
            for name, hint in typing.get_type_hints(RunSpec).items():
                if not isinstance(
                    getattr(spec, name),
                    dict | None if name == "init_from" else typing.get_origin(hint) or hint,
                ):
                    raise TypeError(f"its {name} is of the wrong kind")
            return spec
        except (TypeError, KeyError) as error:
            raise DamagedError(f"{self._config} is damaged: {error}.") from error

    def write_spec(self, spec: RunSpec, code: Mapping[str, Path]) -> None:
        for role, path in code.items():
            with publishing(self.path / "code" / f"{role}.py", replace=True) as draft:
                draft.write_bytes(path.read_bytes())
        write_json(self._config, {"format": RUN_FORMAT, "version": VERSION} | vars(spec))

    def code(self, spec: RunSpec, trust_code: bool) -> dict[str, Path]:
        paths: dict[str, Path] = {
            role: self.path / "code" / f"{role}.py" for role in ("algorithm", "encoder") if role in spec.code
        }
        if paths and not trust_code:
            raise UndercroftError(
                f"{self.path} was trained with custom code, which must be run to play. "
                f"Read {' and '.join(map(str, paths.values()))}, then add --trust-code (trust_code=True)."
            )
        return paths

    def claimed(self, patience: float = 0) -> AbstractContextManager[None]:
        return claimed(
            self.path / _LOCK, f"Another process is training in {self.path}. Stop it, or wait.", patience
        )

    def require_run_or_empty(self) -> None:
        if self.exists():
            self.read_spec()
            stripped = any(self.path.glob("evaluations/*.json")) and not any(self.checkpoints.glob("[0-9]*"))
            require(
                not stripped,
                f"{self.path} has results but no checkpoint to resume from. Choose another output.",
            )
        elif self.path.exists():
            begun = (self.path / _LOCK).exists()  # and killed before its config was written
            empty = self.path.is_dir() and (
                begun or all(entry.name[0] == "." for entry in self.path.iterdir())
            )
            require(empty, f"{self.path} exists already and is not a run folder. Choose another output.")

    def append_metrics(self, record: Mapping[str, Any]) -> None:
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def read_metrics(self) -> list[dict[str, Any]]:
        text = self._metrics.read_text(encoding="utf-8") if self._metrics.exists() else ""
        try:
            return [json.loads(line) for line in text.split("\n")[:-1]]  # a kill can leave half a last line
        except ValueError as error:
            raise DamagedError(f"{self._metrics} has a line that is not JSON: {error}") from error

    def rewind(self, step: int) -> None:
        """Forget what was recorded after `step`, which is about to be done again."""
        kept = [record for record in self.read_metrics() if record["step"] <= step]
        with publishing(self._metrics, replace=True) as draft:
            draft.write_text("".join(json.dumps(record) + "\n" for record in kept), encoding="utf-8")
        for path in self.path.glob("evaluations/training-*.json"):
            if read_json(path)["step"] > step:
                path.unlink()

    def write_evaluation(self, document: Mapping[str, Any]) -> None:
        """Playing the same games in the same way again replaces the record rather than adding to it."""
        games = [(episode["task"], episode["seed"]) for episode in document["episodes"]]
        identity = hashlib.sha256(json.dumps([document["protocol"], games]).encode()).hexdigest()[:8]
        name = f"{document['purpose']}-{document['step']:09d}-{identity}.json"
        path = self.path / "evaluations" / name
        store: str | None
        if document["store"]:  # relative, so that the run and its games can move together
            store = os.path.relpath(os.path.realpath(document["store"]), self.path.resolve())
        else:
            store = read_json(path)["store"] if path.exists() else None
        write_json(path, {**document, "store": store})

    def read_evaluations(self, prefix: str = "") -> list[dict[str, Any]]:
        return [read_json(path) for path in sorted(self.path.glob(f"evaluations/{prefix}*.json"))]


def refuse_newer(version: int, path: Path) -> None:
    if version > VERSION:
        raise UndercroftError(
            f"{path} has run format version {version}, and this Undercroft reads up to {VERSION}. "
            "Upgrade Undercroft."
        )
