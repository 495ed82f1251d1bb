"""What an evaluation counts as it plays, counted afterwards from a sample of a teacher's store or tape."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from undercroft.data.opening import open_dataset
from undercroft.data.replayer import Replay, environment_of
from undercroft.data.schema import Arrays
from undercroft.data.tapes import find_tapes
from undercroft.errors import UndercroftError
from undercroft.game import Game, Outcomes
from undercroft.report.evaluation_record import EvaluationRecord

COUNTED_GAMES = 200
# The clock takes screens, and a tape's must be replayed.
WATCHED_GAMES = 8
WATCHED_STEPS = 5120

Item = TypeVar("Item")
Records = list[dict[str, Any]]


def count_teachers_behaviour(
    game: Game, stores: Sequence[EvaluationRecord], tasks: Collection[str], notes: list[str]
) -> tuple[Records, Records]:
    """Some games' records with their `behaviour`, and the `steps` and `idle_steps` of the openings of a few."""
    games = [(store.source, one) for store in stores for one in store.games if one["task"] in tasks]
    counted: Records = []
    watched: Records = []
    try:
        for source, records in _sample(games, COUNTED_GAMES).items():
            actions = _actions(source, [record["number"] for record in records])
            for record, taken in zip(records, actions, strict=True):
                counted.append(record | {"behaviour": Outcomes.of(game).count_behaviour(taken)})
        for source, records in _sample(games, WATCHED_GAMES).items():
            for opening in _openings(game, source, [record["number"] for record in records]):
                if (shown := Outcomes.of(game).read_clock(opening)) is not None and shown.max() >= 0:
                    waits = np.diff(np.maximum.accumulate(shown)) == 0  # a hidden clock is taken to stand
                    watched.append({"steps": len(waits), "idle_steps": int(waits.sum())})
    except UndercroftError as error:
        notes.append(f"Some of the teacher's rates are left out: {error}")
        return counted, []
    return counted, watched


def _sample(games: Sequence[tuple[Path, Item]], most: int) -> dict[Path, list[Item]]:
    """Evenly spaced, and by their source."""
    count = min(most, len(games))
    sample: dict[Path, list[Item]] = {}
    for source, game in (games[place * len(games) // count] for place in range(count)):
        sample.setdefault(source, []).append(game)
    return sample


def _actions(source: Path, numbers: Sequence[int]) -> Iterator[np.ndarray]:
    if tapes := find_tapes(source):
        yield from (tapes.tape.episodes[number].actions() for number in numbers)
        return
    with open_dataset(source) as dataset:
        yield from (dataset[number]["actions"] for number in numbers)


def _openings(game: Game, source: Path, numbers: Sequence[int]) -> Iterator[Arrays]:
    if tapes := find_tapes(source):
        versions = f"It was made with {tapes.tape.environment}, and this is {environment_of(game)}."
        for number in numbers:
            opening = tapes.tape.episodes[number].cut(WATCHED_STEPS)
            spans = Replay(game, opening, f"episode {number} of {source}", versions).spans(game.fields)
            parts = [{name: span.arrays[name].copy() for name in game.observations} for span in spans]
            yield {name: np.concatenate([part[name] for part in parts]) for name in game.observations}
        return
    with open_dataset(source) as dataset:
        yield from (dataset.read(number, 0, WATCHED_STEPS, game.observations) for number in numbers)
