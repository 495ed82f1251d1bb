"""The figures of estimates and their intervals. Lengths are in inches."""

import itertools
import math
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from undercroft.report.analysis import Analysis, Comparison
from undercroft.report.drawing import (
    GAP,
    LEGEND_GAP,
    LEGEND_KEY,
    LINE,
    TEACHER,
    TICK,
    WIDTH,
    Palette,
    Panel,
    Span,
    legend_columns,
    legend_height,
    legend_labels,
    put,
    rows_height,
    widest,
    wrapped,
)
from undercroft.report.formats import listed, number
from undercroft.report.pooling import method_of
from undercroft.report.tables import statistic_title
from undercroft.report.verdict import best_own
from undercroft.stats import Estimate
from undercroft.system.fonts import further_fonts

_EDGE = 0.05
_TITLE = _EDGE + LINE / 2
"""From the edge to the middle of an axis's title."""
_X_AXIS = 0.3
_BETWEEN_PANELS = 0.25
_RIGHT = WIDTH - 0.15
_PLOT_HEIGHT = 2.35
_UPRIGHT_LETTERS = 32
_MOST_MARKERS = 24
_MOST_PAIRS = 28
_NOTE: dict[str, Any] = {"colour": TEACHER["color"], "size": 7.5}


def aggregates(comparison: Comparison, palette: Palette) -> Figure:
    names, keys = list(comparison.aggregates), comparison.shown_statistics()
    labels = [wrapped(name, 22) for name in names]
    columns = 2 if len(keys) > 3 else len(keys)
    rows = math.ceil(len(keys) / columns)
    heading = LINE * (1 + len(comparison.teacher_aggregates))
    row_height = _X_AXIS + rows_height(labels) + heading + 2 * _EDGE
    figure = Figure((WIDTH, _EDGE + LINE + rows * row_height))
    left = _left_of(labels)
    pitch = (_RIGHT - left + _BETWEEN_PANELS) / columns
    for place, key in enumerate(keys):
        row, column = divmod(place, columns)
        bottom = _EDGE + LINE + (rows - 1 - row) * row_height + _X_AXIS
        across = Span(left + column * pitch, left + (column + 1) * pitch - _BETWEEN_PANELS)
        estimates = [comparison.aggregates[name][key] for name in names]
        teachers = {name: found[key].value for name, found in comparison.teacher_aggregates.items()}
        panel = _bars(figure, across, bottom, labels, _span(estimates, teachers.values()))
        _draw_bars(panel, estimates, [palette.look(name)["color"] for name in names])
        if column == 0:
            panel.y_labels(dict(enumerate(labels)))
        put(figure, sum(across) / 2, panel.up.stop + heading - LINE / 2, statistic_title(key), size=9.5)
        for line, (name, value) in enumerate(teachers.items()):
            _mark_teacher_across(panel, name, value, line)
    put(figure, (left + _RIGHT) / 2, _TITLE, _axis_title(comparison))
    return figure


def improvement(comparison: Comparison, leader: str, palette: Palette) -> Figure:
    """Of many algorithms, only the pairs with the `leader`."""
    pairs = comparison.favourable_pairs()
    if len(pairs) > _MOST_PAIRS:
        pairs = {pair: chance for pair, chance in pairs.items() if leader in pair}
    labels = [wrapped(f"{a} over {b}", 34) for a, b in pairs]
    bottom = _EDGE + LINE + _X_AXIS
    figure = Figure((WIDTH, bottom + rows_height(labels) + _EDGE))
    chances = Span(min(0.45, *(estimate.low - 0.02 for estimate in pairs.values())), 1.02)
    panel = _bars(figure, Span(_left_of(labels), _RIGHT), bottom, labels, chances)
    _draw_bars(panel, list(pairs.values()), [palette.look(a)["color"] for a, _ in pairs])
    panel.y_labels(dict(enumerate(labels)))
    panel.line([0.5, 0.5], panel.ys, **TEACHER)
    title = f"Probability of improvement in {_axis_title(comparison).lower()}"
    put(figure, WIDTH / 2, _TITLE, title)
    return figure


def profiles(comparison: Comparison, palette: Palette) -> Figure:
    order = np.argsort(comparison.thresholds)
    thresholds = np.array(comparison.thresholds, float)[order]
    stepped = comparison.metric == "depth"
    if stepped:  # depths are whole numbers, so the share above a threshold holds until the next
        order = order.repeat(2)[:-1]
        thresholds = thresholds.repeat(2)[1:]
    shares = Span(0, 1.02)
    panel = _plot(
        [*comparison.profiles, *comparison.teacher_profiles],
        (Span.around(thresholds, 0.01), f"{_axis_title(comparison)}, threshold"),
        (shares, "Games above the threshold"),
        shares.ticks(6, "{:.0%}".format),
    )
    panel.x_axis(whole=stepped)
    lines = {}
    for name, estimates in comparison.profiles.items():
        look = palette.look(name) | ({"marker": None} if stepped else {})
        lines[name] = _draw_curve(panel, thresholds, [estimates[place] for place in order], look)
    for name, estimates in comparison.teacher_profiles.items():
        lines[name] = panel.line(thresholds, [estimates[place].value for place in order], **TEACHER)
    _draw_legend(panel.figure, lines)
    return panel.figure


