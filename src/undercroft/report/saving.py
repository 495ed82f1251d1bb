"""Saving figures as PNG and PDF."""

import string
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from fontTools import subset
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.text import Text
from PIL import Image

from undercroft.system.progress import ProgressBar

_DPI = 220
_IN_TICK_LABELS = string.digits + string.ascii_letters + " .,%+-\N{MINUS SIGN}\N{MICRO SIGN}"
"""Matplotlib writes those only as it draws."""


def save_figures(figures: Mapping[str, Figure], folder: Path) -> None:
    texts = [text for figure in figures.values() for text in figure.findobj(Text)]
    with TemporaryDirectory() as scratch, ProgressBar("Drawing", len(figures)) as bar:
        if len(FontProperties().get_family()) == 1:  # a text that is given a file can use no other font
            font = _small_font((text.get_text() for text in texts), Path(scratch) / "font.ttf")
            for text in texts:
                text.get_fontproperties().set_file(font)
        for done, (name, figure) in enumerate(figures.items()):
            bar.update(done)
            _save(figure, folder / f"{name}.png", folder / f"{name}.pdf")


def _small_font(texts: Iterable[str], path: Path) -> Path:
    """Each PDF embeds its own part of the font. Cutting that from the whole takes longer than the drawing."""
    options = subset.Options(layout_features=[], notdef_outline=True, glyph_names=True, hinting=False)
    options.legacy_kern = True
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    cutter = subset.Subsetter(options)
    cutter.populate(text=_IN_TICK_LABELS + "".join(texts))
    with subset.load_font(findfont(FontProperties()), options, dontLoadGlyphNames=False) as font:
        cutter.subset(font)
        font.save(path)
    return path


def _save(figure: Figure, png: Path, pdf: Path) -> None:
    figure.set_dpi(_DPI)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = Image.frombytes("RGB", canvas.get_width_height(), canvas.buffer_rgba(), "raw", "RGBX")
    picture.save(png, dpi=(_DPI, _DPI), compress_level=2)
    figure.set_layout_engine(None)  # drawing has laid it out
    FigureCanvasPdf(figure)  # in place of the canvas that holds the pixels
    figure.savefig(pdf, metadata={"CreationDate": None})
