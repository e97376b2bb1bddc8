"""Tables of measured scores: the mean ± the standard deviation over seeds, with the best in bold."""

from collections.abc import Sequence

import pandas as pd

from lowlight.config.references import RETRIEVAL_BASELINE
from lowlight.metrics import get_metric
from lowlight.reports.cells import create_score_cell, mark_best_cells
from lowlight.reports.results import Results
from lowlight.reports.scale import describe_run_scale
from lowlight.reports.tables import attach_caption

SCORE_LEGEND = "A run has its mean ± the standard deviation over seeds. The best is in bold"
RETRIEVAL_LEGEND = "retrieval enhances nothing, and does not compete"


def tabulate_scores(results: Results, split: str = "test", methods: Sequence[str] = ()) -> pd.DataFrame:
    """Return `Results.summarize_scores`, indexed by method, with a `Cell` for each score and each run's scale."""
    methods = list(methods or results.methods)
    table = results.summarize_scores(split, methods).set_axis(methods)
    scores = results.scores[results.scores.split == split]
    seed_means = scores[scores.method.isin(results.runs)].groupby(["method", "seed"])[results.metrics].mean()
    deviations = seed_means.groupby("method").std().reindex(methods)
    metric_by_column = {}
    for name in results.metrics:
        metric = get_metric(name)
        if metric.label in table:
            metric_by_column[metric.label] = metric
            table[metric.label] = [
                create_score_cell(mean, metric, deviation)
                for mean, deviation in zip(table[metric.label], deviations[name], strict=True)
            ]
    table["Scale"] = [describe_run_scale(results, method) for method in methods]
    settings = results.study.settings
    caption = f"Measured on {scores.image.nunique()} {split} pairs of {settings.dataset}, profile {settings.profile}. "
    caption += f"{SCORE_LEGEND}; {RETRIEVAL_LEGEND}." if RETRIEVAL_BASELINE in methods else f"{SCORE_LEGEND}."
    groups = pd.Series("measured", methods).drop(RETRIEVAL_BASELINE, errors="ignore")
    return attach_caption(mark_best_cells(table, metric_by_column, groups), f"{caption} {results.study.data_note}")
