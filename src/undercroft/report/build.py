"""Writing a report: its page, the files beside it, and its JSON."""

import base64
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from undercroft.data.counts import cause_of
from undercroft.data.opening import list_episodes, open_episode
from undercroft.errors import UndercroftError, require
from undercroft.game.registry import game_of_task
from undercroft.replay.films import write_film
from undercroft.replay.replays import StoredGame
from undercroft.report import figures
from undercroft.report.analysis import Analysis, Comparison, Options, analyse
from undercroft.report.detail_figures import data_curves, detail_figures
from undercroft.report.differences import CHECKPOINT_KEYS, RUN_KEYS
from undercroft.report.drawing import Palette, house_style, save_figures
from undercroft.report.figures import FigureView
from undercroft.report.formats import counted, number
from undercroft.report.inputs import comparable_baselines, read_inputs
from undercroft.report.pooling import Renames, Selection, select_for_report
from undercroft.report.results import Groups, Metric, normalized_score, title_of, with_limits
from undercroft.report.tables import make_tables
from undercroft.report.verdict import verdict
from undercroft.stats import Estimate, WelchTest
from undercroft.stats.samples import Resample
from undercroft.system.files import StrPath, read_json, scratch_beside
from undercroft.version import __version__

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
    columns: Sequence[str] = (),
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
        columns: The statistics of `tables/paper.tex`, in order, such as `mean`, `iqm` and `gap`.
    """
    options = Options(resample, gap_to, thresholds, seed, columns)
    folder = Path(out)
    earlier = _earlier_files(folder)
    inputs = read_inputs(sources)
    inputs.evaluations = select_for_report(inputs.evaluations, protocol, inputs.notes)
    if baselines:
        inputs.evaluations += comparable_baselines(inputs.evaluations, inputs.notes)
    analysis = analyse(inputs, metric, options, rename, order)
    require("thresholds" not in analysis.groups, "An algorithm cannot be named 'thresholds'. Rename it.")
    with scratch_beside(folder / PAGE) as scratch:
        draft = scratch / "report"
        draft.mkdir()
        _write_page(analysis, draft)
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
        "resample": analysis.options.resample,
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
        "data_curves": {
            name: [point._asdict() for point in points] for name, points in data_curves(analysis).items()
        },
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


# The page


PAGE = "index.html"


class Picture(NamedTuple):
    caption: str
    file: str
    path: Path

    @property
    def uri(self) -> str:
        return f"data:image/{self.path.suffix[1:]};base64,{base64.b64encode(self.path.read_bytes()).decode()}"


def _write_page(analysis: Analysis, folder: Path) -> None:
    for name in ("figures", "tables"):
        (folder / name).mkdir()
    tables = make_tables(analysis)
    for name, table in tables.items():
        for suffix, text in (("csv", table.csv()), ("md", table.markdown()), ("tex", table.latex())):
            (folder / "tables" / f"{name}.{suffix}").write_text(text, encoding="utf-8")

    drawn: dict[str, Figure] = {}

    def picture(figure: Figure, name: str, caption: str) -> Picture:
        drawn[name] = figure
        return Picture(caption, f"figures/{name}.pdf, .png", folder / "figures" / f"{name}.png")

    view = FigureView(analysis)
    analysis.notes.extend(view.notes)
    shown = view.analysis
    palette = Palette(list(shown.groups))
    sections: dict[str, dict[str, list[Picture]]] = {}
    curves = []
    with house_style(view.fonts):
        for comparison in shown.comparisons:
            metric = comparison.metric
            scope = f"{comparison.scope.title()}: {counted(len(comparison.tasks), 'task')}"
            sections.setdefault(comparison.title, {})[scope] = [
                picture(figure, f"{metric}-{comparison.scope}-{kind}", caption)
                for kind, figure, caption in _paper_figures(comparison, view.leader, palette)
            ]
            if comparison.scope == "overall" and metric in shown.curves:
                title = title_of(metric, {name: shown.curve_groups[name] for name in shown.curves[metric]})
                figure = figures.curves(shown.curves[metric], title, comparison, palette)
                curves.append(picture(figure, f"{metric}-curves", _CURVES))
        details = {
            name: picture(figure, name, caption) for name, figure, caption in detail_figures(shown, palette)
        }
        save_figures(drawn, folder / "figures")
    replays = [
        Picture(caption, f"figures/{path.name}", path)
        for caption, path in _median_replays(analysis.groups, folder / "figures", analysis.notes)
    ]
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(
        resources.files(__package__).joinpath("page.html.jinja").read_text(encoding="utf-8")
    )
    page = template.render(
        verdict=verdict(analysis),
        notes=analysis.notes,
        options=analysis.options,
        several_tasks="median" in analysis.comparisons[0].shown_statistics(),
        normalised=analysis.comparisons[0].metric == "normalized",
        gap_to=analysis.comparisons[0].gap_to,
        sections=sections,
        curves=curves,
        details=details,
        replays=replays,
        tables=tables,
        version=__version__,
    )
    (folder / PAGE).write_text(page.lstrip(), encoding="utf-8")


_CURVES = (
    "The IQM during training, with 95% bands, over the stretch that all of an algorithm's runs cover. "
    "A run is interpolated between its own evaluations."
)


def _paper_figures(comparison: Comparison, leader: str, palette: Palette) -> list[tuple[str, Figure, str]]:
    found = [
        (
            "aggregates",
            figures.aggregates(comparison, palette),
            "Point estimates (lines) and their 95% intervals (bars).",
        ),
        (
            "profiles",
            figures.profiles(comparison, palette),
            "Performance profiles, with 95% bands. Higher is better.",
        ),
    ]
    if comparison.improvement:
        caption = (
            "The chance that a game of the first is better than one of the second. A half is no difference."
        )
        found.append(("improvement", figures.improvement(comparison, leader, palette), caption))
    return found


# A short replay of each algorithm's median game, where its evaluation kept its games


_FRAMES, _FRAMES_A_SECOND = 120, 6


def _median_replays(groups: Groups, folder: Path, notes: list[str]) -> Iterator[tuple[str, Path]]:
    """Write the films, and yield the caption and the path of each."""
    for place, (name, evaluations) in enumerate(groups.items(), start=1):
        games = [
            game
            for evaluation in evaluations
            for game in evaluation.games
            if "store" in game or "tape" in game
        ]
        games = [game for game in games if _can_be_drawn(game["task"])]
        if not games:
            continue
        games.sort(
            key=lambda game: (game["score"] if (s := normalized_score(game)) is None else s, game["seed"])
        )
        path = folder / f"replay-{place}.gif"
        try:
            kept = _find(games)
            median, source, episode = kept[(len(kept) - 1) // 2]
            last = median["steps"] - 1
            every = math.ceil(median["steps"] / _FRAMES)
            with open_episode(source, episode) as dataset:
                write_film(StoredGame(dataset, 0), [*range(0, last, every), last], path, _FRAMES_A_SECOND)
        except UndercroftError as error:
            notes.append(f"There is no replay for {name}: {error}")
            continue
        score = with_limits(number(median["score"]), [evaluations[0].step_limit])
        caption = f"{name}: the median of {len(kept)} kept games, "
        caption += f"which scored {score} on {median['task']} ({cause_of(median)})"
        yield caption + (f". One step in {every} is shown." if every > 1 else "."), path


def _can_be_drawn(task: str) -> bool:
    return (game := game_of_task(task)) is None or hasattr(game, "draw")


def _find(games: Sequence[Mapping[str, Any]]) -> list[tuple[Mapping[str, Any], Path, int]]:
    """Those that are still kept, each with its file and its number there. A store spares a replay."""
    faults = []

    @cache
    def numbers(source: Path) -> dict[tuple[Any, ...], int]:
        try:
            game, episodes = list_episodes(source)
        except UndercroftError as error:
            faults.append(error)
            return {}
        task_of = game.episode_task
        return {
            (task_of(e.metadata), str(e.metadata.get("seed")), e.steps): n for n, e in enumerate(episodes)
        }

    kept = []
    for game in games:
        key = game["task"], str(game["seed"]), game.get("steps")
        sources = (game[kind] for kind in ("store", "tape") if kind in game)
        if source := next((source for source in sources if key in numbers(source)), None):
            kept.append((game, source, numbers(source)[key]))
    if not kept:
        raise faults[0] if faults else UndercroftError("The file that kept its games no longer has them.")
    return kept
