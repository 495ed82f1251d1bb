"""Stores as sources of an import, which joins them."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from undercroft.data.importing import Converted, ImportPlan, Recording
from undercroft.data.schema import Episode
from undercroft.data.store import Store
from undercroft.data.writer import EpisodeEncoder
from undercroft.sources.conformity import checked_game


def plan_copies(path: Path, tasks: Sequence[str]) -> tuple[str, ImportPlan]:
    """The store's game, and how to copy its games of `tasks`: all, if none is named."""
    with closing(Store(path)) as store:
        game = checked_game(store)
    wanted = game.tasks(tasks)
    recordings = []
    for place, episode in enumerate(store.episodes):
        facts = episode.metadata
        if not wanted or game.episode_task(facts) in wanted:
            gameid = facts.get("gameid", place)
            copy = partial(_copy, path, episode)
            recordings.append(Recording(f"game {gameid} of {path}", episode.steps, copy, fatal=True))
    return game.name, ImportPlan(tuple(store.fields.values()), recordings, [path])


def _copy(path: Path, episode: Episode, encoder: EpisodeEncoder) -> Converted:
    return encoder.copy(path, episode), []
