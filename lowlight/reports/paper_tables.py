"""The counterparts of the papers' tables: measured scores beside the reported ones, which are labelled as such."""

from collections.abc import Mapping

import pandas as pd

from lowlight.metrics import get_metric
from lowlight.reports.cells import create_quoted_cell, mark_best_cells
from lowlight.reports.datasets import tabulate_datasets
from lowlight.reports.reported import REPORTED_METRICS, select_run_scores
from lowlight.reports.results import Results
from lowlight.reports.score_tables import tabulate_scores
from lowlight.reports.tables import attach_caption, get_caption

REPORTED_LEGEND = (
    "Reported scores are quoted from the papers, which train far longer and compute SSIM and LPIPS differently. "
    "Each paper's best is in bold."
)


def tabulate_competitors(results: Results, reported_scores: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the methods that the papers report on the dataset of `results`, followed by the measured ones."""
    rows = reported_scores[reported_scores.dataset == results.study.settings.dataset]
    quoted = _quote_scores(rows, rows.paper).assign(Source="reported: " + rows.source, Method=rows.method)
    measured = tabulate_scores(results, methods=results.scored_methods)
    labels = [metric.label for metric in (*map(get_metric, results.metrics), *REPORTED_METRICS.values())]
    table = pd.concat([quoted, measured.assign(Source="measured")], ignore_index=True)
    table = table[["Source", "Method", *(label for label in dict.fromkeys(labels) if label in table), "Scale"]]
    return attach_caption(table.fillna({"Scale": ""}), f"{REPORTED_LEGEND} {get_caption(measured)}")


def tabulate_competitors_by_dataset(
    results_by_dataset: Mapping[str, Results], reported_scores: pd.DataFrame, column: str
) -> pd.DataFrame:
    """Tabulate `column` of `reported_scores` with a column for each dataset, followed by the measured scores.

    Those are in the first scored variant of the metric without GT-mean scaling, such as `lpips_vgg` for `lpips`.
    """
    metric = REPORTED_METRICS[column]
    rows = reported_scores.dropna(subset=column)
    values = rows.pivot_table(column, ["paper", "method"], "dataset", sort=False)
    table = values.map(create_quoted_cell, metric=metric).reset_index()
    table = mark_best_cells(table, dict.fromkeys(values.columns, metric), table.paper)
    table = table.assign(paper="reported: " + table.paper).rename(columns={"paper": "Source", "method": "Method"})
    caption = f"Test {metric.label}, after training on each dataset. {REPORTED_LEGEND}"
    scored_metrics = (name for results in results_by_dataset.values() for name in results.metrics)
    variants = (name for name in scored_metrics if name.split("_")[0] == column and not name.endswith("_gt_mean"))
    if variant := next(variants, None):
        measured = tabulate_datasets(results_by_dataset, variant)
        table = pd.concat([table, measured.assign(Source="measured")], ignore_index=True)
        table = table.fillna({"Scale": "", "Outdated on": ""})
        caption += f" {get_caption(measured)}"
    return attach_caption(table, caption)


def tabulate_ablation(results: Results, reported_scores: pd.DataFrame, full_run: str, dataset: str) -> pd.DataFrame:
    """Tabulate the variants of `full_run` that are reported on `dataset`, with the measured test scores of each.

    A variant is a run with the model of `full_run`. The table is empty unless two of them have scores in `results`.
    """
    runs = results.study.settings.runs
    rows = reported_scores[reported_scores.dataset == dataset]
    model = runs.get(full_run, {}).get("model")
    variants = []
    for run, alias in zip(rows.run, rows.alias, strict=True):
        if run in runs and runs[run]["model"] == model:
            variants += [name for name in (run, alias) if name in results.runs] or [run]
    if len(set(variants) & set(results.runs)) < 2:
        return pd.DataFrame()
    measured = tabulate_scores(results, methods=variants).drop(columns=["Steps", "Minutes"])
    variant_rows = pd.concat([select_run_scores(rows, run) for run in variants]).set_axis(variants)
    quoted = _quote_scores(variant_rows, variant_rows.paper).add_prefix("Reported: ")
    caption = f"{get_caption(measured)} The reported columns are on {dataset}. {REPORTED_LEGEND}"
    return attach_caption(measured.join(quoted.assign(**{"Reported on": dataset})), caption)


def _quote_scores(rows: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """Return a column of cells for each metric that `rows` of the reported scores have, by its label."""
    metrics = {column: metric for column, metric in REPORTED_METRICS.items() if rows[column].notna().any()}
    cells = {metric.label: rows[column].apply(create_quoted_cell, metric=metric) for column, metric in metrics.items()}
    return mark_best_cells(
        pd.DataFrame(cells, rows.index), {metric.label: metric for metric in metrics.values()}, groups
    )
