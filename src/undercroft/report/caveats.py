"""What a reader must know before trusting a comparison."""

from collections import Counter
from collections.abc import Collection, Sequence

from undercroft.data.schema import START_STEP
from undercroft.game import Benchmark
from undercroft.game.registry import game_of_task
from undercroft.report.formats import counted, listed
from undercroft.report.pooling import protocol_differences
from undercroft.report.results import VALIDATION_SEEDS, EvaluationRecord, Groups, tasks_of, within
from undercroft.stats.samples import ENOUGH_SEEDS, Resample

_UNEVEN_TRAINING = 0.8
_FEWEST_GAMES = 5


def seeds_by_task(evaluations: Sequence[EvaluationRecord]) -> list[int]:
    return list(Counter(task for evaluation in evaluations for task in tasks_of([evaluation])).values())


def fewest_seeds(evaluations: Sequence[EvaluationRecord], tasks: Collection[str]) -> int | None:
    """On any of those tasks, if some are named. None for a player that was not trained."""
    seeds = Counter(task for e in evaluations for task in tasks_of([e]) if not tasks or task in tasks)
    return min(seeds.values()) if evaluations[0].trained else None


def too_few_games(evaluations: Sequence[EvaluationRecord], tasks: Collection[str]) -> bool:
    """A lone game shows no variance, and a handful by one player says little of it."""
    games = Counter(
        game["task"]
        for evaluation in evaluations
        for game in evaluation.games
        if not tasks or game["task"] in tasks
    )
    has_enough_runs = (fewest_seeds(evaluations, tasks) or 1) >= ENOUGH_SEEDS
    return min(games.values()) < 2 or (games.total() < _FEWEST_GAMES and not has_enough_runs)


def protocols_differ(groups: Groups) -> bool:
    """Games of another --seed are another sample of the same thing, so that alone leaves a comparison fair."""
    return bool(set(protocol_differences(evaluations[0] for evaluations in groups.values())) - {"eval_seed"})


def _protocol_caveats(groups: Groups) -> list[str]:
    results = {name: evaluations[0] for name, evaluations in groups.items()}
    notes = []
    if protocols_differ(groups):
        notes.append(
            "These results were played under different protocols. The differences are in square brackets."
        )
    differences = protocol_differences(results.values())
    if len({result.method for result in results.values()}) < len(results) and differences:
        notes.append(
            "One method's games under different protocols are never pooled. To report one protocol, add "
            f"--protocol KEY=VALUE. Here they differ in {listed(differences)}."
        )
    if limits := [result.step_limit for result in results.values() if result.step_limit]:
        notes.append(
            f"A score {within(limits)} is of games that were truncated there, and whole games may score far more. "
            "`undercroft eval` plays whole games."
        )
    if taken_over := [name for name, result in results.items() if START_STEP in result.protocol]:
        notes.append(
            f"The games of {listed(taken_over)} were taken over from recordings, "
            "and their scores include what was earned before."
        )
    if repeated := [name for name, result in results.items() if "repeats" in result.protocol]:
        notes.append(
            f"The repeats of each game of {listed(repeated)} count as one game, with their mean score."
        )
    if seen := [name for name, result in results.items() if result.protocol.get("seen")]:
        notes.append(
            f"The games of {listed(seen)} are in worlds that the player learned from, "
            "so they do not show how it plays new ones."
        )
    return notes


def caveats(groups: Groups, shared: Collection[str], resample: Resample) -> list[str]:
    played = sorted(tasks_of(evaluation for evaluations in groups.values() for evaluation in evaluations))
    notes = [
        note
        for task in played
        if (game := game_of_task(task)) and (note := Benchmark.of(game).task_caveat(task))
    ]
    notes += _protocol_caveats(groups)
    unstated = [name for name, evaluations in groups.items() if not evaluations[0].protocol]
    if 0 < len(unstated) < len(groups):
        notes.append(f"The protocol of {listed(unstated)} is not stated, and may differ from the others'.")
    if not shared:
        notes.append(
            "No task was played by every algorithm, so each is shown on its own tasks and none is compared."
        )
    for name, evaluations in groups.items():
        if shared and (extra := sorted(tasks_of(evaluations) - set(shared))):
            notes.append(
                f"Algorithms are compared on the {counted(len(shared), 'task')} that all of them played. "
                f"The games of {name} on {listed(extra)} appear only in the tables by task."
            )
        steps = [evaluation.updates for evaluation in evaluations if evaluation.updates is not None]
        if steps and min(steps) < _UNEVEN_TRAINING * max(steps):
            notes.append(
                f"The runs of {name} were evaluated at different updates, from {min(steps):,} to {max(steps):,}."
            )
    lengths = {
        name: max(evaluation.updates or 0 for evaluation in evaluations)
        for name, evaluations in groups.items()
    }
    if (trained := {n: s for n, s in lengths.items() if s}) and min(
        trained.values()
    ) < _UNEVEN_TRAINING * max(trained.values()):
        notes.append(
            f"The numbers of updates differ: {listed(f'{step:,} for {n}' for n, step in trained.items())}."
        )
    if scant := [name for name, evaluations in groups.items() if too_few_games(evaluations, shared)]:
        notes.append(f"There are too few games of {listed(scant)} for their intervals to mean anything.")
    seeds = {name: fewest_seeds(evaluations, shared) for name, evaluations in groups.items()}
    if lone := [name for name in seeds if seeds[name] == 1]:
        notes.append(
            f"With 1 training seed a task, the intervals of {listed(lone)} are over games only, "
            f"and leave out how training varies. Use {ENOUGH_SEEDS} or more."
        )
    if resample == "seeds" and (few := [name for name in seeds if seeds[name] == 2]):
        notes.append(
            f"With 2 training seeds a task, the intervals of {listed(few)} can be very wide. "
            f"Use {ENOUGH_SEEDS} or more."
        )
    if resample == "episodes":
        notes.append(
            "Each game is treated as a run of its own, which hides the variance between training seeds."
        )
    if watched := [
        name
        for name, evaluations in groups.items()
        if evaluations[0].protocol.get("seeds") == VALIDATION_SEEDS
    ]:
        notes.append(
            f"The games of {listed(watched)} are those watched during training. `undercroft eval` plays fresh ones."
        )
    return notes


def teacher_caveats(teachers: Groups, groups: Groups, shared: Collection[str]) -> list[str]:
    notes = []
    for name, stores in teachers.items():
        if missing := set(shared) - tasks_of(stores):
            notes.append(
                f"There are no games of {name} on {few_tasks(missing)}, so it has no line where those count."
            )
        ends = Counter(game.get("end") for store in stores for game in store.games)
        if truncated := ends["step_limit"] + ends["cut"]:
            notes.append(
                f"{truncated:,} of the {ends.total():,} games of {name} were truncated, "
                "and count with the score that they had reached."
            )
        if any(evaluations[0].step_limit for evaluations in groups.values()):
            notes.append(
                f"The games of {name} count as they were recorded, without the agents' limit of steps."
            )
    return notes


def few_tasks(names: Collection[str]) -> str:
    return ", ".join(sorted(names)) if len(names) <= 3 else f"{len(names)} tasks"
