"""NetHack's training presets."""

from typing import Any

from undercroft.nethack.fields import INVENTORY

ENCODERS = {"logbook": INVENTORY, "logbook_tty": ()}

_SMALL = {
    "encoder": "logbook",
    "core": "none",
    "use_prev_action": False,
    "rnn_hidden_dim": 256,
    "trunk_dim": 256,
    "batch_size": 128,
    "seq_len": 8,
    "start": "random",
    "jump_chance": 0.1,
    "start_within": 40_000,
    "learning_rate": 3e-3,
    "schedule": "linear",
    "warmup_steps": 50,
    "weight_decay": 0.05,
    "clip_grad_norm": 1.0,
    # The logbook leads out of loops by itself, so it can play near its likeliest key, and is spared the rare wild one.
    "sample_temperature": 0.5,
    "epochs": 3.0,
    "holdout": 0.05,
    "num_heads": 32,  # REM's 200 would be ten times the rest of the network
    "eval_every": 10_000,
    "eval_episodes": 16,
}

# `small` runs short of games before it runs short of weights or epochs, so this grows only as a whole task's data does.
_LARGE = _SMALL | {
    "encoder_dim": 512,
    "trunk_dim": 512,
    "core": "lru",
    "rnn_hidden_dim": 512,
    "batch_size": 256,
    "seq_len": 32,
    "learning_rate": 2e-3,
    "warmup_steps": 500,
    "epochs": 5.0,
    "holdout": 0.02,
    "eval_episodes": 50,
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

PRESETS: dict[str, dict[str, Any]] = {"small": _SMALL, "large": _LARGE, "paper": _PAPER}

ONLINE_SETTINGS: dict[str, Any] = {
    "seq_len": 256,
    "eval_every": 250,
    "learning_rate": 5e-4,
    "gamma": 0.9995,
    "certainty": 0.95,
    "reward_power": 0.5,
    "death_penalty": 30.0,
    "idle_penalty": 0.002,
    "rashness_penalty": 50.0,
}
