"""Choosing the games that a run is given: some of a dataset's, or those of several as one."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from undercroft.data.conversion import common_fields
from undercroft.data.dataset import Dataset
from undercroft.data.identity import Identity, first_copies, identities, short_name
from undercroft.data.schema import MIXED_FROM
from undercroft.data.store import Store, opens
from undercroft.data.writer import EpisodeEncoder, store_writer
from undercroft.game import Game
from undercroft.game.registry import game_key
from undercroft.system.cache import cached
from undercroft.version import __version__


def nested(games: Sequence[Identity], count: int, seed: int = 0) -> list[int]:
    """The places of so many games. A smaller count gives some of the same, however the games are ordered or kept."""
    draws = {
        place: hashlib.sha256(f"nested {seed} {games[place]}".encode()).digest()
        for place in first_copies(games)
    }
    return sorted(sorted(draws, key=draws.__getitem__)[:count])


def best_games(dataset: Dataset, game: Game, share: float) -> list[int]:
    """The places of that share of each task's games, by the sum of their rewards."""
    returns = [float(episode["rewards"].sum(dtype=np.float64)) for episode in dataset]
    names = list(map(short_name, identities(dataset, game)))  # they break ties, whatever the order
    by_task = defaultdict(list)
    for place, episode in enumerate(dataset.episodes):
        by_task[game.episode_task(episode.metadata)].append(place)
    best = []
    for places in by_task.values():
        count = max(1, math.ceil(round(share * len(places), 6)))
        best += sorted(places, key=lambda place: (-returns[place], names[place]))[:count]
    return sorted(best)


def mixed(datasets: Sequence[Dataset], game: Game) -> Dataset:
    """One dataset, in the cache, with the fields that all of them have. Each game says which it came from."""
    fields = common_fields([tuple(dataset.fields.values()) for dataset in datasets])

    def join(path: Path) -> None:
        with store_writer(path, game, fields) as store:
            for number, dataset in enumerate(datasets):
                is_alike = all(dataset.fields[field.name] == field for field in fields)
                for index, episode in enumerate(dataset.episodes):
                    metadata = episode.metadata | {MIXED_FROM: number}
                    if is_alike:
                        store.copy(dataset.path, replace(episode, metadata=metadata))
                        continue
                    encoder = EpisodeEncoder(fields, store.scratch)
                    for span in dataset.spans(index, (field.name for field in fields)):
                        encoder.extend({field.name: span[field.name].astype(field.dtype) for field in fields})
                    store.add(encoder.finish(metadata, end=episode.end, terminal=episode.terminal))

    contents = [
        [dataset.fingerprint, [(e.end, e.metadata) for e in dataset.episodes]] for dataset in datasets
    ]
    return Dataset(Store(cached("stores", "mixed", [__version__, game_key(game), contents], join, opens)))
