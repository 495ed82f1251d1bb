"""Writing a store in another tool's format. Minari's is here, and the rest are the games' own."""

import io
import json
import os
import re
from collections import Counter
from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
import h5py
import numpy as np
from gymnasium.envs.registration import EnvSpec

from undercroft.data.conversion import Notice
from undercroft.data.dataset import Dataset, checked_game, require_actions
from undercroft.data.opening import open_dataset
from undercroft.data.tape import names_a_tape
from undercroft.data.taping import export_tape
from undercroft.errors import import_optional, require, unknown
from undercroft.game import Field, Formats, Game, NativeForms
from undercroft.game.parts import MinariForm
from undercroft.game.registry import definition_of, game_in, game_of_task
from undercroft.system.files import StrPath, publishing, refuse_existing
from undercroft.system.machine import usable_cores
from undercroft.system.progress import ProgressBar, say

_ENTRY_POINT = "undercroft.sources.exported_env:ExportedEnv"
_ID = re.compile(r"([-\w][-\w/]*[-\w]/)?[-\w]+-v\d+")


def export_data(store: StrPath, out: StrPath, *, format: str, workers: int | None = None) -> list[Notice]:
    """Write the store's games to `out`, which must not exist. Returns what had to be left out, and why.

    Args:
        format: `tape` writes the games that their seeds and actions give again.
            `katakomba` writes an HDF5 file, and `minerl` a folder of trajectories.
            `minari` writes a folder, which `minari.load_dataset`
            finds by its path from Minari's datasets folder, such as `nethack/monk-v0`.
        workers: Processes that replay a tape's games; by default, one for each core.
    """
    refuse_existing(Path(out))
    require(workers is None or workers > 0, "workers must be at least 1.")
    require(
        format == "tape" or not names_a_tape(Path(out)),
        f"{out} is named as a tape, and the format is {format}. Choose another name.",
    )
    with open_dataset(store) as dataset:
        game = checked_game(dataset)
        if format == "tape":
            return export_tape(dataset, game, Path(out), workers or usable_cores())
        writers = Formats.of(game).exporters() | {"minari": partial(export_minari, out=Path(out))}
        if format not in writers:
            raise unknown("format", format, (*writers, "tape"))
        for episode in dataset:
            require_actions(episode["actions"], game, dataset.path)
        with publishing(Path(out)) as draft:
            writers[format](dataset, draft)
    return []


def load_minari(purpose: str = "Exporting to Minari") -> ModuleType:
    return import_optional("minari", purpose, "minari")


def minari_folder() -> Path:
    # Not Minari's `get_dataset_path`, which would make the folder.
    return Path(os.environ.get("MINARI_DATASETS_PATH", os.path.expanduser("~/.minari/datasets")))


def export_minari(dataset: Dataset, draft: Path, *, out: Path) -> None:
    """Write at `draft` the dataset that will be moved to `out`."""
    game = game_in(dataset)
    dataset_id = _dataset_id(out)
    _write(dataset, draft, game, Formats.of(game).minari_form() or _usual_form(dataset, game), dataset_id)
    if dataset_id and (namespace := dataset_id.rpartition("/")[0]):
        namespaces = load_minari().namespace
        if namespace not in namespaces.list_local_namespaces():
            namespaces.create_namespace(namespace)


def _usual_form(dataset: Dataset, game: Game) -> MinariForm:
    found = (game.episode_task(episode.metadata) for episode in dataset.episodes)
    tasks = Counter(task for task in found if task and game_of_task(task))
    task = max(tasks, key=tasks.__getitem__, default=game.default_task)
    if len(tasks) != 1:
        say(f"The dataset's environment is {task}. For another, call recover_environment(task=...).")
    spec = EnvSpec(
        f"undercroft/{game.name}-dataset-v0", _ENTRY_POINT, kwargs={"game": game.name, "task": task}
    )
    observations = observation_space([dataset.fields[name] for name in game.observations])
    paths = {name: f"observations/{name}" for name in game.observations}
    return MinariForm(observations, action_space(game.action_sizes), spec, paths, {})


def _dataset_id(out: Path) -> str | None:
    """Minari lists a dataset only if its id is its path from the datasets folder."""
    root = minari_folder()
    for spell in (os.path.abspath, os.path.realpath):
        if Path(spell(out)).is_relative_to(spell(root)):
            dataset_id = Path(spell(out)).relative_to(spell(root)).as_posix()
            if _ID.fullmatch(dataset_id):
                return dataset_id
            say(f"Minari cannot list {out}, as {dataset_id} is not an id like monk-v0 or nethack/monk-v0.")
            break
    return None


