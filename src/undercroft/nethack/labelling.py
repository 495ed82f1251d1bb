"""Giving games the keys that a labeller infers, and measuring those against the true keys where there are any."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from undercroft.data.conversion import Converted, ImportPlan, Recording, run_import
from undercroft.data.dataset import Dataset, checked_game
from undercroft.data.opening import open_dataset
from undercroft.data.schema import HAS_ACTIONS, LABELLED_BY
from undercroft.data.tape import names_a_tape
from undercroft.data.writer import EpisodeEncoder
from undercroft.errors import require
from undercroft.nethack.encoders.logbook import book
from undercroft.nethack.fields import KEYS, OBSERVATIONS
from undercroft.nethack.key_clues import modes_of
from undercroft.nethack.labeller import SHIPPED, labeller_name, load_labeller, require_nethack
from undercroft.system.files import StrPath, refuse_existing

_SPAN_STEPS = 4096
_MARGIN_STEPS = 64
"""Read beside a span, for the labeller's context and for where the hero stood before a prompt."""
_KINDS = ("moves", "searches", "other commands", "aims", "answers and letters", "typed text", "--More--")
_KEY_CODES = np.frombuffer(KEYS, np.uint8)

_labeller_in_worker = cache(load_labeller)


def label_data(
    data: StrPath,
    out: StrPath,
    *,
    model: StrPath | None = None,
    overwrite_actions: bool = False,
    workers: int | None = None,
) -> dict[str, Any]:
    """Copy NetHack games to a store at `out`, with their unknown keys inferred. A key that is unsure stays -1.

    Returns the numbers of `episodes` and `steps`, and the share of steps that is `labelled`. With
    `overwrite_actions`, `accuracy` has, for `all` and for each kind of key, the `steps` that had one, the share of
    those that was `labelled`, and the share of the labels that is `right`.

    Args:
        data: A store, or anything that `import_data` reads.
        model: A file of `train_labeller`'s; by default, the one that comes with Undercroft.
        overwrite_actions: Ignore the keys that the data has.
        workers: Processes to use; by default, one for each core.
    """
    target = Path(out)
    refuse_existing(target)
    require(not names_a_tape(target), "Inferred keys cannot be replayed, so they go in a store, not a tape.")
    require(workers is None or workers > 0, "workers must be at least 1.")
    path = SHIPPED if model is None else Path(model).absolute()
    load_labeller(path)  # so that a bad file is refused before any conversion
    with open_dataset(data) as dataset:
        require_nethack(dataset, data)
        label = partial(_label, dataset.path.absolute(), path, labeller_name(path), overwrite_actions)
        recordings = [
            Recording(f"game {gameid}", episode.steps, partial(label, number), fatal=True)
            for number, (gameid, episode) in enumerate(zip(dataset.gameids, dataset.episodes, strict=True))
        ]
        plan = ImportPlan(tuple(dataset.fields.values()), recordings, [dataset.path])
        run_import(plan, checked_game(dataset), target, workers, title="Labelling")
        with open_dataset(target) as labelled:
            known = sum(int((episode["actions"] >= 0).sum()) for episode in labelled)
            summary: dict[str, Any] = {"episodes": len(labelled), "steps": labelled.steps}
            summary["labelled"] = known / labelled.steps
            return summary | {"accuracy": _accuracy(dataset, labelled) if overwrite_actions else {}}


_dataset_in_worker = cache(open_dataset)  # a store's index takes as long to read as it has games


def _label(
    store: Path, model: Path, name: str, overwrite: bool, number: int, encoder: EpisodeEncoder
) -> Converted:
    dataset = _dataset_in_worker(store)
    episode = dataset.select([number]).episodes[0]
    if not overwrite and (dataset[number]["actions"] >= 0).all():
        return encoder.copy(store, episode), []
    for start in range(0, episode.steps, _SPAN_STEPS):
        first = max(0, start - _MARGIN_STEPS)
        arrays = dataset.read(number, first, start + _SPAN_STEPS + _MARGIN_STEPS)
        inferred = _labeller_in_worker(model).infer(arrays)
        arrays["actions"] = np.where(overwrite | (arrays["actions"] < 0), inferred, arrays["actions"])
        encoder.extend({field: array[start - first :][:_SPAN_STEPS] for field, array in arrays.items()})
    encoded = encoder.finish(
        episode.metadata | {HAS_ACTIONS: True, LABELLED_BY: name},
        end=episode.end,
        terminal=episode.terminal,
        final_observation=dataset.final_observation(number),
    )
    return encoded, []


def _accuracy(true: Dataset, labelled: Dataset) -> dict[str, dict[str, Any]]:
    counts = np.zeros((len(_KINDS), 3), np.int64)  # steps, labels and right labels
    for number, episode in enumerate(true.episodes):
        if LABELLED_BY in episode.metadata:  # its keys are no truth
            continue
        inferred, start = labelled[number]["actions"], 0
        for span in true.spans(number, (*OBSERVATIONS, "actions")):
            actions, guesses = span["actions"], inferred[start : start + len(span["actions"])]
            start += len(actions)
            is_known = (actions >= 0) & (actions < len(KEYS))
            kinds = _kinds(modes_of(span)[is_known], actions[is_known])
            keys, guesses = _KEY_CODES[actions[is_known]], guesses[is_known]
            is_right = (guesses >= 0) & (_KEY_CODES[guesses] == keys)
            np.add.at(counts, kinds, np.stack((np.ones_like(is_right), guesses >= 0, is_right), 1))
    rows = {"all": counts.sum(0), **dict(zip(_KINDS, counts, strict=True))}
    return {
        kind: {"steps": steps, "labelled": labels / steps, "right": right / labels if labels else None}
        for kind, row in rows.items()
        for steps, labels, right in [row.tolist()]
        if steps
    }


def _kinds(modes: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Places in `_KINDS`. The first that fits counts."""
    is_command = modes == book.COMMAND
    fits = (
        is_command & (book.DIRECTION_OF_ACTION[actions] >= 0),
        is_command & (_KEY_CODES[actions] == ord("s")),
        is_command,
        np.isin(modes, (book.DIRECTION, book.POINTING)),
        np.isin(modes, (book.QUESTION, book.MENU)),
        modes == book.TYPING,
        modes == book.MORE,
    )
    return np.argmax(fits, 0)
