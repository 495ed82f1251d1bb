"""Checkpoints: a folder of safetensors and JSON for each step, with checksums, published whole."""

from __future__ import annotations

import fcntl
import hashlib
import json
import math
import shutil
import statistics
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from undercroft.errors import DamagedError, UndercroftError, require
from undercroft.game.parts import lowered_limit
from undercroft.game.registry import game_in
from undercroft.runs import migrate
from undercroft.runs.documents import VERSION, CheckpointState, ModelCard, checked
from undercroft.runs.folder import RunFolder
from undercroft.runs.policy_file import load_tensors, pack_tensors
from undercroft.system.files import publishing, read_json, scratch_beside
from undercroft.system.progress import say

if TYPE_CHECKING:
    from torch import Tensor

_WEIGHTS, _TRAINING, _STATE, _SUMS = "network.safetensors", "training.safetensors", "state.json", "SHA256SUMS"


BELOW_THE_START = "is_below_the_start"
"""A metric of an evaluation in online training that scored less than update 0 did."""

Which = int | Literal["best"] | None
"""A checkpoint: that of an update, the best, or the newest."""


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    step: int
    digest: str
    """Of all its files."""
    weights_digest: str
    """The SHA-256 of the network's file alone, which is the same whenever the weights are."""

    @property
    def weights_path(self) -> Path:
        return self.path / _WEIGHTS

    def weights(self) -> dict[str, Tensor]:
        return load_tensors(self.weights_path)

    def training_tensors(self) -> dict[str, Tensor]:
        return load_tensors(self.path / _TRAINING)

    def state(self) -> dict[str, Any]:
        state = checked(CheckpointState, read_json(self.path / _STATE), self.path / _STATE)
        return state if state["version"] == VERSION else migrate.upgraded_checkpoint_state(state)


def save_checkpoint(
    run: RunFolder,
    step: int,
    weights: Mapping[str, Tensor],
    training: Mapping[str, Tensor],
    state: Mapping[str, Any],
    model: ModelCard | None = None,
) -> None:
    target = _folder(run, step)
    if target.exists():  # only a damaged checkpoint is passed over and reached again
        _remove(target)
    with publishing(target) as draft:
        draft.mkdir()
        (draft / _WEIGHTS).write_bytes(pack_tensors(weights, {"model": vars(model)} if model else None))
        (draft / _TRAINING).write_bytes(pack_tensors(training))
        (draft / _STATE).write_text(json.dumps({"version": VERSION, "step": step, **state}))
        sums = _checksums(draft)
        (draft / _SUMS).write_bytes(sums)
    run.reinstate_evaluations(step, _weights_digest(sums))


def prune_checkpoints(run: RunFolder, newest: int, keep: int) -> None:
    """The best is kept too, and so is update 0. One that is held is left for the next pruning."""
    steps = [step for step in checkpoint_steps(run) if 0 < step <= newest]
    old = steps[:-keep] if keep else []
    best = _lowest(_badness(run), checkpoint_steps(run)) if old else None
    for step in (step for step in old if step != best):
        with ExitStack() as stack:
            try:
                lock = stack.enter_context((_folder(run, step) / _SUMS).open("r+b"))  # as NFS needs it
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            except OSError:  # it is damaged, so nothing holds it
                pass
            _remove(_folder(run, step))


def checkpoint_steps(run: RunFolder) -> list[int]:
    return sorted(int(path.name) for path in run.checkpoints.glob("*") if path.name.isdecimal())


def find_checkpoint(run: RunFolder, step: Which = None) -> Checkpoint:
    """The checkpoint of that step, or else the newest that is whole. Training may prune it at any time."""
    with held_checkpoint(run, step) as checkpoint:
        return checkpoint


@contextmanager
def held_checkpoint(run: RunFolder, step: Which = None) -> Iterator[Checkpoint]:
    """The same, kept from pruning until the block or the process ends. Nothing is written to the run."""
    step = _best_step(run) if step == "best" else step
    require(step is None or isinstance(step, int), f"checkpoint must be an update or 'best', not {step!r}.")
    with ExitStack() as stack:
        yield _hold_newest(run, stack) if step is None else _hold_step(run, step, stack)


def usual_step(run: RunFolder) -> int | None:
    """The checkpoint to play, if not the newest. Play must not leave a user with less than they began with."""
    flags = {r["step"]: f"eval/{BELOW_THE_START}" in r for r in run.read_metrics() if "eval/mean_score" in r}
    if not flags or not flags[max(flags)]:
        return None
    best = _lowest(_scores_negated(run), checkpoint_steps(run))
    say(
        f"Update {max(flags)} of {run.path} scored less than the policy that it began with, so update {best} is used, "
        "which scored best. --checkpoint chooses another."
    )
    return best


