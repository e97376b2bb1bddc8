"""Tables of a study's runs on datasets other than the selected one."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from lowlight.config.references import RETRIEVAL_BASELINE
from lowlight.metrics import get_metric
from lowlight.reports.cells import create_score_cell, mark_best_cells
from lowlight.reports.labels import INPUT_PSNR_COLUMN, get_metric_label, mark_outdated
from lowlight.reports.results import Results
from lowlight.reports.scale import describe_run_scale
from lowlight.reports.score_tables import RETRIEVAL_LEGEND, SCORE_LEGEND, tabulate_scores
from lowlight.reports.scores import load_mean_test_scores
from lowlight.reports.stored import load_stored_results, read_data_hash
from lowlight.reports.tables import attach_caption
from lowlight.study.provenance import CurrentSource, Record
from lowlight.study.records import is_cross_dataset_current, read_cross_dataset_records


def summarize_cross_dataset(results: Results) -> pd.DataFrame:
    """Tabulate the scores of retrieval and of each run on the test pairs of other datasets, without leaked ones."""
    study = results.study
    source = CurrentSource(study.root)
    rows = _list_cross_dataset_rows(results, source, RETRIEVAL_BASELINE, study.cross_dataset_retrieval_directory, None)
    for (run, seed), training in results.records.items():
        rows += _list_cross_dataset_rows(results, source, run, study.get_run_results_directory(run, seed), training)
    key_columns = ["Dataset", "Method", "Pairs", "Excluded", "Scale", "is_run"]
    table = pd.DataFrame(rows or dict.fromkeys(key_columns, ())).astype({"Excluded": "Int64", "is_run": bool})
    rows_by_run = table.groupby(key_columns, sort=False, dropna=False)
    summary = rows_by_run.mean()
    metrics = {name: get_metric(name) for name in summary if name != INPUT_PSNR_COLUMN}
    for name, metric in metrics.items():
        statistics = zip(summary[name], rows_by_run[name].std(), strict=True)
        summary[name] = [create_score_cell(mean, metric, deviation) for mean, deviation in statistics]
    summary = summary.assign(Seeds=rows_by_run.size()).reset_index()
    is_run = summary.pop("is_run")
    summary["Seeds"] = summary.Seeds.where(is_run).astype("Int64")
    summary = mark_best_cells(summary, metrics, summary.Dataset.where(is_run))
    summary["Scale"] = summary.pop("Scale")
    summary = summary.rename(columns={name: get_metric_label(name) for name in (*metrics, INPUT_PSNR_COLUMN)})
    legend = SCORE_LEGEND if is_run.all() else f"{SCORE_LEGEND}; {RETRIEVAL_LEGEND}"
    return attach_caption(summary, f"Trained on {study.settings.dataset}, scored on other datasets. {legend}.")


def _list_cross_dataset_rows(
    results: Results, source: CurrentSource, method: str, method_directory: Path, training: Record | None
) -> list[dict[str, Any]]:
    """Return a row for each other dataset on which one seed of a run, or retrieval (`training` None), has scores."""
    study = results.study
    rows = []
    for directory, record in read_cross_dataset_records(method_directory, training).items():
        if training:
            is_current = method not in results.changes
        else:
            is_current = read_data_hash(study.results_directory) in (None, record["training_data"])
        is_current &= is_cross_dataset_current(source, record, training, study.get_dataset_settings(record["dataset"]))
        row = {
            "Dataset": record["dataset"],
            "Method": mark_outdated(study.settings.get_label(method), not is_current),
            "Pairs": len(pd.read_csv(directory / "scores.csv")),
            "Excluded": record.get("excluded"),
            "Scale": describe_run_scale(results, method),
            "is_run": training is not None,
        }
        rows.append(row | load_mean_test_scores(directory))
    return rows


def load_results_by_dataset(results: Results, dataset_names: Iterable[str]) -> dict[str, Results]:
    """Return `results`, and the results of its profile on each of `dataset_names` that has any."""
    settings = results.study.settings
    results_by_dataset = {}
    for name in dict.fromkeys([*dataset_names, settings.dataset]):
        study = replace(results.study, settings=replace(settings, dataset=name))
        if name == settings.dataset:
            results_by_dataset[name] = results
        elif study.results_directory.exists() and (stored := load_stored_results(study)):
            results_by_dataset[name] = Results(study, stored)
    return results_by_dataset


def tabulate_datasets(results_by_dataset: Mapping[str, Results], metric_name: str) -> pd.DataFrame:
    """Tabulate the test score of each baseline, and of each run after training on each dataset.

    `results_by_dataset` is not empty. A dataset without scores in the metric has no column.
    """
    metric = get_metric(metric_name)
    score_tables = {
        name: tabulate_scores(results, methods=results.scored_methods) for name, results in results_by_dataset.items()
    }
    score_tables = {name: scores for name, scores in score_tables.items() if metric.label in scores}
    first_results = next(iter(results_by_dataset.values()))
    settings = first_results.study.settings
    rows = {}
    for method in first_results.methods:
        method_rows = {name: scores.loc[method] for name, scores in score_tables.items() if method in scores.index}
        if not method_rows:
            continue
        scales = {name: row.Scale for name, row in method_rows.items()}
        scale = "; ".join(f"{name}: {scale}" for name, scale in scales.items())
        rows[method] = {name: row[metric.label] for name, row in method_rows.items()} | {
            "Method": settings.get_label(method),
            "Scale": scale if len(set(scales.values())) > 1 else next(iter(scales.values())),
            "Outdated on": ", ".join(name for name in method_rows if method in results_by_dataset[name].changes),
        }
    table = pd.DataFrame(rows.values(), list(rows), ["Method", *score_tables, "Scale", "Outdated on"])
    if not any(table["Outdated on"]):
        table = table.drop(columns="Outdated on")
    caption = f"Measured test {metric.label} in profile {settings.profile}. {SCORE_LEGEND}; {RETRIEVAL_LEGEND}."
    return attach_caption(table, caption)
