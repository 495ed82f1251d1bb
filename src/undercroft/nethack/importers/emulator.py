"""A person's terminal, as the 24 x 80 screen that NLE would show.

pyte emulates the terminal. This undoes what people's options and larger windows change: line-drawing characters,
colours outside the map, the hit-point bar, and menus and messages that lie beyond the 80th column.
"""

import codecs
import re
import textwrap
from functools import cache

import numpy as np
import pyte

from undercroft.data.schema import Arrays
from undercroft.nethack.fields import COLUMNS, ROWS

TERMINAL_ROWS, TERMINAL_COLUMNS = 128, 400
"""A recording does not give its terminal's size. NetHack moves the cursor itself, so any larger one does as well."""

_STATUS_ROW = ROWS - 2
_TITLE_COLUMNS = 30
_BROWN, _CYAN, _GRAY, _BRIGHT, _REVERSE = 3, 6, 7, 8, 16
_HUES = ("black", "red", "green", "brown", "blue", "magenta", "cyan", "white")
_PALETTE = np.array([list(bytes.fromhex(color)) for color in pyte.graphics.FG_BG_256[:16]])
_UTF8_WALL = b"\xe2\x94"

_DOOR, _PI = "■", "π"
_SYMBOLS = {
    "-": "─┌┐└┘┼┴┬═╔╗╚╝╩╦⎺⎽",
    "|": "│├┤║╠╣",
    ".": "·∙",
    "#": "░▒▓≡±≠",
    "+": "╬",
    "{": "⌠",
    "}": "◆≈",
    "<": "≤",
    ">": "≥",
}
_AS_ASCII = {symbol: plain for plain, symbols in _SYMBOLS.items() for symbol in symbols}
_WALLS_BESIDE = "─┌┐└┘┼┴┬├┤═"
_WAITING_MARK = re.compile(r"(--More--|\(end\)|\(\d+ of \d+\)) ?$")
_STATUS = re.compile(r" St:\d.*\n.*HP:\d", re.DOTALL)
_SCORE = re.compile(r" S:(\d{1,10})")
_TITLE = re.compile(r"\[?(.*?) *\]? +(St:\d.*)")


class _Screen(pyte.Screen):
    def draw(self, data: str) -> None:
        # DEC graphics draw an open door with the character that IBM graphics have for a corridor.
        is_dec = (self.g1_charset if self.charset else self.g0_charset) is pyte.charsets.VT100_MAP
        super().draw(data.replace("a", _DOOR) if is_dec else data)

    def erase_in_line(self, how: int = 0, private: bool = False) -> None:
        """pyte would fill every cell, which is slow in so wide a terminal."""
        first = self.cursor.x if how == 0 else 0
        last = self.cursor.x if how == 1 else self.columns
        line = self.buffer[self.cursor.y]
        for column in [column for column in line if first <= column <= last]:
            del line[column]
        self.dirty.add(self.cursor.y)

    def erase_in_display(self, how: int = 0, *args: object, **kwargs: object) -> None:
        rows = {0: range(self.cursor.y + 1, self.lines), 1: range(self.cursor.y)}.get(how, range(self.lines))
        for row in [row for row in self.buffer if row in rows]:
            del self.buffer[row]
            self.dirty.add(row)
        self.erase_in_line(how)


