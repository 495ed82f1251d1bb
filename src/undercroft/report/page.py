"""Writing a report's files: figures, tables, replays, and the page that embeds them all."""

import base64
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from undercroft.report import figures
from undercroft.report.analysis import Analysis, Comparison
from undercroft.report.caveats import counted
from undercroft.report.detail_figures import detail_figures
from undercroft.report.figure_names import FigureView
from undercroft.report.metrics import title_of
from undercroft.report.replays import median_replays
from undercroft.report.saving import save_figures
from undercroft.report.score_tables import make_tables
from undercroft.report.style import Palette, house_style
from undercroft.report.verdict import verdict
from undercroft.version import __version__

PAGE = "index.html"


class Picture(NamedTuple):
    caption: str
    file: str
    path: Path

    @property
    def uri(self) -> str:
        return f"data:image/{self.path.suffix[1:]};base64,{base64.b64encode(self.path.read_bytes()).decode()}"


def write_page(analysis: Analysis, folder: Path) -> None:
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
        for caption, path in median_replays(analysis.groups, folder / "figures", analysis.notes)
    ]
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(
        resources.files(__package__).joinpath("page.html.jinja").read_text(encoding="utf-8")
    )
    page = template.render(
        verdict=verdict(analysis),
        notes=analysis.notes,
        method=analysis.method,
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