def _write(dataset: Dataset, path: Path, game: Game, form: MinariForm, dataset_id: str | None) -> None:
    """Without an id, one is made from the folder's name."""
    minari = load_minari()
    path.mkdir()
    storage = minari.dataset.minari_storage.MinariStorage.new(
        path.absolute() / "data",  # Minari joins a relative one to itself
        form.observation_space,
        form.action_space,
        form.env_spec,
        data_format="hdf5",
        jpeg_encoding=False,
    )
    extras = dataset.fields.keys() - {*game.observations, "actions", "rewards", "dones"}
    paths = {
        **form.paths,
        **{name: f"infos/{name}" for name in sorted(extras)},
        "actions": "actions",
        "rewards": "rewards",
    }
    episodes, names = dataset.episodes, [f"episode_{index}" for index in range(len(dataset))]
    with closing(episode_groups(dataset, path / "data/main_data.hdf5", names)) as empty_groups:
        for index, group in empty_groups:
            episode = episodes[index]
            group.create_group("infos")
            write_arrays(dataset, index, group, paths, game.observations)
            if definition_of(game):
                del group["actions"]
                group["actions"] = NativeForms.of(game).native_actions(dataset[index]["actions"])
            is_truncated = not episode.terminal or episode.metadata.get("truncated") is True
            is_last = np.arange(episode.steps) == episode.steps - 1
            for name, flag in (("terminations", episode.terminal), ("truncations", is_truncated)):
                group.create_dataset(name, data=is_last & flag, compression="gzip")
            write_attributes(
                group, episode.metadata | {"id": index, "total_steps": episode.steps, "end": episode.end}
            )
    if lacking := sum(episode.final is None for episode in episodes):
        say(
            f"{lacking:,} games have no final observation, which Minari needs, so their last one is repeated."
        )
    name = re.sub(r"[^-\w]", "-", path.name)
    storage.update_metadata(
        {
            "dataset_id": dataset_id or (name if re.search(r"-v\d+$", name) else f"{name}-v0"),
            "minari_version": minari.__version__,
            "total_episodes": len(dataset),
            "total_steps": dataset.steps,
            "dataset_size": storage.get_size(),
            "description": f"Recorded games of {dataset.game}, exported by Undercroft.",
            **form.metadata,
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


_CHUNK_BYTES = 1 << 18


class _Sink(io.FileIO):
    """HDF5 can crash the process after a write fails, so it is never told. `failure` keeps the error."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        try:
            while left and self.failure is None:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return memoryview(data).nbytes

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0


def episode_groups(
    dataset: Dataset, path: Path, names: Sequence[str]
) -> Generator[tuple[int, h5py.Group], None, None]:
    """Make the file, and yield each episode's number with an empty group for it."""
    with _Sink(path, "w+") as sink:
        with h5py.File(sink, "w", track_order=True) as file, ProgressBar("Exporting", len(dataset)) as bar:
            for index, name in enumerate(names):
                if sink.failure is None:
                    yield index, file.create_group(name)
                    bar.update(index + 1)
        if sink.failure is not None:
            raise sink.failure


def write_attributes(group: h5py.Group, metadata: Mapping[str, Any]) -> None:
    """A value that HDF5 has no type for is written as JSON."""
    for key, value in metadata.items():
        try:
            group.attrs[key] = value
        except (TypeError, ValueError):
            group.attrs[key] = json.dumps(value)


def write_arrays(
    dataset: Dataset,
    index: int,
    group: h5py.Group,
    paths: Mapping[str, str],
    with_final: Collection[str] = (),
) -> None:
    """Write each named field at its path in the group. Those `with_final` get the final observation as one more step,
    or repeat their last step where there is none."""
    steps, arrays = dataset.episodes[index].steps, {}
    for name, path in paths.items():
        field, length = dataset.fields[name], steps + (name in with_final)
        # Chunks of whole steps, so that reading a few steps unpacks little else.
        chunks = (min(length, max(1, _CHUNK_BYTES // field.step_bytes)), *field.shape)
        arrays[name] = group.create_dataset(
            path, (length, *field.shape), field.dtype, chunks=chunks, compression="gzip"
        )
    start = unknown_actions = 0
    for span in dataset.spans(index, paths):
        for name, values in span.items():
            arrays[name][start : start + len(values)] = values
        start += len(values)
        unknown_actions += int((span["actions"] < 0).sum())
    final = dataset.final_observation(index)
    for name in with_final:
        arrays[name][steps] = span[name][-1] if final is None else final[name]
    if unknown_actions:
        say(f"Game {dataset.gameids[index]} has {unknown_actions} unknown actions, which are written as -1.")
