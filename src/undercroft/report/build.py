"""Making a report."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from undercroft.errors import require
from undercroft.report.analysis import Analysis, Comparison, Method, analyse
from undercroft.report.baselines import comparable_baselines
from undercroft.report.inputs import read_inputs
from undercroft.report.metrics import Metric
from undercroft.report.naming import Renames
from undercroft.report.page import PAGE, write_page
from undercroft.report.selection import Selection, select_for_report
from undercroft.report.variation import CHECKPOINT_KEYS, RUN_KEYS
from undercroft.report.verdict import verdict
from undercroft.stats import Estimate, WelchTest
from undercroft.stats.samples import Resample
from undercroft.system.files import StrPath, read_json, scratch_beside

_SUMMARY = "report.json"


def make_report(
    sources: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    metric: Metric | None = None,
    resample: Resample = "seeds",
    gap_to: float | None = None,
    thresholds: Sequence[float] = (),
    seed: int = 0,
    rename: Renames = (),
    order: Sequence[str] = (),
    baselines: bool = False,
    protocol: Selection = (),
) -> dict[str, Any]:
    """Write `index.html`, `figures/`, `tables/` and `report.json` into `out`, and return the last.

    Args:
        sources: Run folders, Katakomba's result folders, folders of either, CSV tables, and the JSON of
            `eval`. A store, a tape or `builtin` among them is drawn as the teacher.
        out: An earlier report there is replaced. No other file is touched.
        metric: By default `normalized` if every task has a reference score, and otherwise `score`.
        resample: `seeds` gives intervals over training seeds; `episodes` treats each game as a run.
        gap_to: What the optimality gap is measured to. By default 100 for normalised scores, and otherwise
            there is no gap.
        thresholds: For the performance profile; by default, round numbers that span the scores.
        seed: For the intervals that are found by random draws.
        rename: New names by old ones, or texts of the form `OLD=NEW`. What is in brackets after a name stays.
        order: These algorithms come first, in this order.
        baselines: Add the results that come with Undercroft, where they have the same tasks and rules.
        protocol: Report only the results whose protocol has these values, such as `{"eval_seed": 31}`.
    """
    method = Method(resample, gap_to, thresholds, seed)
    folder = Path(out)
    earlier = _earlier_files(folder)
    inputs = read_inputs(sources)
    inputs.evaluations = select_for_report(inputs.evaluations, protocol, inputs.notes)
    if baselines:
        inputs.evaluations += comparable_baselines(inputs.evaluations, inputs.notes)
    analysis = analyse(inputs, metric, method, rename, order)
    require("thresholds" not in analysis.groups, "An algorithm cannot be named 'thresholds'. Rename it.")
    with scratch_beside(folder / PAGE) as scratch:
        draft = scratch / "report"
        draft.mkdir()
        write_page(analysis, draft)
        files = sorted(str(path.relative_to(draft)) for path in draft.rglob("*") if path.is_file())
        for name in set(files) - earlier:
            require(not (folder / name).exists(), f"{folder / name} exists already. Choose another output.")
        summary = _summary(analysis) | {"files": files}
        (draft / _SUMMARY).write_text(json.dumps(summary, indent=1) + "\n", encoding="utf-8")
        for name in earlier - set(files):
            (folder / name).unlink()
        for name in (_SUMMARY, *files):  # the list goes first, so that a kill leaves no file unaccounted for
            (folder / name).parent.mkdir(exist_ok=True)
            os.replace(draft / name, folder / name)
    return summary | {"page": str(folder / PAGE)}


def _earlier_files(folder: Path) -> set[str]:
    """Those files of an earlier report here that still exist."""
    require(not folder.exists() or folder.is_dir(), f"{folder} exists already, and is not a folder.")
    if not (folder / _SUMMARY).exists():
        return set()
    summary = read_json(folder / _SUMMARY)
    ours = isinstance(summary, dict) and summary.keys() >= {"files", "aggregates"}
    require(ours, f"{folder / _SUMMARY} exists already, and is not a report's. Choose another output.")
    present = (folder / PAGE, *folder.glob("figures/*"), *folder.glob("tables/*"))
    return {str(path.relative_to(folder)) for path in present if path.is_file()} & set(summary["files"])


def _summary(analysis: Analysis) -> dict[str, Any]:
    main, *others = analysis.comparisons
    return {
        "verdict": " ".join(verdict(analysis)),
        "notes": analysis.notes,
        "resample": analysis.method.resample,
        **_comparison(main),
        "other_comparisons": [_comparison(comparison) for comparison in others],
        "learning_curves": {
            name: {
                "steps": list(curve),
                "step_limit": analysis.curve_groups[name][0].step_limit,
                **_columns(curve.values()),
            }
            for name, curve in analysis.curves.get(main.metric, {}).items()
        },
        "by_task": {
            task: {name: vars(r) for name, r in row.items()} for task, row in analysis.by_task.items()
        },
        "t_tests": _tests(("task", "a", "b"), analysis.t_tests),
        **vars(analysis.behaviour),
        "run_t_tests": _tests(RUN_KEYS, analysis.variation.runs),
        "checkpoint_t_tests": _tests(CHECKPOINT_KEYS, analysis.variation.checkpoints),
        "seed_gaps": _tests(
            ("algorithm", "task", "seen", "fresh"), {gap[:-1]: gap.test for gap in analysis.seed_gaps}
        ),
        "gains": _tests(
            ("algorithm", "task", "start", "end"), {gain[:-1]: gain.test for gain in analysis.gains}
        ),
        "late_loss": [
            {"algorithm": name, "seed": seed, **spread._asdict()}
            for (name, seed), spread in analysis.variation.late_loss.items()
        ],
        "step_limits": {name: evaluations[0].step_limit for name, evaluations in analysis.groups.items()},
        "ends": {name: dict(counted) for name, counted in analysis.ends.items()},
        "causes": analysis.failures.causes,
        "survival": analysis.failures.survival,
        "behaviour_rates": analysis.failures.rates,
        "protocols": {name: evaluations[0].protocol for name, evaluations in analysis.groups.items()},
    }


def _tests(keys: Sequence[str], tests: Mapping[Any, WelchTest]) -> list[dict[str, Any]]:
    return [
        dict(zip(keys, key, strict=True)) | test._asdict() | {"t": test.t if math.isfinite(test.t) else None}
        for key, test in tests.items()
    ]


def _comparison(comparison: Comparison) -> dict[str, Any]:
    def plain(aggregates: dict[str, dict[str, Estimate]]) -> dict[str, Any]:
        return {name: {key: e._asdict() for key, e in found.items()} for name, found in aggregates.items()}

    profiles = {name: _columns(estimates) for name, estimates in comparison.profiles.items()}
    return {
        "metric": comparison.metric,
        "title": comparison.title,
        "scope": comparison.scope,
        "tasks": comparison.tasks,
        "aggregates": plain(comparison.aggregates),
        "profile": {"thresholds": comparison.thresholds, **profiles},
        "probability_of_improvement": {
            f"{a},{b}": e._asdict() for (a, b), e in comparison.improvement.items()
        },
        "teachers": plain(comparison.teacher_aggregates),
    }


def _columns(estimates: Iterable[Estimate]) -> dict[str, list[float]]:
    return dict(zip(Estimate._fields, map(list, zip(*estimates, strict=True)), strict=True))
