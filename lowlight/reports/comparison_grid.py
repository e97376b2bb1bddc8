"""The papers' qualitative figure: whole images, above a magnified region of each."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Rectangle

from lowlight.errors import InputError
from lowlight.reports.plots import PALETTE, compute_error_map, crop_zoom_region, locate_zoom_region, show_images

COLUMN_WIDTH_INCHES = 2.8
MAX_ERROR_LEVELS = 64


def plot_comparison_grid(
    images: Sequence[tuple[str, np.ndarray]], position: Sequence[float], zoom: float, target: np.ndarray | None = None
) -> None:
    """Draw a column for each (label, uint8 HWC image): the image, its outlined region and, with `target`, its error.

    `position` and `zoom` select the region, as in `crop_zoom_region`.
    """
    if len(position) != 2 or not all(0 <= coordinate <= 1 for coordinate in position) or zoom < 1:
        raise InputError(
            f"A crop needs a position of 2 values from 0 to 1 and a zoom from 1, got {position} and {zoom}."
        )
    x, y = position
    # Trailing spaces keep equal labels distinct as keys.
    columns = [(label + " " * index, image) for index, (label, image) in enumerate(images)]
    panels = dict(columns)
    panels |= {f"{label}\n×{zoom:g}": crop_zoom_region(image, x, y, zoom) for label, image in columns}
    if target is not None:
        panels |= {f"{label}\nerror": compute_error_map(image, target) for label, image in columns}
    show_images(panels, len(columns), COLUMN_WIDTH_INCHES * len(columns), vmin=0, vmax=MAX_ERROR_LEVELS)
    for axes, (_, image) in zip(plt.gcf().axes, columns, strict=False):
        left, top, width, height = locate_zoom_region(image, x, y, zoom)
        axes.add_patch(
            Rectangle((left - 0.5, top - 0.5), width, height, fill=False, edgecolor=PALETTE[1], linewidth=1.2)
        )
