"""What makes two runs the same experiment, their training seeds aside."""

import dataclasses
import hashlib
import json
from typing import Any

from undercroft.game import load_game
from undercroft.runs.config import TrainConfig
from undercroft.runs.folder import RunFolder, RunSpec


def deciding_settings(run: RunFolder, spec: RunSpec) -> dict[str, Any]:
    """Everything but the seed and the data that bears on the weights."""
    fields = (*dataclasses.fields(TrainConfig), *dataclasses.fields(load_game(spec.game).Config))
    aside = {
        "train_seed",
        *spec.playing,
        *(field.name for field in fields if field.metadata.get("adjustable")),
    }
    code = run.code(spec, trust_code=True)  # it is read, not run
    return {
        "preset": spec.preset,
        **{name: value for name, value in spec.settings.items() if name not in aside},
        "started from": spec.init_from["experiment"] if spec.init_from else "scratch",
        "trained on tasks": len(spec.tasks),
        **{
            f"{role} code": _short_hash(code[role].read_bytes()) if role in code else "built in"
            for role in ("algorithm", "encoder")
        },
    }


def experiment_name(run: RunFolder, spec: RunSpec) -> str:
    """The same for runs that differ only in their seeds or tasks."""
    return (
        f"{spec.algorithm} {_short_hash(json.dumps(deciding_settings(run, spec), sort_keys=True).encode())}"
    )


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:6]
