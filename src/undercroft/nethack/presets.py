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
    "start_within": 40_000,
    "learning_rate": 2e-3,
    "schedule": "linear",
    "warmup_steps": 50,
    "weight_decay": 0.05,
    "clip_grad_norm": 1.0,
    "epochs": 3.0,
    "holdout": 0.05,
    "num_heads": 32,  # REM's 200 would be ten times the rest of the network
    "eval_every": 10_000,
    "eval_episodes": 16,
    "eval_max_steps": 10_000,
}

# Tables 5 to 9 of Kurenkov et al. (2023). The algorithms' own defaults are the rest of those tables.
_PAPER = {
    "encoder": "chaotic_dwarf",
    "rnn_hidden_dim": 2048,
    "rnn_layers": 2,
    "batch_size": 64,
    "seq_len": 16,
    "learning_rate": 3e-4,
    "update_steps": 500_000,
    "greedy": True,
    "eval_every": 10_000,
    "eval_episodes": 50,
    "checkpoint_every": 10_000,
}
_PRESETS: dict[str, dict[str, Any]] = {"small": _SMALL, "paper": _PAPER}


def preset(name: str, algorithm: str) -> dict[str, Any]:
    if name not in _PRESETS:
        raise unknown("preset", name, _PRESETS)
    return dict(_PRESETS[name])
