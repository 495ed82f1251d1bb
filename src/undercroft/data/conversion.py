"""Turning recordings into a store, on all cores. A game supplies the plan; this carries it out."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from undercroft.data.writer import EncodedEpisode, EpisodeEncoder, store_writer
from undercroft.errors import DamagedError, UndercroftError, require
from undercroft.game import Field, Game
from undercroft.system.machine import usable_cores
from undercroft.system.progress import ProgressBar
from undercroft.system.workers import WorkerDiedError, run_jobs


class Notice(NamedTuple):
    """Something that the user should know about one source file or game."""

    source: str
    message: str


Converted = tuple[EncodedEpisode | None, list[str]]
"""The episode, or None if it turned out not to be wanted, and any remarks on it."""


@dataclass(frozen=True)
class Recording:
    name: str
    size: int
    """In any unit, for the progress bar."""
    convert: Callable[[EpisodeEncoder], Converted]
    """Runs in a worker. It raises `UndercroftError` for a recording that must be skipped."""
    identity: str | None = None
    """Recordings with the same one are copies of one game, and only the first is imported."""
    fatal: bool = False
    """If it fails to convert, the import stops with that error, instead of skipping it."""
    split: "Callable[[], Sequence[Recording]] | None" = None
    """Runs in a worker first. The games that it finds, if any, are converted in this recording's stead."""
    known: Mapping[str, Any] = field(default_factory=dict)
    """What of its metadata, `end` and `steps` is known before it is read."""


@dataclass(frozen=True)
class ImportPlan:
    fields: tuple[Field, ...]
    recordings: Sequence[Recording]
    files: Sequence[Path]
    """All that will be read. A cached conversion is named by their contents."""
    notices: Sequence[Notice] = ()
    is_dataset: bool = False
    """If so it opens with every game that it has, as a store does, and not with each game once."""
    keys: Collection[str] | None = None
    """Those that its games' metadata can have, if they are known."""


@dataclass
class ImportSummary:
    episodes: int = 0
    steps: int = 0
    bytes: int = 0
    notices: list[Notice] = field(default_factory=list)


def common_fields(kinds: Sequence[Sequence[Field]]) -> tuple[Field, ...]:
    """Those that all of them have. One that any keeps as floats is of floats."""
    by_name = [{field.name: field for field in fields} for fields in kinds]
    common = []
    for name in (name for name in by_name[0] if all(name in fields for fields in by_name)):
        forms = [fields[name] for fields in by_name]
        require(len({form.shape for form in forms}) == 1, f"The sources' {name} have different shapes.")
        common.append(next((form for form in forms if form.dtype.startswith("float")), forms[0]))
    return tuple(common)


def join_plans(plans: Sequence[ImportPlan]) -> ImportPlan:
    if len(plans) == 1:
        return plans[0]
    fields = common_fields([plan.fields for plan in plans])
    others = {field for plan in plans for field in plan.fields} - set(fields)
    if unlike := sorted({field.name for field in others} & {field.name for field in fields}):
        raise UndercroftError(
            f"The sources keep {', '.join(unlike)} in different types. Import each by itself; `train` can mix them."
        )
    left_out = [
        Notice(name, "left out: not every source has this field") for name in sorted(f.name for f in others)
    ]
    return ImportPlan(
        fields,
        [recording for plan in plans for recording in plan.recordings],
        [file for plan in plans for file in plan.files],
        [*(notice for plan in plans for notice in plan.notices), *left_out],
    )


def run_import(
    plan: ImportPlan, game: Game, out: Path, workers: int | None = None, title: str = "Importing"
) -> ImportSummary:
    """Episodes enter the store in the plan's order, however many workers there are."""
    plan = _without_copies(plan)
    notices = list(plan.notices)
    total = sum(recording.size for recording in plan.recordings)
    with store_writer(out, game, plan.fields) as store, ProgressBar(title, total) as bar:
        jobs = [partial(_convert, recording, plan.fields, store.scratch) for recording in plan.recordings]
        finished: dict[int, list[tuple[str, Converted]]] = {}
        written = done = unwanted = 0
        # The longest go first, so that no core is left waiting for one at the end.
        order = sorted(range(len(jobs)), key=lambda index: -plan.recordings[index].size)
        for place, result in run_jobs([jobs[index] for index in order], workers or usable_cores()):
            index = order[place]
            recording = plan.recordings[index]
            crashed = isinstance(result, WorkerDiedError)
            finished[index] = [(recording.name, _after_crash(recording, result))] if crashed else result
            while written in finished:
                for name, (encoded, remarks) in finished.pop(written):
                    notices += [Notice(name, remark) for remark in remarks]
                    if encoded is not None:
                        store.add(encoded)
                    unwanted += encoded is None and not remarks
                written += 1
            done += recording.size
            bar.update(done, f"{written + len(finished)} of {len(jobs)} games")
        if not store.episodes:
            reasons = "".join(f"\n  {source}: {message}" for source, message in notices[:20])
            chosen = (
                " No game meets those conditions, or is of that character." if unwanted or not reasons else ""
            )
            raise DamagedError(f"No game could be imported.{chosen}{reasons}")
    steps = sum(episode.steps for episode in store.episodes)
    return ImportSummary(len(store.episodes), steps, out.stat().st_size, notices)


def _without_copies(plan: ImportPlan) -> ImportPlan:
    firsts: dict[object, Recording] = {}
    notices = list(plan.notices)
    for number, recording in enumerate(plan.recordings):
        if (first := firsts.setdefault(recording.identity or number, recording)) is not recording:
            notices.append(Notice(recording.name, f"skipped: it is a copy of {first.name}"))
    return replace(plan, recordings=list(firsts.values()), notices=notices)


def _after_crash(recording: Recording, death: WorkerDiedError) -> Converted:
    if str(death) == "SIGKILL":  # no fault of the recording's, so it must not be left out
        raise UndercroftError(
            f"The worker for {recording.name} was killed, perhaps for memory. Use fewer --workers."
        )
    if recording.fatal:
        raise UndercroftError(f"The worker for {recording.name} crashed ({death}).")
    return None, [f"skipped: its decoder crashed ({death})"]


def _convert(recording: Recording, fields: Sequence[Field], scratch: Path) -> list[tuple[str, Converted]]:
    """Each of its games, with a name for the notices."""
    try:
        if recording.split and (games := recording.split()):
            return [converted for game in games for converted in _convert(game, fields, scratch)]
        return [(recording.name, recording.convert(EpisodeEncoder(fields, scratch)))]
    except UndercroftError as error:
        if recording.fatal:
            raise
        return [(recording.name, (None, [f"skipped: {error}"]))]
