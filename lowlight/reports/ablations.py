"""Tables of the comparisons that `against` defines in params.yaml."""

from collections.abc import Sequence

import pandas as pd

from lowlight.reports.reported import find_reported_difference, load_reported_scores
from lowlight.reports.results import Results
from lowlight.reports.scale import describe_run_scale, describe_study_scale
from lowlight.reports.score_intervals import estimate_score_components
from lowlight.reports.tables import attach_caption
from lowlight.study.provenance import compare_recipes

type Comparison = tuple[str, str]  # a run, and the method that it is measured against


def list_comparisons(results: Results) -> list[Comparison]:
    """Return each scored run with its `against`, if that has scores too."""
    runs = results.study.settings.runs
    return [(run, runs[run]["against"]) for run in results.runs if runs[run].get("against") in results.scored_methods]


def tabulate_comparisons(results: Results, comparisons: Sequence[Comparison]) -> pd.DataFrame:
    """Tabulate what each comparison changes, how its trainings ended, and the difference that the papers report."""
    reported_scores = load_reported_scores(results.study)
    rows = [
        (
            *map(results.get_label, comparison),
            describe_change(results, *comparison),
            *map(results.get_status, comparison),
            *find_reported_difference(reported_scores, *comparison, results.study.settings.dataset),
            describe_run_scale(results, comparison[0]),
        )
        for comparison in comparisons
    ]
    columns = ["Run", "Against", "Change", "Outcome", "Partner's outcome", "Reported Δ PSNR (dB)", "Reported on"]
    return pd.DataFrame(rows, columns=[*columns, "Scale"])


def describe_change(results: Results, run: str, reference_method: str) -> str:
    """Return the settings of `run` that differ from those of `reference_method`."""
    if not {run, reference_method} <= results.study.settings.runs.keys():
        return "the method"
    recipe, reference_recipe = results.get_recipe(run), results.get_recipe(reference_method)
    if recipe.model != reference_recipe.model:
        return "the architecture"
    return ", ".join(f"{name} = {value}" for name, value, _ in compare_recipes(recipe, reference_recipe))


def tabulate_corrected_differences(results: Results, comparisons: Sequence[Comparison], split: str) -> pd.DataFrame:
    """Return `Results.tabulate_differences`, with the bounds after Bonferroni correction for its number of rows.

    Their level is far above 95%, so they are those of the strict interval of `intervals.py`.
    """
    table = results.tabulate_differences(comparisons, split)
    level = 1 - 0.05 / max(len(table), 1)
    intervals = [
        estimate_score_components(paired, "difference")._replace(is_strict=True).compute_interval(level)
        for comparison in comparisons
        for metric in results.metrics
        if len(paired := results.pair_scores(*comparison, metric, split))
    ]
    table["Corrected low"] = [interval.low for interval in intervals]
    table["Corrected high"] = [interval.high for interval in intervals]
    scale = describe_study_scale(results, (method for comparison in comparisons for method in comparison))
    return attach_caption(
        table, f"Paired differences on the {split} pairs of {results.study.settings.dataset}. {scale}"
    )
