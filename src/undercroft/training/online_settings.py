"""How the settings of a run that plays games of its own fit together."""

from dataclasses import replace
from typing import Any

from undercroft.algorithms import OnPolicyConfig
from undercroft.errors import require
from undercroft.runs.agent import Configs
from undercroft.runs.online_config import OnlineConfig
from undercroft.system.settings import defaults_of

ON_POLICY_SETTINGS: dict[str, Any] = {
    "sampler": "sequential",
    "batch_size": 32,
    "seq_len": 128,
    "start": "random",
    "jump_chance": 1.0,
    "holdout": 0.0,
    "update_steps": None,
    "learning_rate": 3e-4,
    "schedule": "linear",
    "warmup_steps": 0,
    "weight_decay": 0.0,
    "l2": 0.0,
    "adam_epsilon": 1e-5,
    "clip_grad_norm": 1.0,
    "rare_share": 0.0,
    "smote": 0.0,
    "greedy": False,
    "eval_every": 0,
    "log_every": 10,
    "checkpoint_every": 100,
}
"""These replace a preset's, as an update is a whole rollout. A game's `online_settings` replace them in turn."""

SHARE_WITH_DATA = 0.75
_USUAL_ENV_STEPS = 4_000_000


def settle_online(configs: Configs, has_data: bool, by_epochs: bool) -> Configs:
    """With what was left to depend on the others filled in. `by_epochs` is whether the user chose the epochs."""
    common, online = configs.common, configs.online
    if not isinstance(online, OnlineConfig):
        return configs
    on_policy = isinstance(configs.algorithm, OnPolicyConfig)
    if on_policy and online.online_share is None:
        online = replace(online, online_share=SHARE_WITH_DATA if has_data else 1.0)
    games = online.live_rows(common.batch_size)
    if not games:
        require(
            not on_policy, "This algorithm learns from its own play, so online_share must be more than 0."
        )
        for name, default in defaults_of(type(online)).items():
            given = name != "online_share" and getattr(online, name) != default
            require(
                not given, f"{name} is about the agent's own games, and it plays none. Add --online-share."
            )
        return configs
    if online.online_share == 1:
        require(
            not has_data, "With online_share 1 the data would not be used. Lower it, or leave out --data."
        )
        require(
            not configs.steps.rare_share,
            "rare_share is about recorded games, and this run has none. Add --rare-share 0.",
        )
    else:
        require(
            games < common.batch_size,
            f"online_share {online.online_share} leaves none of a batch's {common.batch_size} rows to the data.",
        )
    # An on-policy run's length is that of its play, however much data it clones on the side.
    by_play = online.online_share == 1 or (on_policy and not by_epochs)
    if by_play and (online.env_steps, common.update_steps, common.max_minutes) == (None, None, None):
        online = replace(online, env_steps=_USUAL_ENV_STEPS)
    if on_policy:
        require(common.seq_len > 1, "seq_len is the length of a rollout here, and must be at least 2.")
        require(common.sampler == "sequential", "An on-policy algorithm needs the sampler sequential.")
        require(
            not configs.steps.rare_share,
            "An on-policy algorithm takes its steps as they come: no rare_share.",
        )
        require(not common.holdout, "An on-policy algorithm has no held-out loss. Leave out holdout.")
    return configs._replace(online=online)
