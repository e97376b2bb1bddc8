"""Contrasts over the test scenes and the held-out folds together, and differences in the collapse rate."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lowlight.reports.collapse_rates import CollapseCounts
from lowlight.reports.contrasts import KEY_COLUMNS, estimate_contrast

RUNS = list("abcdef")
INTERACTION = {"a": 1, "b": -1, "c": -1, "d": 1}


def create_index(test_scene_count, training_scene_count, seed_count=5):
    """Return the rows of scenes with 1 to 4 images. Every seed has the test scenes, and one has each other scene."""
    scene_count = test_scene_count + training_scene_count
    scenes = np.repeat(range(scene_count), np.random.default_rng(0).integers(1, 5, scene_count))
    seeds, images = np.nonzero((scenes < test_scene_count) | (np.arange(seed_count)[:, None] == scenes % seed_count))
    return pd.MultiIndex.from_arrays([seeds, scenes[images], images], names=KEY_COLUMNS)


def simulate_scores(rng, index, deviations):
    """Return the scores of equal runs, with an effect of the seed, of the scene, and of both."""
    seeds, scenes, _ = index.codes
    values = np.zeros((len(index), len(RUNS)))
    for deviation, groups in zip(deviations, (seeds, scenes, scenes.astype(int) * 100 + seeds), strict=True):
        _, group_indices = np.unique(groups, return_inverse=True)
        values += rng.normal(0, deviation, (group_indices.max() + 1, len(RUNS)))[group_indices]
    return pd.DataFrame(values, index, RUNS)


@pytest.mark.parametrize(
    ("deviations", "arms", "pool"),
    [
        ((0.15, 0.6, 0.4), {"a": 1, "b": -1}, RUNS),
        ((1, 0.2, 0.2), {"a": 1, "b": -1}, ()),
        ((1, 0.2, 0.2), INTERACTION, RUNS),
        ((0.15, 0.3, 0.3), {"a": 1, "b": -1}, ()),  # without `is_strict`, this misses too often at 99.8%
    ],
)
def test_interval_over_test_scenes_and_folds_covers_the_true_contrast(deviations, arms, pool):
    rng = np.random.default_rng(0)
    index = create_index(20, 60)
    effects = [estimate_contrast(simulate_scores(rng, index, deviations), arms, pool) for _ in range(400)]

    def compute_coverage(level):
        intervals = [effect.compute_interval(level) for effect in effects]
        return np.mean([interval.low <= 0 <= interval.high for interval in intervals])

    # The limits are 3 standard errors of 400 trials from the level. At 80%, an interval that is too wide also fails.
    assert 0.74 < compute_coverage(0.8) < 0.92
    assert compute_coverage(0.998) > 0.991


def test_each_image_has_the_same_weight():
    index = create_index(3, 10)
    image_values = np.random.default_rng(0).normal(size=len(index.levels[2]))
    scores = pd.DataFrame({"a": image_values[index.codes[2]], "b": 0}, index)
    effect = estimate_contrast(scores, {"a": 1, "b": -1})
    assert effect.estimate == pytest.approx(image_values.mean())
    assert effect.scene_count == 13


def test_differences_between_test_scenes_do_not_hide_the_variance_over_seeds():
    index = create_index(10, 10)
    seeds, scenes, _ = index.codes
    scene_effects = np.where(scenes < 10, np.random.default_rng(0).normal(0, 50, 20)[scenes], 0)
    scores = pd.DataFrame({"a": seeds, "b": 0, "c": scene_effects}, index)
    expected = estimate_contrast(scores, {"a": 1, "b": -1}).seed_variance
    assert expected > 0.3
    assert estimate_contrast(scores, {"a": 1, "c": -1}).seed_variance == pytest.approx(expected)


@pytest.mark.parametrize("counts", [(0, 0), (3, 7), (0, 40)])
def test_collapse_interval_combines_exact_binomial_intervals(counts):
    first, second = (stats.binomtest(count, 40).proportion_ci(0.975) for count in counts)
    actual = CollapseCounts(*counts, 40).compute_interval(0.95)
    assert actual.low == pytest.approx(first.low - second.high)
    assert actual.high == pytest.approx(first.high - second.low)
