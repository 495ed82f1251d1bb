"""A Minecraft observation as a picture, and as coloured text."""

import shutil
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

from undercroft.minecraft.rules import HELD, ITEMS
from undercroft.system.fonts import load_font

_SIDE, _PANEL, _LINE_PIXELS = 384, 256, 18
_CAPTION_LINES = 3


def _belongings(observation: Mapping[str, np.ndarray]) -> list[str]:
    kind, damage, most = observation["held"].tolist()
    hand = f"hand: {HELD[kind] if 0 <= kind < len(HELD) else 'unknown'}" + (
        f" {most - damage}/{most}" * (most > 0)
    )
    return [
        hand,
        *(f"{n:>4} {item}" for item, n in zip(ITEMS, observation["inventory"].tolist(), strict=True) if n),
    ]


def draw_picture(observation: Mapping[str, np.ndarray]) -> np.ndarray:
    image = Image.new("RGB", (_SIDE + _PANEL, _SIDE), "#181818")
    image.paste(Image.fromarray(observation["pov"]).resize((_SIDE, _SIDE), Image.Resampling.NEAREST))
    pen, middle = ImageDraw.Draw(image), _SIDE // 2
    pen.line((middle - 5, middle, middle + 5, middle), "white")
    pen.line((middle, middle - 5, middle, middle + 5), "white")
    for number, line in enumerate(_belongings(observation)):
        pen.text((_SIDE + 10, 10 + _LINE_PIXELS * number), line, "white", load_font(None, 13))
    return np.asarray(image)


def draw_lines(observation: Mapping[str, np.ndarray]) -> list[str]:
    """Two pixels to a character, at the largest size that the terminal has room for."""
    rows = min(32, max(4, shutil.get_terminal_size().lines - _CAPTION_LINES))
    pixels = np.asarray(Image.fromarray(observation["pov"]).resize((2 * rows,) * 2, Image.Resampling.BOX))
    pairs = np.concatenate((pixels[0::2], pixels[1::2]), -1).tolist()
    lines = [
        "".join("\x1b[38;2;{};{};{};48;2;{};{};{}m▀".format(*pair) for pair in row) + "\x1b[0m"
        for row in pairs
    ]
    notes = _belongings(observation)
    return [line + (f"  {notes[number]}" if number < len(notes) else "") for number, line in enumerate(lines)]
