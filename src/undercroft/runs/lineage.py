"""All the training behind a policy: its own run's, and that of each policy before it."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from undercroft.data.identity import world_of
from undercroft.runs import migrate
from undercroft.runs.documents import RunSpec, Stage, validated
from undercroft.runs.experiment import experiment_name
from undercroft.runs.saved import SavedPolicy

_SUMMARISED = ("algorithm", "experiment", "train_seed", "updates", "env_steps", "data", "tasks")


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
