"""Removal of widget views from saved outputs, so that a reopened notebook shows each widget's still picture.

This module is a Jupyter server extension, so it imports neither torch nor matplotlib. Installing the package copies
`jupyter_server_config.d/` into the environment, which enables it.
"""

from collections.abc import Mapping
from typing import Any

WIDGET_VIEW_MIME_TYPE = "application/vnd.jupyter.widget-view+json"
INTERACTIVE_FIGURE_TEXT = "A figure with controls"  # the text/plain that identifies an `InteractiveFigure`'s output


def remove_widget_views(notebook: Mapping[str, Any]) -> None:
    """Remove the widget view, which is invalid once its kernel has stopped, from each `InteractiveFigure` output."""
    for cell in notebook["cells"]:
        for output in cell.get("outputs", ()):
            if "".join(output.get("data", {}).get("text/plain", ())) == INTERACTIVE_FIGURE_TEXT:
                output["data"].pop(WIDGET_VIEW_MIME_TYPE, None)


def prepare_saved_file(model: Mapping[str, Any], **_: object) -> None:
    """Call `remove_widget_views` if the contents `model` is a notebook."""
    if model.get("type") == "notebook":
        remove_widget_views(model["content"])


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server_app: Any) -> None:
    server_app.contents_manager.register_pre_save_hook(prepare_saved_file)