class Emulator:
    def __init__(self) -> None:
        self._screen = _Screen(TERMINAL_COLUMNS, TERMINAL_ROWS)
        self._stream = pyte.Stream(self._screen)
        self._stream.use_utf8 = False  # or it would ignore the switches to DEC graphics
        self._decoder = codecs.getincrementaldecoder("cp437")()
        self._is_utf8 = False
        self._is_wide = False
        self._score: int | None = None
        self._lines = [""] * TERMINAL_ROWS
        self._chars = np.full((TERMINAL_ROWS, TERMINAL_COLUMNS), ord(" "), np.uint8)
        self._colors = np.zeros((TERMINAL_ROWS, TERMINAL_COLUMNS), np.int8)
        self._screen.dirty.clear()

    def feed(self, output: bytes) -> None:
        if not self._is_utf8 and _UTF8_WALL in output:  # IBM graphics never have those two bytes together
            self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
            self._is_utf8 = True
        try:
            self._stream.feed(self._decoder.decode(output))
        except (TypeError, ValueError):
            # pyte does not know every control sequence, and starts afresh after one.
            self._stream.feed("")

    def lines(self) -> list[str]:
        """The terminal's own rows, in ASCII and without their last spaces."""
        for row in self._screen.dirty:
            self._read_row(row)
        self._screen.dirty.clear()
        return self._lines

    def shows_a_game(self) -> bool:
        """Whether NetHack's status lines are where its tty interface has them."""
        return bool(_STATUS.search("\n".join(self.lines()[_STATUS_ROW:ROWS])))

    def may_be_waiting(self) -> bool:
        """Between the cells of a run, NetHack leaves the cursor on the status lines."""
        row, column = self._screen.cursor.y, self._screen.cursor.x
        return not _STATUS_ROW <= row < ROWS or bool(
            _WAITING_MARK.search(self.lines()[row].ljust(column)[:column])
        )

    def score(self) -> int | None:
        """As the status line last showed it. In a terminal of 80 columns, a full line has lost the last digits."""
        line = self.lines()[_STATUS_ROW]
        cursor = self._screen.cursor
        self._is_wide |= cursor.x > COLUMNS or len(line) > COLUMNS
        if self.shows_a_game() and cursor.y < _STATUS_ROW:
            shown = _SCORE.search(line)
            is_whole = shown and (self._is_wide or shown.end() < COLUMNS - 1)
            self._score = int(shown[1]) if shown and is_whole else None
        return self._score

    def observation(self) -> Arrays:
        lines = self.lines()
        chars = self._chars[:ROWS, :COLUMNS].copy()
        colors = self._colors[:ROWS, :COLUMNS].copy()
        row, column = self._screen.cursor.y, self._screen.cursor.x
        is_after_text = len(lines[row]) <= column
        mark = _WAITING_MARK.search(lines[row][:column]) if is_after_text else None
        is_message = row == 0 or (row <= 2 and is_after_text and bool(lines[0][:1].strip()))
        left = max(0, mark.start() - 1) if mark and not is_message else None

        _as_map(chars[1:_STATUS_ROW], colors[1:_STATUS_ROW])
        for status_row, tidied in ((_STATUS_ROW, _upper_status), (_STATUS_ROW + 1, _lower_status)):
            _write(
                chars, colors, status_row, tidied(lines[status_row][: left if row >= status_row else None])
            )
        if left is not None:
            _write(chars, colors, 0, "")
            row, column = self._paste_window(chars, colors, left)
        elif row == 0 and column >= COLUMNS:
            row, column = _wrap_prompt(chars, colors, lines[0], column)
        else:
            _write(chars, colors, 0, _last_sentences(lines[0]))
            for message_row in range(1, row + 1 if is_message else 0):
                _write(chars, colors, message_row, lines[message_row])
        cursor = np.array([min(row, ROWS - 1), min(column, COLUMNS - 1)], np.int16)
        return {"tty_chars": chars, "tty_colors": colors, "tty_cursor": cursor}

    def _paste_window(self, chars: np.ndarray, colors: np.ndarray, left: int) -> tuple[int, int]:
        """A menu or a text ends at the cursor's row. It moves left until it fits, and loses the rows that cannot."""
        row, column = self._screen.cursor.y, self._screen.cursor.x
        rows = [*range(min(row, ROWS - 1)), row]
        right = max(column, *(len(self._lines[source]) for source in rows))
        new_left = left if right <= COLUMNS else max(0, COLUMNS - 1 - (right - left))
        columns = slice(left, left + COLUMNS - new_left)
        window = self._chars[rows, columns]
        is_heading = self._colors[rows, columns] >= _REVERSE
        chars[: len(rows), new_left:] = window
        colors[: len(rows), new_left:] = _GRAY * (window != ord(" ")) + _REVERSE * is_heading
        return len(rows) - 1, column - left + new_left

    def _read_row(self, row: int) -> None:
        cells = self._screen.buffer[row]
        text = [" "] * (max(cells, default=-1) + 1)
        colors = [0] * len(text)
        for column, cell in cells.items():
            symbol = cell.data
            color = _color(cell.fg, cell.bold) if symbol != " " else 0
            text[column] = (
                symbol if " " <= symbol <= "~" and len(symbol) == 1 else self._plain(row, column, color)
            )
            colors[column] = color + _REVERSE * cell.reverse
        line = "".join(text)
        self._lines[row] = line.rstrip()
        self._chars[row] = np.frombuffer(line.ljust(TERMINAL_COLUMNS).encode(), np.uint8)
        self._colors[row] = 0
        self._colors[row, : len(colors)] = colors

    def _plain(self, row: int, column: int, color: int) -> str:
        """What NetHack's default symbols have in place of that cell's."""
        cells = self._screen.buffer[row]
        symbol = cells[column].data
        if symbol == _DOOR or (symbol == "▒" and color == _BROWN):  # an open door lies across its wall
            beside = (cells[column - 1].data, cells[column + 1].data)
            return "|" if any(wall in _WALLS_BESIDE for wall in beside) else "-"
        if symbol == _PI:  # iron bars in some versions, and an altar in others
            return "#" if color % _BRIGHT == _CYAN else "_"
        return _AS_ASCII.get(symbol, "?")


