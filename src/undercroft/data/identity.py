"""Which game is this? An episode has one identity, wherever it is kept and whatever its position."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from undercroft.data.dataset import Dataset
from undercroft.data.seed_tables import is_seed
from undercroft.data.tape import TapedEpisode
from undercroft.game import Game, Variants

_OPENING_STEPS = 256
"""With all its actions and rewards, so many observations tell a game that has no seed from any other."""


class Identity(NamedTuple):
    world: str
    """Its task and seed, which games that are played differently can share. Without a seed, a hash of its content."""
    actions: str
    """A hash."""

    @property
    def has_seed(self) -> bool:
        return "/" in self.world


def world_of(task: str | None, seed: int) -> str:
    return f"{task or ''}/{seed}"


def taped_identity(episode: TapedEpisode) -> Identity:
    return Identity(world_of(episode.task, episode.seed), _hash([episode.actions().astype(np.int64)]))


def identities(dataset: Dataset, game: Game) -> list[Identity]:
    """They do not depend on the further fields that a store has, nor on how it is compressed."""
    # Video is lossy, and its decoder is optional.
    observed = [name for name in game.observations if dataset.fields[name].codec != "video"]
    found = []
    repeats: Counter[str] = Counter()
    for number, episode in enumerate(dataset.episodes):
        actions = dataset[number]["actions"].astype(np.int64)
        if is_seed(seed := episode.metadata.get("seed")):
            world = world_of(game.episode_task(episode.metadata), seed)
        else:
            opening = dataset.read(number, stop=_OPENING_STEPS, fields=observed)
            world = _hash([actions, dataset[number]["rewards"], *opening.values()])
            if Variants.of(game).repeats_by_chance:
                actions = np.append(actions, repeats[world])
                repeats[world] += 1
        found.append(Identity(world, _hash([actions])))
    return found


def dataset_identity(games: Iterable[Identity]) -> str:
    """Equal for the same games in any order."""
    lines = sorted({f"{world} {actions}" for world, actions in games})
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def short_name(game: Identity) -> str:
    return hashlib.sha256(f"{game.world} {game.actions}".encode()).hexdigest()[:10]


def first_copies(games: Sequence[Identity]) -> list[int]:
    """The places of the games, with each counted once."""
    firsts: dict[Identity, int] = {}
    for place, identity in enumerate(games):
        firsts.setdefault(identity, place)
    return list(firsts.values())


def doubles_note(count: int) -> str:
    return f"{count:,} {'game is a double' if count == 1 else 'games are doubles'}, and each game counts once"


def _hash(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:24]
