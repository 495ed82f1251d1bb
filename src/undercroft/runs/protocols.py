"""Whether a result is of whole games."""

from collections.abc import Iterable, Mapping
from typing import Any

from undercroft.game import Game


def lowered_limit(
    game: Game, protocol: Mapping[str, Any], episodes: Iterable[Mapping[str, Any]]
) -> int | None:
    """The protocol's limit on steps, if it is below the game's own."""
    limit = protocol.get("max_steps")
    if not isinstance(limit, int):
        return None
    own_limits = [game.step_limit(task) for task in {episode["task"] for episode in episodes}]
    return limit if any(own is None or limit < own for own in own_limits) else None
