"""A confidence interval for a mean difference when both the scenes and the training seeds are samples.

    half-width² = t(scenes − 1)² · V_scenes + t(seeds − 1)² · max(V_seeds − V_both, 0)

V_scenes is the variance of the mean over scenes, with the photos of one scene as a cluster. V_seeds is the variance
of the mean over seeds. Each contains the scene-by-seed noise V_both, so it is subtracted from V_seeds.

With few seeds the estimate of V_seeds is imprecise and t is very large. A `PooledSeedVariance` over similar runs has
more degrees of freedom.

At levels far above 95%, a V_seeds that is too low by chance makes that interval miss too often. The *strict* interval
widens V_seeds before the subtraction:

    half-width² = t(scenes − 1)² · V_scenes + max(t(seeds − 1)² · V_seeds − t(scenes − 1)² · V_both, 0)
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float
    seeds: int
    scenes: int


class PooledSeedVariance(NamedTuple):
    variance: float  # of the difference between two runs with one seed
    degrees_of_freedom: int


def estimate_pooled_seed_variance(scores: np.ndarray) -> PooledSeedVariance | None:
    """Estimate the variance from the residuals of `scores` (runs, seeds) after the run and seed effects.

    Return None for fewer than 2 runs or 2 seeds.
    """
    run_count, seed_count = scores.shape
    if min(run_count, seed_count) < 2:
        return None
    residuals = scores - scores.mean(0) - scores.mean(1, keepdims=True) + scores.mean()
    degrees_of_freedom = (run_count - 1) * (seed_count - 1)
    return PooledSeedVariance(2 * float(np.square(residuals).sum()) / degrees_of_freedom, degrees_of_freedom)


class VarianceComponents(NamedTuple):
    """Holds a mean and the terms of its interval."""

    estimate: float
    scene_variance: float  # V_scenes
    seed_variance: float  # V_seeds
    interaction_variance: float  # V_both
    seed_degrees_of_freedom: int
    seed_count: int
    scene_count: int
    is_strict: bool = False

    def compute_interval(self, level: float, seed_count: int | None = None) -> Interval:
        """Return the interval or, with `seed_count`, its projection to that many seeds.

        A projection keeps the estimate and V_scenes. More seeds also reduce the V_both in V_scenes, so it errs wide.
        """
        seed_count = seed_count or self.seed_count
        quantile = (1 + level) / 2
        scene_factor = special.stdtrit(self.scene_count - 1, quantile) ** 2
        squared_half_width = scene_factor * self.scene_variance
        if self.seed_count > 1:
            degrees_of_freedom = self.seed_degrees_of_freedom * (seed_count - 1) / (self.seed_count - 1)
            seed_factor = special.stdtrit(degrees_of_freedom, quantile) ** 2
            interaction_factor = min(scene_factor, seed_factor) if self.is_strict else seed_factor
            seed_term = max(seed_factor * self.seed_variance - interaction_factor * self.interaction_variance, 0)
            squared_half_width += seed_term * self.seed_count / seed_count
        half_width = math.sqrt(squared_half_width)
        low, high = self.estimate - half_width, self.estimate + half_width
        return Interval(self.estimate, low, high, seed_count, self.scene_count)


def compute_confidence_interval(
    differences: np.ndarray,
    scenes: Sequence[object],
    level: float = 0.95,
    pooled_variance: PooledSeedVariance | None = None,
) -> Interval:
    """Return the interval of the mean of `differences` (seeds, images). `scenes` has the scene of each image.

    With one seed the interval covers the scenes only. With one scene its bounds are NaN.
    """
    return estimate_variance_components(differences, scenes, pooled_variance).compute_interval(level)


def estimate_variance_components(
    differences: np.ndarray, scenes: Sequence[object], pooled_variance: PooledSeedVariance | None = None
) -> VarianceComponents:
    """Estimate the terms of the interval for `differences` (seeds, images). `scenes` has the scene of each image."""
    seed_count, image_count = differences.shape
    scene_names, scene_indices = np.unique(np.asarray(scenes), return_inverse=True)
    estimate = float(differences.mean())
    image_means = differences.mean(0)
    scene_variance = estimate_cluster_variance((image_means - estimate) / image_count, scene_indices)
    if seed_count == 1:
        return VarianceComponents(estimate, scene_variance, 0, 0, 0, seed_count, len(scene_names))
    residuals = differences - image_means - differences.mean(1, keepdims=True) + estimate
    residual_sum = sum(estimate_cluster_variance(row / image_count, scene_indices) for row in residuals)
    interaction_variance = residual_sum / (seed_count * (seed_count - 1))
    sample_variance = float(differences.mean(1).var(ddof=1)) / seed_count
    seed_variance, degrees_of_freedom = select_seed_variance(sample_variance, seed_count, pooled_variance)
    return VarianceComponents(
        estimate, scene_variance, seed_variance, interaction_variance, degrees_of_freedom, seed_count, len(scene_names)
    )


def estimate_cluster_variance(contributions: np.ndarray, cluster_indices: np.ndarray) -> float:
    """Estimate the variance of the sum of `contributions`, which are centered. One cluster gives NaN."""
    cluster_count = np.count_nonzero(np.bincount(cluster_indices))
    if cluster_count < 2:
        return math.nan
    return float(cluster_count / (cluster_count - 1) * np.square(np.bincount(cluster_indices, contributions)).sum())


def select_seed_variance(
    sample_variance: float, seed_count: int, pooled_variance: PooledSeedVariance | None
) -> tuple[float, int]:
    """Return V_seeds and its degrees of freedom: the larger of `sample_variance` and the pool's estimate of it."""
    if pooled_variance is None:
        return sample_variance, seed_count - 1
    return max(sample_variance, pooled_variance.variance / seed_count), pooled_variance.degrees_of_freedom
