"""Minecraft's training presets."""

from typing import Any

_MEMORYLESS = {"core": "none", "use_prev_action": False, "seq_len": 1, "sampler": "replay"}

ENCODERS: dict[str, tuple[str, ...]] = {"gist": (), "glance": ()}

_PLAIN_SMALL: dict[str, Any] = _MEMORYLESS | {
    "encoder": "glance",
    "batch_size": 128,
    "buffer_size": 150_000,
    "buffer_readers": 16,
    "learning_rate": 2e-3,
    "schedule": "linear",
    "warmup_steps": 50,
    "weight_decay": 0.02,
    "clip_grad_norm": 1.0,
    "label_smoothing": 0.001,
    "noise": False,
    "contrast": False,
    "brightness": False,
    "epochs": 5.0,
    "holdout": 0.03,
    "checkpoint_every": 5000,
    "eval_every": 0,
}

PRESETS: dict[str, dict[str, Any]] = {
    "small": _PLAIN_SMALL
    | {
        "encoder": "gist",
        "sampler": "clips",
        "rare_share": 0.02,
        "lead_up": 0,
        "change_weight": 5.0,
        "weight_decay": 0.1,
        "label_smoothing": 0.0,
        "random_moves": 0.02,
        "react": True,
    },
    # Kanervisto, Karttunen and Hautamäki (2020), as their code has it.
    "paper": _MEMORYLESS
    | {
        "encoder": "impala",
        "batch_size": 32,
        "buffer_size": 500_000,
        "learning_rate": 5e-5,
        "adam_epsilon": 1e-7,
        "l2": 1e-5,
        "label_smoothing": 0.005,
        "epochs": 25.0,
        "log_every": 1000,
        "checkpoint_every": 10_000,
        "eval_every": 0,
    },
    # Amiranashvili, Dorka, Burgard, Koltun and Brox (2020), as their code has it.
    "amiranashvili": _MEMORYLESS
    | {
        "encoder": "deep_impala",
        "action_set": "amiranashvili",
        "sampler": "clips",
        "task_mix": "by_steps",
        "only_won": True,
        "max_reward": 256.0,
        "treechop_inventory": True,
        "batch_size": 32,
        "learning_rate": 6.25e-5,
        "adam_epsilon": 1.5e-4,
        "l2": 5e-6,  # its gradient is that of Adam's weight decay of 1e-5
        "noise": False,
        "contrast": False,
        "brightness": False,
        "update_steps": 3_000_000,
        "log_every": 1000,
        "checkpoint_every": 10_000,
        "eval_every": 0,
    },
}

TD_SETTINGS: dict[str, Any] = {"action_set": "joint", "sampler": "clips", "num_heads": 32}
ONLINE_SETTINGS: dict[str, Any] = {
    "learning_rate": 1e-4,
    "gamma": 0.997,
    "reward_power": 0.5,
    "eval_every": 125,
    "eval_episodes": 16,
}


def preset_settings(preset: str, encoder: str) -> dict[str, Any]:
    """With any other encoder `small` is as it was released, so that its runs resume."""
    return _PLAIN_SMALL if preset == "small" and encoder != "gist" else PRESETS[preset]
