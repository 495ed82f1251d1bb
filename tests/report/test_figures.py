import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from PIL import Image

import undercroft
from undercroft.report.drawing import Palette


def report(folder, names, games=2):
    rows = [f"{name},t,0,{place + game}" for place, name in enumerate(names) for game in range(games)]
    (folder / "a.csv").write_text("\n".join(["algorithm,task,seed,score", *rows]), encoding="utf-8")
    return undercroft.make_report(folder / "a.csv", folder / "out")


def test_the_figures_of_fifty_algorithms_fit_a_page_and_the_tables_have_them_all(tmp_path):
    summary = report(tmp_path, [f"method {number}" for number in range(50)])
    for path in (tmp_path / "out/figures").glob("*.png"):
        width, height = Image.open(path).size
        assert height < 2 * width
    assert (tmp_path / "out/tables/aggregates.md").read_text().count("method") == 50
    assert "The figures show 20 of the 50 algorithms: method 49" in " ".join(summary["notes"])


def test_no_colour_repeats_and_a_curve_has_its_results_colour():
    names = [str(number) for number in range(50)]
    palette = Palette(names)
    assert len({palette.look(name)["color"] for name in names}) == 50
    assert palette.look("9 [within 10 steps]") == palette.look("9")


def make_font(path, character):
    """Its one character is a filled square, far bigger than any letter."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, -500))
    for corner in ((0, 1500), (2000, 1500), (2000, -500)):
        pen.lineTo(corner)
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder([".notdef", "square"])
    builder.setupCharacterMap({ord(character): "square"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (500, 0), "square": (2000, 0)})
    builder.setupHorizontalHeader(ascent=1500, descent=-500)
    builder.setupNameTable({"familyName": "Squares", "styleName": "Regular", "psName": "Squares"})
    builder.setupOS2(usWeightClass=400)
    builder.setupPost()
    builder.save(path)
    return str(path)


@pytest.mark.filterwarnings("error:Glyph")
def test_a_name_is_drawn_in_an_installed_font_that_has_it_or_else_as_a_number(tmp_path, monkeypatch):
    font = make_font(tmp_path / "squares.ttf", "克")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [font])
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    summary = report(tmp_path, ["克", "模倣 2"])
    assert "In the figures, #1 stands for 模倣, as no installed font" in " ".join(summary["notes"])
    assert list(summary["aggregates"]) == ["克", "模倣 2"]
    black = np.asarray(Image.open(tmp_path / "out/figures/score-overall-aggregates.png").convert("L")) == 0
    assert np.lib.stride_tricks.sliding_window_view(black[::8, ::8], (5, 5)).all(axis=(2, 3)).any()
