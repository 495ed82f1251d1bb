"""The figures' look: the width of a page's text, in Okabe and Ito's colours, and told apart in grey too."""

import itertools
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

from undercroft.report.naming import method_of
from undercroft.report.panel import FONT_SIZE, GRID_COLOUR, widest
from undercroft.system.fonts import FIGURE_FONT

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
