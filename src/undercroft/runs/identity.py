"""What makes two runs the same experiment, their training seeds aside."""

import dataclasses
import hashlib
import json
from typing import Any

from undercroft.game import load_game
from undercroft.runs.code import whole_source
from undercroft.runs.config import TrainConfig
from undercroft.runs.folder import RunFolder, RunSpec
from undercroft.runs.online_config import OffPolicyConfig
from undercroft.runs.step_config import StepConfig

_LATER_SETTINGS = {"bc": {"label_smoothing": 0.0, "class_weighting": 0.0}}
"""What runs that do not state these had. The algorithms' own configs cannot be asked without torch."""


def deciding_settings(run: RunFolder, spec: RunSpec) -> dict[str, Any]:
    """Everything but the seed and the data that bears on the weights."""
    aside = {
        "train_seed",
        *spec.playing,
        *(field.name for field in _fields(spec) if field.metadata.get("adjustable")),
    } - learned_play_settings(spec)
    code = run.code(spec, trust_code=True)  # it is read, not run
    return {
        "preset": spec.preset,
        **{name: value for name, value in (_defaults(spec) | spec.settings).items() if name not in aside},
        "started from": spec.init_from["experiment"] if spec.init_from else "scratch",
        "trained on tasks": len(spec.tasks),
        **{
            f"{role} code": _short_hash(whole_source(code[role])) if role in code else "built in"
            for role in ("algorithm", "encoder", *code)
        },
    }


def learned_play_settings(spec: RunSpec) -> set[str]:
    """The settings of play that bear on this run's weights, and so are as fixed as any other."""
    # A researcher's file may have an `online_share` of its own. The run then has none of our online settings.
    if spec.settings.get("online_share") and "online_workers" in spec.settings:
        return set(spec.playing)  # it learns from games that are played by them
    # The first weights are set so as to play, with this correction, as their source does.
    return {"prior_correction"} & spec.playing.keys() if spec.init_from else set()


def experiment_name(run: RunFolder, spec: RunSpec) -> str:
    """The same for runs that differ only in their seeds or tasks."""
    # Defaults are left out, so that a setting added later renames no experiment.
    defaults = _defaults(spec)
    chosen = {n: v for n, v in deciding_settings(run, spec).items() if n not in defaults or v != defaults[n]}
    return f"{spec.algorithm} {_short_hash(json.dumps(chosen, sort_keys=True).encode())}"


def _fields(spec: RunSpec) -> tuple[dataclasses.Field[Any], ...]:
    kinds = (TrainConfig, StepConfig, OffPolicyConfig, load_game(spec.game).Config)
    return tuple(field for kind in kinds for field in dataclasses.fields(kind))


def _defaults(spec: RunSpec) -> dict[str, Any]:
    return {field.name: field.default for field in _fields(spec)} | _LATER_SETTINGS.get(spec.algorithm, {})


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:6]
