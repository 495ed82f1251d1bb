"""CSV files as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import chardet

from undercroft.errors import UndercroftError, require

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_MAX_TITLE_ROWS = 50

Row = tuple[int, dict[str, str]]
"""A row's number in the file, and its cells by column."""


def read_rows(path: Path, required: Sequence[str], known: Sequence[str]) -> tuple[list[Row], str]:
    """The rows under the first line that names the `required` columns, and the delimiter."""
    data = path.read_bytes()
    require(
        not data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")),
        f"{path} is a workbook or a zip. Save it as CSV.",
    )
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    try:
        text = data.decode(str(encoding)).removeprefix("\ufeff")  # chardet 7.2's UTF-16 keeps the mark
    except (LookupError, UnicodeDecodeError) as error:  # binary data has the encoding None
        raise UndercroftError(f"{path} is not text. Save it as CSV, in UTF-8.") from error
    nearest: list[str] = []
    for delimiter in ",;\t|":
        lines = _lines(path, text, delimiter)
        for number, cells in lines:
            header = [cell.lower() for cell in cells]
            if set(required) <= set(header):
                return list(_body(path, header, known, lines)), delimiter
            nearest = max(nearest, header, key=lambda names: len(set(names) & set(required)))
            if number > _MAX_TITLE_ROWS:
                break
    missing = ", ".join(column for column in required if column not in nearest)
    raise UndercroftError(
        f"{path} has no column named {missing}. A table needs the header {','.join(required)}."
    )


def _lines(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for number, cells in enumerate(reader, start=1):
            yield number, list(map(tidy, cells))
    except csv.Error as error:
        raise UndercroftError(f"{path}, line {reader.line_num}: {error}.") from error


@lru_cache(maxsize=4096)  # most of a long table's cells are repeats
def tidy(cell: str) -> str:
    """As every cell is read. Text that is compared with cells needs the same."""
    visible = re.sub(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\ufeff\u200b]", "", cell)
    return " ".join(unicodedata.normalize("NFKC", visible).split())


def _body(
    path: Path, header: list[str], known: Sequence[str], lines: Iterator[tuple[int, list[str]]]
) -> Iterator[Row]:
    for column in known:
        require(header.count(column) <= 1, f"{path} has more than one column named {column}.")
    width = max(place for place, name in enumerate(header) if name) + 1
    all_known = set(header) <= {*known, ""}
    blank = dict.fromkeys(header, "")
    for number, cells in lines:
        if not any(cells) or (cells[0].lower() == header[0] and [cell.lower() for cell in cells] == header):
            continue
        # A stray comma pushes cells to the right, and an ignored column would swallow one unseen.
        if any(cells[width:]) or (len(cells) > len(header) and not all_known):
            raise UndercroftError(
                f"{path}, row {number}: it has more cells than the header. If its numbers have commas, quote them."
            )
        yield number, blank | dict(zip(header, cells, strict=False))
