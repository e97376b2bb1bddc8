"""Block diagrams: boxes on a grid, joined by arrows."""

from collections.abc import Sequence
from typing import NamedTuple

import matplotlib.pyplot as plt

from lowlight.reports.plots import PALETTE

ROW_HEIGHT_INCHES = 0.9
GridIndex = tuple[int, int]  # row and column


class Box(NamedTuple):
    text: str
    color_index: int  # into `PALETTE`


class Arrow(NamedTuple):
    start: GridIndex
    end: GridIndex
    curvature: float = 0  # a negative value bends a rightward arrow upward
    is_bidirectional: bool = False


def draw_diagram(rows: Sequence[Sequence[Box | str | None]], arrows: Sequence[Arrow] = (), title: str = "") -> None:
    """Draw `rows` of boxes, an arrow between each two adjacent boxes of a row, and `arrows`.

    A string is a box in the color of its row, and None is an empty cell.
    """
    # The margins are in rows, and leave room for curved arrows.
    top_margin = 1.15 if any(arrow.curvature < 0 for arrow in arrows) else 0.4
    bottom_margin = 1.15 if any(arrow.curvature > 0 for arrow in arrows) else 0.4
    bottom = 1 - len(rows) - bottom_margin
    _, axes = plt.subplots(figsize=(12, ROW_HEIGHT_INCHES * (top_margin - bottom) + 0.3))
    patches = {}
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if cell is None:
                continue
            box = cell if isinstance(cell, Box) else Box(cell, row)
            color = PALETTE[box.color_index]
            box_style = {"boxstyle": "round,pad=0.4", "facecolor": (*color, 0.2), "edgecolor": color}
            text = axes.text(column, -row, box.text, ha="center", va="center", fontsize=8.5, bbox=box_style)
            patches[row, column] = text.get_bbox_patch()
    row_arrows = [Arrow((row, column - 1), (row, column)) for row, column in patches if (row, column - 1) in patches]
    for start, end, curvature, is_bidirectional in *row_arrows, *arrows:
        arrow_style = {
            "arrowstyle": "<->" if is_bidirectional else "->",
            "color": "0.3",
            "connectionstyle": f"arc3,rad={curvature}",
            "patchA": patches[start],
            "patchB": patches[end],
        }
        axes.annotate("", (end[1], -end[0]), (start[1], -start[0]), arrowprops=arrow_style, zorder=4)
    axes.set(title=title, xlim=(-0.5, max(map(len, rows)) - 0.5), ylim=(bottom, top_margin))
    axes.set_axis_off()
