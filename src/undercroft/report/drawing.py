"""What figures are drawn with: panels, a style, and saving.

A report of many tasks has two dozen small figures. Matplotlib's own axes, ticks and automatic layout take
longer than drawing what is in them, so those figures are made of its lines and texts alone.
"""

import itertools
import math
import string
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

import matplotlib.style
import numpy as np
from fontTools import subset
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.path import Path as Outline
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike
from PIL import Image

from undercroft.report.pooling import method_of
from undercroft.system.fonts import FIGURE_FONT
from undercroft.system.progress import ProgressBar

FONT_SIZE = 9
GRID_COLOUR = "#e3e3e3"
# Lengths are in inches.
TICK = 0.05
GAP = 0.04
LINE = 0.17
"""The height of a line of text."""

_POINTS_AN_INCH = 72
_ALIGNMENTS = {"left": 0, "center": 0.5, "right": 1}
_BASELINE = 0.33
"""Below a line's middle, in ems."""
_LEADING = 1.15
_OVERHANG = 0.08
_MOST_DIGITS = 7
_NARROWEST = 1e-9


class Span(NamedTuple):
    start: float
    stop: float

    @classmethod
    def around(cls, values: Iterable[float], margin: float = 0.05) -> "Span":
        listed = list(values)
        low, high = min(listed), max(listed)
        size = max(abs(low), abs(high))
        if high - low <= _NARROWEST * max(size, 1):
            room = 0.05 * size if size > _NARROWEST else 1
        else:
            room = margin * (high - low)
        return cls(low - room, high + room)

    @property
    def length(self) -> float:
        return self.stop - self.start

    def ticks(
        self, most: int, write: Callable[[float], str] | None = None, whole: bool = False
    ) -> dict[float, str]:
        """Round numbers within it, and their labels."""
        places = MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole).tick_values(*self)
        step = places[1] - places[0]
        power = math.floor(math.log10(step) + _NARROWEST)
        digits = math.floor(math.log10(max(map(abs, places)))) + 1
        form = f"z.{digits - power + 1}g" if digits > _MOST_DIGITS else f"z,.{max(0, -power)}f"
        slack = _NARROWEST * self.length
        inside = [place for place in map(float, places) if self.start - slack <= place <= self.stop + slack]
        return {place: write(place) if write else format(place, form) for place in inside}


class Panel:
    def __init__(self, figure: Figure, across: Span, up: Span, xs: Span, ys: Span) -> None:
        """`across` and `up` are its place in the figure, and `xs` and `ys` the values that it spans."""
        self.figure = figure
        self.across = across
        self.up = up
        self.xs = xs
        self.ys = ys

    def x(self, values: ArrayLike) -> Any:
        return (
            self.across.start
            + (np.asarray(values, float) - self.xs.start) / self.xs.length * self.across.length
        )

    def y(self, values: ArrayLike) -> Any:
        return self.up.start + (np.asarray(values, float) - self.ys.start) / self.ys.length * self.up.length

    def line(self, xs: ArrayLike, ys: ArrayLike, **look: Any) -> Line2D:
        line = Line2D(self.x(xs), self.y(ys), transform=self.figure.dpi_scale_trans, **look)
        self.figure.add_artist(line)
        return line

    def band(self, xs: ArrayLike, lows: ArrayLike, highs: ArrayLike, **look: Any) -> None:
        lower = np.stack([self.x(xs), self.y(lows)], axis=1)
        upper = np.stack([self.x(xs), self.y(highs)], axis=1)
        outline = np.concatenate([lower, upper[::-1]])
        self.figure.add_artist(Polygon(outline, transform=self.figure.dpi_scale_trans, linewidth=0, **look))

    def x_axis(self, write: Callable[[float], str] | None = None, whole: bool = False) -> None:
        """With as many ticks as have room for their labels."""
        for most in range(min(8, 2 + round(2 * self.across.length)), 0, -1):
            ticks = self.xs.ticks(most, write, whole)
            middles = [self._label_middle(value, label) for value, label in ticks.items()]
            if (np.diff(middles) > widest(ticks.values()) + 3 * GAP).all():
                break
        places, bottom = self.x(list(ticks)), self.up.start
        self._rules([((x, bottom), (x, self.up.stop)) for x in places], GRID_COLOUR)
        marks = [((x, bottom), (x, bottom - TICK)) for x in places]
        self._rules([((self.across.start, bottom), (self.across.stop, bottom)), *marks], "black")
        for x, label in zip(middles, ticks.values(), strict=True):
            put(self.figure, x, bottom - TICK - LINE / 2, label)

    def y_axis(self, ticks: dict[float, str]) -> None:
        places, left = self.y(list(ticks)), self.across.start
        self._rules([((left, y), (self.across.stop, y)) for y in places], GRID_COLOUR)
        marks = [((left, y), (left - TICK, y)) for y in places]
        self._rules([((left, self.up.start), (left, self.up.stop)), *marks], "black")
        self.y_labels(ticks)

    def y_labels(self, ticks: dict[float, str]) -> None:
        for y, label in zip(self.y(list(ticks)), ticks.values(), strict=True):
            put(self.figure, self.across.start - TICK - GAP, y, label, "right")

    def _label_middle(self, value: float, label: str) -> float:
        """Under its tick, or moved in so as to stay within the figure and clear of the next panel's labels."""
        half = widest([label]) / 2
        right = min(self.across.stop + _OVERHANG, self.figure.get_figwidth())
        return float(np.clip(self.x(value), self.across.start - _OVERHANG + half, right - half))

    def _rules(self, segments: Sequence[tuple[tuple[float, float], ...]], colour: str) -> None:
        points = np.array([(*segment, (np.nan, np.nan)) for segment in segments]).reshape(-1, 2)
        look: dict[str, Any] = {"color": colour, "linewidth": 0.8, "solid_capstyle": "butt"}
        look["zorder"] = 0 if colour == GRID_COLOUR else 3
        self.figure.add_artist(
            Line2D(points[:, 0], points[:, 1], transform=self.figure.dpi_scale_trans, **look)
        )


