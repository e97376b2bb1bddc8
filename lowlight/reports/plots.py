"""The style, palette and image grids that the notebooks share."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
from torch import Tensor

from lowlight.ops.conversion import to_array
from lowlight.reports.typography import list_font_families, wrap_text

# The first four colors of seaborn's "colorblind" palette, then five that are dark enough for a line on white.
PALETTE = list(
    sns.color_palette(
        ["#0173b2", "#de8f05", "#029e73", "#d55e00", "#8a4fbf", "#5c3a1e", "#3fa7dc", "#85851c", "#1b1464"]
    )
)
GRAY = "0.55"  # for baselines
TITLE_CHARACTERS_PER_INCH = 12
LINE_STYLES = "-", "--", ":"
PALETTE_SHIFT = 3  # for each further line style, so that the first runs of two styles differ in color too


class ScalarMap(NamedTuple):
    """An (H, W) map with the color scale that `show_maps` draws below it."""

    values: Tensor | np.ndarray
    label: str  # the quantity and its unit
    cmap: str = "viridis"
    limits: tuple[float, float] | None = None  # None selects the minimum and maximum of `values`


def apply_style() -> None:
    rc_params = {"figure.constrained_layout.use": True, "figure.dpi": 96, "pdf.fonttype": 42}
    sns.set_theme("notebook", "whitegrid", PALETTE, font_scale=0.85, rc=rc_params)
    plt.rcParams["font.family"] = list_font_families()


def escape_mathtext(text: object) -> str:
    """Escape `text` so that matplotlib does not parse it as a formula."""
    return str(text).replace("$", r"\$")


def get_line_style(method: str, runs: Sequence[str]) -> dict[str, Any]:
    """Return the color and line style of `method` by its index in `runs`. Other methods are solid gray."""
    if method not in runs:
        return {"color": GRAY, "linestyle": "-"}
    cycle, color_index = divmod(runs.index(method), len(PALETTE))
    color = PALETTE[(color_index + PALETTE_SHIFT * cycle) % len(PALETTE)]
    return {"color": color, "linestyle": LINE_STYLES[cycle % len(LINE_STYLES)]}


def set_figure_title(*lines: str) -> None:
    """Set the title of the current figure to `lines` of plain text, wrapped to its width."""
    figure = plt.gcf()
    figure.suptitle(escape_mathtext(_wrap_title("\n".join(lines), figure.get_figwidth())), fontsize="medium")


def show_images(
    images: Mapping[str, Tensor | np.ndarray], columns: int | None = None, width: float = 11, **imshow_options: Any
) -> None:
    """Draw `images` by title in a grid, `width` inches wide.

    An image is an NCHW tensor, an HWC array or an (H, W) map. `imshow_options` go to `Axes.imshow`. A title that is
    wider than its column is wrapped.
    """
    arrays = {
        title: to_array(image) if isinstance(image, Tensor) and image.ndim == 4 else image
        for title, image in images.items()
    }
    imshow_options.setdefault("cmap", "magma")
    column_count = columns or len(arrays)
    row_count = math.ceil(len(arrays) / column_count)
    image_height, image_width = next(iter(arrays.values())).shape[:2]
    wrapped_titles = {title: _wrap_title(title, width / column_count) for title in arrays}
    title_height = 0.2 * max(len(title.splitlines()) for title in wrapped_titles.values()) + 0.12
    cell_height = min(width / column_count * image_height / image_width, 6) + title_height
    axes_size = 0.98 / column_count, (1 - title_height / cell_height) / row_count
    # The axes have explicit positions, because a layout engine would dominate the latency of a redraw.
    figure = plt.figure(figsize=(width, row_count * cell_height), layout="none")
    for index, (title, array) in enumerate(arrays.items()):
        row, column = divmod(index, column_count)
        axes = figure.add_axes(((column + 0.01) / column_count, 1 - (row + 1) / row_count, *axes_size))
        axes.imshow(np.asarray(array), **imshow_options)
        axes.set_axis_off()
        axes.set_title(escape_mathtext(wrapped_titles[title]), y=1, pad=4)


def show_maps(panels: Mapping[str, ScalarMap | Tensor], columns: int | None = None, width: float = 11) -> None:
    """Draw `panels` by title in a grid, `width` inches wide. A `ScalarMap` gets a color bar; a tensor is NCHW RGB.

    Every panel is stretched to the aspect ratio of the first.
    """
    column_count = columns or len(panels)
    row_count = math.ceil(len(panels) / column_count)
    first_panel = next(iter(panels.values()))
    image_height, image_width = (first_panel.values if isinstance(first_panel, ScalarMap) else first_panel).shape[-2:]
    cell_height = width / column_count * image_height / image_width + 1.1
    figure = plt.figure(figsize=(width, row_count * cell_height), layout="constrained")
    for index, (title, panel) in enumerate(panels.items()):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        axes.set_axis_off()
        axes.set_box_aspect(image_height / image_width)
        axes.set_title(escape_mathtext(_wrap_title(title, width / column_count)))
        if isinstance(panel, ScalarMap):
            minimum, maximum = panel.limits or (None, None)
            image = axes.imshow(np.asarray(panel.values), cmap=panel.cmap, aspect="auto", vmin=minimum, vmax=maximum)
            color_bar_axes = axes.inset_axes((0.08, -0.09, 0.84, 0.05))
            figure.colorbar(image, color_bar_axes, orientation="horizontal", label=panel.label)
        else:
            axes.imshow(to_array(panel), aspect="auto")


def _wrap_title(title: str, width_inches: float) -> str:
    return wrap_text(title, max(1, round(TITLE_CHARACTERS_PER_INCH * width_inches)))


def crop_zoom_region(image: np.ndarray, x: float, y: float, zoom: float) -> np.ndarray:
    """Crop 1/`zoom` of each side of an HWC or HW array. `x` and `y` position the crop, each from 0 to 1."""
    left, top, width, height = locate_zoom_region(image, x, y, zoom)
    return image[top : top + height, left : left + width]


def locate_zoom_region(image: np.ndarray, x: float, y: float, zoom: float) -> tuple[int, int, int, int]:
    """Return the left, the top, the width and the height of `crop_zoom_region`, in pixels."""
    height, width = (max(1, round(length / zoom)) for length in image.shape[:2])
    return round(x * (image.shape[1] - width)), round(y * (image.shape[0] - height)), width, height


def compute_error_map(output: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the (H, W) mean absolute error over RGB, in 8-bit levels."""
    return np.abs(output.astype(np.float32) - target).mean(2)
