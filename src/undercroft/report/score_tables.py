"""The tables of scores, ends and protocols."""

from collections.abc import Sequence
from dataclasses import replace

from undercroft.report.analysis import Analysis, Comparison, TaskResult
from undercroft.report.caveats import seeds_by_task
from undercroft.report.detail_tables import T_TESTS, detail_tables
from undercroft.report.metrics import TITLES, tasks_of, title_of
from undercroft.report.pooling import describe
from undercroft.report.table_formats import Table, even_decimals, intervals, p_value


def statistic_title(key: str) -> str:
    return "IQM" if key == "iqm" else key.replace("gap_", "gap to ").replace("_", " ").capitalize()


def make_tables(analysis: Analysis) -> dict[str, Table]:
    tables = [make(analysis) for make in (_by_task, _t_tests, _ends, _protocol)] + detail_tables(analysis)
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
    return {table.name: replace(table, measure=limited.get(table.name, "")) for table in tables if table.rows}


def _aggregates(comparison: Comparison, suffix: str) -> Table:
    shown = comparison.aggregates | comparison.teacher_aggregates
    records = [
        {"algorithm": name, "statistic": key, **estimate._asdict()}
        for name, estimates in shown.items()
        for key, estimate in estimates.items()
    ]
    keys = comparison.shown_statistics()
    best = max(abs(estimates["mean"].value) for estimates in comparison.aggregates.values())
    # Beside a teacher and a gap near 100, weak agents still keep two figures.
    interval = intervals((estimates[key] for estimates in shown.values() for key in keys), [best / 10])
    return Table(
        f"aggregates{suffix}",
        f"{comparison.title}, with 95% intervals.",
        ["Algorithm", *map(statistic_title, keys)],
        [[name, *(interval(estimates[key]) for key in keys)] for name, estimates in shown.items()],
        records,
    )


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


def _by_task(analysis: Analysis) -> Table:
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
    )


def _t_tests(analysis: Analysis) -> Table:
    tests = analysis.t_tests
    interval = intervals(tests.values(), (test.high - test.low for test in tests.values()))
    return Table(
        "t_tests",
        f"A's mean minus B's, {T_TESTS}",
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
    def span(values: Sequence[int]) -> str:
        return " to ".join(f"{value:,}" for value in sorted({min(values), max(values)})) if values else ""

    records = [
        {
            "algorithm": name,
            "protocol": describe(evaluations[0].protocol) or "not stated",
            "preset": evaluations[0].settings.get("preset", ""),
            "data_steps": span([e.data.steps for e in evaluations if e.data and e.data.steps]),
            "tasks": len(tasks_of(evaluations)),
            "training_seeds": span(seeds_by_task(evaluations) if evaluations[0].trained else []),
            "games": sum(len(evaluation.games) for evaluation in evaluations),
            "updates": span([e.updates for e in evaluations if e.updates is not None]),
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
