"""Baselines that need no training."""

import numpy as np

from lowlight.data.synthetic import load_sample_image, simulate_low_light
from lowlight.inference import baselines
from lowlight.ops.conversion import to_array


def create_dark_image():
    return to_array(simulate_low_light(load_sample_image("coffee")[..., :64, :64], 2))


def test_gamma_baseline_matches_formula():
    input_image = create_dark_image()
    np.testing.assert_allclose(baselines.apply_gamma(input_image), 255 * (input_image / 255) ** (1 / 2.2), atol=0.51)


def test_auto_exposure_baseline_maps_mean_to_middle_gray():
    assert baselines.apply_auto_exposure(np.full((8, 8, 3), 10, np.uint8)).mean() == round(0.46 * 255)


def test_clahe_baseline_raises_contrast():
    input_image = create_dark_image()
    assert baselines.apply_clahe(input_image).std() > 1.5 * input_image.std()