@cache
def _color(name: str, bold: bool) -> int:
    """pyte has a name for each of 16 colours, and six hexadecimal digits for any other."""
    hue = name.removeprefix("bright")
    if name == "default":
        return _GRAY
    if hue in _HUES:
        return _HUES.index(hue) | _BRIGHT * (bold or hue != name)
    rgb = list(bytes.fromhex(name)[:3])
    return int(np.square(_PALETTE - rgb).sum(1).argmin()) | _BRIGHT * bold


def _as_map(chars: np.ndarray, colors: np.ndarray) -> None:
    """People show pets in reverse video, and boulders as 0. An iron ball is a cyan 0."""
    colors %= _REVERSE
    chars[(chars == ord("0")) & (colors != _CYAN)] = ord("`")


def _write(chars: np.ndarray, colors: np.ndarray, row: int, text: str) -> None:
    chars[row] = np.frombuffer(text[:COLUMNS].ljust(COLUMNS).encode(), np.uint8)
    colors[row] = _GRAY * (chars[row] != ord(" "))


def _upper_status(line: str) -> str:
    """Without the brackets of the hit-point bar."""
    match = _TITLE.match(line)
    return f"{match[1]:<{_TITLE_COLUMNS}} {' '.join(match[2].split())}" if match else line


def _lower_status(line: str) -> str:
    return " ".join(line.split()).replace(" Exp:", " Xp:") if "HP:" in line else line


def _last_sentences(message: str) -> str:
    """A narrower terminal would have shown the earlier ones before a --More--."""
    while len(message) > COLUMNS and "  " in message:
        message = message.partition("  ")[2].lstrip()
    return message


def _wrap_prompt(chars: np.ndarray, colors: np.ndarray, line: str, column: int) -> tuple[int, int]:
    """Returns where the cursor then is."""
    parts = textwrap.wrap(line, COLUMNS - 1, break_on_hyphens=False) or [""]
    for row, part in enumerate(parts):
        _write(chars, colors, row, part)
    return len(parts) - 1, max(0, len(parts[-1]) + column - len(line))
