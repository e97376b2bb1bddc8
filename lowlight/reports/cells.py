"""Table cells that are formatted text in Markdown, LaTeX and HTML, and one or more numbers in CSV."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from lowlight.metrics import Metric
from lowlight.reports.intervals import Interval


@dataclass(frozen=True)
class Cell:
    text: str
    value: float
    details: Mapping[str, float | str] = field(default_factory=dict, compare=False)  # by the suffix of a CSV column
    is_bold: bool = False

    def __str__(self) -> str:
        return self.text


def format_signed(value: float, decimals: int) -> str:
    return f"{value:+.{decimals}f}".replace("-", "−")


def create_score_cell(mean: float, metric: Metric, deviation: float = math.nan) -> Cell | None:
    """Return "mean ± deviation", without the deviation if it is NaN. Return None if `mean` is NaN."""
    if math.isnan(mean):
        return None
    text = f"{mean:.{metric.decimals}f}"
    if math.isnan(deviation):
        return Cell(text, mean)
    return Cell(f"{text} ± {deviation:.{metric.decimals}f}", mean, {"SD": deviation})


def create_quoted_cell(value: float, metric: Metric) -> Cell | None:
    """Return a paper's `value` with all of its digits, and at least the decimals of `metric`; None if it is NaN."""
    is_exact = math.isnan(value) or round(value, metric.decimals) == value
    return create_score_cell(value, metric) if is_exact else Cell(str(value), value)


def create_interval_cell(interval: Interval, metric: Metric) -> Cell:
    """Return "estimate (low to high)", or the estimate alone if the bounds are not finite."""
    estimate, low, high = (format_signed(value, metric.decimals) for value in interval[:3])
    if not math.isfinite(interval.low):
        return Cell(estimate, interval.estimate)
    return Cell(f"{estimate} ({low} to {high})", interval.estimate, {"low": interval.low, "high": interval.high})


def mark_best_cells(table: pd.DataFrame, metric_by_column: Mapping[str, Metric], groups: pd.Series) -> pd.DataFrame:
    """Make the best cell of each column bold within each group of rows, and any cell that rounds to the same text.

    A row whose entry in `groups` is missing does not compete. A group with only one cell has no bold cell.
    """
    table = table.copy()
    for column, metric in metric_by_column.items():
        for _, cells in table[column].dropna().groupby(groups):
            if len(cells) < 2:
                continue
            best_cell = (max if metric.higher_is_better else min)(cells, key=lambda cell: cell.value)
            for index, cell in cells.items():
                if cell.text.split()[0] == best_cell.text.split()[0]:
                    table.loc[index, column] = replace(cell, is_bold=True)
    return table


def expand_cells(table: pd.DataFrame) -> pd.DataFrame:
    """Replace each column of `Cell` by a column of its values, followed by a column for each of its details."""
    columns = []
    for name, entries in table.items():
        if not any(isinstance(entry, Cell) for entry in entries):
            columns.append(entries)
            continue
        rows = [
            {name: entry.value} | {f"{name} {suffix}": detail for suffix, detail in entry.details.items()}
            if isinstance(entry, Cell)
            else {}
            for entry in entries
        ]
        columns += [column for _, column in pd.DataFrame(rows, table.index).items()]
    return pd.concat(columns, axis=1)
