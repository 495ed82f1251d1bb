"""Counting what happened in games: the actions that were taken, and why the games ended."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from undercroft.data.schema import Episode
from undercroft.data.tape import TapedEpisode
from undercroft.game import Game, Outcomes


def head_starts(sizes: Sequence[int]) -> np.ndarray:
    """Where each head's options begin, when all are laid side by side."""
    return np.cumsum([0, *sizes[:-1]])


def options_taken(actions: np.ndarray, sizes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """`[steps, heads]`, numbered across the heads; and whether each step's action is known."""
    by_head = actions.reshape(len(actions), len(sizes))
    known = ((by_head >= 0) & (by_head < sizes)).min(-1)
    return by_head * known[:, None] + head_starts(sizes), known


def count_actions(episodes: Iterable[np.ndarray], sizes: Sequence[int]) -> np.ndarray:
    """Each head's options, side by side, over the episodes' `actions`. Unknown actions are left out."""
    counts = np.zeros(sum(sizes), np.int64)
    for actions in episodes:
        options, known = options_taken(actions, sizes)
        counts += np.bincount(options[known].ravel(), minlength=len(counts))
    return counts


def cause_of(result: Mapping[str, Any]) -> str:
    """A record that has no cause has its end in place of one."""
    return result.get("cause") or result["end"].replace("_", " ")


def stored_result(game: Game, episode: Episode | TapedEpisode) -> dict[str, Any]:
    """As much of an evaluation's record as a stored game has."""
    facts = {"task": game.episode_task(episode.metadata), "steps": episode.steps, "end": episode.end}
    return facts | game.episode_results(episode.metadata)


def count_causes(results: Iterable[Mapping[str, Any]]) -> dict[str, int]:
    """The commonest come first."""
    return dict(Counter(map(cause_of, results)).most_common())


def count_parts(game: Game | None, causes: Mapping[str, int]) -> dict[str, int]:
    """A game counts under each part of its cause. The commonest come first."""
    parts: Counter[str] = Counter()
    for cause, games in causes.items():
        parts.update(dict.fromkeys(Outcomes.of(game).cause_parts(cause) if game else [cause], games))
    return dict(parts.most_common())
