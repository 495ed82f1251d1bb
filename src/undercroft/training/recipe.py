"""Settling a run's settings: defaults, then the preset, then what the user gave."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from undercroft.algorithms.loading import load_algorithm
from undercroft.errors import UndercroftError, require, unknown
from undercroft.game import Game
from undercroft.runs.config import TrainConfig
from undercroft.runs.folder import RunSpec
from undercroft.system.settings import field_names, fill


@dataclass(frozen=True)
class Recipe:
    algorithm: str
    preset: str
    configs: tuple[Any, ...]
    """The `TrainConfig`, the algorithm's config and the game's."""

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for config in self.configs for name, value in vars(config).items()}

    def require_same_result(self, saved: RunSpec, wanted: RunSpec, where: object) -> None:
        """Refuse to resume `saved` as `wanted` if the weights would come out differently."""
        fields = [field for config in self.configs for field in dataclasses.fields(config)]
        pairs = {"game": (saved.game, wanted.game), "algorithm": (saved.algorithm, wanted.algorithm)}
        for field in fields:
            if not field.metadata.get("adjustable"):
                was = saved.settings.get(field.name, field.default)
                pairs[field.name] = (
                    tuple(was) if isinstance(was, list) else was,
                    wanted.settings[field.name],
                )
        changes = [f"{name} was {was} and is now {now}" for name, (was, now) in pairs.items() if was != now]
        if saved.dataset["fingerprint"] != wanted.dataset["fingerprint"]:
            changes.append(
                f"the data was {saved.dataset['episodes']} games of {', '.join(saved.tasks)} from "
                f"{saved.dataset['path']} and is now other games"
            )
        if changes:
            raise UndercroftError(
                f"{where} cannot be resumed, because {'; '.join(changes)}. "
                "Use the original settings, or another output folder."
            )


def make_recipe(game: Game, algorithm: str, preset: str, settings: Mapping[str, Any]) -> Recipe:
    kinds = (TrainConfig, load_algorithm(algorithm).Config, game.Config)
    names = [name for kind in kinds for name in field_names(kind)]
    repeated = sorted({name for name in names if names.count(name) > 1})
    require(not repeated, f"The algorithm's settings {', '.join(repeated)} are taken already. Rename them.")
    for name in settings:
        if name not in names:
            raise unknown(f"setting for {algorithm}:", name, names)
    values = game.preset(preset, algorithm) | dict(settings)
    return Recipe(algorithm, preset, tuple(fill(kind, values) for kind in kinds))