def weights_that_stand(run: RunFolder, step: int, played: set[str]) -> set[str]:
    """Of the weights that were evaluated as those of `step`, the one that is the run's, if it can be told."""
    with suppress(OSError):  # in the usual case, nothing need be hashed
        if played <= {_weights_digest((_folder(run, step) / _SUMS).read_bytes())}:
            return played
    try:
        return played & {find_checkpoint(run, step).weights_digest}
    except (UndercroftError, OSError):  # pruned or damaged
        return played if len(played) == 1 else set()


def _held_out_losses(run: RunFolder) -> dict[int, float]:
    losses = {
        record["step"]: record.get("held_out/loss")
        for record in run.read_metrics()
        if "held_out/loss" in record
    }
    return {step: loss for step, loss in losses.items() if loss is not None and math.isfinite(loss)}


def _badness(run: RunFolder) -> dict[int, float]:
    """By update: the held-out loss or, in a run that has none, minus the score of whole games in training."""
    return _held_out_losses(run) or _scores_negated(run)


def _scores_negated(run: RunFolder) -> dict[int, float]:
    scores = {}
    for document in run.read_evaluations("training-"):
        games = document["episodes"]
        if lowered_limit(game_in(run.read_spec()), document["protocol"], games) is None:
            scores[document["step"]] = -statistics.fmean(game["score"] for game in games)
    return scores


def _lowest(losses: Mapping[int, float], steps: Iterable[int]) -> int | None:
    return min((step for step in steps if step in losses), key=losses.__getitem__, default=None)


def _best_step(run: RunFolder) -> int:
    badness = _badness(run)
    if not badness and run.read_spec().plays_online:
        say("The run has no scores of whole games to choose a checkpoint by, so the newest is used.")
        return _require_steps(run)[-1]
    if (best := _lowest(badness, _require_steps(run))) is None:
        raise UndercroftError(
            f"{run.path} has no held-out loss, and no scores of whole games, to tell its best checkpoint by. "
            "Train with --holdout, or with --eval-every."
        )
    if (lowest := _lowest(badness, badness)) != best:
        say(f"The run was at its best at update {lowest}, which is not kept. The best that is, is {best}.")
    return best


def _hold_newest(run: RunFolder, stack: ExitStack) -> Checkpoint:
    steps = _require_steps(run)
    while True:
        try:
            return _hold(run, steps[-1], stack)
        except DamagedError as error:
            now = _require_steps(run)
            if steps[-1] not in now:  # it was pruned just now, so there is a newer one
                steps = now
            elif len(steps) > 1:
                say(f"{error} Trying the one before.")
                steps.pop()
            else:
                raise


def _hold_step(run: RunFolder, step: int, stack: ExitStack) -> Checkpoint:
    try:
        return _hold(run, step, stack)
    except DamagedError:
        if step in (steps := _require_steps(run)):
            raise
    raise UndercroftError(f"{run.path} has no checkpoint {step}. It has: {', '.join(map(str, steps))}.")


def _require_steps(run: RunFolder) -> list[int]:
    if not (steps := checkpoint_steps(run)):
        raise UndercroftError(f"{run.path} has no checkpoint yet.")
    return steps


def _hold(run: RunFolder, step: int, stack: ExitStack) -> Checkpoint:
    """Locked first and verified after, so that what passes is still there."""
    folder = _folder(run, step)
    try:
        lock = stack.enter_context((folder / _SUMS).open("rb"))
        with suppress(OSError):  # where there are no locks there is no training, which needs one
            fcntl.flock(lock, fcntl.LOCK_SH)
        sums = lock.read()
        whole = sums == _checksums(folder)
    except (FileNotFoundError, NotADirectoryError):
        whole = False
    if not whole:
        raise DamagedError(f"The checkpoint {folder} is damaged: a file is missing or fails its checksum.")
    checkpoint = Checkpoint(folder, step, hashlib.sha256(sums).hexdigest(), _weights_digest(sums))
    checkpoint.state()
    return checkpoint


def _weights_digest(sums: bytes) -> str:
    return sums.partition(b" ")[0].decode(errors="replace")


def _checksums(folder: Path) -> bytes:
    lines = []
    for name in (_WEIGHTS, _TRAINING, _STATE):
        with (folder / name).open("rb") as file:
            lines.append(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {name}\n")
    return "".join(lines).encode()


def _folder(run: RunFolder, step: int) -> Path:
    return run.checkpoints / f"{step:09d}"


def _remove(folder: Path) -> None:
    with scratch_beside(folder) as scratch:  # renamed first, so a kill leaves no half of it
        shutil.move(folder, scratch)
