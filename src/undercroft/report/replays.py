"""A short replay of each algorithm's median game, where its evaluation kept its games."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from undercroft.errors import UndercroftError
from undercroft.game import Game, game_of_task, load_game
from undercroft.replay.films import write_film
from undercroft.replay.replays import StoredGame
from undercroft.report.metrics import Groups, reference_score
from undercroft.report.step_limits import with_limits
from undercroft.report.table_formats import number
from undercroft.sources.causes import cause_of
from undercroft.sources.opening import list_episodes, open_episode

_FRAMES, _FRAMES_A_SECOND = 120, 6


def median_replays(groups: Groups, folder: Path, notes: list[str]) -> Iterator[tuple[str, Path]]:
    """Write the films, and yield the caption and the path of each."""
    for place, (name, evaluations) in enumerate(groups.items(), start=1):
        games = [
            game
            for evaluation in evaluations
            for game in evaluation.games
            if "store" in game or "tape" in game
        ]
        games = [game for game in games if _can_be_drawn(game["task"])]
        if not games:
            continue
        games.sort(key=lambda game: (game["score"] / (reference_score(game["task"]) or 1), game["seed"]))
        path = folder / f"replay-{place}.gif"
        try:
            kept = _find(games)
            median, source, episode = kept[(len(kept) - 1) // 2]
            last = median["steps"] - 1
            every = math.ceil(median["steps"] / _FRAMES)
            with open_episode(source, episode) as dataset:
                write_film(StoredGame(dataset, 0), [*range(0, last, every), last], path, _FRAMES_A_SECOND)
        except UndercroftError as error:
            notes.append(f"There is no replay for {name}: {error}")
            continue
        score = with_limits(number(median["score"]), [evaluations[0].step_limit])
        caption = f"{name}: the median of {len(kept)} kept games, "
        caption += f"which scored {score} on {median['task']} ({cause_of(median)})"
        yield caption + (f". One step in {every} is shown." if every > 1 else "."), path


def _can_be_drawn(task: str) -> bool:
    return (game := game_of_task(task)) is not None and type(game).draw is not Game.draw


def _find(games: Sequence[Mapping[str, Any]]) -> list[tuple[Mapping[str, Any], Path, int]]:
    """Those that are still kept, each with its file and its number there. A store spares a replay."""
    faults = []

    @cache
    def numbers(source: Path) -> dict[tuple[Any, ...], int]:
        try:
            name, episodes = list_episodes(source)
        except UndercroftError as error:
            faults.append(error)
            return {}
        task_of = load_game(name).episode_task
        return {
            (task_of(e.metadata), str(e.metadata.get("seed")), e.steps): n for n, e in enumerate(episodes)
        }

    kept = []
    for game in games:
        key = game["task"], str(game["seed"]), game.get("steps")
        sources = (game[kind] for kind in ("store", "tape") if kind in game)
        if source := next((source for source in sources if key in numbers(source)), None):
            kept.append((game, source, numbers(source)[key]))
    if not kept:
        raise faults[0] if faults else UndercroftError("The file that kept its games no longer has them.")
    return kept
