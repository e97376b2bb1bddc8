"""The confidence interval of a mean score, whether or not all seeds were scored on the same images.

With cross-validation they were not. The interval then has the form of that in `intervals.py`, with V_scenes, V_seeds
and V_both estimated by clustering the scores by scene, by seed, and by both (two-way cluster-robust variance).
"""

import numpy as np
import pandas as pd

from lowlight.reports.intervals import (
    Interval,
    PooledSeedVariance,
    VarianceComponents,
    estimate_cluster_variance,
    estimate_variance_components,
    select_seed_variance,
)


def compute_score_interval(
    scores: pd.DataFrame, column: str, level: float = 0.95, pooled_variance: PooledSeedVariance | None = None
) -> Interval:
    """Return the interval of the mean of `column`. `scores` also has the columns `seed`, `scene` and `image`."""
    return estimate_score_components(scores, column, pooled_variance).compute_interval(level)


def estimate_score_components(
    scores: pd.DataFrame,
    column: str,
    pooled_variance: PooledSeedVariance | None = None,
    weights: np.ndarray | None = None,
) -> VarianceComponents:
    """Estimate the terms of the interval of the mean of `column`.

    `weights` has one entry for each row. It applies only if the seeds were scored on different images.
    """
    values = scores[column].to_numpy(float)
    seeds, scenes, images = (pd.factorize(scores[name].to_numpy())[0] for name in ("seed", "scene", "image"))
    seed_count = int(seeds.max()) + 1
    if seed_count == 1:
        return estimate_variance_components(values[None], scenes.tolist())
    is_shared = np.bincount(images)[images] == seed_count
    if is_shared.all():
        order = np.lexsort((images, seeds)).reshape(seed_count, -1)
        return estimate_variance_components(values[order], scenes[order[0]].tolist(), pooled_variance)

    weights = np.ones(len(values)) if weights is None else weights
    weights = weights / weights.sum()
    estimate = float(weights @ values)
    scene_variance = estimate_cluster_variance(weights * (values - estimate), scenes)
    # The effect of an image that every seed scored cancels in V_seeds, so it must not enter V_both either.
    image_means = (np.bincount(images, values) / np.bincount(images))[images]
    fold_mean = np.average(values[~is_shared], weights=weights[~is_shared])
    contributions = weights * (values - np.where(is_shared, image_means, fold_mean))
    interaction_variance = estimate_cluster_variance(contributions, scenes * seed_count + seeds)
    sample_variance = estimate_cluster_variance(contributions, seeds)
    seed_variance, degrees_of_freedom = select_seed_variance(sample_variance, seed_count, pooled_variance)
    scene_count = int(scenes.max()) + 1
    return VarianceComponents(
        estimate, scene_variance, seed_variance, interaction_variance, degrees_of_freedom, seed_count, scene_count
    )
