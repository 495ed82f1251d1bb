"""NetHack, as the pipeline sees it."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from undercroft.config.fields import Fraction, Settings
from undercroft.data.schema import numbers_in
from undercroft.errors import import_optional, unknown
from undercroft.game import (
    ActionHead,
    Benchmark,
    Catalogue,
    Drawing,
    Environments,
    Formats,
    Game,
    OnlineTraining,
    Outcomes,
    QuickstartSizes,
    ScriptedPlayer,
    Scripts,
    Training,
)
from undercroft.game.base import task_names
from undercroft.game.parts import PublishedData
from undercroft.nethack import critic_inputs, xlog
from undercroft.nethack.autoascend import AUTOASCEND
from undercroft.nethack.fields import (
    EXTRA_OBSERVATIONS,
    INVENTORY,
    KATAKOMBA_FIELDS,
    KEYS,
    OBSERVATIONS,
    SCORES,
    key_name,
    terminal_keys,
)
from undercroft.nethack.measures import count_commands, progression, read_turns
from undercroft.nethack.tasks import MAX_STEPS, NO_PROGRESS_STEPS, TASKS, task_name

if TYPE_CHECKING:
    import gymnasium
    import numpy as np

    from undercroft.data.conversion import ImportPlan
    from undercroft.data.dataset import Dataset
    from undercroft.data.replayer import Replayer
    from undercroft.data.schema import Arrays
    from undercroft.nn.encoder import Encoder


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
    "eval_every": 1000,
    "learning_rate": 3e-4,
    "gamma": 0.9995,
    "certainty": 0.95,
    "reward_power": 0.5,
    "death_penalty": 500.0,
    "idle_penalty": 0.002,
    "rashness_penalty": 50.0,
}


_XLOG_NAMES = {
    "score": "points",
    "depth": "deathlev",
    "max_depth": "maxlvl",
    "turns": "turns",
    "experience_level": "xplevel",
}
_LOGGED_ENDS = ("death", "quit", "escaped", "ascended")


@dataclass(frozen=True)
class NetHackConfig(Settings):
    """NetHack's encoders."""

    encoder_dim: Annotated[int, Field(ge=8, le=16_384)] = 256
    """The width of the logbook encoder."""
    encoder_dropout: Fraction = 0.1
    """The share of the logbook's words and outputs that it drops in training."""
    mirror: bool = True
    """For the logbook, turn and mirror the map at random, with the movement keys."""
    font: str | None = None
    """For a new chaotic_dwarf encoder, a font file such as Hack. By default DejaVu Sans Mono."""


