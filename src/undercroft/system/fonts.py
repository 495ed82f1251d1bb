"""The fonts in which text is drawn into pictures."""

from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

from undercroft.errors import UndercroftError, install_command

FIGURE_FONT = "DejaVu Sans"


@cache
def load_font(path: str | None, size: int) -> ImageFont.FreeTypeFont:
    """By default, the DejaVu Sans Mono that comes with matplotlib."""
    if path is None:
        spec = find_spec("matplotlib")  # found without the second that importing it takes
        if spec is None or spec.origin is None:
            raise UndercroftError(f"The default font comes with matplotlib. Run: {install_command()}")
        path = str(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSansMono.ttf")
    try:
        return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
    except OSError as error:
        raise UndercroftError(
            f"{path} does not open as a font ({error}). Name a .ttf or .otf file."
        ) from error


def further_fonts(text: str) -> tuple[list[str], set[str]]:
    """The installed families that a figure needs for `text` besides its own, and the characters that no font has."""
    from matplotlib import font_manager

    def lacking(path: str, characters: set[str]) -> set[str]:
        font = font_manager.get_font(path)
        return {character for character in characters if not font.get_char_index(ord(character))}

    missing = lacking(font_manager.findfont(FIGURE_FONT), set(text) - {"\n"})
    families = []
    # Matplotlib's own list of fonts is made once, and lacks any that were installed later.
    for path in sorted(font_manager.findSystemFonts(), key=_plainest_first) if missing else ():
        with suppress(OSError, RuntimeError):  # a damaged font, or one of bitmaps
            if (left := lacking(path, missing)) != missing:
                font_manager.fontManager.addfont(path)
                families.append(font_manager.get_font(path).family_name)
                missing = left
    return families, missing


def _plainest_first(path: str) -> tuple[bool, bool, str]:
    name = Path(path).name.casefold()
    return "sans" not in name, "regular" not in name, path