def curves(
    by_name: Mapping[str, Mapping[int, Estimate]], title: str, comparison: Comparison, palette: Palette
) -> Figure:
    teachers = {name: found["iqm"].value for name, found in comparison.teacher_aggregates.items()}
    scores = _span([estimate for curve in by_name.values() for estimate in curve.values()], teachers.values())
    panel = _plot(
        list(by_name),
        (Span.around((step for curve in by_name.values() for step in curve), 0.01), "Updates"),
        (scores, wrapped(f"{title}, IQM", _UPRIGHT_LETTERS)),
        scores.ticks(7),
    )
    panel.x_axis(EngFormatter(sep=""), whole=True)
    lines = {
        name: _draw_curve(panel, np.array(list(curve), float), list(curve.values()), palette.look(name))
        for name, curve in by_name.items()
    }
    for line, (name, value) in enumerate(teachers.items()):
        _mark_teacher_up(panel, name, value, line)
    _draw_legend(panel.figure, lines)
    return panel.figure


def _span(estimates: Sequence[Estimate], teachers: Iterable[float]) -> Span:
    """It takes in a teacher, unless that would squash the agents into a corner."""
    ends = [end for estimate in estimates for end in estimate]
    own = Span.around(ends)
    return Span.around(ends + [v for v in teachers if own.start - own.length <= v <= own.stop + own.length])


def _left_of(labels: Iterable[str]) -> float:
    return _EDGE + widest(labels) + GAP + TICK


def _bars(figure: Figure, across: Span, bottom: float, labels: Sequence[str], xs: Span) -> Panel:
    panel = Panel(
        figure, across, Span(bottom, bottom + rows_height(labels)), xs, Span(len(labels) - 0.4, -0.6)
    )
    panel.x_axis()
    return panel


def _draw_bars(panel: Panel, estimates: Sequence[Estimate], colours: Sequence[str]) -> None:
    for row, ((_, low, high), colour) in enumerate(zip(estimates, colours, strict=True)):
        panel.band([low, high], [row - 0.3] * 2, [row + 0.3] * 2, color=colour, alpha=0.6)
    xs = np.repeat([estimate.value for estimate in estimates], 3)
    ys = (np.arange(len(estimates))[:, None] + [-0.3, 0.3, np.nan]).ravel()
    panel.line(xs, ys, color="black", linewidth=1.3, solid_capstyle="butt")


def _plot(names: Sequence[str], x: tuple[Span, str], y: tuple[Span, str], y_ticks: dict[float, str]) -> Panel:
    """`x` and `y` are each an axis's span and title. There is room for a legend of `names`."""
    bottom = _EDGE + LINE + _X_AXIS
    up = Span(bottom, bottom + _PLOT_HEIGHT)
    title_width = LINE * len(y[1].splitlines())
    across = Span(title_width + GAP + _left_of(y_ticks.values()), _RIGHT)
    figure = Figure((WIDTH, up.stop + 3 * _EDGE + legend_height(names)))
    panel = Panel(figure, across, up, x[0], y[0])
    panel.y_axis(y_ticks)
    put(figure, sum(across) / 2, _TITLE, x[1])
    put(figure, _EDGE + title_width / 2, sum(up) / 2, y[1], upright=True)
    return panel


def _draw_curve(panel: Panel, xs: np.ndarray, estimates: Sequence[Estimate], look: dict[str, Any]) -> Line2D:
    values, lows, highs = zip(*estimates, strict=True)
    panel.band(xs, lows, highs, color=look["color"], alpha=0.18)
    unmarked = {"marker": None} if len(xs) > _MOST_MARKERS else {}
    return panel.line(xs, values, linewidth=1.4, markersize=3.5, **look | unmarked)


def _draw_legend(figure: Figure, lines: Mapping[str, Line2D]) -> None:
    labels = legend_labels(list(lines))
    columns = legend_columns(labels)
    pitch = LEGEND_KEY + widest(labels) + LEGEND_GAP
    left = max(_EDGE, (WIDTH - columns * pitch + LEGEND_GAP) / 2)
    for place, (label, line) in enumerate(zip(labels, lines.values(), strict=True)):
        row, column = divmod(place, columns)
        x = left + column * pitch
        y = figure.get_figheight() - _EDGE - (row + 0.5) * rows_height(labels) / len(labels)
        key = Line2D(np.linspace(x, x + LEGEND_KEY - 2 * GAP, 3), [y] * 3)
        key.update_from(line)
        key.set_markevery([1])
        figure.add_artist(key)
        put(figure, x + LEGEND_KEY, y, label, "left")


