import matplotlib.pyplot as plt
import pytest

from lowlight.reports.widget_views import INTERACTIVE_FIGURE_TEXT, WIDGET_VIEW_MIME_TYPE, prepare_saved_file
from lowlight.reports.widgets import create_slider, show_interactive_figure


def test_exception_in_first_draw_propagates():
    def draw_reciprocal(value):
        plt.plot([1 / value])

    with pytest.raises(ZeroDivisionError):
        show_interactive_figure(draw_reciprocal, value=create_slider("Value", 0, 0, 1))


@pytest.mark.parametrize(
    ("text", "keeps_view"), [(INTERACTIVE_FIGURE_TEXT, False), ([INTERACTIVE_FIGURE_TEXT], False), ("Canvas()", True)]
)
def test_saving_removes_only_the_views_of_interactive_figures(text, keeps_view):
    data = {WIDGET_VIEW_MIME_TYPE: {"model_id": "0"}, "image/jpeg": "", "text/plain": text}
    prepare_saved_file({"type": "notebook", "content": {"cells": [{"outputs": [{"data": data}]}]}})
    assert (WIDGET_VIEW_MIME_TYPE in data) == keeps_view
