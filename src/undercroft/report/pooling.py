"""Which results are pooled, and what they are called.

A result belongs to a method (its settings, its data and what it started from, less the training seed) and to a
protocol (the rules, the way of playing and the set of seeds). Only results that agree in both are pooled. Whatever
differs goes into the name: `algorithm (method) [protocol]`.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from undercroft.config.files import standard_key
from undercroft.errors import UndercroftError, require, unknown
from undercroft.report.results import VALIDATION_SEEDS, EvaluationRecord, within
from undercroft.runs.documents import TRAINING_SEEDS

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
    settings = {id(e): e.settings or spelled_out.get(e.experiment or "", {}) for e in evaluations}
    presets = {each["preset"] for each in settings.values() if "preset" in each}
    numbers, starts = _data_numbers(evaluations)
    datasets = _data_labels(evaluations, numbers)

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


def _data_labels(
    evaluations: Sequence[EvaluationRecord], numbers: Mapping[int, int]
) -> Mapping[int, int | str]:
    """The datasets' names, if each number goes with one name, and each name with one number."""
    names = {id(e): e.data.name for e in evaluations if e.data and id(e) in numbers}
    pairs = {(numbers[place], name) for place, name in names.items()}
    is_one_to_one = len(pairs) == len(set(names.values())) == len(set(numbers.values()))
    return names if is_one_to_one and all(names.values()) else numbers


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
    return _differing(map(_compared_protocol, evaluations))


def _compared_protocol(evaluation: EvaluationRecord) -> dict[str, Any]:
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
            alike[evaluation.method, _mark(evaluation, keys)].append(set(_compared_protocol(evaluation)))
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
    protocol = _compared_protocol(evaluation)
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


# Selecting one protocol


Selection = Mapping[str, Any] | Sequence[str]
"""Values by their keys in a protocol, or texts of the form `KEY=VALUE`."""

_OF_THE_GAMES = ("seeds", "eval_seed")


def select(
    evaluations: Sequence[EvaluationRecord], selection: Selection, notes: list[str]
) -> list[EvaluationRecord]:
    """Those that have these values. Tables state no protocol, and scripts no way of playing, so they stay."""
    wanted = _parsed(selection)
    if not wanted:
        return list(evaluations)
    stated = [evaluation for evaluation in evaluations if evaluation.protocol]
    require(bool(stated), "These results state no protocol, so none can be selected. Leave out --protocol.")
    keys = {key for evaluation in stated for key in _protocol(evaluation)}
    for key in sorted(wanted.keys() - keys):
        raise UndercroftError(f"No protocol here has {key}. Choose from: {', '.join(sorted(keys))}.")
    if not any(all(_has(evaluation, key, value) for key, value in wanted.items()) for evaluation in stated):
        shown = [*wanted, *protocol_differences(stated)]
        choices = dict.fromkeys(_written(_protocol(evaluation), shown) for evaluation in stated)
        raise UndercroftError(
            f"No result has {_written(wanted, shown)}. There are: {'; '.join(filter(None, choices))}."
        )

    chosen = [evaluation for evaluation in evaluations if _fits(evaluation, wanted)]
    lacking = sorted({str(e.source) for e in evaluations} - {str(e.source) for e in chosen})
    if lacking:
        notes.append(f"Left out, with no games of {_written(wanted, list(wanted))}: {', '.join(lacking)}.")
    return chosen


def select_for_report(
    evaluations: Sequence[EvaluationRecord], selection: Selection, notes: list[str]
) -> list[EvaluationRecord]:
    """With no other results marked as final. A chosen run keeps the learning curve that was made as it trained."""
    results = select([evaluation for evaluation in evaluations if evaluation.final], selection, notes)
    sources = {result.source for result in results}
    wanted = _parsed(selection)
    marked = []
    for evaluation in evaluations:
        fits = _fits(evaluation, wanted)
        of_training = evaluation.protocol.get("seeds") == VALIDATION_SEEDS
        on_curve = evaluation.on_curve and evaluation.source in sources and (fits or of_training)
        marked.append(replace(evaluation, final=evaluation.final and fits, on_curve=on_curve))
    return marked


def _parsed(selection: Selection) -> dict[str, Any]:
    if isinstance(selection, Mapping):
        return {standard_key(key): value for key, value in selection.items()}
    wanted: dict[str, Any] = {}
    for text in [selection] if isinstance(selection, str) else selection:
        key, equals, value = text.partition("=")
        require(bool(key and equals), f"--protocol takes KEY=VALUE, such as eval_seed=31, not {text!r}.")
        require(
            wanted.setdefault(standard_key(key), value) == value, f"{key} is given two values. Choose one."
        )
    return wanted


