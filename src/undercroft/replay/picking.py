"""Choosing the game to watch: by its cause, or by its score."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from undercroft.data.counts import cause_of, count_causes, count_parts, stored_result
from undercroft.data.opening import list_episodes, prepare_store
from undercroft.data.tapes import find_tapes
from undercroft.errors import UndercroftError, require
from undercroft.game.base import task_names
from undercroft.game.registry import load_game
from undercroft.runs.folder import RunFolder
from undercroft.system.progress import say

_CAUSES_OFFERED = 5


class Pick(NamedTuple):
    episode: int
    """Its place among the games that fit, in the order that was asked for."""
    cause: str | None
    best: bool
    worst: bool

    @property
    def by_result(self) -> bool:
        return self.cause is not None or self.best or self.worst


def pick_episode(source: Path, pick: Pick, character: str | None) -> int:
    """The game's number among all those of a store, a tape or other data."""
    name, episodes = list_episodes(source if find_tapes(source) else prepare_store(source))
    game = load_game(name)
    results = dict(enumerate(stored_result(game, episode) for episode in episodes))
    if tasks := task_names(game, character):
        results = {number: result for number, result in results.items() if result["task"] in tasks}
        require(bool(results), f"{source} has no games of {', '.join(tasks)}.")
    if pick.cause is not None:
        causes = count_parts(game, count_causes(results.values()))
        results = {n: r for n, r in results.items() if _words(pick.cause) in _words(cause_of(r))}
        require(
            bool(results),
            f"No game of {source} has {pick.cause!r} in its cause. "
            f"The commonest are: {'; '.join(list(causes)[:_CAUSES_OFFERED])}.",
        )
    numbers = list(results)
    if pick.best or pick.worst:
        numbers = [number for number in numbers if "score" in results[number]]
        require(bool(numbers), f"No such game of {source} has a score.")
        numbers.sort(key=lambda number: results[number]["score"], reverse=pick.best)
    require(
        pick.episode < len(numbers),
        f"The games of {source} that fit are the episodes 0 to {len(numbers) - 1}, not {pick.episode}.",
    )
    number = numbers[pick.episode]
    score = f", score {results[number]['score']:,g}" if "score" in results[number] else ""
    say(f"Episode {number} of {source}{score}: {cause_of(results[number])}.")
    return number


def evaluated_games(run: RunFolder, step: int | None, greedy: bool | None, seed: int) -> Path:
    """Where the games are of the run's evaluation that fits best: `eval`'s, the newest, the largest."""
    run.read_spec()
    fitting = [
        document
        for document in run.read_evaluations()
        if _kept(run, document)
        and step in (None, document["step"])
        and greedy in (None, document["protocol"].get("play") == "greedy")
        and seed in (0, document.get("seed"))  # 0 is also what it is when none is given
    ]
    if not fitting:
        raise UndercroftError(
            f"{run.path} has kept no games of such an evaluation. Play them with: undercroft eval {run.path}"
        )

    def rank(document: Mapping[str, Any]) -> tuple[int, ...]:
        usual = document.get("seed") == seed and "seeds" not in document["protocol"]
        return document["purpose"] == "eval", document["step"], usual, len(document["episodes"])

    return _kept(run, max(fitting, key=rank))[0]


def _kept(run: RunFolder, document: Mapping[str, Any]) -> list[Path]:
    paths = [run.path / document[kind] for kind in ("tape", "store") if document.get(kind)]
    return [path for path in paths if path.is_file()]


def _words(text: str) -> str:
    return " ".join(text.replace("_", " ").casefold().split())
