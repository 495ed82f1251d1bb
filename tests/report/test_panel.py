from itertools import pairwise

import pytest
from matplotlib.figure import Figure

from undercroft.report.drawing import GAP, Panel, Span, widest


@pytest.mark.parametrize("xs", [Span.around([1]), Span(0, 20_000), Span(-0.25, 0.25)])
def test_the_tick_labels_of_neighbouring_panels_do_not_touch(xs):
    figure = Figure((3, 1))
    for across in (Span(0.3, 1.5), Span(1.75, 2.95)):
        Panel(figure, across, Span(0.3, 0.9), xs, Span(0, 1)).x_axis()
    labels = [artist for artist in figure.artists if hasattr(artist, "get_text")]
    extents = [(left := label.get_position()[0], left + widest([label.get_text()])) for label in labels]
    assert len(extents) >= 2
    assert all(start - stop > GAP for (_, stop), (start, _) in pairwise(extents))
    assert extents[-1][1] <= figure.get_figwidth() + 1e-9
