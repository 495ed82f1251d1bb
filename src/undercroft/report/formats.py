"""How numbers, lists and tables are written. In CSV, Markdown and LaTeX, a user's name stays plain text."""

import csv
import io
import math
import re
import statistics
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}

_NEGLIGIBLE = 1e-9
_TOO_LONG = 1e15


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """As people read it."""
    records: Sequence[dict[str, Any]]
    """The same with a value in each cell, unrounded, for the CSV."""
    text_columns: int = 1
    measure: str = ""
    """What its numbers are, if they are not of whole games. The files have no caption to say so."""
    bold: Collection[tuple[int, int]] = ()
    """The row and the column of each cell that is the best, or tied with it."""
    is_float: bool = False
    """Whether its files have the caption, so that they go into a paper as they are."""

    def csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        records = (
            [record | {"measure": self.measure} for record in self.records] if self.measure else self.records
        )
        writer.writerow(records[0])
        for record in records:
            # A leading apostrophe keeps a spreadsheet from running a name as a formula.
            writer.writerow(
                re.sub(r"^(?=\s*[=+\-@])", "'", v) if isinstance(v, str) else v for v in record.values()
            )
        return text.getvalue()

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|&$~!]", r"\\\g<0>", " ".join(text.split()))

        header, *rows = (f"| {' | '.join(cells)} |\n" for cells in self._cells(escaped, "**{}**"))
        rule = "|" + "---|" * self.text_columns + "--:|" * (len(self.header) - self.text_columns) + "\n"
        footnote = escaped(self.caption) if self.is_float else self.measure and f"{self.measure}."
        return header + rule + "".join(rows) + (footnote and f"\n{footnote}\n")

    def latex(self) -> str:
        def escaped(text: str) -> str:
            return " ".join(text.split()).translate(str.maketrans(_LATEX))

        header, *rows = (" & ".join(cells) + " \\\\\n" for cells in self._cells(escaped, "\\textbf{{{}}}"))
        columns = "l" * self.text_columns + "r" * (len(self.header) - self.text_columns)
        footnote = f"\\multicolumn{{{len(columns)}}}{{l}}{{{self.measure}.}}\n" if self.measure else ""
        tabular = (
            f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{header}"
            f"\\midrule\n{''.join(rows)}\\bottomrule\n{footnote}\\end{{tabular}}"
        )
        if not self.is_float:
            return f"% Needs \\usepackage{{booktabs}}.\n{tabular}\n"
        return (
            "% Needs \\usepackage{booktabs} and \\usepackage{graphicx}.\n\\begin{table}[tbp]\n\\centering\n"
            f"\\caption{{{escaped(self.caption)}}}\n\\label{{tab:{self.name}}}\n\\vspace{{1ex}}\n"
            f"\\resizebox{{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}}{{!}}{{%\n{tabular}}}\n\\end{{table}}\n"
        )

    def _cells(self, escaped: Callable[[str], str], in_bold: str) -> list[list[str]]:
        """The header first."""
        return [
            [
                in_bold.format(escaped(cell)) if (row, n) in self.bold else escaped(cell)
                for n, cell in enumerate(cells)
            ]
            for row, cells in enumerate((self.header, *self.rows), start=-1)
        ]


def even_decimals(
    values: Iterable[float], visible: Iterable[float] = (), figures: int = 3
) -> Callable[[float], str]:
    """Writes numbers with the same decimals: `figures` of the typical value, and one of each that must be `visible`."""

    def powers(numbers: Iterable[float]) -> list[int]:
        return [math.floor(math.log10(abs(each))) for each in numbers if abs(each) >= _NEGLIGIBLE] or [0]

    decimals = max(0, figures - 1 - statistics.median_high(powers(values)), -min(powers(visible)))
    return lambda value: f"{value:.3g}" if abs(value) >= _TOO_LONG else f"{value:z,.{decimals}f}"


def number(value: float) -> str:
    """Three figures, or the whole number if that has more."""
    return even_decimals([value])(value) if abs(value) >= _NEGLIGIBLE else "0"


def intervals(
    estimates: Iterable[Sequence[Any]], visible: Iterable[float] = ()
) -> Callable[[Sequence[Any]], str]:
    """Writes any of these, each of which begins with a value and its interval's ends, with the same decimals."""
    write = even_decimals((estimate[0] for estimate in estimates), visible)
    return lambda estimate: "{} ({} to {})".format(*map(write, estimate[:3]))


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def listed(names: Iterable[str], word: str = "and") -> str:
    *others, last = names
    return f"{', '.join(others)} {word} {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
