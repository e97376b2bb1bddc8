"""A weighted sum of several runs' scores, paired by image and seed."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lowlight.reports.intervals import PooledSeedVariance, VarianceComponents, estimate_pooled_seed_variance
from lowlight.reports.results import Results
from lowlight.reports.score_intervals import estimate_score_components

KEY_COLUMNS = ["seed", "scene", "image"]


def tabulate_held_out_scores(results: Results, metric: str) -> pd.DataFrame:
    """Return a column of `metric` for each run, indexed by `KEY_COLUMNS`, on the held-out images."""
    scores = _select_held_out_scores(results)
    return scores[scores.method.isin(results.runs)].pivot(index=KEY_COLUMNS, columns="method", values=metric)


def average_held_out_scores(results: Results, run: str, baseline: str, metric: str) -> tuple[float, float]:
    """Return the means of `run` and of `baseline` on the held-out images of `run`. Each image has the same weight.

    The second is NaN unless `baseline` has a score for every such image.
    """
    image_means = _select_held_out_scores(results).groupby(["image", "method"])[metric].mean().unstack()
    means = image_means.reindex(columns=[run, baseline]).dropna(subset=run).mean(skipna=False)
    return means[run], means[baseline]


def _select_held_out_scores(results: Results) -> pd.DataFrame:
    """Return the scores on the test split and the held-out folds.

    A fixed validation split is left out, because settings are chosen on it.
    """
    is_held_out = results.scores.split == "test"
    if "fold" in results.scores:
        is_held_out |= results.scores.fold.notna()
    return results.scores[is_held_out]


def estimate_contrast(
    scores: pd.DataFrame, arms: Mapping[str, int], pool: Sequence[str] = (), is_strict: bool = True
) -> VarianceComponents | None:
    """Estimate the sum of the columns of `scores` with the coefficients in `arms`; None if no row has every arm.

    Each image has the same weight, whether one seed or all scored it. The runs in `pool` share a variance over seeds.
    `is_strict` selects the strict interval of `intervals.py`.
    """
    paired_scores = scores.reindex(columns=list(arms)).dropna()
    if paired_scores.empty:
        return None
    coefficients = np.array(list(arms.values()))
    rows = paired_scores.index.to_frame(index=False).assign(contrast=paired_scores.to_numpy() @ coefficients)
    images = pd.factorize(rows.image.to_numpy())[0]
    weights = 1 / np.bincount(images)[images]
    pooled_variance = None
    if pool:
        pool_scores = scores.reindex(paired_scores.index, columns=pool).dropna(axis=1).to_numpy()
        seed_weights = np.equal.outer(rows.seed.to_numpy(), rows.seed.unique()) * weights[:, None]
        if pair_variance := estimate_pooled_seed_variance(pool_scores.T @ seed_weights / seed_weights.sum(0)):
            variance = pair_variance.variance * float(coefficients @ coefficients) / 2
            pooled_variance = PooledSeedVariance(variance, pair_variance.degrees_of_freedom)
    return estimate_score_components(rows, "contrast", pooled_variance, weights)._replace(is_strict=is_strict)
