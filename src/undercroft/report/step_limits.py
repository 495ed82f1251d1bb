"""A score of games that were truncated below the game's own limit states that limit wherever it appears."""

from collections.abc import Iterable


def within(limits: Iterable[int]) -> str:
    return f"within {' or '.join(f'{limit:,}' for limit in sorted(set(limits)))} steps"


def with_limits(title: str, limits: Iterable[int | None]) -> str:
    """The title of an axis or a table that shows results under these limits."""
    distinct = set(limits)
    lower = [limit for limit in distinct if limit]
    if not lower:
        return title
    return f"{title} (some {within(lower)})" if None in distinct else f"{title} {within(lower)}"
