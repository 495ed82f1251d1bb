"""Reading Minari's datasets, in any of its storage formats."""

import inspect
import json
import math
import re
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec

from undercroft.data.conversion import Converted, ImportPlan, Notice, Recording
from undercroft.data.episodes import encode_episode, fields_for
from undercroft.data.exporting import load_minari, minari_folder
from undercroft.data.writer import EpisodeEncoder
from undercroft.errors import require
from undercroft.game import Field, Game
from undercroft.game.registry import load_game
from undercroft.gym import envs
from undercroft.gym.envs import Recipe, explained
from undercroft.gym.game import UNNAMED, Definition, GymGame

_MINARIS_OWN = re.compile(r"id|total_steps|rewards_(sum|mean|std|max|min)")


def find_dataset(dataset_id: Path) -> Path:
    folder = minari_folder() / dataset_id
    require(
        folder.is_dir(),
        f"{dataset_id} does not exist, here or in {minari_folder()}. "
        f"If it is a dataset of Minari's, run: minari download {dataset_id}",
    )
    return folder


def plan_import(source: Path, folder: Path) -> tuple[Game, ImportPlan]:
    """`folder` is the one with its metadata."""
    with explained(f"Reading {source}"):
        storage, game = _open(folder)
        count = int(storage.total_episodes)
        require(count > 0, f"{source} has no episodes.")
        fields = game.fields if isinstance(game, GymGame) else fields_for(game, _episode(storage, game, 0))
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    require(
        count <= sum(file.stat().st_size for file in files), f"{source} lacks most of its {count:,} episodes."
    )
    recordings = [
        Recording(
            f"episode {number} of {source}", 1, partial(_convert, storage, game, fields, number), fatal=True
        )
        for number in range(count)
    ]
    text = game.spaces.text if isinstance(game, GymGame) else ()
    notices = [Notice(str(source), f"{name} is text, and is left out") for name in text]
    return game, ImportPlan(fields, recordings, files, notices, is_dataset=True)


def _open(folder: Path) -> tuple[Any, Game]:
    """Not by Minari's own loader, which may call whatever the dataset's spec names."""
    load_minari("Reading a Minari dataset")
    from minari.dataset._storages import get_minari_storage
    from minari.serialization import deserialize_space

    facts = json.loads((folder / "metadata.json").read_bytes())
    recipe = _recipe_in(facts.get("eval_env_spec") or facts.get("env_spec"))
    name = recipe.id or UNNAMED
    kinds = ("observation_space", "action_space")
    if all(kind in facts for kind in kinds):
        spaces = [deserialize_space(facts[kind]) for kind in kinds]
    else:
        require(recipe.has_consent(), f"It has no spaces, and {name} is made by code in {recipe.doubtful()}.")
        with closing(envs.make_env(recipe)) as env:
            spaces = [
                deserialize_space(facts[kind]) if kind in facts else getattr(env, kind) for kind in kinds
            ]
    storage = get_minari_storage(facts["data_format"])(folder, *spaces, facts.get("jpeg_encoding", True))
    if name.startswith("undercroft/"):
        return storage, load_game(recipe.options.get("game", "nethack" if "NetHack" in name else "minecraft"))
    low, high = (facts.get(f"ref_{end}_score") for end in ("min", "max"))
    has_scores = low is not None and high is not None and math.isfinite(high - low) and high > low
    return storage, GymGame(
        name, Definition.of(recipe, spaces[0], spaces[1], (low, high) if has_scores else None)
    )


def _recipe_in(text: str | None) -> Recipe:
    if not text:
        return Recipe()
    spec = json.loads(text)
    known = inspect.signature(EnvSpec).parameters  # each Gymnasium has written other keys
    return Recipe.of_spec(EnvSpec.from_json(json.dumps({key: spec[key] for key in known if key in spec})))


def _episode(storage: Any, game: Game, number: int) -> dict[str, Any]:
    """As `write_store` takes it."""
    episode = next(iter(storage.get_episodes([number])))
    facts = next(iter(storage.get_episode_metadata([number])))
    steps = len(episode["rewards"])
    require(
        facts.get("total_steps", steps) == steps,
        f"Minari read {steps:,} steps of {facts.get('total_steps')}.",
    )
    infos = episode.pop("infos") or {}
    del episode["id"]
    if not isinstance(game, GymGame):  # our own exports keep their further fields there
        episode["observations"] = {
            name: array for name, array in infos.items() if len(array) == steps
        } | dict(episode["observations"])
    metadata = {key: value for key, value in facts.items() if not _MINARIS_OWN.fullmatch(key)}
    ending = {"end": metadata.pop("end")} if isinstance(metadata.get("end"), str) else {}
    return episode | ending | {"metadata": {"gameid": number} | metadata}


def _convert(
    storage: Any, game: Game, fields: tuple[Field, ...], number: int, encoder: EpisodeEncoder
) -> Converted:
    name = f"episode {number} of {storage.data_path}"
    with explained(f"Reading {name}"):
        episode = _episode(storage, game, number)
    return encode_episode(game, fields, episode, name, encoder), []
