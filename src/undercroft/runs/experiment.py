"""What makes two runs the same experiment, their training seeds aside."""

import hashlib
import json
from typing import Any

from undercroft.config.fields import adjustable_names, defaults_of
from undercroft.config.settings import OffPolicyConfig, TrainConfig
from undercroft.game import Training
from undercroft.game.registry import load_game
from undercroft.runs.documents import RunSpec
from undercroft.runs.folder import RunFolder, whole_source

_ALGORITHM_DEFAULTS = {"bc": {"label_smoothing": 0.0, "class_weighting": 0.0}}
"""For the settings that a run need not state. An algorithm's own config cannot be asked without torch."""


def deciding_settings(run: RunFolder, spec: RunSpec) -> dict[str, Any]:
    """Everything but the seed and the data that bears on the weights."""
    aside = {"train_seed", *spec.playing, *adjustable_names(*_groups(spec))}
    if spec.plays_online:  # it learns from games that are played by those settings
        aside -= spec.playing.keys()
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


def experiment_name(run: RunFolder, spec: RunSpec) -> str:
    """The same for runs that differ only in their seeds or tasks."""
    # Defaults are left out, so that a setting added later renames no experiment.
    defaults = _defaults(spec)
    chosen = {n: v for n, v in deciding_settings(run, spec).items() if n not in defaults or v != defaults[n]}
    return f"{spec.algorithm} {_short_hash(json.dumps(chosen, sort_keys=True).encode())}"


def _groups(spec: RunSpec) -> tuple[type[Any], ...]:
    of_agent = Training.of(load_game(spec.agent_of or spec.game)).AgentConfig
    return TrainConfig, OffPolicyConfig, Training.of(load_game(spec.game)).Config, of_agent


def _defaults(spec: RunSpec) -> dict[str, Any]:
    return defaults_of(*_groups(spec)) | _ALGORITHM_DEFAULTS.get(spec.algorithm, {})


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:6]
