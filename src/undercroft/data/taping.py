"""Making a tape of a store. A game goes on it only if its replay equals it in every field."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from undercroft.data.conversion import Notice
from undercroft.data.dataset import Dataset
from undercroft.data.replayer import Setup, checked_fields, environment_of, replayer_of
from undercroft.data.seed_tables import is_seed
from undercroft.data.store import Store
from undercroft.data.tape import Checksums, Tape, TapedEpisode, write_tape
from undercroft.errors import UndercroftError, require
from undercroft.game import Environments, Field, Game
from undercroft.game.parts import recorded_fields, showing
from undercroft.system.progress import ProgressBar
from undercroft.system.workers import WorkerDiedError, run_jobs


def export_tape(dataset: Dataset, game: Game, out: Path, workers: int) -> list[Notice]:
    """Returns what had to be left out, and why."""
    environment = environment_of(game)
    extras = tuple(field.name for field in Environments.of(game).extra_fields if field.name in dataset.fields)
    fields = recorded_fields(game, extras)
    notices = [
        Notice(name, "left out: a replay cannot give this field")
        for name in dataset.fields
        if name not in {field.name for field in fields}
    ]
    jobs = [partial(tape_episode, game, dataset.path, number, fields) for number in range(len(dataset))]
    outcomes: dict[int, TapedEpisode | str] = {}
    with ProgressBar("Replaying", dataset.steps) as bar:
        done = 0
        for number, outcome in run_jobs(jobs, workers):
            died = isinstance(outcome, WorkerDiedError)
            outcomes[number] = f"its replay crashed ({outcome})" if died else outcome
            done += dataset.episodes[number].steps
            bar.update(done, f"{len(outcomes)} of {len(jobs)} games")
    episodes = []
    for number, outcome in sorted(outcomes.items()):
        if isinstance(outcome, TapedEpisode):
            episodes.append(outcome)
        else:
            stored = dataset.episodes[number]
            about = f"{game.episode_task(stored.metadata) or 'of no known task'}, {stored.steps:,} steps"
            notices.append(Notice(f"game {dataset.gameids[number]} ({about})", f"left out: {outcome}"))
    reasons = "".join(f"\n  {source}: {message}" for source, message in notices[:20])
    require(bool(episodes), f"No game can be taped, so {out} is not written.{reasons}")
    write_tape(out, Tape.of(game, environment, extras, episodes))
    return notices


def tape_episode(game: Game, path: Path, number: int, fields: Sequence[Field]) -> TapedEpisode | str:
    """The game as a tape has it, or why there is none."""
    game = showing(game, (field.name for field in fields))
    with closing(Dataset(Store(path)).select([number])) as dataset:
        episode = dataset.episodes[0]
        task, seed = game.episode_task(episode.metadata), episode.metadata.get("seed")
        actions = dataset[0]["actions"]
        if not is_seed(seed):
            return "it has no seed. `record` keeps them, and `data import --seeds` adds them"
        if task is None:
            return "its task is not known"
        if ((actions < 0) | (actions >= game.action_sizes)).any():
            return "some of its actions are not known"
        departures = []
        try:
            for setup in replayer_of(game).possible_setups(game.task(task), seed, episode):
                checksums = Checksums(checked_fields(game))
                departure = _compare(game, dataset, setup, fields, checksums)
                if departure is None:
                    facts = {"task": task, "seed": seed, "setup": setup, "metadata": episode.metadata}
                    return TapedEpisode.of(
                        actions, checksums.finish(), **facts, end=episode.end, terminal=episode.terminal
                    )
                departures.append(departure)
        except UndercroftError as error:
            return str(error)
    step, name = max(departures)
    return f"its replay departs from it at step {step:,}, in {name}"


def _compare(
    game: Game, dataset: Dataset, setup: Setup, fields: Sequence[Field], checksums: Checksums
) -> tuple[int, str] | None:
    """The first step at which the replay of the dataset's one game differs from it, and a field that does."""
    episode = dataset.episodes[0]
    task, seed = game.episode_task(episode.metadata), episode.metadata["seed"]
    assert task is not None
    replayed = [field for field in fields if field.name != "dones"]
    for span in replayer_of(game).replay(task, seed, setup, dataset[0]["actions"], replayed):
        start = checksums.steps
        checksums.extend(span.arrays)
        stored = dataset.read(0, start, checksums.steps)
        arrays = span.arrays | {"dones": np.arange(start, checksums.steps) == episode.steps - 1}
        differences = [
            (start + int(np.argwhere(array != stored[name])[0, 0]), name)
            for name, array in arrays.items()
            if not np.array_equal(array, stored[name])
        ]
        if differences:
            return min(differences)
    return None if checksums.steps == episode.steps else (checksums.steps, "its length")
