"""The labels, decimals and directions of score columns, derived from their metrics."""

from collections.abc import Iterable

import pandas as pd

from lowlight.metrics import METRICS, Metric, get_metric

INPUT_PSNR_COLUMN = "psnr_unchanged"  # the PSNR of the input, stored with the scores on another dataset
OUTDATED_MARK = " (outdated)"
DEFAULT_DECIMALS = 3


def get_metric_label(column: str) -> str:
    """Return the label of a score column of scores.csv."""
    return f"The input's {get_metric('psnr').label}" if column == INPUT_PSNR_COLUMN else get_metric(column).label


def attach_metric_names(table: pd.DataFrame, metric_names: Iterable[str]) -> pd.DataFrame:
    """Store `metric_names` in `table.attrs`, so that `find_metric` resolves the labels of custom metrics."""
    table.attrs["metric_names"] = list(metric_names)
    return table


def find_metric(table: pd.DataFrame, label: str) -> Metric | None:
    """Return the metric with `label`, among the built-in ones and those attached to `table`."""
    metrics = map(get_metric, (*METRICS, *table.attrs.get("metric_names", ())))
    return next((metric for metric in metrics if metric.label == label), None)


def get_decimals(table: pd.DataFrame, column_label: str) -> int:
    """Return the decimals of a table column: its metric's or, if it is not a metric, those of its unit."""
    if metric := find_metric(table, column_label):
        return metric.decimals
    return get_metric("psnr").decimals if "(dB)" in column_label else DEFAULT_DECIMALS


def mark_outdated(text: str, is_outdated: bool) -> str:
    """Append `OUTDATED_MARK` to `text` if `is_outdated` is true."""
    return text + OUTDATED_MARK if is_outdated else text
