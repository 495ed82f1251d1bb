"""The whole terminal, for people to look at: as a picture, or as coloured text."""

import itertools
from collections.abc import Mapping
from functools import cache

import numpy as np

from undercroft.nethack.fields import COLUMNS, ROWS
from undercroft.nethack.pictures import COLORS, character_ink

_FONT_SIZE = 13
# Lighter than the network's palette, whose dark blue and black cannot be read on black.
_PALETTE = np.frombuffer(
    bytes.fromhex(
        "585858d0483c3cb043b5832e4f6fe8b65cc430b0b8c0c0c0808080ff8a3c6fe86ff5e6427fa6fff08cf06fe8f0ffffff"
    ),
    np.uint8,
).reshape(16, 3)
_REVERSE = 16


def draw_terminal(observation: Mapping[str, np.ndarray]) -> np.ndarray:
    cells = _cell_pictures()[observation["tty_chars"], _colors(observation)]  # [24, 80, height, width, 3]
    return cells.transpose(0, 2, 1, 3, 4).reshape(ROWS * cells.shape[2], COLUMNS * cells.shape[3], 3)


def terminal_lines(observation: Mapping[str, np.ndarray]) -> list[str]:
    """Lines with ANSI colours. A recording's own control characters never reach the viewer's terminal."""
    chars = observation["tty_chars"]
    printable = np.where((chars >= 32) & (chars < 127), chars, 32).astype(np.uint8)
    lines = []
    for row, colors in zip(printable, _colors(observation).tolist(), strict=True):
        parts, column = [], 0
        for color, run in itertools.groupby(colors):
            text = row[column : (column := column + len(list(run)))].tobytes().decode()
            parts.append(f"{_ansi(color)}{text}\x1b[0m" if text.strip() or color >= _REVERSE else text)
        lines.append("".join(parts).rstrip())
    return lines


def _colors(observation: Mapping[str, np.ndarray]) -> np.ndarray:
    """With the cell under the cursor in reverse video."""
    colors = observation["tty_colors"] % COLORS
    row, column = np.clip(observation["tty_cursor"], 0, (ROWS - 1, COLUMNS - 1))
    colors[row, column] = (colors[row, column] % _REVERSE or 7) + _REVERSE
    return colors


def _ansi(color: int) -> str:
    hue = color % _REVERSE
    code = 90 if hue == 0 else 39 if hue == 7 else 30 + hue if hue < 8 else 82 + hue
    return f"\x1b[{'7;' * (color >= _REVERSE)}{code}m"


@cache
def _cell_pictures() -> np.ndarray:
    ink = character_ink(None, _FONT_SIZE)
    coverage = np.stack((ink, 1 - ink), 1)[:, :, None, :, :, None]  # [characters, video, 1, height, width, 1]
    return (coverage * _PALETTE[:, None, None]).astype(np.uint8).reshape(256, COLORS, *ink.shape[1:], 3)
