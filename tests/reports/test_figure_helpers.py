import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from matplotlib.text import Annotation
from skimage.color import rgb2lab

from lowlight.reports import plots
from lowlight.reports.diagrams import Arrow, draw_diagram


@pytest.fixture(autouse=True)
def apply_style_and_close_figures():
    with plt.rc_context():
        plots.apply_style()
        yield
    plt.close("all")


def test_palette_has_no_pale_color():
    lightness = rgb2lab(np.array(plots.PALETTE))[:, 0]
    assert lightness.max() < 70  # seaborn's pink has 80, and its yellow 88


def test_show_images_wraps_long_title_within_figure():
    title = "retinexformer-visual-prs of the laptop profile, seed 0"
    plots.show_images({title: np.zeros((4, 4))}, width=2)
    figure = plt.gcf()
    title_box = figure.axes[0].title.get_window_extent()
    assert "".join(figure.axes[0].get_title().split()) == "".join(title.split())
    assert title_box.width <= figure.bbox.width
    assert title_box.y1 <= figure.bbox.y1


def test_show_maps_draws_color_bar_with_limits_of_each_map():
    values = torch.linspace(0.25, 0.5, 16).view(4, 4)
    plots.show_maps(
        {
            "photo": torch.zeros(1, 3, 4, 4),
            "fixed": plots.ScalarMap(values, "signed", limits=(-1, 1)),
            "automatic": plots.ScalarMap(values, "level"),
        }
    )
    color_bars = [[(bar.get_xlabel(), bar.get_xlim()) for bar in axes.child_axes] for axes in plt.gcf().axes]
    assert color_bars == [[], [("signed", (-1, 1))], [("level", (0.25, 0.5))]]


def test_draw_diagram_joins_adjacent_boxes_and_skips_empty_cells():
    draw_diagram([["a", "b", None, "c"], [None, "d"]], [Arrow((0, 1), (1, 1))])
    arrows = [(text.xyann, text.xy) for text in plt.gca().texts if isinstance(text, Annotation)]
    assert arrows == [((0, 0), (1, 0)), ((1, 0), (1, -1))]
