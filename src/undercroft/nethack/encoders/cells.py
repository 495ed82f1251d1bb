"""An encoder of one screen at a time. It reads characters and colours as they are, and draws nothing."""

import numpy as np
import torch
from torch import Tensor, nn

from undercroft.data.schema import Arrays
from undercroft.nethack.encoders.text import TOKENS, add_choices, add_status, add_token, add_words
from undercroft.nethack.fields import COLUMNS, ROWS
from undercroft.nn.cpu_ops import sum_rows
from undercroft.nn.encoder import Encoder
from undercroft.system.compiling import njit

RADIUS = 5
CELLS = (2 * RADIUS + 1) ** 2
GLYPHS = 128 * 16 + 1  # character x colour, and "off the map"
_TEXT_TOKENS, _STATUS_TOKENS = 56, 24

_HERO = ord("@")
_WHITE = 15
_MAP_TOP, _MAP_BOTTOM = 1, ROWS - 3

_GLYPH_WIDTH, _MAP_WIDTH, _TOKEN_WIDTH = 8, 256, 64
_DROPOUT = 0.1


class CellEncoder(Encoder):
    """The cells round the hero through one layer, beside bags of message words and of status values."""

    width = _MAP_WIDTH + 2 * _TOKEN_WIDTH

    def __init__(self) -> None:
        super().__init__()
        # A glyph is its character's vector plus its own, so that a rare colour starts near its kin.
        self.characters = nn.Parameter(0.5 * torch.randn(GLYPHS // 16 + 1, _GLYPH_WIDTH))
        self.glyphs = nn.Parameter(0.2 * torch.randn(GLYPHS, _GLYPH_WIDTH))
        self.tokens = nn.Parameter(0.05 * torch.randn(TOKENS, _TOKEN_WIDTH))
        self.map = nn.Sequential(
            nn.Linear(CELLS * _GLYPH_WIDTH, _MAP_WIDTH),
            nn.LayerNorm(_MAP_WIDTH),
            nn.ReLU(),
            nn.Dropout(_DROPOUT),
        )

    def prepare(self, observations: Arrays) -> Arrays:
        return read_terminals(observations)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        glyphs = self.glyphs + self.characters.repeat_interleave(16, 0)[:GLYPHS]
        cells = sum_rows(glyphs, features["cells"][..., None])  # [steps, cells, width]
        text = features["text"]
        if self.training:  # so that a message never seen is still read by the words that it shares
            text = text.masked_fill(torch.rand(text.shape, device=text.device) < _DROPOUT, -1)
        bags = [sum_rows(self.tokens, tokens) for tokens in (text, features["status"])]
        return torch.cat((self.map(cells.flatten(1)), *bags), -1)


def read_terminals(observations: Arrays) -> Arrays:
    """`cells` are glyph numbers. `text` and `status` are bags of tokens, padded with -1."""
    chars = observations["tty_chars"]
    if chars.shape[1:] != (ROWS, COLUMNS) or observations["tty_colors"].shape != chars.shape:
        raise ValueError(f"Terminals must be {ROWS} x {COLUMNS}, not {chars.shape[1:]}.")
    cells = np.empty((len(chars), CELLS), np.int16)
    text = np.full((len(chars), _TEXT_TOKENS), -1, np.int16)
    status = np.full((len(chars), _STATUS_TOKENS), -1, np.int16)
    cursors = observations["tty_cursor"].reshape(len(chars), 2)
    _read(chars, observations["tty_colors"], cursors, cells, text, status)
    return {"cells": cells, "text": text, "status": status}


@njit(cache=True, nogil=True)
def _read(
    chars: np.ndarray,
    colors: np.ndarray,
    cursors: np.ndarray,
    cells: np.ndarray,
    text: np.ndarray,
    status: np.ndarray,
) -> None:
    for step in range(len(chars)):
        screen = chars[step]
        row, column = min(max(cursors[step, 0], 0), ROWS - 1), min(max(cursors[step, 1], 0), COLUMNS - 1)
        on_hero = _MAP_TOP <= row <= _MAP_BOTTOM and screen[row, column] == _HERO
        centre = (row, column) if on_hero else _find_hero(screen, colors[step], row, column)
        _crop(screen, colors[step], centre[0], centre[1], cells[step])

        count = add_token(text[step], 0, 1, 0 if on_hero else 1 + min(row, 1))
        if not on_hero:  # what stands before the cursor says how to go on: --More--, (end), a question
            count = add_token(text[step], count, 17, screen[row, max(column - 1, 0)])
            count = add_token(text[step], count, 18, screen[row, max(column - 2, 0)])
            count = add_words(text[step], count, 2, screen[row, max(column - 8, 0) : column])
        count = add_choices(text[step], count, screen[0])
        add_words(text[step], count, 3, screen[0])
        add_status(screen[ROWS - 1], status[step])


@njit(cache=True, nogil=True)
def _find_hero(screen: np.ndarray, colors: np.ndarray, row: int, column: int) -> tuple[int, int]:
    for hero_row in range(_MAP_TOP, _MAP_BOTTOM + 1):
        for hero_column in range(COLUMNS):
            if screen[hero_row, hero_column] == _HERO and colors[hero_row, hero_column] == _WHITE:
                return hero_row, hero_column
    return row, column


@njit(cache=True, nogil=True)
def _crop(
    screen: np.ndarray, colors: np.ndarray, centre_row: int, centre_column: int, out: np.ndarray
) -> None:
    place = 0
    for row in range(centre_row - RADIUS, centre_row + RADIUS + 1):
        for column in range(centre_column - RADIUS, centre_column + RADIUS + 1):
            if _MAP_TOP <= row <= _MAP_BOTTOM and 0 <= column < COLUMNS:
                out[place] = (screen[row, column] & 127) * 16 + (colors[row, column] & 15)
            else:
                out[place] = GLYPHS - 1
            place += 1
