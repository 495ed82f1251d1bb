"""What makes an export one of Minari's datasets: its id, its namespace and its environment."""

import os
import re
from collections import Counter
from pathlib import Path

from gymnasium.envs.registration import EnvSpec

from undercroft.data.dataset import Dataset
from undercroft.data.minari_export import load_minari, write_minari
from undercroft.game.registry import game_of_task, load_game
from undercroft.system.progress import say

_ENTRY_POINT = "undercroft.sources.exported_env:ExportedEnv"
_ID = re.compile(r"([-\w][-\w/]*[-\w]/)?[-\w]+-v\d+")


def export_minari(dataset: Dataset, draft: Path, *, out: Path) -> None:
    """Write at `draft` the dataset that will be moved to `out`."""
    game = load_game(dataset.game)
    found = (game.episode_task(episode.metadata) for episode in dataset.episodes)
    tasks = Counter(task for task in found if task and game_of_task(task))
    task = max(tasks, key=tasks.__getitem__, default=game.default_task)
    if len(tasks) != 1:
        say(f"The dataset's environment is {task}. For another, call recover_environment(task=...).")
    spec = EnvSpec(
        f"undercroft/{game.name}-dataset-v0", _ENTRY_POINT, kwargs={"game": game.name, "task": task}
    )
    dataset_id = _dataset_id(out)
    write_minari(dataset, draft, game.observations, game.action_sizes, dataset_id, spec)
    if dataset_id and (namespace := dataset_id.rpartition("/")[0]):
        namespaces = load_minari().namespace
        if namespace not in namespaces.list_local_namespaces():
            namespaces.create_namespace(namespace)


def _dataset_id(out: Path) -> str | None:
    """Minari lists a dataset only if its id is its path from the datasets folder."""
    # Not Minari's `get_dataset_path`, which would make that folder for an export to anywhere else.
    root = os.environ.get("MINARI_DATASETS_PATH", os.path.expanduser("~/.minari/datasets"))
    for spell in (os.path.abspath, os.path.realpath):
        if Path(spell(out)).is_relative_to(spell(root)):
            dataset_id = Path(spell(out)).relative_to(spell(root)).as_posix()
            if _ID.fullmatch(dataset_id):
                return dataset_id
            say(f"Minari cannot list {out}, as {dataset_id} is not an id like monk-v0 or nethack/monk-v0.")
            break
    return None
