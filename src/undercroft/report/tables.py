"""The report's tables."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from undercroft.config.files import standard_key
from undercroft.data.counts import count_parts
from undercroft.errors import unknown
from undercroft.game import Outcomes
from undercroft.report.analysis import Analysis, Comparison, TaskResult
from undercroft.report.behaviour import (
    COUNTED_GAMES,
    IDLE,
    RATE_TIME,
    WATCHED_GAMES,
    WATCHED_STEPS,
    Behaviour,
    Failures,
)
from undercroft.report.caveats import seeds_by_task
from undercroft.report.differences import CHECKPOINT_KEYS, RUN_KEYS, Variation
from undercroft.report.formats import Table, counted, even_decimals, intervals, p_value
from undercroft.report.pooling import describe
from undercroft.report.results import TITLES, tasks_of, title_of
from undercroft.stats import Estimate, WelchTest

_SIGNIFICANCE = 0.05


def statistic_title(key: str) -> str:
    return "IQM" if key == "iqm" else key.replace("gap_", "gap to ").replace("_", " ").capitalize()


def make_tables(analysis: Analysis) -> dict[str, Table]:
    tables = [make(analysis) for make in (_by_task, _t_tests, _ends, _protocol)] + _detail_tables(analysis)
    main = analysis.comparisons[0]
    measures = dict.fromkeys(("by_task", "t_tests", "run_t_tests", "seed_gaps"), main.title)
    measures["checkpoint_t_tests"] = title_of(main.metric, analysis.curve_groups)
    measures["gains"] = title_of("score", analysis.groups)
    for comparison in analysis.comparisons:
        suffix = "" if comparison is main else f"-{comparison.metric}-{comparison.scope}"
        for table in (_aggregates(comparison, suffix), _improvement(comparison, suffix)):
            tables.append(table)
            measures[table.name] = comparison.title
    limited = {name: title for name, title in measures.items() if title not in TITLES.values()}
    return {
        table.name: replace(table, measure=limited.get(table.name, "")) for table in tables if table.rows
    } | {table.name: table for table in paper_tables(analysis)}


def _aggregates(
    comparison: Comparison, suffix: str, columns: Sequence[str] = (), rivals: Sequence[Sequence[str]] = ()
) -> Table:
    shown = comparison.aggregates | comparison.teacher_aggregates
    records = [
        {"algorithm": name, "statistic": key, **estimate._asdict()}
        for name, estimates in shown.items()
        for key, estimate in estimates.items()
    ]
    keys = columns or comparison.shown_statistics()
    best = max(abs(estimates["mean"].value) for estimates in comparison.aggregates.values())
    # Beside a teacher and a gap near 100, weak agents still keep two figures.
    interval = intervals((estimates[key] for estimates in shown.values() for key in keys), [best / 10])
    bold = set()
    for (column, key), names in itertools.product(enumerate(keys, start=1), rivals):
        best_ones = _tied_for_best({name: shown[name][key] for name in names}, lowest="gap_" in key)
        bold |= {(list(shown).index(name), column) for name in best_ones}
    return Table(
        f"aggregates{suffix}",
        f"{comparison.title}, with 95% intervals.",
        ["Algorithm", *map(statistic_title, keys)],
        [[name, *(interval(estimates[key]) for key in keys)] for name, estimates in shown.items()],
        records,
        bold=bold,
    )


# For a paper: with the best in bold, and the protocol in the caption


_TIES = "Bold marks the best, and those whose intervals overlap its interval."


def paper_tables(analysis: Analysis) -> Iterator[Table]:
    main = analysis.comparisons[0]
    protocol = _protocol_in_words(analysis)
    table = _aggregates(main, "", _chosen_columns(main, analysis.options.columns), _rivals(analysis))
    yield replace(table, name="paper", caption=f"{table.caption} {_TIES} {protocol}", is_float=True)
    if len(analysis.by_task) > 1:
        table = _by_task(analysis, for_paper=True)
        ties = "Bold marks each task's best, and those that a t-test does not tell from it."
        yield replace(
            table, name="paper_by_task", caption=f"{table.caption} {ties} {protocol}", is_float=True
        )
    if (table := _by_dataset(analysis)).rows:
        yield replace(table, caption=f"{table.caption} {_TIES} {protocol}")


def _chosen_columns(comparison: Comparison, columns: Sequence[str]) -> list[str]:
    offered = list(next(iter(comparison.aggregates.values())))
    names = [
        standard_key(name)
        for entry in ([columns] if isinstance(columns, str) else columns)
        for name in entry.split(",")
    ]
    by_name = {"gap" if "gap_" in key else key: key for key in offered}
    for name in (name for name in names if name not in by_name):
        raise unknown("column", name, by_name)
    return [by_name[name] for name in names] or comparison.shown_statistics()


def _rivals(analysis: Analysis) -> list[list[str]]:
    """The names of the results that faced the same test. A score on seen worlds competes with none."""
    alike = defaultdict(list)
    for name, (first, *_) in analysis.groups.items():
        if not first.is_seen:
            rules = [first.protocol.get(key) for key in ("environment", "options", "wrappers", "start_step")]
            alike[repr((rules, first.step_limit))].append(name)
    return list(alike.values())


def _tied_for_best(estimates: Mapping[str, Estimate], *, lowest: bool = False) -> list[str]:
    """One result alone is not the best of anything."""
    if len(estimates) < 2:
        return []
    best = (min if lowest else max)(estimates.values(), key=lambda estimate: estimate.value)
    return [name for name, one in estimates.items() if one.high >= best.low and one.low <= best.high]


def _protocol_in_words(analysis: Analysis) -> str:
    """What all the results share. Their names say the rest."""
    groups = list(analysis.groups.values())
    protocols = [group[0].protocol for group in groups if group[0].trained] or [
        group[0].protocol for group in groups
    ]
    shared = {
        key: value for key, value in protocols[0].items() if all(p.get(key) == value for p in protocols)
    }
    tasks = analysis.comparisons[0].tasks
    facts = [tasks[0] if len(tasks) == 1 else counted(len(tasks), "task")] if tasks else []
    if seeds := [count for group in groups if group[0].trained for count in seeds_by_task(group)]:
        facts.append(f"training seeds: {_span(seeds)}")
    facts.append(f"games for each: {_span([len(one.games) for group in groups for one in group])}")
    if updates := [one.updates for group in groups for one in group if one.updates]:
        facts.append(f"updates: {_span(updates)}")
    return f"Protocol: {'; '.join(filter(None, (*facts, describe(shared))))}."


def _span(values: Sequence[int]) -> str:
    return " to ".join(f"{value:,}" for value in sorted({min(values), max(values)})) if values else ""


def _by_dataset(analysis: Analysis) -> Table:
    """Empty unless some method was trained on several datasets."""
    main = analysis.comparisons[0]
    cells: dict[str, dict[str, Estimate]] = defaultdict(dict)
    names = {}
    for name, (first, *_) in analysis.groups.items():
        if first.data and (mark := f"dataset {first.data.name}") in name:
            method = name.replace(f", {mark}", "").replace(f"{mark}, ", "").replace(f" ({mark})", "")
            names[method, first.data.name] = name
            cells[method][first.data.name] = main.aggregates[name]["mean"]
    datasets = list(dict.fromkeys(dataset for row in cells.values() for dataset in row))
    write = intervals(estimate for row in cells.values() for estimate in row.values())
    bold = {
        (list(cells).index(method), column)
        for column, dataset in enumerate(datasets, start=1)
        for alike in _rivals(analysis)
        for method in _tied_for_best(
            {method: row[dataset] for method, row in cells.items() if names.get((method, dataset)) in alike}
        )
    }
    return Table(
        "paper_by_dataset",
        f"Mean {main.title.lower()} by the dataset that was learned from, with 95% intervals.",
        ["Algorithm", *datasets],
        [
            [method, *(write(row[name]) if name in row else "" for name in datasets)]
            for method, row in cells.items()
        ],
        [{"algorithm": m, "dataset": d, **e._asdict()} for m, row in cells.items() for d, e in row.items()],
        bold=bold,
        is_float=True,
    )


# For the page


def _improvement(comparison: Comparison, suffix: str) -> Table:
    return Table(
        f"probability_of_improvement{suffix}",
        "The chance that a game of A is better than one of B on the same task, with 95% intervals.",
        ["A", "B", "Probability"],
        [
            [a, b, f"{e.value:.2f} ({e.low:.2f} to {e.high:.2f})"]
            for (a, b), e in comparison.favourable_pairs().items()
        ],
        [{"a": a, "b": b, **estimate._asdict()} for (a, b), estimate in comparison.improvement.items()],
        text_columns=2,
    )


def _by_task(analysis: Analysis, for_paper: bool = False) -> Table:
    means = [[result.mean for result in row.values()] for row in analysis.by_task.values()]
    # Tasks can have unlike scales, and each keeps two figures.
    number = even_decimals(
        (mean for row in means for mean in row), (max(map(abs, row)) / 10 for row in means)
    )

    def cell(result: TaskResult | None) -> str:
        if result is None:
            return "not played"
        return number(result.mean) + (
            "" if result.standard_error is None else f" ± {number(result.standard_error)}"
        )

    names = list(
        dict.fromkeys((*analysis.groups, *(name for row in analysis.by_task.values() for name in row)))
    )
    bold = set()
    for (place, (task, row)), alike in itertools.product(
        enumerate(analysis.by_task.items()), _rivals(analysis)
    ):
        rivals = {name: result.mean for name, result in row.items() if name in alike}
        best = max(rivals, key=rivals.__getitem__, default=None)
        for name in rivals if best and len(rivals) > 1 else ():
            test = analysis.t_tests.get((task, name, best or "")) or analysis.t_tests.get(
                (task, best or "", name)
            )
            if test is None or test.p_value >= _SIGNIFICANCE:
                bold.add((place, 1 + names.index(name)))
    return Table(
        "by_task",
        f"Mean {analysis.comparisons[0].title.lower()} ± its standard error, which is over training seeds "
        "where there are several, and otherwise over games.",
        ["Task", *names],
        [[task, *(cell(row.get(name)) for name in names)] for task, row in analysis.by_task.items()],
        [
            {"task": t, "algorithm": name, **vars(r)}
            for t, row in analysis.by_task.items()
            for name, r in row.items()
        ],
        bold=bold if for_paper else (),
    )


def _t_tests(analysis: Analysis) -> Table:
    tests = analysis.t_tests
    interval = intervals(tests.values(), (test.high - test.low for test in tests.values()))
    return Table(
        "t_tests",
        f"A's mean minus B's, {_T_TESTS}",
        ["Task", "A", "B", "Over", "Difference", "p"],
        [[*key, t.unit, interval(t), p_value(t.p_value)] for key, t in tests.items()],
        [{"task": task, "a": a, "b": b, **test._asdict()} for (task, a, b), test in tests.items()],
        text_columns=4,
    )


def _ends(analysis: Analysis) -> Table:
    ends = analysis.ends
    kinds = sorted({end for counted in ends.values() for end in counted})
    return Table(
        "ends",
        "The number of games that ended in each way.",
        ["Algorithm", *(kind.replace("_", " ") for kind in kinds)],
        [[name, *(f"{counted[kind]:,}" for kind in kinds)] for name, counted in ends.items()],
        [
            {"algorithm": name, "end": kind, "games": counted[kind]}
            for name, counted in ends.items()
            for kind in kinds
        ],
    )


def _protocol(analysis: Analysis) -> Table:
    records = [
        {
            "algorithm": name,
            "protocol": describe(evaluations[0].protocol) or "not stated",
            "preset": evaluations[0].settings.get("preset", ""),
            "data_steps": _span([e.data.steps for e in evaluations if e.data and e.data.steps]),
            "tasks": len(tasks_of(evaluations)),
            "training_seeds": _span(seeds_by_task(evaluations) if evaluations[0].trained else []),
            "games": sum(len(evaluation.games) for evaluation in evaluations),
            "updates": _span([e.updates for e in evaluations if e.updates is not None]),
        }
        for name, evaluations in analysis.groups.items()
    ]
    titles = [
        "Algorithm",
        "Protocol",
        "Preset",
        "Steps of data",
        "Tasks",
        "Training seeds",
        "Games",
        "Updates",
    ]
    columns = {
        key: title for key, title in zip(records[0], titles, strict=True) if any(r[key] for r in records)
    }
    return Table(
        "protocol",
        "How each algorithm's games were played. The updates include those of any policy that it started from.",
        list(columns.values()),
        [[f"{r[key]:,}" if isinstance(r[key], int) else str(r[key]) for key in columns] for r in records],
        records,
        text_columns=2 + ("preset" in columns),
    )


# Behaviour, and differences within a method


_T_TESTS = (
    "by a two-tailed t-test: paired where two runs played the same game seeds, and otherwise Welch's. "
    "There is no correction for the number of tests."
)


def _detail_tables(analysis: Analysis) -> list[Table]:
    behaviour, variation = analysis.behaviour, analysis.variation
    return [
        _shares(
            "milestones", "The share of games that reached each item.", "item", "player", behaviour.milestones
        ),
        _shares(
            "action_frequencies",
            "The share of the data's steps at which each action was taken, before any step is left out.",
            "action",
            "dataset",
            behaviour.action_shares,
        ),
        causes_table(analysis.failures),
        rates_table(
            analysis.failures, teachers_sampled=not analysis.failures.rates.keys() <= analysis.groups.keys()
        ),
        _rare_actions(behaviour),
        _tests(
            "checkpoint_t_tests",
            f"Each checkpoint's mean minus that of the one before, {_T_TESTS}",
            CHECKPOINT_KEYS,
            variation.checkpoints,
        ),
        _tests(
            "run_t_tests",
            f"One run's mean minus that of another with the same settings, {_T_TESTS}",
            RUN_KEYS,
            variation.runs,
        ),
        _late_loss(variation),
        _seed_gaps(analysis),
        _gains(analysis),
    ]


def _shares(
    name: str, caption: str, row: str, column: str, columns: Mapping[str, Mapping[str, float]]
) -> Table:
    keys = list(dict.fromkeys(key for shares in columns.values() for key in shares))
    percents = [100 * share for shares in columns.values() for share in shares.values()]
    percent = even_decimals(percents, percents, figures=2)
    return Table(
        name,
        caption,
        [row.title(), *columns],
        [
            [key, *(f"{percent(100 * shares[key])}%" if key in shares else "" for shares in columns.values())]
            for key in keys
        ],
        [{column: who, row: key, "share": s} for who, shares in columns.items() for key, s in shares.items()],
    )


def _rare_actions(behaviour: Behaviour) -> Table:
    rows, records = [], []
    for action, by_agent in behaviour.rare_actions.items():
        for name, counts in by_agent.items():
            below, bins = np.cumsum(counts) / sum(counts), len(counts)
            low, high = float(below[0]), float(1 - below[bins // 2 - 1])
            ceiling = (int(np.searchsorted(below, 0.99)) + 1) / bins
            rows.append([action, name, f"{sum(counts):,}", f"{low:.1%}", f"{high:.1%}", f"{ceiling:.0%}"])
            records.append(
                {"action": action, "algorithm": name, "decisions": sum(counts)}
                | {"share_under_0.05": low, "share_over_0.5": high, "bound_of_99_percent": ceiling}
            )
    return Table(
        "rare_actions",
        "The probability that the agent gave each rare action, at the decisions where it had the materials.",
        ["Action", "Algorithm", "Decisions", "Gave under 5%", "Gave over 50%", "99% were under"],
        rows,
        records,
        text_columns=2,
    )


def _tests(name: str, caption: str, keys: Sequence[str], tests: Mapping[Any, WelchTest]) -> Table:
    interval = intervals(tests.values(), (test.high - test.low for test in tests.values()))
    return Table(
        name,
        caption,
        [*(key.replace("_", " ").capitalize() for key in keys), "Difference", "p"],
        [
            [
                *(f"{k:,}" if isinstance(k, int) else k for k in key),
                interval(test),
                p_value(test.p_value),
            ]
            for key, test in tests.items()
        ],
        [dict(zip(keys, key, strict=True)) | test._asdict() for key, test in tests.items()],
    )


def _late_loss(variation: Variation) -> Table:
    spreads = variation.late_loss
    number = even_decimals((s.mean for s in spreads.values()), (s.deviation for s in spreads.values()))
    return Table(
        "late_loss",
        "The training loss over the last tenth of each run. Each logged point is a mean of log_every updates.",
        ["Algorithm", "Seed", "Mean", "Standard deviation", "Logged points"],
        [[*run, number(s.mean), number(s.deviation), f"{s.points:,}"] for run, s in spreads.items()],
        [{"algorithm": name, "seed": seed, **spread._asdict()} for (name, seed), spread in spreads.items()],
    )


def _seed_gaps(analysis: Analysis) -> Table:
    gaps = analysis.seed_gaps
    number = even_decimals(gap.fresh for gap in gaps)
    interval = intervals(gap.test for gap in gaps)
    return Table(
        "seed_gaps",
        "The mean on the training games' own seeds and on fresh ones, and the gap with its 95% interval.",
        ["Algorithm", "Task", "Over", "Seen", "Fresh", "Gap", "p"],
        [
            [name, task, test.unit, number(seen), number(fresh), interval(test), p_value(test.p_value)]
            for name, task, seen, fresh, test in gaps
        ],
        [dict(zip(gap._fields, gap[:-1], strict=False)) | gap.test._asdict() for gap in gaps],
        text_columns=3,
    )


def _gains(analysis: Analysis) -> Table:
    gains = analysis.gains
    number = even_decimals(gain.end for gain in gains)
    interval = intervals(gain.test for gain in gains)
    return Table(
        "gains",
        "The mean score before and after learning from play, on the same games, and the gain with its 95% interval.",
        ["Algorithm", "Task", "Over", "Start", "End", "Times", "Gain", "p"],
        [
            [
                *(name, task, test.unit, number(start), number(end)),
                *(f"{end / start:.2f}" if start > 0 else "", interval(test), p_value(test.p_value)),
            ]
            for name, task, start, end, test in gains
        ],
        [dict(zip(gain._fields, gain[:-1], strict=False)) | gain.test._asdict() for gain in gains],
        text_columns=3,
    )


# Causes, and rates of behaviour


_MOST_CAUSES = 12


def causes_table(failures: Failures) -> Table:
    shares = {}
    records = []
    for name, causes in failures.causes.items():
        games = sum(causes.values())
        shares[name] = {part: count / games for part, count in count_parts(failures.game, causes).items()}
        records += [{"player": name, "cause": c, "games": n, "share": n / games} for c, n in causes.items()]
    overall: Counter[str] = Counter()
    for by_part in shares.values():
        overall.update(by_part)
    shown = [part for part, _ in overall.most_common(_MOST_CAUSES)]
    caption = "The share of games by cause."
    if any(sum(by_part.values()) > 1 + 1e-9 for by_part in shares.values()):
        caption += " A game counts under each part of its cause, so a column can pass 100%."
    if len(overall) > len(shown):
        caption += f" These are the commonest of {len(overall):,}, and the CSV has every cause."
    rows = [[part, *(f"{by_part.get(part, 0):.1%}" for by_part in shares.values())] for part in shown]
    return Table("causes", caption, ["Cause", *shares], rows, records)


def rates_table(failures: Failures, teachers_sampled: bool) -> Table:
    clock = Outcomes.of(failures.game).clock if failures.game else None
    rates = failures.rates
    rows = []
    write: Callable[[float], str]
    for behaviour in dict.fromkeys(name for by_behaviour in rates.values() for name in by_behaviour):
        values = [by_behaviour.get(behaviour) for by_behaviour in rates.values()]
        if behaviour == IDLE:
            title = "keys that take no time"
            write = "{:.1%}".format
        else:
            title = f"{behaviour}, per {RATE_TIME:,} {clock}"
            write = even_decimals([value for value in values if value], figures=2)
        rows.append([title, *("" if value is None else write(value) for value in values)])
    caption = "How often each command was given, whether or not it worked, "
    caption += "and the share of keys that left the game's clock as it was."
    if teachers_sampled:
        caption += (
            f" A teacher's commands are counted in up to {COUNTED_GAMES} of its games, and its share "
            f"in the first {WATCHED_STEPS:,} steps of up to {WATCHED_GAMES}."
        )
    records = [
        {"player": name, "behaviour": behaviour, "rate": rate}
        for name, by_behaviour in rates.items()
        for behaviour, rate in by_behaviour.items()
    ]
    return Table("behaviour_rates", caption, ["Behaviour", *rates], rows, records)
