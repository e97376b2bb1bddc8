"""The forest plot of the claims: each interval beside the paper's effect and the margin."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from lowlight.reports.claim_tables import format_exploratory_label
from lowlight.reports.claims import ClaimResult
from lowlight.reports.design import Design, get_claim_metric
from lowlight.reports.plots import GRAY, PALETTE, escape_mathtext

ESTIMATE_STYLE: dict[str, Any] = {"color": PALETTE[0], "marker": "o", "linewidth": 2.2}
EXPLORATORY_STYLE: dict[str, Any] = {"color": GRAY, "marker": "o", "markerfacecolor": "white", "linewidth": 1.2}
REPORTED_STYLE: dict[str, Any] = {"color": PALETTE[3], "marker": "D", "markersize": 5, "linestyle": "none"}
MARGIN_COLOR = "0.9"
ROW_HEIGHT = 0.28  # inches
ROW_OFFSET = 0.2  # of each interval from the center of its row


def plot_claims(design: Design, claim_results: Sequence[ClaimResult]) -> None:
    """Draw a panel for each group and metric, with a row for each claim and its verdict on the right."""
    results_by_panel: dict[tuple[str, str], list[ClaimResult]] = {}
    for result in claim_results:
        results_by_panel.setdefault((result.claim.group, result.claim.metric), []).append(result)
    row_counts = [len(results) for results in results_by_panel.values()]
    figure_size = 12, 0.8 + 0.9 * len(row_counts) + ROW_HEIGHT * sum(row_counts)
    figure, panels = plt.subplots(
        len(row_counts), figsize=figure_size, height_ratios=row_counts, squeeze=False, layout="constrained"
    )
    for axes, results in zip(panels[:, 0], results_by_panel.values(), strict=True):
        _draw_panel(axes, results)
    handles = [
        Line2D([], [], label=f"Ours ({design.interval_level:.2%} interval)", **ESTIMATE_STYLE),
        Line2D([], [], label="The paper's effect (for PSNR, without GT-mean scaling)", **REPORTED_STYLE),
        Patch(color=MARGIN_COLOR, label="Margin of practical equivalence"),
    ]
    if design.exploratory:
        handles.insert(1, Line2D([], [], label=escape_mathtext(format_exploratory_label(design)), **EXPLORATORY_STYLE))
    figure.legend(handles=handles, loc="outside upper center", ncols=2, frameon=False)


def _draw_panel(axes: Axes, results: Sequence[ClaimResult]) -> None:
    for index, result in enumerate(results):
        claim = result.claim
        axes.barh(index, 2 * claim.margin, 1, -claim.margin, color=MARGIN_COLOR, linewidth=0, zorder=0)
        for measurement, offset, style in (
            (result.measurement, -ROW_OFFSET, ESTIMATE_STYLE),
            (result.exploratory, ROW_OFFSET, EXPLORATORY_STYLE),
        ):
            if measurement:
                interval = measurement.intervals[claim.metric]
                bounds = [interval.low, interval.estimate, interval.high]
                axes.plot(bounds, [index + offset] * 3, markevery=[1], markersize=5, **style)
        if claim.reported is not None:
            axes.plot(claim.reported, index, **REPORTED_STYLE)
    metric = get_claim_metric(results[0].claim.metric)
    side = "positive" if metric.higher_is_better else "negative"
    labels = [escape_mathtext(f"{result.claim.claim}, {result.claim.dataset}") for result in results]
    axes.axvline(0, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.set_title(escape_mathtext(results[0].claim.group), loc="left", fontweight="bold")
    axes.set_yticks(range(len(results)), labels)
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.set_xlabel(f"Δ {escape_mathtext(metric.label)}; the claims predict a {side} value")
    verdict_axis = axes.secondary_yaxis("right")
    verdict_axis.set_yticks(range(len(results)), [str(result.verdict) for result in results])
    verdict_axis.tick_params(length=0)
