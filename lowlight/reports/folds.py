"""Alignment of the scores of baselines and external methods with the cross-validation fold of each seed."""

from collections.abc import Mapping, Sequence

import pandas as pd

from lowlight.config.datasets import get_held_out_fold


def assign_fold_seeds(scores: pd.DataFrame, fold_counts: Mapping[str, int], seeds: Sequence[int]) -> pd.DataFrame:
    """Replace each fold's rows of the methods in `fold_counts` by one copy for each seed that holds that fold out.

    Such a method is then averaged over the same images, with the same weights, as a run with all of `seeds`.
    """
    if "fold" not in scores:
        return scores
    tables = []
    for method, rows in scores.groupby("method", sort=False):
        if fold_count := fold_counts.get(method):
            tables.append(rows[rows.fold.isna()])
            tables += [rows[rows.fold == get_held_out_fold(seed, fold_count)].assign(seed=seed) for seed in seeds]
        else:
            tables.append(rows)
    return pd.concat(tables, ignore_index=True)


def format_folds(scores: pd.DataFrame) -> str:
    """List the fold of each seed in one method's validation `scores`."""
    folds = scores.dropna(subset="fold").drop_duplicates("seed").fold
    return ", ".join(f"{fold:.0f}" for fold in sorted(folds))