class _Line(Text):
    """One line of text, placed by the start of its baseline, which spares laying it out for each format."""

    def draw(self, renderer: RendererBase) -> None:
        x, y = self.get_transform().transform(self.get_position())
        pen = renderer.new_gc()
        pen.set_foreground(self.get_color())
        if isinstance(renderer, RendererAgg):  # pixels need no font, and most labels recur
            pen.set_linewidth(0)
            pen.set_snap(False)
            scale = renderer.points_to_pixels(self.get_fontproperties().get_size() / text_to_path.FONT_SCALE)
            place = Affine2D().scale(scale).rotate_deg(self.get_rotation()).translate(x, y)
            renderer.draw_path(pen, _outline(self.get_text()), place, pen.get_rgb())
        else:
            renderer.draw_text(pen, x, y, self.get_text(), self.get_fontproperties(), self.get_rotation())
        pen.restore()


def put(
    figure: Figure,
    x: float,
    y: float,
    text: str,
    align: Literal["left", "center", "right"] = "center",
    size: float = FONT_SIZE,
    colour: str = "black",
    upright: bool = False,
) -> None:
    """`y` is the text's middle. Upright text runs upwards, with its middle at `x`."""
    lines = text.splitlines()
    em = size / _POINTS_AN_INCH
    for place, line in enumerate(lines):
        back = _ALIGNMENTS[align] * _width(line) * size / FONT_SIZE
        down = em * (_BASELINE + _LEADING * (place - (len(lines) - 1) / 2))
        start = (x + down, y - back) if upright else (x - back, y - down)
        label = _Line(
            *start, line, color=colour, rotation=90 * upright, fontproperties=FontProperties(size=size)
        )
        label.set_transform(figure.dpi_scale_trans)
        figure.add_artist(label)


def widest(texts: Iterable[str]) -> float:
    return max((_width(line) for text in texts for line in text.splitlines()), default=0)


@lru_cache(maxsize=1024)
def _width(line: str) -> float:
    right = np.asarray(_outline(line).vertices)[:, 0].max(initial=0)
    return right / text_to_path.FONT_SCALE * FONT_SIZE / _POINTS_AN_INCH


@lru_cache(maxsize=1024)
def _outline(line: str) -> Outline:
    vertices, codes = text_to_path.get_text_path(FontProperties(), line, ismath=False)
    return Outline(np.reshape(vertices, (-1, 2)), codes)


# The look: as wide as a page's text, in Okabe and Ito's colours, and told apart in grey too


WIDTH = 5.5
LEGEND_KEY = 0.42
LEGEND_GAP = 0.25
TEACHER: dict[str, Any] = {"color": "#555555", "linestyle": (0, (3, 2)), "linewidth": 1}

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)), (0, (2.5, 1)))
_MARKERS = "osD^vP"
_LEGEND_LETTERS = 66
_MOST_LEGEND_COLUMNS = 5
_STYLE = {
    "text.parse_math": False,  # a $ in a user's name is a $
    "font.size": FONT_SIZE,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": GRID_COLOUR,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse Type 3
    "figure.constrained_layout.wspace": 0.08,
    "figure.constrained_layout.hspace": 0.08,
}


