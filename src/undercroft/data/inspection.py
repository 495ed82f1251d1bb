"""What is in a store or on a tape, and whether it is whole."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from undercroft.data.counts import count_actions, count_causes, stored_result
from undercroft.data.dataset import Dataset, checked_game
from undercroft.data.identity import Identity, dataset_identity, identities, taped_identity
from undercroft.data.importing import located, say_notices
from undercroft.data.opening import prepare_store
from undercroft.data.schema import HAS_ACTIONS, HAS_REWARDS, LABELLED_BY, Episode, lacking
from undercroft.data.store import Store
from undercroft.data.tape import TapedEpisode
from undercroft.data.tapes import find_tapes, verify_replays
from undercroft.errors import DamagedError
from undercroft.game import Field, Game
from undercroft.game.base import action_names
from undercroft.game.parts import recorded_fields
from undercroft.game.registry import family, game_in
from undercroft.system.files import StrPath
from undercroft.system.progress import ProgressBar, say

_PERCENTILES = (0, 10, 25, 50, 75, 90, 100)


def store_info(path: StrPath) -> dict[str, Any]:
    """The statistics of a store or of tapes. Nothing is replayed.

    `identity` is equal for the same games in any order, with any fields, in a store or on tapes. `doubles` counts
    the games that are there a second time. `fingerprint`, which tapes lack, names a store's very arrays.
    """
    if tapes := find_tapes(Path(path)):
        say_notices(tapes.notices)
        game = game_in(tapes.tape)
        fields = recorded_fields(game, tapes.tape.extras)
        info = _statistics(game, tapes.tape.episodes, fields, tapes.files)
        actions = (episode.actions() for episode in tapes.tape.episodes)
        info |= _identify(lambda: list(map(taped_identity, tapes.tape.episodes)), tapes.doubles)
        return info | {"actions": _count_actions(game, actions), "fingerprint": None}
    source = located(path)
    if source.is_dir() and family().plan_import(source):
        source = prepare_store(source)
    with Dataset(Store(source)) as store:
        game = checked_game(store)
        info = _statistics(game, store.episodes, list(store.fields.values()), [store.path])
        actions = (episode["actions"] for episode in store)
        info |= _identify(lambda: identities(store, game))
        return info | {"actions": _count_actions(game, actions), "fingerprint": store.fingerprint}


def _identify(read: Callable[[], list[Identity]], left_out: int = 0) -> dict[str, Any]:
    try:
        games = read()
    except DamagedError as error:  # the index still has much to tell
        say(f"The games cannot be told apart: {error}")
        return {"identity": None, "doubles": None}
    return {"identity": dataset_identity(games), "doubles": left_out + len(games) - len(set(games))}


def _count_actions(game: Game, actions: Iterable[np.ndarray]) -> dict[str, int] | None:
    """Those that were taken, commonest first."""
    try:
        counts = count_actions(actions, game.action_sizes).tolist()
    except (DamagedError, ValueError) as error:  # the index still has much to tell
        say(f"The actions cannot be counted: {error}")
        return None
    by_name: Counter[str] = Counter()
    for name, count in zip(action_names(game), counts, strict=True):
        by_name[name] += count  # two actions can press one key
    return {name: count for name, count in by_name.most_common() if count}


def _statistics(
    game: Game, episodes: Sequence[Episode | TapedEpisode], fields: Sequence[Field], files: Iterable[Path]
) -> dict[str, Any]:
    steps = sum(episode.steps for episode in episodes)
    results = [stored_result(game, episode) for episode in episodes]
    depths = Counter(depth for r in results if (depth := r.get("max_depth", r.get("depth"))) is not None)
    scores = [result["score"] for result in results if "score" in result]
    without_actions, without_rewards = lacking(episodes, HAS_ACTIONS), lacking(episodes, HAS_REWARDS)
    return {
        "game": game.name,
        "episodes": len(episodes),
        "steps": steps,
        "bytes": sum(file.stat().st_size for file in files),
        "unpacked_bytes": steps * sum(field.step_bytes for field in fields),
        "mean_score": statistics.fmean(scores) if scores else None,
        "median_score": statistics.median(scores) if scores else None,
        "score_percentiles": {str(p): float(np.percentile(scores, p)) for p in _PERCENTILES if scores},
        "depths": {f"{depth:g}": games for depth, games in sorted(depths.items())},
        "causes": count_causes(results),
        "tasks": dict(Counter(game.episode_task(e.metadata) or "unknown" for e in episodes).most_common()),
        "ends": dict(Counter(episode.end for episode in episodes).most_common()),
        HAS_ACTIONS: not without_actions,
        HAS_REWARDS: not without_rewards,
        "episodes_without_actions": without_actions,
        "episodes_without_rewards": without_rewards,
        "model_labelled_episodes": sum(LABELLED_BY in episode.metadata for episode in episodes),
        "fields": {field.name: {"dtype": field.dtype, "shape": list(field.shape)} for field in fields},
    }


def verify_store(path: StrPath) -> int:
    """Check every checksum and decode every chunk. Returns their number, or raises `DamagedError`.

    A tape is replayed, and its chunks are the spans between its checksums.
    """
    if tapes := find_tapes(Path(path), keep_doubles=True):
        say_notices(tapes.notices)
        return verify_replays(tapes)
    with closing(Store(Path(path))) as store, ProgressBar("Verifying", len(store.episodes)) as bar:
        for number in range(len(store.episodes)):
            store.verify(number)
            bar.update(number + 1)
        return sum(len(episode.all_chunks) for episode in store.episodes)