def _mark_teacher_across(panel: Panel, name: str, value: float, line: int) -> None:
    """A line; or, for a value that is off the axis, a pointer."""
    label = _teacher_label(name, value)
    if panel.xs.start <= value <= panel.xs.stop:
        panel.line([value, value], panel.ys, **TEACHER)
        label = f"- - {label}"
    else:
        label = f"{label} →" if value > panel.xs.stop else f"← {label}"
    put(panel.figure, panel.across.stop, panel.up.stop + (line + 0.5) * LINE, label, "right", **_NOTE)


def _mark_teacher_up(panel: Panel, name: str, value: float, line: int) -> None:
    label = _teacher_label(name, value)
    if panel.ys.start <= value <= panel.ys.stop:
        panel.line(panel.xs, [value, value], **TEACHER)
        height = panel.y(value)
    else:
        label = f"{'↑' if value > panel.ys.stop else '↓'} {label}"
        height = panel.up.stop - (line + 1) * LINE
    put(panel.figure, panel.across.start + GAP, height + LINE / 2, label, "left", **_NOTE)


def _teacher_label(name: str, value: float) -> str:
    return f"{textwrap.shorten(name, 20, placeholder='') or 'teacher'} {number(value)}"


def _axis_title(comparison: Comparison) -> str:
    return comparison.title + ("" if comparison.scope == "overall" else f", {comparison.scope.title()} tasks")


# Which results the figures show, and under what labels


MOST_DRAWN = 20

Value = TypeVar("Value")


class FigureView:
    """An analysis as it can be drawn: with few enough algorithms to tell apart, in characters that some font has."""

    def __init__(self, analysis: Analysis) -> None:
        main = analysis.comparisons[0]
        leader = best_own(analysis)
        ranked = sorted(
            analysis.groups, key=lambda name: (name != leader, -main.aggregates[name]["iqm"].value)
        )
        self._left_out = set(ranked[MOST_DRAWN:])
        drawn_methods = set(map(method_of, ranked[:MOST_DRAWN]))
        if self._left_out:
            self._left_out |= {name for name in analysis.curve_groups if method_of(name) not in drawn_methods}
        names = [*analysis.groups, *analysis.curve_groups, *analysis.teachers]
        names = [name for name in names if name not in self._left_out]
        self.fonts, missing = further_fonts("".join(names))
        self._stand_ins: dict[str, str] = {}
        self._labels = {name: self._label(name, missing) for name in names}
        self.leader = self._labels[leader]
        self.analysis = self._relabelled(analysis)

        self.notes = []
        if self._left_out:
            self.notes.append(
                f"The figures show {MOST_DRAWN} of the {len(ranked)} algorithms: {leader}, and the others "
                "with the highest IQM. The tables have them all."
            )
        if self._stand_ins:
            key = listed(f"{number} stands for {text}" for text, number in self._stand_ins.items())
            self.notes.append(
                f"In the figures, {key}, as no installed font has those characters. "
                "Install one, such as Noto Sans CJK, or use --rename."
            )

    def _label(self, name: str, missing: Collection[str]) -> str:
        """A number stands for each stretch of characters that would be drawn as boxes."""
        label = ""
        for is_missing, characters in itertools.groupby(name, key=lambda character: character in missing):
            text = "".join(characters)
            label += self._stand_ins.setdefault(text, f"#{len(self._stand_ins) + 1}") if is_missing else text
        return label

    def _drawn(self, by_name: Mapping[str, Value]) -> dict[str, Value]:
        return {self._labels[name]: value for name, value in by_name.items() if name in self._labels}

    def _relabelled(self, analysis: Analysis) -> Analysis:
        behaviour = analysis.behaviour
        curves = {metric: self._drawn(by_name) for metric, by_name in analysis.curves.items()}
        rare_actions = {action: self._drawn(by_name) for action, by_name in behaviour.rare_actions.items()}
        run_curves = {
            (self._labels[name], seed): curve
            for (name, seed), curve in analysis.variation.curves.items()
            if name in self._labels
        }
        return replace(
            analysis,
            groups=self._drawn(analysis.groups),
            curve_groups=self._drawn(analysis.curve_groups),
            comparisons=list(map(self._relabelled_comparison, analysis.comparisons)),
            curves={metric: by_name for metric, by_name in curves.items() if by_name},
            ends=self._drawn(analysis.ends),
            failures=replace(analysis.failures, survival=self._drawn(analysis.failures.survival)),
            behaviour=replace(
                behaviour, milestones=self._drawn(behaviour.milestones), rare_actions=rare_actions
            ),
            variation=replace(analysis.variation, curves=run_curves),
        )

    def _relabelled_comparison(self, comparison: Comparison) -> Comparison:
        labels = self._labels
        return replace(
            comparison,
            aggregates=self._drawn(comparison.aggregates),
            profiles=self._drawn(comparison.profiles),
            teacher_aggregates=self._drawn(comparison.teacher_aggregates),
            teacher_profiles=self._drawn(comparison.teacher_profiles),
            improvement={
                (labels[a], labels[b]): chance
                for (a, b), chance in comparison.improvement.items()
                if a in labels and b in labels
            },
        )
