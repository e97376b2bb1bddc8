"""The scores of a sweep against the value of its setting, as a table and a figure."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lowlight.config.sweeps import Sweep, format_value
from lowlight.metrics import get_metric
from lowlight.reports.intervals import Interval
from lowlight.reports.plots import PALETTE, escape_mathtext
from lowlight.reports.results import Results
from lowlight.reports.scale import describe_study_scale
from lowlight.reports.score_intervals import compute_score_interval
from lowlight.reports.tables import attach_caption

type AxisScale = Literal["linear", "log", "symlog", "categorical"]

MEAN_COLUMNS = ["Mean", "95% low", "95% high"]
DIFFERENCE_COLUMNS = ["Difference", "Difference 95% low", "Difference 95% high"]
MIN_LOG_RATIO = 4  # of the largest to the smallest positive value
MIN_TICK_GAP = 0.06  # as a fraction of the axis; closer values get automatic ticks
MAX_HORIZONTAL_TICK_CHARACTERS = 22
MARKER_STYLES: dict[str, dict[str, Any]] = {
    "current": {"marker": "o", "color": PALETTE[0]},
    "outdated": {"marker": "o", "color": PALETTE[0], "markerfacecolor": "white"},
    "not completed": {"marker": "X", "color": PALETTE[3], "markersize": 8},
}


def tabulate_sweep(results: Results, sweep: Sweep, split: str = "test") -> pd.DataFrame:
    """Tabulate each scored value's mean and its paired difference from a reference, with 95% intervals, by metric.

    The reference is the sweep's `against` if that has scores on `split`, and otherwise its first scored value.
    """
    scores = results.scores[results.scores.split == split]
    scored_methods = set(scores.method)
    value_by_run = {run: value for run, value in sweep.value_by_run.items() if run in scored_methods}
    rows = []
    for run, value in value_by_run.items():
        against = results.study.settings.runs[run].get("against")
        reference = against if against in scored_methods else next(iter(value_by_run))
        for metric in results.metrics:
            if mean := _compute_mean_interval(scores[scores.method == run], metric):
                difference = results.compute_difference(run, reference, metric, split)
                rows.append(
                    (
                        *(results.get_label(run), format_value(value), get_metric(metric).label, *mean[:3]),
                        *(results.get_label(reference), *(difference[:3] if difference else [math.nan] * 3)),
                        *(mean.seeds, mean.scenes, results.get_status(run)),
                    )
                )
    columns = ["Method", "Value", "Metric", *MEAN_COLUMNS, "Against", *DIFFERENCE_COLUMNS, "Seeds", "Scenes", "Outcome"]
    caption = f"Measured on the {split} pairs of {results.study.settings.dataset}."
    return attach_caption(
        pd.DataFrame(rows, columns=columns), f"{caption} {describe_study_scale(results, value_by_run)}"
    )


def plot_sweep(results: Results, sweep: Sweep, table: pd.DataFrame, split: str = "test") -> Figure:
    """Draw a column for each metric: the mean above, and the difference below.

    `table` is the non-empty result of `tabulate_sweep` for `sweep` and `split`.
    """
    scale = select_axis_scale(sweep.values)
    tick_labels = [format_value(value) for value in sweep.values]
    positions = list(range(len(sweep.values))) if scale == "categorical" else sweep.values
    states = [_get_run_state(results, run) for run in sweep.value_by_run]
    points = pd.DataFrame({"Value": tick_labels, "position": positions, "state": states})
    table = table.merge(points, on="Value")
    metrics = [metric for metric in map(get_metric, results.metrics) if metric.label in set(table.Metric)]
    figure_size = min(12, 1.5 + 3.5 * len(metrics)), 5.5
    figure, panels = plt.subplots(2, len(metrics), figsize=figure_size, sharex=True, squeeze=False)
    for (mean_axes, difference_axes), metric in zip(panels.T, metrics, strict=True):
        rows = table[table.Metric == metric.label].sort_values("position")
        label = escape_mathtext(metric.label)
        for axes, columns in (mean_axes, MEAN_COLUMNS), (difference_axes, DIFFERENCE_COLUMNS):
            _draw_intervals(axes, rows, columns, connect=scale != "categorical")
        mean_axes.set(ylabel=label, title=f"{'higher' if metric.higher_is_better else 'lower'} is better")
        difference_axes.set_ylabel(f"Δ {label}")
        difference_axes.axhline(0, color="black", linewidth=0.8)
        _configure_x_axis(difference_axes, scale, positions, tick_labels)
    figure.align_ylabels()
    figure.supxlabel(escape_mathtext(sweep.setting), fontsize="medium")
    title = f"{sweep.label}, {split} pairs, 95% intervals\nΔ: paired difference from {table.Against.iloc[0]}"
    figure.suptitle(escape_mathtext(title), fontsize="medium")
    if marked_states := [state for state in MARKER_STYLES if state != "current" and state in set(table.state)]:
        handles = [Line2D([], [], linestyle="", label=state, **MARKER_STYLES[state]) for state in marked_states]
        figure.legend(handles=handles, loc="outside right upper")
    return figure


def select_axis_scale(values: Sequence[Any]) -> AxisScale:
    """Return the scale that separates the two closest of the distinct `values` the most.

    The scale is "symlog" for logarithmically spaced values that include 0, and "categorical" for any non-number.
    """
    if not all(type(value) in (int, float) and math.isfinite(value) for value in values):
        return "categorical"
    positive_values = [value for value in values if value > 0]
    if len(values) < 3 or min(values) < 0 or max(values) < MIN_LOG_RATIO * min(positive_values):
        return "linear"
    log_positions = np.log10(positive_values).tolist()
    if 0 in values:
        log_positions.append(min(log_positions) - 1)  # one decade below the smallest positive value
    if _compute_min_gap(log_positions) <= _compute_min_gap(values):
        return "linear"
    return "symlog" if 0 in values else "log"


def _compute_min_gap(positions: Sequence[float] | np.ndarray) -> float:
    """Return the smallest distance between two `positions` as a fraction of their range, or 1 for one position."""
    return float(np.diff(np.sort(positions)).min() / np.ptp(positions)) if len(positions) > 1 else 1.0


def _compute_mean_interval(scores: pd.DataFrame, metric: str) -> Interval | None:
    """Return the interval of the mean of `metric` in one run's rows of `Results.scores`; None without a score."""
    scores = scores.dropna(subset=metric)
    return compute_score_interval(scores, metric) if len(scores) else None


