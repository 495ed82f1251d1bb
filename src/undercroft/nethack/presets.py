"""NetHack's training presets."""

from typing import Any

from undercroft.errors import unknown

_SMALL = {
    "encoder": "cells",
    "rnn_hidden_dim": 256,
    "trunk_dim": 256,
    "batch_size": 64,
    "seq_len": 16,
    "start": "random",
    "jump_chance": 0.05,
    "start_within": 20_000,
    "learning_rate": 2e-3,
    "schedule": "linear",
    "warmup_steps": 50,
    "weight_decay": 0.05,
    "clip_grad_norm": 1.0,
    "epochs": 3.0,
    "holdout": 0.05,
    "eval_every": 5000,
    "eval_episodes": 16,
    "eval_max_steps": 20_000,
}
_PRESETS: dict[str, dict[str, Any]] = {"small": _SMALL}


def preset(name: str, algorithm: str) -> dict[str, Any]:
    if name not in _PRESETS:
        raise unknown("preset", name, _PRESETS)
    return dict(_PRESETS[name])
