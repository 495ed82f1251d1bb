"""A run is a folder of plain files. This reads and writes all of them but the checkpoints, without torch."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from undercroft.data.tape import SUFFIX, Tape, write_tape
from undercroft.errors import DamagedError, UndercroftError, require
from undercroft.runs import documents, migrate
from undercroft.runs.documents import RUN_FORMAT, VERSION, RunSpec
from undercroft.system.files import claimed, publishing, read_json, write_json
from undercroft.system.own_modules import kept_folder, kept_modules, modules_of
from undercroft.system.progress import say

_LOCK = ".undercroft-lock"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / "checkpoints"
        self._config = path / "config.json"
        self._metrics = path / "metrics.jsonl"
        self._evaluations = path / "evaluations"
        self.superseded = self._evaluations / "superseded"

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
        version = documents.version_of(document, self._config)
        del document["version"]
        spec = documents.validated(RunSpec, document, self._config)
        return spec if version == VERSION else migrate.upgraded_spec(spec)

    def write_spec(self, spec: RunSpec, code: Mapping[str, Path]) -> None:
        for role, path in code.items():
            with publishing(self.path / "code" / f"{role}.py", replace=True) as draft:
                draft.write_bytes(path.read_bytes())
        write_json(self._config, {"format": RUN_FORMAT, "version": VERSION} | vars(spec))

    def code(self, spec: RunSpec, trust_code: bool, source: Path | None = None) -> dict[str, Path]:
        paths: dict[str, Path] = {
            role: self.path / "code" / f"{role}.py"
            for role in ("algorithm", "encoder", "core")
            if role in spec.code
        }
        if paths and not trust_code:
            raise UndercroftError(
                f"{source or self.path} was trained with custom code, which must be run to play. "
                f"Read the files in {self.path / 'code'}, then add --trust-code (trust_code=True)."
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

    def read_metrics(self, notes: list[str] | None = None) -> list[dict[str, Any]]:
        """The whole lines. If others are left out, `notes` is told."""
        lines = self._metrics.read_bytes().split(b"\n") if self._metrics.exists() else []
        records, damaged = [], []
        for number, line in enumerate(lines, 1):
            try:
                record = json.loads(line)
                documents.validated(documents.MetricsLine, record, self._metrics)
                records.append(record)
            except (ValueError, RecursionError, DamagedError):
                if line.strip() and number < len(lines):  # the last may be half written, by a kill or as yet
                    damaged.append(number)
        if damaged and notes is not None:
            more = f", as are {len(damaged) - 1:,} more" if len(damaged) > 1 else ""
            notes.append(f"Line {damaged[0]} of {self._metrics} is damaged and is left out{more}.")
        return records

    def rewind(self, step: int) -> None:
        """Take back what was recorded after `step`, which is about to be done again."""
        notes: list[str] = []
        kept = [record for record in self.read_metrics(notes) if record["step"] <= step]
        for note in notes:
            keep_damaged(self._metrics, note)
        with publishing(self._metrics, replace=True) as draft:
            draft.write_text("".join(json.dumps(record) + "\n" for record in kept), encoding="utf-8")
        for path in self._evaluations_after(step, "training"):
            path.unlink()
        for path in self._evaluations_after(step, "eval"):
            self.superseded.mkdir(exist_ok=True)
            path.replace(self.superseded / path.name)
            if path.suffix != SUFFIX:
                say(
                    f"{path.name} is of weights that the run has gone back from, and is now in {self.superseded}."
                )

    def reinstate_evaluations(self, step: int, weights: str) -> None:
        """Those that `rewind` set aside, if training has arrived at the very same weights again."""
        for path in sorted(self.superseded.glob(f"eval-{step:09d}-*.json")):
            with suppress(UndercroftError, OSError):
                if _read_evaluation(path).get("weights") == weights:
                    for file in filter(Path.exists, (path.with_suffix(SUFFIX), path)):
                        file.replace(self._evaluations / file.name)

    def write_evaluation(self, document: Mapping[str, Any], tape: Tape | None = None) -> str | None:
        """The same weights playing the same games in the same way replace the record rather than add to it.

        Returns the tape's path within the run. It lies beside the record.
        """
        path = self._evaluation_path(document, document.get("weights"))
        without_weights = self._evaluation_path(document, None)  # a record need not name them
        store = None
        if document["store"]:  # relative, so that the run and its games can move together
            store = os.path.relpath(os.path.realpath(document["store"]), self.path.resolve())
        else:
            with suppress(UndercroftError, OSError):
                store = _read_evaluation(path if path.exists() else without_weights)["store"]
        tape_path = path.with_suffix(SUFFIX)
        if tape:  # first, so that no record names a tape that is not there
            write_tape(tape_path, tape, replace=True)
        taped = str(tape_path.relative_to(self.path)) if tape else None
        write_json(path, {**document, "store": store, "tape": taped})
        if not tape:
            tape_path.unlink(missing_ok=True)
        if without_weights != path:
            without_weights.unlink(missing_ok=True)
        return taped

    def _evaluation_path(self, document: Mapping[str, Any], weights: str | None) -> Path:
        games = [(episode["task"], episode["seed"]) for episode in document["episodes"]]
        played = [document["protocol"], games, *([weights] if weights else [])]
        identity = hashlib.sha256(json.dumps(played).encode()).hexdigest()[:8]
        return self._evaluations / f"{document['purpose']}-{document['step']:09d}-{identity}.json"

    def read_evaluations(self, prefix: str = "", notes: list[str] | None = None) -> list[dict[str, Any]]:
        """The whole ones. If others are left out, `notes` is told."""
        whole = []
        for path in sorted(self._evaluations.glob(f"{prefix}*.json")):
            try:
                whole.append(_read_evaluation(path))
            except (DamagedError, OSError) as error:
                if notes is not None:
                    notes.append(f"{str(error).rstrip('.')}. It is left out: play it again, or remove it.")
        return whole

    def _evaluations_after(self, step: int, purpose: str) -> list[Path]:
        """The records and their tapes. By their names, which outlast damage."""
        return [
            path
            for path in sorted((*self._evaluations.glob("*.json"), *self._evaluations.glob(f"*{SUFFIX}")))
            if (named := re.match(rf"{purpose}-(\d+)-", path.name)) and int(named[1]) > step
        ]


def keep_damaged(path: Path, fault: str) -> None:
    """Copy a file that is about to be written afresh, and say so."""
    copy = shutil.copyfile(path, path.with_name(f"{path.name}.damaged"))
    say(f"{fault} The file as it was is kept as {copy.name}.")


def _read_evaluation(path: Path) -> dict[str, Any]:
    return documents.checked(documents.RunEvaluation, read_json(path), path)


def keep_modules(run: RunFolder, spec: RunSpec, code: Mapping[str, Path]) -> None:
    for role, copy in run.code(spec, trust_code=True).items():
        modules = modules_of(code[role])
        shutil.rmtree(kept_folder(copy), ignore_errors=True)  # of an attempt that reached no checkpoint
        if modules:
            with publishing(kept_folder(copy)) as draft:
                for name, source in modules.items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / name).write_bytes(source)


def changed_modules(copy: Path, original: Path) -> list[str]:
    now = modules_of(original)
    return [name for name, source in kept_modules(copy).items() if now.get(name) != source]


def whole_source(copy: Path) -> bytes:
    return b"\0".join((copy.read_bytes(), *kept_modules(copy).values()))
