"""The plot of paired differences: a panel for each metric, and a row for each comparison."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from lowlight.reports.cells import format_signed
from lowlight.reports.labels import find_metric, get_decimals
from lowlight.reports.plots import GRAY, escape_mathtext

MIN_ROWS_FOR_OUTLIERS = 5
OUTLIER_DISTANCE = 5  # from the median difference, in interquartile ranges
AXIS_MARGIN = 0.08  # as a fraction of the range


def plot_intervals(differences: pd.DataFrame, colors: Mapping[str, Any]) -> None:
    """Draw a panel for each metric of `Results.tabulate_differences`. The keys of `colors` are method labels.

    An outlier does not set the axis limits: it is an arrowhead at the edge, with its value. If `differences` has
    corrected bounds, a marker is filled only if they exclude zero.
    """
    rows_by_metric = differences.groupby("Metric", sort=False)
    has_one_reference = (rows_by_metric.Against.nunique() == 1).all()
    row_labels = differences.Method if has_one_reference else differences.Method + " − " + differences.Against
    tick_labels = list(dict.fromkeys(row_labels))
    figure_size = 12, 2 + 0.3 * len(tick_labels)
    figure, [panels] = plt.subplots(1, len(rows_by_metric), figsize=figure_size, sharey=True, squeeze=False)
    for axes, (metric_label, rows) in zip(panels, rows_by_metric, strict=True):
        rows = rows.assign(y=row_labels[rows.index].map(tick_labels.index))
        _draw_panel(axes, rows, colors, get_decimals(differences, metric_label))
        axis_label = f"Δ {escape_mathtext(metric_label)}"
        if metric := find_metric(differences, metric_label):
            axis_label += f"\n{'higher' if metric.higher_is_better else 'lower'} is better"
        axes.set_xlabel(axis_label)
        if has_one_reference:
            axes.set_title(escape_mathtext(f"Against\n{rows.Against.iloc[0]}"), fontsize="small")
    panels[0].set_yticks(range(len(tick_labels)), map(escape_mathtext, tick_labels))
    panels[0].set_ylim(len(tick_labels) - 0.5, -0.5)
    if "Corrected low" in differences:
        filled_label = f"Excludes zero after correction for {len(differences)} intervals"
        handles = [
            Line2D([], [], color="0.3", linewidth=2, label="95% interval, not corrected"),
            Line2D([], [], color="0.3", linestyle="", marker="o", label=filled_label),
            Line2D([], [], color="0.3", linestyle="", marker="o", markerfacecolor="white", label="Does not"),
        ]
        figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)


def _compute_axis_limits(rows: pd.DataFrame) -> tuple[float, float]:
    """Return limits that contain zero and the interval of each row, except outliers beyond all the other intervals."""

    def compute_range(included_rows: pd.DataFrame) -> tuple[float, float]:
        values = np.append(included_rows[["Difference", "95% low", "95% high"]].to_numpy(float), 0)
        return np.nanmin(values), np.nanmax(values)

    lower_quartile, median, upper_quartile = rows.Difference.quantile([0.25, 0.5, 0.75])
    if len(rows) >= MIN_ROWS_FOR_OUTLIERS and upper_quartile > lower_quartile:
        is_typical = (rows.Difference - median).abs() <= OUTLIER_DISTANCE * (upper_quartile - lower_quartile)
        rows = rows[rows.Difference.between(*compute_range(rows[is_typical]))]
    low, high = compute_range(rows)
    margin = AXIS_MARGIN * (high - low) or 1
    return low - margin, high + margin


def _draw_panel(axes: Axes, rows: pd.DataFrame, colors: Mapping[str, Any], decimals: int) -> None:
    left, right = _compute_axis_limits(rows)
    for _, row in rows.iterrows():
        color = colors.get(row.Method, GRAY)
        is_filled = "Corrected low" not in row or row["Corrected low"] > 0 or row["Corrected high"] < 0
        marker_style = {"color": color, "markerfacecolor": color if is_filled else "white", "markeredgewidth": 1.3}
        if left <= row.Difference <= right:
            axes.plot([row["95% low"], row["95% high"]], [row.y, row.y], color=color, linewidth=2)
            axes.plot(row.Difference, row.y, "o", markersize=5, zorder=3, **marker_style)
            continue
        is_left = row.Difference < left
        edge = left if is_left else right
        axes.plot(edge, row.y, "<" if is_left else ">", clip_on=False, zorder=5, **marker_style)
        text = format_signed(row.Difference, decimals)
        if np.isfinite(half_width := row["95% high"] - row.Difference):
            text += f" ± {half_width:.{decimals}f}"
        axes.annotate(
            text,
            (edge, row.y),
            (8 if is_left else -8, 0),
            textcoords="offset points",
            ha="left" if is_left else "right",
            va="center",
            fontsize="small",
            bbox={"facecolor": "white", "linewidth": 0, "pad": 1},
        )
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlim(left, right)
    axes.locator_params(axis="x", nbins=4)
