"""What runs and exported policies of versions 0.1 and 0.2 did not write down, worked out as they are loaded."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from undercroft.data.dataset import Dataset
from undercroft.data.layout import is_store
from undercroft.data.store import Store
from undercroft.errors import UndercroftError
from undercroft.game import load_game
from undercroft.runs.documents import Stage
from undercroft.runs.folder import RunSpec
from undercroft.runs.saved import SavedPolicy, open_saved
from undercroft.sources.identity import Identity, dataset_identity, identities, taped_identity
from undercroft.sources.tapes import find_tapes

_MOST_ONLINE_GAMES = 10**7
"""More than any played. An exported policy did not say how many, and gave its steps only as a budget."""


def splits_by_position(spec: RunSpec) -> bool:
    """Such a run also learned from each double as from a game of its own."""
    return "identity" not in spec.dataset


def held_out_places(spec: RunSpec) -> list[int]:
    order = np.random.default_rng(0).permutation(spec.dataset["episodes"])
    return sorted(order[: len(spec.dataset["held_out"])].tolist())


def former_presets(spec: RunSpec) -> dict[str, Any]:
    """The settings that a begun run keeps, though the presets have changed."""
    kept = {name: spec.settings[name] for name in ("random_moves",) if name in spec.settings}
    # A run with data and no other budget lasted for some epochs of the data.
    by_epochs = spec.settings.get("env_steps") is None and "epochs" in spec.settings
    return kept | ({"epochs": spec.settings["epochs"]} if by_epochs else {})


def with_worlds(spec: RunSpec, data: Path | None = None) -> RunSpec:
    """Its recorded worlds are known only if its data is still at its path, or is `data`."""
    record = dict(spec.dataset)
    if spec.settings.get("online_share") and "first_online_seed" not in record:
        record["first_online_seed"] = 4 * 10**15 + spec.settings["train_seed"] % 10**6 * 10**9
    if spec.settings.get("online_share"):
        record.setdefault("online_games", _MOST_ONLINE_GAMES)
        record.setdefault("env_steps", spec.settings.get("env_steps") or 0)
    if splits_by_position(spec) and (games := _games_of(spec, data)) is not None:
        held_out = set(held_out_places(spec))
        learned = {game.world for place, game in enumerate(games) if place not in held_out}
        record["identity"] = dataset_identity(games) if games else ""
        record["learned_worlds"] = sorted(learned)
        record["held_out_worlds"] = sorted({games[place].world for place in held_out} - learned)
    return replace(spec, dataset=record)


@contextmanager
def starting_policy(origin: Mapping[str, Any]) -> Iterator[SavedPolicy | None]:
    """The policy that a run started from, if it is still where it was."""
    with ExitStack() as stack:
        found = None
        with suppress(UndercroftError, OSError):
            path = Path(origin["path"])
            found = stack.enter_context(open_saved(path, origin.get("step") if path.is_dir() else None))
        is_builtin = (
            origin["path"].lower().startswith("builtin:")
        )  # the same weights, in a file with more to say
        yield found if found and (is_builtin or found.digest == origin["digest"]) else None


def lost_stage(spec: RunSpec) -> Stage:
    """All that the run says of the policy that it started from."""
    assert spec.init_from is not None
    experiment = spec.init_from["experiment"]
    algorithm = experiment.rpartition(" ")[0]
    return Stage(algorithm, experiment, None, spec.init_from.get("step", 0), tasks=spec.tasks)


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
    return (
        list(map(taped_identity, episodes))
        if size == (spec.dataset["episodes"], spec.dataset["steps"])
        else None
    )
