"""Pictures of glyphs, and the 18 x 18 crop of them that the published network sees."""

import math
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
