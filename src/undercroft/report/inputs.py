"""Finding the results to report: in the user's files and folders, and among a game's baselines."""

import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from undercroft.data.layout import is_store
from undercroft.data.schema import START_STEP
from undercroft.data.tape import is_tape
from undercroft.data.tapes import is_builtin
from undercroft.errors import UndercroftError, require
from undercroft.evaluation.worlds import game_seeds
from undercroft.game.parts import builtin_files
from undercroft.game.registry import game_of_task
from undercroft.report.foreign_results import is_katakomba_folder, read_katakomba, read_table
from undercroft.report.formats import listed
from undercroft.report.own_results import (
    has_no_run,
    is_evaluation,
    read_evaluation,
    read_run,
    read_teacher,
    teacher_identity,
)
from undercroft.report.pooling import Selection, pool, select
from undercroft.report.results import (
    EVALUATION_SEEDS,
    EvaluationRecord,
    Metric,
    choose_metric,
    normalized_score,
    records,
    share_references,
    tasks_of,
    unreferenced_tasks,
    within,
)
from undercroft.runs.documents import RUN_FORMAT
from undercroft.stats.samples import IN_RANGE, in_range, require_in_range
from undercroft.system.files import StrPath, read_json
from undercroft.system.progress import say

_FEWEST_BASELINE_GAMES = 20

FORMAT = "undercroft-baselines"
VERSION = 1
_RULES = ("environment", "max_steps", "no_progress_steps")
"""What a protocol says of the game. How the player samples, and what it sees, are its own affair, and are shown."""


@dataclass
class Inputs:
    evaluations: list[EvaluationRecord] = field(default_factory=list)
    teachers: dict[str, list[EvaluationRecord]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_inputs(sources: StrPath | Iterable[StrPath]) -> Inputs:
    paths = [
        Path(source)
        for source in (
            sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]
        )
    ]
    inputs, seen = Inputs(), set()
    for named in paths:
        require(named.exists() or is_builtin(named), f"{named} does not exist.")
        found = list(_search(named, set())) if named.is_dir() else [named]
        require(
            bool(found), f"{named} has no run folders or Katakomba results. Tables must be named one by one."
        )
        for path in found:
            if path.resolve() not in seen:
                seen.add(path.resolve())
                _read(path, inputs)
    require(bool(inputs.evaluations), " ".join(("There are no results to report.", *inputs.notes[:3])))
    share_references(itertools.chain(inputs.evaluations, *inputs.teachers.values()), inputs.notes)
    return inputs


def _read(path: Path, inputs: Inputs) -> None:
    if is_store(path) or is_tape(path) or is_builtin(path):
        _add_teacher(_checked(read_teacher(path)), inputs.teachers)
        return
    if path.is_dir():
        evaluations = (read_run if _is_run(path) else read_katakomba)(path, inputs.notes)
    elif path.suffix == ".json":
        require(is_evaluation(document := _json(path)), f"{path} is not the JSON of `undercroft eval`.")
        evaluations = read_evaluation(path, document, inputs.notes)
    else:
        evaluations = read_table(path, inputs.notes)
    inputs.evaluations += map(_checked, evaluations)


def _checked(evaluation: EvaluationRecord) -> EvaluationRecord:
    """Whichever reader it came from, its numbers can be worked with."""
    if evaluation.step is not None:
        require_in_range(f"A step of {evaluation.source}", evaluation.step)
    for place, game in enumerate(evaluation.games, start=1):
        for key in ("score", "depth"):
            if key in game and not in_range(game[key]):
                at_step = "" if evaluation.step is None else f" at step {evaluation.step:,}"
                raise UndercroftError(
                    f"Game {place} of {evaluation.source}{at_step} has the {key} {game[key]!r}, which is not "
                    f"{IN_RANGE}. Correct it, or leave that input out."
                )
    return evaluation


