"""Confidence intervals over seeds and scenes."""

import numpy as np
import pytest
from scipy import stats

from lowlight.reports.intervals import (
    compute_confidence_interval,
    estimate_pooled_seed_variance,
    estimate_variance_components,
)


def test_single_seed_interval_matches_scipy_paired_interval():
    differences = np.random.default_rng(0).normal(0.3, 1, (1, 15))
    actual = compute_confidence_interval(differences, range(15))
    expected = stats.ttest_1samp(differences[0], 0).confidence_interval()
    assert actual.low == pytest.approx(expected.low)
    assert actual.high == pytest.approx(expected.high)


def test_duplicate_images_of_scenes_do_not_narrow_interval():
    differences = np.random.default_rng(0).normal(size=(3, 15))
    assert compute_confidence_interval(differences.repeat(4, 1), np.arange(15).repeat(4)) == pytest.approx(
        compute_confidence_interval(differences, range(15))
    )


@pytest.mark.parametrize("deviations", [(0, 1, 0.3), (0.3, 0.5, 0.3), (1, 0.2, 0.2), (0.2, 0.2, 1), (0, 0, 1)])
def test_interval_coverage_is_near_nominal_with_3_seeds_and_15_images(deviations):
    rng = np.random.default_rng(0)
    shapes = (2000, 3, 1), (2000, 1, 15), (2000, 3, 15)  # of the seed, of the scene, of both
    experiments = sum(rng.normal(0, deviation, shape) for deviation, shape in zip(deviations, shapes, strict=True))
    intervals = [compute_confidence_interval(differences, range(15)) for differences in experiments]
    coverage = np.mean([interval.low <= 0 <= interval.high for interval in intervals])
    assert coverage > 0.92
    assert coverage < 0.985


def test_projection_equals_students_t_interval_of_more_seeds():
    seed_effects = np.random.default_rng(0).normal(1, 2, 5)
    components = estimate_variance_components(seed_effects[:, None].repeat(3, 1), range(3))
    expected = stats.t.interval(0.99, 19, seed_effects.mean(), seed_effects.std(ddof=1) / np.sqrt(20))
    assert components.compute_interval(0.99, 20)[1:3] == pytest.approx(expected)


@pytest.mark.parametrize("deviations", [(0, 1, 0.3), (0.3, 0.5, 0.3), (1, 0.2, 0.2), (0.2, 0.2, 1), (0, 0, 1)])
def test_pooled_interval_false_positive_rate_is_near_nominal(deviations):
    rng = np.random.default_rng(0)
    shapes = (2000, 6, 3, 1), (2000, 6, 1, 15), (2000, 6, 3, 15)  # 6 equal runs; seed, scene and interaction effects
    studies = sum(rng.normal(0, deviation, shape) for deviation, shape in zip(deviations, shapes, strict=True))
    intervals = [
        compute_confidence_interval(
            scores[0] - scores[1], range(15), 0.99, estimate_pooled_seed_variance(scores.mean(2))
        )
        for scores in studies
    ]
    assert np.mean([not interval.low <= 0 <= interval.high for interval in intervals]) < 0.017  # nominal: 0.01
