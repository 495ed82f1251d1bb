"""What lies behind a policy: which experiment its run is, and every stage of training before it."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from undercroft.config.fields import adjustable_names, as_json, defaults_of
from undercroft.config.settings import OffPolicyConfig, TrainConfig
from undercroft.data.identity import world_of
from undercroft.game import Training, Variants
from undercroft.game.registry import game_in
from undercroft.runs import migrate
from undercroft.runs.documents import RunSpec, Stage, game_of_agent, validated
from undercroft.runs.folder import RunFolder, whole_source
from undercroft.runs.saved import SavedPolicy

_TD_DEFAULTS = {"n_step": 1}
_ALGORITHM_DEFAULTS = {"bc": {"label_smoothing": 0.0, "class_weighting": 0.0}}
"""For the settings that a run need not state. An algorithm's own config cannot be asked without torch."""

_SUMMARISED = ("algorithm", "experiment", "train_seed", "updates", "env_steps", "data", "tasks")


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
        **({"trained with": variant} if spec.plays_online and (variant := _variant(spec)) else {}),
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


def _variant(spec: RunSpec) -> str:
    return Variants.of(game_in(spec)).variant if spec.game_definition else ""


def _groups(spec: RunSpec) -> tuple[type[Any], ...]:
    of_agent = Training.of(game_of_agent(spec)).AgentConfig
    return TrainConfig, OffPolicyConfig, Training.of(game_in(spec)).Config, of_agent


def _defaults(spec: RunSpec) -> dict[str, Any]:
    of_td = _TD_DEFAULTS if "clip_range" in spec.settings else {}
    return as_json(defaults_of(*_groups(spec))) | _ALGORITHM_DEFAULTS.get(spec.algorithm, {}) | of_td


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:6]


class Lineage:
    """Its stages, oldest first. A script has none."""

    def __init__(self, stages: Iterable[Stage] = ()) -> None:
        self.stages = tuple(stages)

    @classmethod
    def before(cls, origin: Mapping[str, Any] | None) -> "Lineage":
        """That of the policy that a run started from, by the run's `init_from`."""
        stages = origin.get("lineage", ()) if origin else ()
        return cls(validated(Stage, stage, "A lineage") for stage in stages)

    @cached_property
    def learned(self) -> set[str]:
        """The worlds of the recorded games that any stage learned from."""
        return {world for stage in self.stages for world in stage.learned_worlds or ()}

    @cached_property
    def held_out(self) -> set[str]:
        """The worlds that a stage held out, and none learned from."""
        return {world for stage in self.stages for world in stage.held_out_worlds} - self.learned

    @property
    def is_known(self) -> bool:
        return all(stage.learned_worlds is not None for stage in self.stages)

    def has_seen(self, task: str, seed: int) -> bool | None:
        """Whether any stage learned from that world, in a recording or by playing it. None if it cannot be told."""
        played = any(task in stage.tasks and seed in stage.online_seeds for stage in self.stages)
        if played or world_of(task, seed) in self.learned:
            return True
        return False if self.is_known else None

    def next_online_seed(self, first: int, train_seed: int) -> int:
        """Runs of one training seed count up from the same `first`, so a later one skips the earlier ones' games."""
        alike = (stage for stage in self.stages if stage.train_seed == train_seed)
        return max([first, *(stage.online_seeds.stop for stage in alike)])

    def to_json(self) -> list[dict[str, Any]]:
        return [vars(stage) for stage in self.stages]

    def summary(self) -> list[dict[str, Any]]:
        """Without the worlds."""
        return [{name: getattr(stage, name) for name in _SUMMARISED} for stage in self.stages]


def lineage_of(saved: SavedPolicy, data: Path | None = None) -> Lineage:
    """`data` is a store or tapes that the policy may have learned from, in case its run does not list its worlds."""
    spec = spec_with_lineage(saved, data)
    record = spec.dataset
    own = Stage(
        algorithm=spec.algorithm,
        experiment=experiment_name(saved.code_folder, spec),
        train_seed=spec.settings["train_seed"],
        updates=saved.step,
        env_steps=record.get("env_steps", 0),
        data=record.get("identity") or record["fingerprint"],
        tasks=spec.tasks,
        learned_worlds=record.get("learned_worlds"),
        held_out_worlds=record.get("held_out_worlds", []),
        first_online_seed=record.get("first_online_seed", 0),
        online_games=record.get("online_games", 0),
    )
    return Lineage((*Lineage.before(spec.init_from).stages, own))


def spec_with_lineage(saved: SavedPolicy, data: Path | None = None) -> RunSpec:
    """Its spec, which then needs no other file to tell what the policy learned from."""
    return migrate.with_whole_lineage(saved, data, lineage_of)