@contextmanager
def house_style(further_fonts: Sequence[str] = ()) -> Iterator[None]:
    """`further_fonts` are the families for the characters that the usual font lacks."""
    # Matplotlib cannot embed PostScript outlines as Type 42, and the commonest Chinese and Japanese fonts have them.
    fonts = {"font.family": [FIGURE_FONT, *further_fonts], "pdf.fonttype": 3} if further_fonts else {}
    with matplotlib.style.context(["default", _STYLE | fonts]):
        yield


class Palette:
    """Gives each name one look in every figure, and no two names the same colour."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = list(names)

    def look(self, name: str) -> dict[str, Any]:
        # A learning curve's name can have another protocol in brackets than the same run's result has.
        kin = [known for known in self._names if method_of(known) == method_of(name)]
        if name not in self._names and len(kin) != 1:
            self._names.append(name)
        place = self._names.index(name if name in self._names else kin[0])
        return {
            "color": _colours(place + 1)[place],
            "linestyle": _DASHES[place % len(_DASHES)],
            "marker": _MARKERS[place % len(_MARKERS)],
        }


@cache
def _colours(count: int) -> tuple[str, ...]:
    """After Okabe and Ito's, each is the farthest from white, the teacher's grey and those before it."""
    if count <= len(_COLOURS):
        return _COLOURS[:count]
    earlier = _colours(count - 1)
    taken = np.array([to_rgb(colour) for colour in (*earlier, "white", TEACHER["color"])])
    choices = np.array(list(itertools.product(np.linspace(0, 0.85, 8), repeat=3)))
    distances = np.linalg.norm(choices[:, None] - taken, axis=2).min(axis=1)
    return (*earlier, to_hex(choices[distances.argmax()]))


def add_legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    labels = legend_labels(list(handles))
    columns = legend_columns(labels)
    figure.legend(handles.values(), labels, loc="outside upper center", ncols=columns, handlelength=2.6)


def legend_labels(names: Sequence[str]) -> list[str]:
    return [wrapped(name, _LEGEND_LETTERS) for name in names]


def legend_columns(labels: Sequence[str]) -> int:
    room = WIDTH // (LEGEND_KEY + widest(labels) + LEGEND_GAP)
    return max(1, min(_MOST_LEGEND_COLUMNS, len(labels), int(room)))


def legend_height(names: Sequence[str]) -> float:
    labels = legend_labels(names)
    return rows_height(labels) / len(labels) * math.ceil(len(labels) / legend_columns(labels))


def wrapped(name: str, width: int) -> str:
    return textwrap.fill(name, width, max_lines=6)


def rows_height(labels: Sequence[str]) -> float:
    return len(labels) * (0.09 + 0.14 * max(label.count("\n") + 1 for label in labels))


# Saving as PNG and PDF


_DPI = 220
_IN_TICK_LABELS = string.digits + string.ascii_letters + " .,%+-\N{MINUS SIGN}\N{MICRO SIGN}"
"""Matplotlib writes those only as it draws."""


def save_figures(figures: Mapping[str, Figure], folder: Path) -> None:
    texts = [text for figure in figures.values() for text in figure.findobj(Text)]
    with TemporaryDirectory() as scratch, ProgressBar("Drawing", len(figures)) as bar:
        if len(FontProperties().get_family()) == 1:  # a text that is given a file can use no other font
            font = _small_font((text.get_text() for text in texts), Path(scratch) / "font.ttf")
            for text in texts:
                text.get_fontproperties().set_file(font)
        for done, (name, figure) in enumerate(figures.items()):
            bar.update(done)
            _save(figure, folder / f"{name}.png", folder / f"{name}.pdf")


def _small_font(texts: Iterable[str], path: Path) -> Path:
    """Each PDF embeds its own part of the font. Cutting that from the whole takes longer than the drawing."""
    options = subset.Options(layout_features=[], notdef_outline=True, glyph_names=True, hinting=False)
    options.legacy_kern = True
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    cutter = subset.Subsetter(options)
    cutter.populate(text=_IN_TICK_LABELS + "".join(texts))
    with subset.load_font(findfont(FontProperties()), options, dontLoadGlyphNames=False) as font:
        cutter.subset(font)
        font.save(path)
    return path


def _save(figure: Figure, png: Path, pdf: Path) -> None:
    figure.set_dpi(_DPI)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = Image.frombytes("RGB", canvas.get_width_height(), canvas.buffer_rgba(), "raw", "RGBX")
    picture.save(png, dpi=(_DPI, _DPI), compress_level=2)
    figure.set_layout_engine(None)  # drawing has laid it out
    FigureCanvasPdf(figure)  # in place of the canvas that holds the pixels
    figure.savefig(pdf, metadata={"CreationDate": None})
