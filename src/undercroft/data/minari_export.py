"""Writing a Minari dataset. Minari describes it; the arrays are written here, compressed and streamed."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from undercroft.data.dataset import Dataset
from undercroft.data.hdf5 import episode_groups, write_arrays, write_attributes
from undercroft.errors import import_optional
from undercroft.game import Field


def load_minari() -> ModuleType:
    return import_optional("minari", "Exporting to Minari", "minari")


def write_minari(
    dataset: Dataset,
    path: Path,
    observations: Sequence[str],
    action_sizes: Sequence[int],
    dataset_id: str | None = None,
    env_spec: EnvSpec | None = None,
) -> None:
    """By default the id is made from the folder's name."""
    minari = load_minari()
    path.mkdir()
    storage = minari.dataset.minari_storage.MinariStorage.new(
        path / "data",
        observation_space([dataset.fields[name] for name in observations]),
        action_space(action_sizes),
        env_spec,
        data_format="hdf5",
        jpeg_encoding=False,
    )
    extras = dataset.fields.keys() - {*observations, "actions", "rewards", "dones"}
    episodes, names = dataset.episodes, [f"episode_{index}" for index in range(len(dataset))]
    with closing(episode_groups(dataset, path / "data/main_data.hdf5", names)) as empty_groups:
        for index, group in empty_groups:
            episode = episodes[index]
            groups = dict.fromkeys(observations, group.create_group("observations"))
            groups |= dict.fromkeys(sorted(extras), group.create_group("infos"))
            write_arrays(dataset, index, groups | {"actions": group, "rewards": group}, observations)
            is_last = np.arange(episode.steps) == episode.steps - 1
            for name, flag in (("terminations", episode.terminal), ("truncations", not episode.terminal)):
                group.create_dataset(name, data=is_last & flag, compression="gzip")
            write_attributes(group, episode.metadata | {"id": index, "total_steps": episode.steps})
    name = re.sub(r"[^-\w]", "-", path.name)
    storage.update_metadata(
        {
            "dataset_id": dataset_id or (name if re.search(r"-v\d+$", name) else f"{name}-v0"),
            "minari_version": minari.__version__,
            "total_episodes": len(dataset),
            "total_steps": dataset.steps,
            "dataset_size": storage.get_size(),
            "description": f"Recorded games of {dataset.game}, exported by Undercroft.",
        }
    )


def observation_space(fields: Sequence[Field]) -> gymnasium.spaces.Dict:
    return gymnasium.spaces.Dict({field.name: _box(field) for field in fields})


def action_space(sizes: Sequence[int]) -> gymnasium.Space[Any]:
    if len(sizes) == 1:
        return gymnasium.spaces.Discrete(sizes[0])
    return gymnasium.spaces.MultiDiscrete(list(sizes))


def _box(field: Field) -> gymnasium.spaces.Box:
    dtype = np.dtype(field.dtype)
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return gymnasium.spaces.Box(low, high, field.shape, dtype.type)
