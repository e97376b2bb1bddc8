"""Interactive figures with ipywidgets controls."""

import base64
import io
from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets
import matplotlib.pyplot as plt
from IPython.display import display

from lowlight.reports.notebook import format_html_text
from lowlight.reports.widget_views import INTERACTIVE_FIGURE_TEXT

CONTROL_STYLE = {"description_width": "initial"}  # the default width truncates a long label


def create_slider(
    label: str, value: float, minimum: float, maximum: float, step: float = 0.1
) -> ipywidgets.FloatSlider:
    return ipywidgets.FloatSlider(
        value, min=minimum, max=maximum, step=step, description=label, continuous_update=False, style=CONTROL_STYLE
    )


def create_dropdown(label: str, options: Any, value: Any = None) -> ipywidgets.Dropdown:
    """Return a dropdown that is as wide as its longest option. A `value` of None selects the first option."""
    return ipywidgets.Dropdown(
        options=options,
        description=label,
        style=CONTROL_STYLE,
        layout={"width": "max-content", "min_width": "var(--jp-widgets-inline-width)", "max_width": "100%"},
        **({} if value is None else {"value": value}),
    )


def create_text_box(label: str, value: str) -> ipywidgets.Text:
    """Return a text box that fills its row. Its value changes on Enter."""
    return ipywidgets.Text(
        value, description=label, continuous_update=False, style=CONTROL_STYLE, layout={"width": "98%"}
    )


def render_jpeg(draw_figure: Callable[..., None], *arguments: Any, **keyword_arguments: Any) -> bytes:
    """Call `draw_figure`, return the current pyplot figure as a JPEG, and close the figures that it opened."""
    existing_figure_numbers = set(plt.get_fignums())
    buffer = io.BytesIO()
    try:
        draw_figure(*arguments, **keyword_arguments)
        plt.gcf().savefig(buffer, format="jpeg", pil_kwargs={"quality": 95, "subsampling": 0})
    finally:
        for figure_number in set(plt.get_fignums()) - existing_figure_numbers:
            plt.close(figure_number)
    return buffer.getvalue()


class InteractiveFigure:
    """Calls `draw_figure` with the values of `controls` as keyword arguments, at first and whenever one changes.

    Unlike with `interact`, an exception in the first call propagates, and the first figure displays without a kernel.
    An exception in a later call replaces the figure with its message.
    """

    def __init__(self, draw_figure: Callable[..., None], controls: Mapping[str, ipywidgets.ValueWidget]) -> None:
        self.draw_figure = draw_figure
        self.controls = controls
        layout = {"max_width": "100%", "object_fit": "contain", "align_self": "flex-start"}
        self.image_widget = ipywidgets.Image(value=self._render_figure(), format="jpeg", layout=layout)
        self.status_widget = ipywidgets.HTML("&nbsp;")
        for control in controls.values():
            control.observe(self._redraw_figure, "value")

    def show(self, *extra_rows: ipywidgets.Widget) -> None:
        """Display the controls, `extra_rows` and the figure."""
        control_panel = ipywidgets.HBox(list(self.controls.values()), layout={"flex_flow": "row wrap"})
        mime_bundle = ipywidgets.VBox(
            [control_panel, *extra_rows, self.status_widget, self.image_widget]
        )._repr_mimebundle_()
        encoded_jpeg = base64.b64encode(self.image_widget.value).decode()
        display(mime_bundle | {"image/jpeg": encoded_jpeg, "text/plain": INTERACTIVE_FIGURE_TEXT}, raw=True)

    def _render_figure(self) -> bytes:
        return render_jpeg(self.draw_figure, **{name: control.value for name, control in self.controls.items()})

    def _redraw_figure(self, _: object) -> None:
        self.status_widget.value = "Working…"
        try:
            self.image_widget.value = self._render_figure()
            self.image_widget.layout.visibility = "visible"
            self.status_widget.value = "&nbsp;"
        except Exception as error:  # Jupyter does not display the traceback of a callback
            self.image_widget.layout.visibility = "hidden"
            self.status_widget.value = format_html_text(str(error), "b")


def show_interactive_figure(draw_figure: Callable[..., None], **controls: ipywidgets.ValueWidget) -> None:
    """Display an `InteractiveFigure`."""
    InteractiveFigure(draw_figure, controls).show()
