"""The terminal as pixels, for the published network; and as a picture or coloured text, for people."""

import itertools
import math
from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw

from undercroft.nethack.fields import COLUMNS, ROWS
from undercroft.system.files import StrPath
from undercroft.system.fonts import load_font

CROP_CELLS, CELL_PIXELS = 18, 6
SCREEN_SHAPE = (3, CROP_CELLS * CELL_PIXELS, CROP_CELLS * CELL_PIXELS)
COLORS = 32
"""16 colours, and then the same in reverse video. A glyph's number is `character * COLORS + colour`."""

_BLANK = ord(" ") * COLORS
_FONT_SIZE = 9
_HUES = (np.arange(8)[:, None] >> np.arange(3)) & 1  # red, green and blue are bits 0, 1 and 2
_PALETTE = np.concatenate((0x80 * _HUES, 0xFF * _HUES))
_PALETTE[8] = 0xC0

_DISPLAY_FONT_SIZE = 13
# Lighter than the network's palette, whose dark blue and black cannot be read on black.
_DISPLAY_PALETTE = np.frombuffer(
    bytes.fromhex(
        "585858d0483c3cb043b5832e4f6fe8b65cc430b0b8c0c0c0808080ff8a3c6fe86ff5e6427fa6fff08cf06fe8f0ffffff"
    ),
    np.uint8,
).reshape(16, 3)
_REVERSE = 16


def render_screen_image(
    tty_chars: np.ndarray,
    tty_colors: np.ndarray,
    tty_cursor: np.ndarray,
    threadpool: object = None,
    *,
    font: StrPath | None = None,
) -> np.ndarray:
    """RGB pictures `[..., 3, 108, 108]` of the cells round the cursor, for terminals `[..., 24, 80]`.

    Args:
        threadpool: Katakomba's argument. It is not used.
        font: A font file; by default DejaVu Sans Mono. Katakomba's is Hack.
    """
    glyphs = crop_glyphs(tty_chars, tty_colors, tty_cursor)
    cells = glyph_pictures(None if font is None else str(font))[glyphs]  # [frames, 18, 18, 3, 6, 6]
    return cells.transpose(0, 3, 1, 4, 2, 5).reshape(*tty_chars.shape[:-2], *SCREEN_SHAPE)


def crop_glyphs(chars: np.ndarray, colors: np.ndarray, cursor: np.ndarray) -> np.ndarray:
    """Glyph numbers `[frames, 18, 18]`, from 9 cells above and left of the cursor; blank off the terminal."""
    glyphs = (
        chars.reshape(-1, ROWS, COLUMNS).astype(np.int16) * COLORS
        + colors.reshape(-1, ROWS, COLUMNS) % COLORS
    )
    margin = CROP_CELLS // 2
    padded = np.pad(glyphs, ((0, 0), (margin, margin), (margin, margin)), constant_values=_BLANK)
    rows, columns = cursor.reshape(-1, 2).astype(np.intp).clip(0, (ROWS, COLUMNS)).T
    return sliding_window_view(padded, (CROP_CELLS, CROP_CELLS), (1, 2))[
        np.arange(len(glyphs)), rows, columns
    ]


@cache
def glyph_pictures(font: str | None = None) -> np.ndarray:
    """uint8 `[glyphs, 3, 6, 6]`: each character drawn at size 9, and resized by area."""
    ink = character_ink(font, _FONT_SIZE)
    ink = _area_weights(ink.shape[1]) @ ink @ _area_weights(ink.shape[2]).T
    coverage = np.stack((ink, 1 - ink), 1)[:, :, None, None]  # [characters, video, 1, 1, 6, 6]
    pictures = np.rint(coverage * _PALETTE[:, :, None, None]).astype(np.uint8)
    return pictures.reshape(-1, 3, CELL_PIXELS, CELL_PIXELS)


def character_ink(font: str | None, size: int) -> np.ndarray:
    """`[256, height, width]`: how much of each pixel of its cell each character covers, from 0 to 1."""
    face = load_font(font, size)
    characters = [chr(code) if chr(code).isprintable() else " " for code in range(256)]
    cell = math.ceil(face.getlength("M")), math.ceil(face.getbbox("".join(characters))[3])
    images = [Image.new("L", cell) for _ in characters]
    for image, character in zip(images, characters, strict=True):
        ImageDraw.Draw(image).text((0, 0), character, fill=255, font=face)
    return np.stack([np.asarray(image) for image in images]) / 255


def _area_weights(pixels: int) -> np.ndarray:
    """`[6, pixels]`: the share of each new pixel that each old one covers."""
    edges, old = np.linspace(0, pixels, CELL_PIXELS + 1)[:, None], np.arange(pixels)
    return (np.minimum(edges[1:], old + 1) - np.maximum(edges[:-1], old)).clip(0) * CELL_PIXELS / pixels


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
    ink = character_ink(None, _DISPLAY_FONT_SIZE)
    coverage = np.stack((ink, 1 - ink), 1)[:, :, None, :, :, None]  # [characters, video, 1, height, width, 1]
    return (
        (coverage * _DISPLAY_PALETTE[:, None, None]).astype(np.uint8).reshape(256, COLORS, *ink.shape[1:], 3)
    )
