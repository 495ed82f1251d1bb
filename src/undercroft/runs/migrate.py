"""Runs and exported policies of format 1, brought up to date as they are loaded. No other code knows of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from undercroft.data.dataset import Dataset
from undercroft.data.identity import Identity, dataset_identity, identities, taped_identity
from undercroft.data.layout import is_store
from undercroft.data.store import Store
from undercroft.data.tapes import find_tapes
from undercroft.errors import UndercroftError
from undercroft.game.registry import load_game
from undercroft.runs.documents import RunSpec, Stage
from undercroft.system.files import read_json

if TYPE_CHECKING:
    from undercroft.runs.lineage import Lineage
    from undercroft.runs.saved import SavedPolicy

_OLD_AGENTS = Path(__file__).parents[1] / "nethack/legacy/agent_lineages.json"
_NOW_MINECRAFTS = {
    "action_set": None,
    "rare_share": 0,
    "rare_power": 0.5,
    "lead_up": 8,
    "change_weight": 1,
    "smote": 0,
    "prior_correction": 1,
    "random_moves": 0,
    "react": False,
}
"""Every game had these settings. With these values they did nothing."""

_MOST_ONLINE_GAMES = 10**7
"""More than any run played. An exported policy did not say how many, and gave its steps only as a budget."""


def upgraded_spec(spec: RunSpec) -> RunSpec:
    """Of a run or a policy of format 1."""
    settings = spec.settings
    record = dict(spec.dataset)
    # The split went by position, and a game that the data had twice was learned from twice.
    order = np.random.default_rng(0).permutation(record["episodes"]) if record["held_out"] else np.arange(0)
    record["held_out_places"] = sorted(order[: len(record["held_out"])].tolist())
    record["keeps_doubles"] = True
    # A researcher's file could have an `online_share` of its own. The run then had none of our online settings.
    if settings.get("online_share") and "online_workers" in settings:
        record["first_online_seed"] = 4 * 10**15 + settings["train_seed"] % 10**6 * 10**9
        record["online_games"] = _MOST_ONLINE_GAMES
        record["env_steps"] = settings.get("env_steps") or 0
    if "n_step" in settings:  # a researcher's own, which their loss sees to
        record["has_own_n_step"] = True
    used_rare_actions = bool({"prior_correction", "random_moves"} & spec.playing.keys())
    spec = replace(
        spec,
        dataset=record,
        agent_of="minecraft" if used_rare_actions and spec.game != "minecraft" else None,
        character=spec.tasks if record["path"] == "builtin" else [],
    )
    return replace(spec, settings=upgraded_settings(settings, spec))


def upgraded_settings(settings: Mapping[str, Any], spec: RunSpec) -> dict[str, Any]:
    """A run's settings, or those that are given again to resume it, under today's names."""
    upgraded = dict(settings)
    if "passes" in upgraded and "critic_warmup" in spec.settings:
        upgraded.setdefault("update_epochs", upgraded.pop("passes"))
    if "init_from" in upgraded:
        upgraded["init"] = upgraded.pop("init_from")
    if spec.game != "minecraft":
        for name, idle in _NOW_MINECRAFTS.items():
            is_kept = spec.agent_of is not None and name != "action_set"
            if not is_kept and name not in spec.playing and upgraded.get(name, idle) == idle:
                upgraded.pop(name, None)
    return upgraded


def upgraded_checkpoint_state(state: dict[str, Any]) -> dict[str, Any]:
    """The first release did not always keep the position of the augmentation."""
    rows = len(state["feed"]["last_actions"])
    return state | {"feed": {"made": 0, "restarts": [[0]] * rows} | state["feed"]}


def with_whole_lineage(
    saved: SavedPolicy, data: Path | None, lineage_of: Callable[[SavedPolicy, Path | None], Lineage]
) -> RunSpec:
    """Format 1 named neither a run's worlds nor its ancestors. They are found if they are still at their paths.

    `data` is a store or tapes that the policy may have learned from.
    """
    spec = saved.spec
    if "identity" not in spec.dataset and (games := _games_of(spec, data)) is not None:
        held_out = set(spec.dataset["held_out_places"])
        learned = {game.world for place, game in enumerate(games) if place not in held_out}
        worlds = {
            "identity": dataset_identity(games) if games else "",
            "learned_worlds": sorted(learned),
            "held_out_worlds": sorted({games[place].world for place in held_out} - learned),
        }
        spec = replace(spec, dataset=spec.dataset | worlds)
    if (origin := spec.init_from) is None or "lineage" in origin:
        return spec
    # The agents of these names have since been replaced.
    if (name := origin["path"].lower()) in ("builtin:monk", "builtin:all"):
        return replace(spec, init_from=origin | {"lineage": read_json(_OLD_AGENTS)[name]})
    with _starting_policy(origin) as start:
        if start:
            stages = lineage_of(start, data).to_json()
        else:
            algorithm = origin["experiment"].rpartition(" ")[0]
            lost = Stage(algorithm, origin["experiment"], None, origin.get("step", 0), tasks=spec.tasks)
            stages = [vars(lost)]
    return replace(spec, init_from=origin | {"lineage": stages})


@contextmanager
def _starting_policy(origin: Mapping[str, Any]) -> Iterator[SavedPolicy | None]:
    from undercroft.runs.saved import open_saved  # which imports this module

    with ExitStack() as stack:
        found = None
        with suppress(UndercroftError, OSError):
            path = Path(origin["path"])
            found = stack.enter_context(open_saved(path, origin.get("step") if path.is_dir() else None))
        yield found if found and found.digest == origin["digest"] else None


def _games_of(spec: RunSpec, data: Path | None) -> list[Identity] | None:
    if not spec.dataset["episodes"]:
        return []
    for path in filter(None, (Path(spec.dataset["path"]), data)):
        with suppress(UndercroftError, OSError):
            if games := _in_store(spec, path) if is_store(path) else _on_tapes(spec, path):
                return games
    return None


def _in_store(spec: RunSpec, path: Path) -> list[Identity] | None:
    game = load_game(spec.game)
    with Dataset(Store(path)) as whole:
        tasks = [game.episode_task(episode.metadata) for episode in whole.episodes]
        for dataset in (whole, whole.select(n for n, task in enumerate(tasks) if task in spec.tasks)):
            if dataset.fingerprint == spec.dataset["fingerprint"]:
                return identities(dataset, game)
    return None


def _on_tapes(spec: RunSpec, path: Path) -> list[Identity] | None:
    """Their fingerprint would take a replay, so they are known by their numbers of games and steps."""
    tapes = find_tapes(path, keep_doubles=True)
    if tapes is None or tapes.tape.game != spec.game:
        return None
    episodes = [episode for episode in tapes.tape.episodes if episode.task in spec.tasks]
    size = len(episodes), sum(episode.steps for episode in episodes)
    if size != (spec.dataset["episodes"], spec.dataset["steps"]):
        return None
    return list(map(taped_identity, episodes))
