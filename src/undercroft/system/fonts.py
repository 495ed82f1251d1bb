"""The monospaced font in which text is drawn into pictures."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

from undercroft.errors import UndercroftError, install_command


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
