"""The figures of how games ended, of the players' behaviour, and of single runs."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter, PercentFormatter

from undercroft.game import Outcomes
from undercroft.report.analysis import Analysis
from undercroft.report.drawing import TEACHER, WIDTH, Palette, add_legend, legend_height, rows_height, wrapped
from undercroft.report.pooling import method_of
from undercroft.report.results import EvaluationRecord, Groups, title_of, with_limits
from undercroft.stats import Estimate

_PANELS_A_ROW = 3
_HATCHES = ("", "///", "...", "xxx", "\\\\\\", "---")


def detail_figures(analysis: Analysis, palette: Palette) -> Iterator[tuple[str, Figure, str]]:
    """The name, figure and caption of each that there is data for."""
    if analysis.ends:
        yield "ends", _ends(analysis.ends), "How games ended."
    if analysis.failures.survival:
        caption = (
            "Survival. A game that was truncated at a limit of steps counts for as long as it was played."
        )
        yield "survival", _survival(analysis, palette), caption
    if analysis.behaviour.milestones:
        yield "milestones", _milestones(analysis, palette), "How far the games got."
    if analysis.behaviour.rare_actions:
        caption = "For each probability, the share of feasible decisions at which the action was given at least that."
        yield "rare_actions", _rare_actions(analysis.behaviour.rare_actions, palette), caption
    if figure := loss_figure(analysis.groups, palette):
        yield "losses", figure, _LOSS_CAPTION
    if figure := _online_figure(analysis.groups, palette):
        yield "online", figure, _ONLINE_CAPTION
    if curves := data_curves(analysis):
        caption = "The mean against the amount of data, with 95% intervals. Dotted lines are of seen worlds."
        yield "data", _data_figure(curves, analysis.comparisons[0].title), caption
    if pairs := _seen_and_unseen(analysis):
        caption = "The mean on the worlds that an agent learned from, and on new ones, with 95% intervals."
        yield "seen", _seen_figure(pairs, analysis.comparisons[0].title), caption
    if analysis.variation.curves:
        yield (
            "runs",
            _runs(analysis, palette),
            "Each run by itself: the mean ± its standard error over games.",
        )


def _with_legend_room(names: Sequence[str]) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, 3 + legend_height(names)), layout="constrained")
    axes = figure.subplots()
    axes.grid()
    axes.margins(x=0.01)
    return figure, axes


def _ends(ends: Mapping[str, Counter[str]]) -> Figure:
    labels = [wrapped(name, 26) for name in ends]
    kinds = [kind for kind, _ in sum(ends.values(), Counter[str]()).most_common()]
    figure = Figure((WIDTH, 0.8 + legend_height(kinds) + rows_height(labels)), layout="constrained")
    axes, left, bars = figure.subplots(), np.zeros(len(ends)), {}
    for kind, shade, hatch in zip(kinds, itertools.cycle(("#bbbbbb", "#eeeeee")), itertools.cycle(_HATCHES)):
        shares = np.array([counted[kind] / counted.total() for counted in ends.values()])
        look: dict[str, Any] = {"color": shade, "hatch": hatch, "edgecolor": "#444444", "linewidth": 0.5}
        bars[kind.replace("_", " ")] = axes.barh(range(len(ends)), shares, 0.7, left, **look)
        left = left + shares
    axes.set_yticks(range(len(ends)), labels)
    axes.set(xlim=(0, 1), ylim=(len(ends) - 0.5, -0.5), xlabel="Share of games")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    add_legend(figure, bars)
    return figure


def _survival(analysis: Analysis, palette: Palette) -> Figure:
    curves, game = analysis.failures.survival, analysis.failures.game
    figure, axes = _with_legend_room(list(curves))
    # On a logarithmic axis, as a teacher can outlast an agent many times over.
    times = {name: np.maximum(curve["time"], 1) for name, curve in curves.items()}
    earliest = min(each[0] for each in times.values())
    left = 10 ** math.floor(math.log10(max(earliest / 2, 1)))
    lines = {}
    for name, curve in curves.items():
        look: dict[str, Any] = TEACHER
        if name in analysis.groups:
            look = palette.look(name) | {"marker": None, "linewidth": 1.4}
        (lines[name],) = axes.step([left, *times[name]], [1, *curve["still_going"]], where="post", **look)
    axes.set(
        xscale="log", xlabel=str(game and Outcomes.of(game).clock).capitalize(), ylabel="Games still going"
    )
    axes.set(xlim=(left, max(10 * left, axes.get_xlim()[1])), ylim=(0, 1.03))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(figure, lines)
    return figure


def _milestones(analysis: Analysis, palette: Palette) -> Figure:
    players = analysis.behaviour.milestones
    items = list(dict.fromkeys(item for shares in players.values() for item in shares))
    figure, axes = _with_legend_room(list(players))
    lines = {}
    for name, shares in players.items():
        look: dict[str, Any] = {"linewidth": 1.4, "markersize": 3.5} | (
            palette.look(name) if name in analysis.groups else TEACHER
        )
        (lines[name],) = axes.plot([items.index(item) for item in shares], list(shares.values()), **look)
    labels = [item.replace("_", " ") for item in items]
    axes.set_xticks(range(len(items)), labels, rotation=35, ha="right", rotation_mode="anchor")
    axes.set(ylabel="Games that reached it", ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(figure, lines)
    return figure


def _rare_actions(actions: Mapping[str, Mapping[str, list[int]]], palette: Palette) -> Figure:
    rows = math.ceil(len(actions) / _PANELS_A_ROW)
    agents = {name for by_agent in actions.values() for name in by_agent}
    figure = Figure((WIDTH, 0.7 + 0.2 * len(agents) + rows), layout="constrained")
    panels, lines = figure.subplots(rows, _PANELS_A_ROW, sharey=True, squeeze=False).ravel(), {}
    for axes, (action, by_agent) in zip(panels, actions.items(), strict=False):
        for name, counts in by_agent.items():
            at_least = 1 - np.cumsum([0, *counts]) / sum(counts)
            look = palette.look(name) | {"marker": None, "linewidth": 1.2}
            (lines[name],) = axes.plot(np.linspace(0, 1, len(at_least)), at_least, **look)
        axes.set_title(action, fontsize=7)
        axes.tick_params(labelsize=7)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid()
    for axes in panels[len(actions) :]:
        axes.set_visible(False)
    figure.supxlabel("Probability given", fontsize=9)
    figure.supylabel("Decisions with at least that", fontsize=9)
    add_legend(figure, lines)
    return figure


def _runs(analysis: Analysis, palette: Palette) -> Figure:
    curves = analysis.variation.curves
    figure, axes = _with_legend_room(list({name for name, _ in curves}))
    lines = {}
    for (name, _), curve in curves.items():
        means, errors = zip(*curve.values(), strict=True)
        look: dict[str, Any] = palette.look(name) | {"linewidth": 1, "markersize": 3, "elinewidth": 0.6}
        lines[name] = axes.errorbar(list(curve), means, errors, **look)[0]
    title = title_of(analysis.comparisons[0].metric, analysis.curve_groups)
    axes.set(xlabel="Updates", ylabel=wrapped(f"{title}, mean", 32))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    add_legend(figure, lines)
    return figure


# The amount of data, and seen against unseen worlds


_SEEN = " on seen worlds"
_OF_SEEDS = ("seeds", "eval_seed", "seen", "seed_set")


class DataPoint(NamedTuple):
    episodes: int
    value: float
    low: float
    high: float


def _rules(result: EvaluationRecord) -> str:
    return repr(sorted((key, repr(value)) for key, value in result.protocol.items() if key not in _OF_SEEDS))


def data_curves(analysis: Analysis) -> dict[str, list[DataPoint]]:
    """Results that differ only in having had more and more of the same games."""
    aggregates = analysis.comparisons[0].aggregates
    sized = [(name, runs[0], runs[0].data) for name, runs in analysis.groups.items() if runs[0].data]
    chains: list[tuple[object, frozenset[str], str, list[DataPoint]]] = []
    for name, first, data in sorted(sized, key=lambda entry: -len(entry[2].games)):
        settings = {key: value for key, value in first.settings.items() if key != "max_episodes"}
        kind = (first.algorithm, settings, _rules(first), first.is_seen, first.protocol.get("eval_seed"))
        point = DataPoint(len(data.games), *aggregates[name]["mean"])
        for other, games, _, points in chains:
            if other == kind and data.games < games and 0 < point.episodes < points[0].episodes:
                points.insert(0, point)
                break
        else:
            label = (
                re.sub(r"max episodes \w+(, )?", "", method_of(name)).replace(", )", ")").removesuffix(" ()")
            )
            chains.append((kind, data.games, label + _SEEN * first.is_seen, [point]))
    curves: dict[str, list[DataPoint]] = {}
    for *_, label, points in (chain for chain in chains if len(chain[3]) > 1):
        curves[label if label not in curves else f"{label}, {len(curves) + 1}"] = points
    return curves


def _data_figure(curves: Mapping[str, Sequence[DataPoint]], title: str) -> Figure:
    figure, axes = _with_legend_room(list(curves))
    palette = Palette(list(dict.fromkeys(name.removesuffix(_SEEN) for name in curves)))
    lines = {}
    for name, points in curves.items():
        look: dict[str, Any] = palette.look(name.removesuffix(_SEEN)) | {
            "linestyle": ":" if name.endswith(_SEEN) else "-"
        }
        games, values, lows, highs = zip(*points, strict=True)
        axes.fill_between(games, lows, highs, color=look["color"], alpha=0.15, linewidth=0)
        (lines[name],) = axes.plot(games, values, linewidth=1.4, markersize=3.5, **look)
    sizes = sorted({point.episodes for points in curves.values() for point in points})
    axes.set(xscale="log", xlabel="Games of data", ylabel=wrapped(f"{title}, mean", 32))
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.minorticks_off()
    axes.margins(x=0.04)
    add_legend(figure, lines)
    return figure


def _seen_and_unseen(analysis: Analysis) -> dict[str, tuple[Estimate, Estimate]]:
    aggregates = analysis.comparisons[0].aggregates
    firsts = {name: runs[0] for name, runs in analysis.groups.items()}
    seen = {(one.method, _rules(one)): name for name, one in firsts.items() if one.is_seen}
    unseen = [name for name, one in firsts.items() if not one.is_seen and (one.method, _rules(one)) in seen]
    are_distinct = len(set(map(method_of, unseen))) == len(unseen)
    pairs = {}
    for name in unseen:
        its_seen = seen[firsts[name].method, _rules(firsts[name])]
        pairs[method_of(name) if are_distinct else name] = (
            aggregates[its_seen]["mean"],
            aggregates[name]["mean"],
        )
    return pairs


def _seen_figure(pairs: Mapping[str, tuple[Estimate, Estimate]], title: str) -> Figure:
    labels = [wrapped(name, 26) for name in pairs]
    figure = Figure((WIDTH, 1.2 + 1.2 * rows_height(labels)), layout="constrained")
    axes, marks = figure.subplots(), {}
    palette = Palette(["seen worlds", "unseen worlds"])
    for side, name in enumerate(("seen worlds", "unseen worlds")):
        values, lows, highs = np.array([pair[side] for pair in pairs.values()]).T
        rows = np.arange(len(pairs)) + 0.3 * side - 0.15
        look: dict[str, Any] = palette.look(name) | {"linestyle": "none", "markersize": 4}
        axes.hlines(rows, lows, highs, color=look["color"], linewidth=1.2)
        (marks[name],) = axes.plot(values, rows, **look)
    axes.set_yticks(range(len(pairs)), labels)
    axes.set(ylim=(len(pairs) - 0.5, -0.5), xlabel=f"{title}, mean")
    axes.grid(axis="x")
    add_legend(figure, marks)
    return figure


# Losses


_LOSS_CAPTION = "Each run's logged loss. Algorithms minimise different losses, so each has its own axis."

_MOST_POINTS = 200
_SPAN_FOR_LOG_SCALE = 100
_LOSS_DASHES: dict[str, Any] = {"training": "-", "held-out": ":"}


def loss_figure(groups: Groups, palette: Palette) -> Figure | None:
    curves = {}
    for name, evaluations in groups.items():
        by_kind = {
            kind: [_thinned(e.losses[kind]) for e in evaluations if len(e.losses.get(kind, ())) > 1]
            for kind in _LOSS_DASHES
        }
        if any(by_kind.values()):
            curves[name] = {kind: lines for kind, lines in by_kind.items() if lines}
    if not curves:
        return None

    rows = math.ceil(len(curves) / _PANELS_A_ROW)
    columns = math.ceil(len(curves) / rows)
    figure = Figure((WIDTH, max(3, 0.6 + 1.6 * rows)), layout="constrained")
    legend = {}
    for place, (name, by_kind) in enumerate(curves.items(), start=1):
        axes = figure.add_subplot(rows, columns, place)
        for kind, lines in by_kind.items():
            colour = palette.look(name)["color"] if kind == "training" else "black"
            opacity = max(0.15, len(lines) ** -0.3)
            axes.add_collection(
                LineCollection(
                    lines, colors=colour, linestyles=_LOSS_DASHES[kind], linewidths=1, alpha=opacity
                )
            )
            legend[kind] = Line2D([], [], color="#444444", linestyle=_LOSS_DASHES[kind], linewidth=1)
        losses = np.concatenate([line[:, 1] for lines in by_kind.values() for line in lines])
        if 0 < losses.min() < losses.max() / _SPAN_FOR_LOG_SCALE:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
        axes.autoscale_view()
        axes.set_title(wrapped(name, 60 // columns))
        axes.xaxis.set_major_locator(MaxNLocator(6 // columns + 1, integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid()
    figure.supxlabel("Updates", fontsize=9)
    figure.supylabel("Loss", fontsize=9)
    add_legend(figure, legend)
    return figure


def _thinned(points: Sequence[tuple[int, float]]) -> np.ndarray:
    """The means of neighbours, where there are more points than a panel can show."""
    starts = np.arange(0, len(points), math.ceil(len(points) / _MOST_POINTS))
    return np.add.reduceat(np.array(points, float), starts) / np.diff([*starts, len(points)])[:, None]


# Score against game steps, for runs that learned from their own play


_ONLINE_CAPTION = (
    "Lines: the mean score of the last 100 games that each run played to learn from. They start low, as short games "
    "end first. Marks: its evaluations, whose protocol can differ."
)
_ONLINE_LINE: dict[str, Any] = {"marker": None, "linewidth": 1}
_EVALUATION_MARKS: dict[str, Any] = {
    "linestyle": "none",
    "markeredgecolor": "white",
    "markeredgewidth": 0.5,
    "zorder": 3,
}


def _online_figure(groups: Groups, palette: Palette) -> Figure | None:
    played = {name: [e for e in runs if e.online_scores] for name, runs in groups.items()}
    played = {name: runs for name, runs in played.items() if runs}
    if not played:
        return None
    figure = Figure((WIDTH, 2.9 + legend_height(list(played))), layout="constrained")
    axes = figure.add_subplot()
    legend = {}
    for name, runs in played.items():
        look = palette.look(name)
        for run in runs:
            axes.plot(*_thinned(run.online_scores).T, **(look | _ONLINE_LINE))
            axes.plot(*zip(*run.evaluated_scores, strict=True), **(look | _EVALUATION_MARKS), clip_on=False)
        (legend[name],) = axes.plot([], [], **look, linewidth=1)
    every_run = [run for runs in played.values() for run in runs]
    limits = [limit for run in every_run for limit in (run.step_limit, run.settings.get("online_max_steps"))]
    axes.set(xlabel="Game steps", ylabel=with_limits("Mean score", limits))
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid()
    add_legend(figure, legend)
    return figure
