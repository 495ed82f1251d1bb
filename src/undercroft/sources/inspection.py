"""What is in a store, and whether it is whole."""

import statistics
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from undercroft.data.store import Store, fingerprint
from undercroft.sources.conformity import checked_game
from undercroft.system.files import StrPath
from undercroft.system.progress import ProgressBar


def store_info(path: StrPath) -> dict[str, Any]:
    """A store's statistics, from its index alone."""
    with closing(Store(Path(path))) as store:
        game, episodes = checked_game(store), store.episodes
        steps = sum(episode.steps for episode in episodes)
        results = [game.episode_results(episode.metadata) for episode in episodes]
        scores = [result["score"] for result in results if "score" in result]
        return {
            "game": store.game,
            "episodes": len(episodes),
            "steps": steps,
            "bytes": store.path.stat().st_size,
            "unpacked_bytes": steps * sum(field.step_bytes for field in store.fields.values()),
            "mean_score": statistics.fmean(scores) if scores else None,
            "median_score": statistics.median(scores) if scores else None,
            "tasks": dict(
                Counter(game.episode_task(e.metadata) or "unknown" for e in episodes).most_common()
            ),
            "ends": dict(Counter(episode.end for episode in episodes).most_common()),
            "fields": {f.name: {"dtype": f.dtype, "shape": list(f.shape)} for f in store.fields.values()},
            "fingerprint": fingerprint(episodes),
        }


def verify_store(path: StrPath) -> int:
    """Check every checksum and decode every chunk. Returns their number, or raises `DamagedError`."""
    with closing(Store(Path(path))) as store, ProgressBar("Verifying", len(store.episodes)) as bar:
        for number in range(len(store.episodes)):
            store.verify(number)
            bar.update(number + 1)
        return sum(len(episode.all_chunks) for episode in store.episodes)
