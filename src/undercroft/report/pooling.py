"""Which results are pooled, and what they are called.

A result belongs to a method (its settings, its data and what it started from, less the training seed) and to a
protocol (the rules, the way of playing and the set of seeds). Only results that agree in both are pooled. Whatever
differs goes into the name: `algorithm (method) [protocol]`.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from undercroft.errors import UndercroftError
from undercroft.report.evaluation_record import EvaluationRecord
from undercroft.report.step_limits import within
from undercroft.runs.folder import TRAINING_SEEDS

_SPEAKS_FOR_ITSELF = ("preset", "play", "environment")


def pool(
    evaluations: Sequence[EvaluationRecord], everyone: Sequence[EvaluationRecord]
) -> dict[str, list[EvaluationRecord]]:
    """`evaluations` by name. They are among `everyone`, so that a method is named alike in every figure."""
    methods = _method_names(everyone)
    named = [replace(evaluation, method=methods[id(evaluation)]) for evaluation in evaluations]
    groups: dict[str, list[EvaluationRecord]] = {}
    for evaluation, protocol in zip(named, _protocol_marks(named), strict=True):
        name = f"{evaluation.method} [{protocol}]" if protocol else evaluation.method
        groups.setdefault(name, []).append(evaluation)
    return {name: _each_seed_once(name, members) for name, members in groups.items()}


def describe(values: Mapping[str, Any], keys: Iterable[str] | None = None) -> str:
    return ", ".join(
        str(values[key]) if key in _SPEAKS_FOR_ITSELF else f"{key.replace('_', ' ')} {values[key]}"
        for key in (values if keys is None else keys)
        if key in values
    )


def _differing(mappings: Iterable[Mapping[str, Any]]) -> list[str]:
    """The keys for which those that have them do not all agree."""
    values: dict[str, set[str]] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            values.setdefault(key, set()).add(repr(float(value) if type(value) is int else value))
    return [key for key, seen in values.items() if len(seen) > 1]


# Methods


def _method_names(evaluations: Sequence[EvaluationRecord]) -> dict[int, str]:
    """By each record's id."""
    # An exported network states only a hash of its settings. A run with that hash spells them out.
    spelled_out = {e.experiment: e.settings for e in evaluations if e.experiment and e.settings}
    settings = {id(e): e.settings or spelled_out.get(e.experiment, {}) for e in evaluations}
    presets = {each["preset"] for each in settings.values() if "preset" in each}
    datasets, starts = _data_numbers(evaluations)

    families: dict[tuple[str, Any], list[EvaluationRecord]] = defaultdict(list)
    experiments: dict[str, set[str | None]] = defaultdict(set)
    for evaluation in evaluations:
        families[evaluation.algorithm, settings[id(evaluation)].get("preset")].append(evaluation)
        experiments[evaluation.algorithm].add(evaluation.experiment)

    names = {}
    for (algorithm, _), family in families.items():
        keys = ["preset"] if len(presets) > 1 else []
        keys += _differing(settings[id(evaluation)] for evaluation in family)
        for evaluation in family:
            place = id(evaluation)
            marks = {key: settings[place][key] for key in keys if key in settings[place]}
            if evaluation.experiment and not settings[place] and len(experiments[algorithm]) > 1:
                marks["exported"] = evaluation.experiment.removeprefix(f"{algorithm} ")
            if place in datasets:
                marks["dataset"] = datasets[place]
            if place in starts:
                marks["start"] = starts[place]
            names[place] = f"{algorithm} ({describe(marks)})" if marks else algorithm
    return names


def data_identities(evaluations: Iterable[EvaluationRecord]) -> dict[str, str]:
    """The identity that goes with each fingerprint, for the runs that state only their fingerprint."""
    datasets = [evaluation.data for evaluation in evaluations if evaluation.data]
    return {data.fingerprint: data.identity for data in datasets if data.fingerprint and data.identity}


def _data_numbers(evaluations: Sequence[EvaluationRecord]) -> tuple[dict[int, int], dict[int, int]]:
    """By each record's id: the number of its own data, and that of the data that its ancestors learned from."""
    identities = data_identities(evaluations)
    by_weights = {e.weights: e for e in evaluations if e.weights and e.step != 0}

    def own(evaluation: EvaluationRecord) -> str:
        name = (evaluation.data.identity or evaluation.data.fingerprint) if evaluation.data else ""
        return identities.get(name, name)

    def inherited(evaluation: EvaluationRecord, *descendants: Path) -> tuple[str, ...]:
        if evaluation.earlier_data:
            return tuple(identities.get(name, name) for name in evaluation.earlier_data)
        # A run that states no lineage still names the weights that it began with.
        parent = by_weights.get(evaluation.started_from or "")
        if parent is None or parent.source in (evaluation.source, *descendants):
            return ()
        return (*inherited(parent, *descendants, evaluation.source), own(parent))

    steps: dict[str, int] = defaultdict(int)
    for evaluation in evaluations:
        if evaluation.data:
            steps[own(evaluation)] = max(steps[own(evaluation)], evaluation.data.steps)
    with_data = sorted(
        (e for e in evaluations if e.data), key=lambda e: (steps[own(e)], own(e)), reverse=True
    )
    with_start = sorted(
        (e for e in evaluations if inherited(e)),
        key=lambda e: [(steps[name], name) for name in inherited(e)],
        reverse=True,
    )
    return _numbered([(e, own(e)) for e in with_data]), _numbered([(e, inherited(e)) for e in with_start])


