"""Minecraft's training presets."""

from typing import Any

_MEMORYLESS = {"core": "none", "use_prev_action": False, "seq_len": 1, "sampler": "replay"}

PRESETS: dict[str, dict[str, Any]] = {
    "small": _MEMORYLESS
    | {
        "encoder": "gist",
        "sampler": "clips",
        "batch_size": 128,
        "buffer_size": 150_000,
        "buffer_readers": 16,
        "learning_rate": 2e-3,
        "schedule": "linear",
        "warmup_steps": 50,
        "weight_decay": 0.1,
        "clip_grad_norm": 1.0,
        "noise": False,
        "contrast": False,
        "brightness": False,
        "epochs": 5.0,
        "holdout": 0.03,
        "checkpoint_every": 5000,
        "eval_every": 0,
        "rare_share": 0.02,
        "lead_up": 0,
        "change_weight": 5.0,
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

# Values need one head, and the step after each.
_TD = {"sampler": "clips", "action_set": "joint", "num_heads": 32}
TD_SETTINGS: dict[str, dict[str, Any]] = {"small": _TD, "paper": _TD}

ONLINE_SETTINGS: dict[str, Any] = {
    "learning_rate": 1e-4,
    "gamma": 0.997,
    "reward_power": 0.5,
    "rare_share": 0.0,
    "eval_every": 125,
    "eval_episodes": 16,
}