def _protocol(evaluation: EvaluationRecord) -> dict[str, Any]:
    return evaluation.protocol | _compared_protocol(evaluation)


def _fits(evaluation: EvaluationRecord, wanted: Mapping[str, Any]) -> bool:
    if not evaluation.protocol:
        return True
    asked = set(wanted)
    if not evaluation.trained:
        asked &= {*_compared_protocol(evaluation), *_OF_THE_GAMES}
    return all(_has(evaluation, key, wanted[key]) for key in asked)


def _has(evaluation: EvaluationRecord, key: str, value: Any) -> bool:
    protocol = _protocol(evaluation)
    return key in protocol and _comparable(protocol[key]) == _comparable(value)


def _comparable(value: Any) -> float | str:
    """The command line gives every value as text."""
    with suppress(ValueError):
        return float(str(value))
    return str(value).strip().casefold()


def _written(protocol: Mapping[str, Any], keys: Sequence[str]) -> str:
    return " ".join(f"{key}={protocol[key]}" for key in dict.fromkeys(keys) if key in protocol)


# The names and the order that the user asked for


Value = TypeVar("Value")
Renames = Mapping[str, str] | Sequence[str]


class Naming:
    """A name stands for itself, and for itself with brackets after it: `cql` for `cql (alpha 0.1)`."""

    def __init__(self, names: Collection[str], rename: Renames, order: Sequence[str]) -> None:
        self._names = names
        if isinstance(rename, Mapping):
            pairs = list(rename.items())
        else:
            pairs = [self._split(text) for text in ([rename] if isinstance(rename, str) else rename)]
        self._new: dict[str, str] = {}
        for old, new in pairs:
            if not any(_stands_for(old, name) for name in names):
                raise unknown("algorithm", old, names)
            require(bool(new.strip()), f"The new name of {old} is empty.")
            require(self._new.setdefault(old, new) == new, f"{old} is given two new names. Choose one.")
        renamed = self._renamed({name: name for name in names})
        self._order = [order] if isinstance(order, str) else list(order)
        for wanted in self._order:
            if not any(_stands_for(wanted, name) for name in (*renamed, *names)):
                raise unknown("algorithm", wanted, renamed)

    def apply(self, by_name: Mapping[str, Value]) -> dict[str, Value]:
        return self._renamed({name: by_name[name] for name in sorted(by_name, key=self._place)})

    def _renamed(self, by_name: Mapping[str, Value]) -> dict[str, Value]:
        old_names: dict[str, str] = {}
        for name in by_name:
            new = self._new_name(name)
            require(
                old_names.setdefault(new, name) == name,
                f"{old_names[new]} and {name} would both be named {new}. Unlike results are never pooled.",
            )
        return {new: by_name[old] for new, old in old_names.items()}

    def _new_name(self, name: str) -> str:
        if matches := [old for old in self._new if _stands_for(old, name)]:
            old = max(matches, key=len)
            return self._new[old] + name.removeprefix(old)
        # A learning curve's name can have another protocol than its result's name has.
        method = method_of(name)
        results = [known for known in self._names if method_of(known) == method]
        if len(results) == 1 and results[0] in self._new:
            return self._new[results[0]] + name.removeprefix(method)
        return name

    def _place(self, name: str) -> int:
        new = self._new_name(name)
        for fits in (lambda wanted: wanted == new, lambda w: _stands_for(w, new) or _stands_for(w, name)):
            if wanted := next(filter(fits, self._order), None):
                return self._order.index(wanted)
        return len(self._order)

    def _split(self, text: str) -> tuple[str, str]:
        """Either name may have an = of its own."""
        splits = [(text[:at].strip(), text[at + 1 :].strip()) for at, sign in enumerate(text) if sign == "="]
        require(bool(splits), f"--rename takes OLD=NEW, not {text!r}.")
        known = [pair for pair in splits if any(_stands_for(pair[0], name) for name in self._names)]
        return known[-1] if known else splits[0]


def method_of(name: str) -> str:
    """A name without its protocol."""
    return name.partition(" [")[0]


def _stands_for(short: str, name: str) -> bool:
    return name == short or name.startswith((f"{short} (", f"{short} ["))
