"""Plots and tables of the curves that training logs."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from lowlight.metrics import Metric, get_metric
from lowlight.reports import plots
from lowlight.reports.cells import create_score_cell
from lowlight.reports.results import Results

VALIDATION_PREFIX = "validation_"


def find_validation_metrics(curves: pd.DataFrame) -> dict[str, Metric]:
    """Return the metric of each `validation_*` column of `curves` that has a value, by column name."""
    columns = curves.dropna(axis=1, how="all").filter(regex=f"^{VALIDATION_PREFIX}")
    return {column: get_metric(column.removeprefix(VALIDATION_PREFIX)) for column in columns}


def format_metric_axis_label(metric: Metric) -> str:
    return plots.escape_mathtext(metric.label + ("" if metric.higher_is_better else " (lower is better)"))


def plot_curves(
    axes: Axes, results: Results, column: str, runs: Sequence[str], seed: int | None = None, **plot_options: Any
) -> None:
    """Plot the mean and the range of `column` over all seeds, or one `seed`. `runs[0]` is the reference run."""
    curves = results.curves if seed is None else results.curves[results.curves.seed == seed]
    for run in runs:
        style = plots.get_line_style(run, list(results.study.settings.runs))
        values = curves[curves.method == run].groupby("step")[column].agg(["mean", "min", "max"]).dropna().astype(float)
        emphasis: dict[str, Any] = {"linewidth": 2.8, "zorder": 3} if run == runs[0] else {"linewidth": 1.2}
        label = plots.escape_mathtext(results.get_label(run))
        axes.plot(values["mean"], label=label, **style, **emphasis, **plot_options)
        axes.fill_between(values.index, values["min"], values["max"], color=style["color"], alpha=0.1, linewidth=0)
    axes.set_xlabel("Step")


def plot_training_curves(results: Results) -> None:
    """Draw a row for each reference run and those compared with it: the loss, then each logged validation metric."""
    run_groups = results.group_by_reference_run()
    metrics = find_validation_metrics(results.curves)
    figure_size = max(12, 3 * len(metrics) + 5), 3 * len(run_groups) + 0.5
    _, panels = plt.subplots(len(run_groups), 1 + len(metrics), figsize=figure_size, squeeze=False)
    for (loss_axes, *validation_panels), runs in zip(panels, run_groups, strict=True):
        plot_curves(loss_axes, results, "loss", runs)
        title = plots.escape_mathtext(f"Training: {results.get_label(runs[0])}")
        loss_axes.set(ylabel="Training loss", yscale="log", title=title)
        loss_axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 3, 5)), major_formatter="{x:g}")
        loss_axes.yaxis.set_minor_formatter(NullFormatter())
        logged_metrics = find_validation_metrics(results.curves[results.curves.method.isin(runs)])
        last_axes = loss_axes
        for axes, (column, metric) in zip(validation_panels, metrics.items(), strict=True):
            if column not in logged_metrics:
                axes.remove()
                continue
            plot_curves(axes, results, column, runs)
            axes.set(ylabel=format_metric_axis_label(metric), title=f"Validation on {results.study.settings.dataset}")
            last_axes = axes
        last_axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def tabulate_regressions(results: Results, seed: int) -> pd.DataFrame:
    """Tabulate each validation curve's last value, and the validations at which it was worse than at the previous."""
    curves = results.curves[results.curves.seed == seed]
    rows = []
    for column, metric in find_validation_metrics(curves).items():
        for run, run_curves in curves.dropna(subset=column).groupby("method", sort=False):
            regressions = run_curves[column].diff().dropna() * (-1 if metric.higher_is_better else 1)
            rows.append(
                {
                    "Metric": metric.label,
                    "Method": results.get_label(run),
                    "Last value": create_score_cell(run_curves[column].iloc[-1], metric),
                    "Regressions": f"{(regressions > 0).sum()} of {len(regressions)}",
                    "Largest regression": create_score_cell(regressions[regressions > 0].max(), metric),
                }
            )
    return pd.DataFrame(rows)