def _add_teacher(store: EvaluationRecord, teachers: dict[str, list[EvaluationRecord]]) -> None:
    """Stores of different tasks are one teacher. Other games of the same task are another."""
    alike = [other for stores in teachers.values() for other in stores if other.tasks == store.tasks]
    if alike and teacher_identity(store.source) in (teacher_identity(other.source) for other in alike):
        return
    for stores in teachers.values():
        if not any(other.tasks & store.tasks for other in stores):
            stores.append(store)
            return
    teachers[f"teacher {store.source}" if teachers else "teacher"] = [store]


def _search(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:  # W&B links its latest run, and links can loop
        return
    visited.add(folder.resolve())
    if _is_run(folder):
        yield folder
        return
    if is_katakomba_folder(folder):  # a run that is trained from its config.yaml lands inside it
        yield folder
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.name.startswith("."):
            yield from _search(path, visited)
        elif path.suffix == ".json" and has_no_run(_json(path)):
            yield path


def _is_run(folder: Path) -> bool:
    document = _json(folder / "config.json")
    claimed = isinstance(document, dict) and document.get("format") == RUN_FORMAT
    return claimed or ((folder / "metrics.jsonl").exists() and (folder / "system.json").exists())


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


# The results that come with a game. docs/reference/formats.md describes their file


def read_baselines(path: Path, datasets: Collection[str] = ()) -> list[EvaluationRecord]:
    """Those that name their data are read only if it is among `datasets`. Any others then give way to them."""
    results = read_json(path)["results"]
    of_datasets = [result for result in results if result.get("data") in datasets]
    general = [one for one in results if "data" not in one and not (of_datasets and one["updates"])]
    return [
        EvaluationRecord(
            source=Path(f"baseline {result['name']}"),
            algorithm=f"baseline {result['name']}",
            seed=str(result["train_seed"] if result["updates"] else "none"),
            step=result["updates"],
            games=[_game(result["columns"], row) for row in result["games"]],
            protocol=result["protocol"] | {"seeds": EVALUATION_SEEDS, "eval_seed": _eval_seed(result)},
            trained=bool(result["updates"]),
            is_baseline=True,
        )
        for result in (*of_datasets, *general)
    ]


def _eval_seed(result: Mapping[str, Any]) -> int:
    """The --seed whose range of game seeds has its games."""
    first = game_seeds("eval", 0, 1)[0]
    size = game_seeds("eval", 1, 1)[0] - first
    return (_game(result["columns"], result["games"][0])["seed"] - first) // size


def _game(columns: Sequence[str], row: Sequence[Any]) -> dict[str, Any]:
    return {name: value for name, value in zip(columns, row, strict=True) if value is not None}


def comparable_baselines(evaluations: Sequence[EvaluationRecord], notes: list[str]) -> list[EvaluationRecord]:
    """Those that played every task that is compared, under the same rules. Only their games of those tasks count."""
    results = [evaluation for evaluation in evaluations if evaluation.final]
    tasks = _compared_tasks(results)
    game = game_of_task(min(tasks)) if tasks else None
    path = next(iter(builtin_files(game, "baselines.json")), None) if game else None
    if path is None:
        notes.append("There are no baselines for these results' tasks.")
        return []
    chosen = []
    left_out: dict[str, list[str]] = {}
    for baseline in read_baselines(path, {result.data.identity for result in results if result.data}):
        if obstacle := _obstacle(baseline, tasks, [result.protocol for result in results]):
            left_out.setdefault(obstacle, []).append(baseline.algorithm)
        else:
            chosen.append(replace(baseline, games=[one for one in baseline.games if one["task"] in tasks]))
    notes += [f"Left out: {', '.join(dict.fromkeys(names))}. {why}" for why, names in left_out.items()]
    notes += _other_games(chosen, results)
    return chosen


def _other_games(baselines: Sequence[EvaluationRecord], results: Sequence[EvaluationRecord]) -> list[str]:
    """A note for each set of the baselines' games that some player has not played."""
    notes = []
    for seed in sorted({baseline.protocol["eval_seed"] for baseline in baselines}):
        played = {
            result.source
            for result in results
            if (result.protocol.get("seeds"), result.protocol.get("eval_seed")) == (EVALUATION_SEEDS, seed)
        }
        if others := sorted({result.algorithm for result in results if result.source not in played}):
            notes.append(
                f"The baselines played the games of --seed {seed}, and {listed(others)} played other games, "
                f"so some of the difference is luck. To play the same ones: undercroft eval RUN --seed {seed}"
            )
    return notes


def _compared_tasks(results: Sequence[EvaluationRecord]) -> set[str]:
    algorithms = {result.algorithm for result in results}
    played = [tasks_of(result for result in results if result.algorithm == name) for name in algorithms]
    return set.intersection(*played) if played else set()


def _obstacle(baseline: EvaluationRecord, tasks: set[str], protocols: Sequence[Mapping[str, Any]]) -> str:
    """Why it is not comparable with any of the results, if it is not."""
    if not tasks <= tasks_of([baseline]):
        return "They did not play all of these tasks."
    if sum(game["task"] in tasks for game in baseline.games) < _FEWEST_BASELINE_GAMES:
        return "They played too few games of these tasks."
    protocols = [protocol for protocol in protocols if START_STEP not in protocol]
    if not protocols:
        return "They played from the beginning, and these results took over recorded games."
    differences = [
        [rule for rule in _RULES if protocol.get(rule, baseline.protocol[rule]) != baseline.protocol[rule]]
        for protocol in protocols
    ]
    if not all(differences):
        return ""
    rule = differences[0][0]
    return (
        f"They were played with {rule.replace('_', ' ')} {baseline.protocol[rule]}, and these results with "
        f"{protocols[0][rule]}. `undercroft eval RUN` plays by their rules."
    )


def read_results(
    sources: StrPath | Iterable[StrPath],
    metric: Metric | None = None,
    *,
    step: int | Literal["all"] | None = None,
    protocol: Selection = (),
) -> list[dict[str, Any]]:
    """A record of each game in anything that `report` reads, for `undercroft.stats` or a data frame.

    Its `algorithm` is the name that `report` gives it, so records of one name are of one method and one protocol.
    The other keys include `task`, `episode`, `raw_score`, `normalized_score`, `depth`, `end`, `cause`, `seen`,
    `updates`, `step_limit`, `settings`, `protocol` and `source`.

    Args:
        metric: What to put under `score`, which is what `undercroft.stats` reads; by default the raw score.
        step: Give the games played at this update, or with `all` those of the learning curves, rather
            than each run's final ones.
        protocol: Give only the games whose protocol has these values, such as `{"eval_seed": 31}`.
    """
    inputs = read_inputs(sources)
    chosen = [
        e
        for e in inputs.evaluations
        if (e.final if step is None else e.on_curve if step == "all" else e.step == step)
    ]
    require(bool(chosen), f"No games were played at step {step}.")
    chosen = select(chosen, protocol, inputs.notes)
    groups = pool(chosen, inputs.evaluations)
    tasks = tasks_of(chosen)
    if metric is None and len(tasks) > 1 and not unreferenced_tasks(chosen):
        inputs.notes.append(
            'Scores are raw. To compare across tasks as a report does, pass metric="normalized".'
        )
    metric = choose_metric(metric or "score", groups, inputs.notes)
    if limits := [evaluation.step_limit for evaluation in chosen if evaluation.step_limit]:
        inputs.notes.append(
            f"Records with a step_limit are not of whole games: their score is {within(limits)}."
        )
    for note in dict.fromkeys(inputs.notes):
        say(note)
    return [
        record
        for name, evaluations in groups.items()
        for evaluation in evaluations
        for record in _full_records(name, evaluation, metric)
    ]


def _full_records(name: str, evaluation: EvaluationRecord, metric: Metric) -> Iterator[dict[str, Any]]:
    for record, game in zip(records({name: [evaluation]}, metric), evaluation.games, strict=True):
        yield record | {
            "metric": metric,
            "raw_score": game["score"],
            "normalized_score": normalized_score(game),
            **{key: game.get(key) for key in ("depth", "end", "cause", "seen")},
            "step_limit": evaluation.step_limit,
            "updates": evaluation.updates,
            "settings": dict(evaluation.settings),
            "protocol": dict(evaluation.protocol),
            "source": str(evaluation.source),
        }