class NetHack(
    Game, Benchmark, Catalogue, Drawing, Environments, Formats, OnlineTraining, Outcomes, Scripts, Training
):
    Config = NetHackConfig
    network_settings = ("encoder_dim",)
    name = "nethack"
    fields = KATAKOMBA_FIELDS
    observations = OBSERVATIONS
    extra_fields = (SCORES, *EXTRA_OBSERVATIONS)
    teacher = AUTOASCEND
    action_heads = (ActionHead("key", tuple(map(key_name, KEYS))),)
    presets = PRESETS
    preset_encoders = ENCODERS
    default_task = "mon-hum-neu"
    categories = ("base", "extended", "complete")
    metrics = ("depth", "experience_level", "turns")
    final_metrics = ("max_depth", "progression")
    clock = "turns"
    losing_ends = ("death", "quit", "escaped", "no_progress")
    critic_observations = critic_inputs.OBSERVATIONS
    critic_width = critic_inputs.WIDTH
    online_settings = ONLINE_SETTINGS
    builtin_folder = Path(__file__).parent

    def task(self, name: str) -> str:
        return task_name(name)

    def reference_score(self, task: str) -> float | None:
        return TASKS[task].mean_score if task in TASKS else None

    def step_limit(self, task: str) -> int | None:
        return MAX_STEPS

    def category(self, task: str) -> str | None:
        return TASKS[task].category if task in TASKS else None

    def episode_task(self, metadata: Mapping[str, Any]) -> str | None:
        return xlog.task_of(metadata)

    def episode_results(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        cause = {"cause": metadata["death"]} if isinstance(metadata.get("death"), str) else {}
        return numbers_in(metadata, _XLOG_NAMES) | cause

    def episode_metadata(self, task: str, result: Mapping[str, Any]) -> dict[str, Any]:
        character = dict(zip(("role", "race", "align"), task.title().split("-"), strict=True))
        death = {"death": result["cause"]} if "cause" in result and result["end"] in _LOGGED_ENDS else {}
        return character | {key: result[name] for name, key in _XLOG_NAMES.items() if name in result} | death

    def final_results(self, env: Any, result: Mapping[str, Any]) -> dict[str, Any]:
        from undercroft.nethack import library

        depth = library.max_depth(env.unwrapped)
        reached = progression(depth, result["experience_level"], result["end"] == "ascended")
        death = library.last_death(env.unwrapped) if result["end"] in _LOGGED_ENDS else ""
        return {"max_depth": depth, "progression": reached} | ({"cause": death} if death else {})

    def cause_parts(self, cause: str) -> Sequence[str]:
        if cause == "death":  # the end, standing in for a cause
            return ["death, of a cause that was not recorded"]
        killer, _, state = cause.partition(" while ")
        state = state.removesuffix(" from lack of food")  # NetHack leaves that out for one who starved
        return [killer, f"while {state}"] if state else [killer]

    def count_behaviour(self, actions: np.ndarray) -> dict[str, int]:
        return count_commands(actions)

    def read_clock(self, observations: Mapping[str, np.ndarray]) -> np.ndarray:
        return read_turns(observations["tty_chars"])

    def critic_inputs(self, observations: Arrays) -> np.ndarray:
        return critic_inputs.critic_inputs(observations)

    def rashness(self, observations: Arrays) -> np.ndarray:
        return critic_inputs.levels_too_deep(observations)

    def published_data(self) -> dict[str, PublishedData]:
        folder = Path(os.environ.get("KATAKOMBA_DATA_DIR") or "~/.katakomba/datasets").expanduser()
        repository = os.environ.get("KATAKOMBA_REPO_ID") or "Howuhh/katakomba"
        files = {name: f"data-{name}-any.hdf5" for name in TASKS}
        return {
            name: PublishedData(
                repository,
                f"data/{files[name]}",
                task.steps,
                int(task.download_gigabytes * 1e9),
                folder / files[name],
            )
            for name, task in TASKS.items()
        }

    def exporters(self) -> dict[str, Callable[[Dataset, Path], None]]:
        from undercroft.nethack.importers.hdf5 import write_hdf5

        return {"katakomba": write_hdf5}

    def bot_writers(self) -> dict[str, Callable[[Path, bool], None]]:
        from undercroft.nethack.arena import write_bot

        return {"nethackers": write_bot}

    def plan_import(self, source: Path, tasks: Sequence[str]) -> ImportPlan | None:
        from undercroft.nethack.importers import plan_import

        return plan_import(source, lambda: task_names(self, tasks))

    def make_encoder(self, name: str, config: Any) -> Encoder:
        from undercroft.nethack.encoders.cells import CellEncoder
        from undercroft.nethack.encoders.chaotic_dwarf import ChaoticDwarf
        from undercroft.nethack.encoders.logbook.encoder import Logbook
        from undercroft.nethack.legacy.notebook import Notebook

        if name in ("logbook", "logbook_tty"):
            return Logbook(config.encoder_dim, config.encoder_dropout, config.mirror, name == "logbook")
        if name == "notebook":
            return Notebook(config.encoder_dim, config.encoder_dropout, config.mirror)
        if name == "cells":
            return CellEncoder()
        if name == "chaotic_dwarf":
            return ChaoticDwarf(config.font)
        raise unknown("encoder", name, ("logbook", "logbook_tty", "notebook", "cells", "chaotic_dwarf"))

    def make_env(self, task: str, max_steps: int | None = None) -> gymnasium.Env[Any, Any]:
        from undercroft.nethack.env import NetHackChallenge

        keys = (*OBSERVATIONS, *(name for name in self.shown if name != SCORES.name))  # those are in `info`
        if "internal" in keys:  # NLE would warn that a player should not see it, but only a critic does
            logging.getLogger("nle.env.base").setLevel(logging.ERROR)
        return NetHackChallenge(
            character=task, observation_keys=keys, max_episode_steps=max_steps or MAX_STEPS
        )

    def replayer(self) -> Replayer:
        from undercroft.nethack.replayer import NetHackReplayer

        return NetHackReplayer(self.make_env)

    def env_protocol(self, max_steps: int | None = None, tasks: Sequence[str] = ()) -> dict[str, Any]:
        import_optional("nle", "Playing NetHack")
        return {
            "environment": f"NLE {version('nle')}",
            "max_steps": max_steps or MAX_STEPS,
            "no_progress_steps": NO_PROGRESS_STEPS,
        }

    def make_demonstrator(self, rng: np.random.Generator, env: Any) -> ScriptedPlayer:
        from undercroft.nethack.demonstrator import Demonstrator

        return Demonstrator(rng)

    def keyboard(self) -> Mapping[bytes, int]:
        return terminal_keys()

    def quickstart_sizes(self) -> QuickstartSizes:
        # AutoAscend waits on the first level until it is strong, so it and its clone score slowly.
        return QuickstartSizes(minutes=1.5, max_steps=20_000, taped_games=40, whole_games=True)

    def draw(self, observation: Mapping[str, np.ndarray]) -> np.ndarray:
        from undercroft.nethack.pictures import draw_terminal

        return draw_terminal(observation)

    def draw_text(self, observation: Mapping[str, np.ndarray]) -> list[str]:
        from undercroft.nethack.pictures import terminal_lines

        return terminal_lines(observation)
