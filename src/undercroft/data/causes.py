"""Why games ended, whether they were just played or are stored."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from undercroft.data.schema import Episode
from undercroft.data.tape import TapedEpisode
from undercroft.game import Game, Outcomes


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
