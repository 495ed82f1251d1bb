"""The figure of score against game steps, for runs that learned from their own play."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from undercroft.report.losses import thinned
from undercroft.report.metrics import Groups
from undercroft.report.step_limits import with_limits
from undercroft.report.style import WIDTH, Palette, add_legend, legend_height

CAPTION = (
    "Lines: the mean score of the last 100 games that each run played to learn from. They start low, as short games "
    "end first. Marks: its evaluations, whose protocol can differ."
)
_LINE: dict[str, Any] = {"marker": None, "linewidth": 1}
_MARKS: dict[str, Any] = {
    "linestyle": "none",
    "markeredgecolor": "white",
    "markeredgewidth": 0.5,
    "zorder": 3,
}


def online_figure(groups: Groups, palette: Palette) -> Figure | None:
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
            axes.plot(*thinned(run.online_scores).T, **(look | _LINE))
            axes.plot(*zip(*run.evaluated_scores, strict=True), **(look | _MARKS), clip_on=False)
        (legend[name],) = axes.plot([], [], **look, linewidth=1)
    every_run = [run for runs in played.values() for run in runs]
    limits = [limit for run in every_run for limit in (run.step_limit, run.settings.get("online_max_steps"))]
    axes.set(xlabel="Game steps", ylabel=with_limits("Mean score", limits))
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid()
    add_legend(figure, legend)
    return figure