def _numbered(datasets: Sequence[tuple[EvaluationRecord, Hashable]]) -> dict[int, int]:
    """Each dataset in turn takes the lowest number that no other has on any task that it was scored on.

    So a benchmark with one dataset for each task is one method, and two datasets of one task never are.
    Empty if one number does for all.
    """
    tasks: dict[Hashable, set[str]] = defaultdict(set)
    for evaluation, dataset in datasets:
        tasks[dataset] |= evaluation.tasks
    numbers: dict[Hashable, int] = {}
    for dataset in tasks:
        taken = {number for other, number in numbers.items() if tasks[other] & tasks[dataset]}
        numbers[dataset] = min(set(range(1, len(taken) + 2)) - taken)
    if max(numbers.values(), default=1) == 1:
        return {}
    return {id(evaluation): numbers[dataset] for evaluation, dataset in datasets}


# Protocols


def protocol_differences(evaluations: Iterable[EvaluationRecord]) -> list[str]:
    return _differing(map(compared_protocol, evaluations))


def compared_protocol(evaluation: EvaluationRecord) -> dict[str, Any]:
    """That a script does not sample is no difference of protocol. That only some agents see more is one."""
    protocol = dict(evaluation.protocol)
    if protocol:
        protocol.setdefault("seen", False)
    if not evaluation.trained:
        protocol.pop("play", None)
    elif "environment" in protocol:
        protocol.setdefault("observations", "as usual")
    return protocol


def _protocol_marks(evaluations: Sequence[EvaluationRecord]) -> list[str]:
    keys = protocol_differences(evaluations)
    if len({evaluation.step_limit for evaluation in evaluations}) > 1:
        keys.append("step_limit")
    stated = {evaluation.algorithm for evaluation in evaluations if evaluation.protocol}
    # A key that only some have, such as one algorithm's own, is shown only if nothing else tells two results apart.
    alike: dict[tuple[str, str], list[set[str]]] = defaultdict(list)
    for evaluation in evaluations:
        if evaluation.protocol:
            alike[evaluation.method, _mark(evaluation, keys)].append(set(compared_protocol(evaluation)))
    partial = {name: sorted(set.union(*each) - set.intersection(*each)) for name, each in alike.items()}

    marks = []
    for evaluation in evaluations:
        if evaluation.protocol:
            own_keys = partial[evaluation.method, _mark(evaluation, keys)]
            marks.append(_mark(evaluation, [*keys, *own_keys]))
        else:
            marks.append("protocol not stated" if evaluation.algorithm in stated else "")
    return marks


def _mark(evaluation: EvaluationRecord, keys: Sequence[str]) -> str:
    """Worlds that the player learned from are stated even if every result has them."""
    protocol = compared_protocol(evaluation)
    in_words = []
    if evaluation.step_limit and {"step_limit", "max_steps"} & set(keys):
        del protocol["max_steps"]
        in_words.append(within([evaluation.step_limit]))
    if protocol.pop("seen") and not ("seeds" in keys and protocol["seeds"] == TRAINING_SEEDS):
        in_words.append("seen games")
    return ", ".join(filter(None, (describe(protocol, keys), *in_words)))


# Training seeds


def _each_seed_once(name: str, evaluations: Sequence[EvaluationRecord]) -> list[EvaluationRecord]:
    kept: list[EvaluationRecord] = []
    places: dict[tuple[str, str, int | None], int] = {}
    # Runs come first, as a run's record says more than that of its export.
    for evaluation in sorted(evaluations, key=lambda each: each.step is None):
        moment = None if evaluation.final else evaluation.step
        keys = [(task, evaluation.seed, moment) for task in sorted(evaluation.tasks)]
        taken = [key for key in keys if key in places]
        place = places[taken[0]] if taken else len(kept)
        if not taken:
            kept.append(evaluation)
        elif all(places[key] == place for key in taken) and _same_player(kept[place], evaluation):
            games = _by_seed(evaluation) | _by_seed(kept[place])
            kept[place] = replace(kept[place], games=list(games.values()))
        else:
            raise UndercroftError(
                f"{kept[place].source} and {evaluation.source} both have {name} on {taken[0][0]} with the training "
                f"seed {evaluation.seed}. One seed cannot count twice: leave one out, or rename it."
            )
        places |= dict.fromkeys(keys, place)
    return kept


def _same_player(first: EvaluationRecord, second: EvaluationRecord) -> bool:
    """Whether a saved output of `eval` is more games of the script or network that played `first`."""
    if second.step is not None or not second.protocol or first.updates != second.updates:
        return False
    ours = _by_seed(first)
    theirs = _by_seed(second)
    return all(ours[key]["score"] == theirs[key]["score"] for key in ours.keys() & theirs.keys())


def _by_seed(evaluation: EvaluationRecord) -> dict[tuple[str, int], dict[str, Any]]:
    return {(game["task"], game["seed"]): game for game in evaluation.games}