def _get_run_state(results: Results, run: str) -> str:
    """Return the key of `MARKER_STYLES` for `run`."""
    if run in results.changes:
        return "outdated"
    return "current" if results.get_status(run) == "completed" else "not completed"


def _draw_intervals(axes: Axes, rows: pd.DataFrame, columns: list[str], connect: bool) -> None:
    estimate, low, high = columns
    if connect:
        axes.plot(rows.position, rows[estimate], color=PALETTE[0], linewidth=1)
    for state, state_rows in rows.groupby("state"):
        style = MARKER_STYLES[state]
        axes.vlines(state_rows.position, state_rows[low], state_rows[high], color=style["color"], linewidth=2)
        axes.plot(state_rows.position, state_rows[estimate], linestyle="", zorder=3, **style)


def _configure_x_axis(axes: Axes, scale: AxisScale, positions: Sequence[float], tick_labels: list[str]) -> None:
    """Set the scale, and limits and ticks that cover all `positions`, including those of values without scores."""
    if scale == "symlog":
        axes.set_xscale(scale, linthresh=min(position for position in positions if position > 0))
    elif scale == "log":
        axes.set_xscale(scale)
    transform = axes.xaxis.get_transform()
    scaled_positions = transform.transform(np.array(positions, float))
    margin = 0.5 if scale == "categorical" else 0.1 * np.ptp(scaled_positions) or 0.5
    limits = np.array([scaled_positions.min() - margin, scaled_positions.max() + margin])
    axes.set_xlim(*transform.inverted().transform(limits))
    if scale == "categorical" or _compute_min_gap(scaled_positions) >= MIN_TICK_GAP:
        is_crowded = len(tick_labels) * max(map(len, tick_labels)) > MAX_HORIZONTAL_TICK_CHARACTERS
        rotation: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        axes.set_xticks(positions, map(escape_mathtext, tick_labels), **rotation)
        axes.set_xticks([], minor=True)
