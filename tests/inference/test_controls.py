"""Exposure, shadows, strength and exposure locking, through `lowlight.enhance`."""

import numpy as np
import pytest
import torch
from model_helpers import build_small_model
from photo_helpers import BRIGHT, IDENTITY_MODEL, AutoExposure
from skimage.color import rgb2hsv, rgb2xyz
from video_helpers import GainModel

import lowlight
from lowlight.config.imports import ARCHITECTURES
from lowlight.errors import InputError

RAMP = np.linspace(0, 1, 256)[None, :, None].repeat(3, 2)


def adjust(image, **controls):
    return lowlight.enhance(image, IDENTITY_MODEL, precision="float32", **controls)


def compute_luminance(image):
    return rgb2xyz(image)[..., 1]


def compute_chromaticity(image):
    xyz = rgb2xyz(image)
    return xyz / xyz.sum(2, keepdims=True)


def draw_stops(seed):
    generator = np.random.default_rng(seed)
    return {"exposure": generator.uniform(-10, 10), "shadows": generator.uniform(-2, 2)}


@pytest.mark.parametrize(("stops", "max_level"), [(-4, 165), (-1, 165), (0.5, 170), (1, 145), (2, 105), (4, 52)])
def test_exposure_moves_midtones_by_stops(stops, max_level):
    image = RAMP[:, 1 : max_level + 1]
    actual = np.log2(compute_luminance(adjust(image, exposure=stops)) / compute_luminance(image))
    np.testing.assert_allclose(actual, stops, atol=1e-3)


@pytest.mark.parametrize("level", [250, 255])
def test_negative_exposure_keeps_lamp_white(level):
    assert adjust(np.full((4, 4, 3), level, np.uint8), exposure=-1).min() >= 235


@pytest.mark.parametrize("stops", [-2, -1, 1, 2, 4])
def test_exposure_curve_has_no_corner(stops):
    slopes = np.diff(adjust(np.linspace(0.1, 1, 2000)[None], exposure=stops)[0])
    assert np.abs(np.diff(np.log(slopes))).max() < 0.1


@pytest.mark.parametrize("seed", range(20))
def test_curve_is_strictly_increasing_from_black(seed):
    levels = adjust(RAMP, **draw_stops(seed))[0, :, 0]
    assert levels[0] == 0
    assert (np.diff(levels) > 0).all()
    assert levels[-1] <= 1


@pytest.mark.parametrize("stops", [-2, -1, 1, 2])
def test_exposure_moves_saturated_midtones_by_stops(stops):
    image = np.array([[[0.41, 0.2, 0.1], [0.1, 0.2, 0.41], [0.4, 0, 0], [0, 0.4, 0.1]]])
    actual = np.log2(compute_luminance(adjust(image, exposure=stops)) / compute_luminance(image))
    np.testing.assert_allclose(actual, stops, atol=0.03)  # keeping the hue moves the channels in sRGB's linear toe


@pytest.mark.parametrize("seed", range(10))
def test_brightening_keeps_hue_and_clips_no_channel(seed):
    generator = np.random.default_rng(seed)
    image = generator.uniform(0.02, 0.9, (16, 16, 3))
    result = adjust(image, exposure=generator.uniform(0, 4))
    hue_differences = (rgb2hsv(result)[..., 0] - rgb2hsv(image)[..., 0] + 0.5) % 1 - 0.5
    assert np.abs(hue_differences).max() < 1e-3
    assert (result > image).all()
    assert result.max() < 1


@pytest.mark.parametrize("seed", range(10))
def test_darkening_and_shadows_keep_chromaticity(seed):
    generator = np.random.default_rng(seed)
    image = generator.uniform(0.02, 1, (16, 16, 3))
    result = adjust(image, exposure=generator.uniform(-10, 0), shadows=generator.uniform(-2, 2))
    np.testing.assert_allclose(compute_chromaticity(result), compute_chromaticity(image), atol=1e-4)


@pytest.mark.parametrize("stops", [-2, 1])
def test_shadows_change_only_dark_pixels(stops):
    changes = np.log2(compute_luminance(adjust(RAMP, shadows=stops))[0, 1:] / compute_luminance(RAMP)[0, 1:])
    np.testing.assert_allclose(changes[:20], stops, rtol=0.05)
    np.testing.assert_allclose(changes[192:], 0, atol=1e-4)


def test_controls_do_not_depend_on_neighboring_pixels():
    image = np.full((600, 600), 0.1, np.float32)  # several tiles
    image[100:400, 200:300] = 0.9
    result = adjust(image, exposure=1, shadows=2)
    assert np.ptp(result[image < 0.5]) < 1e-6


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 3), (9, 7, 4)])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float64"])
def test_zero_strength_returns_copy_of_input(shape, dtype):
    image = (np.random.default_rng(0).random(shape) * (1 if dtype == "float64" else 255)).astype(dtype)
    result = lowlight.enhance(image, exposure=2, shadows=1, strength=0)
    np.testing.assert_array_equal(result, image, strict=True)
    assert not np.shares_memory(result, image)


def test_strength_interpolates_from_input_to_result():
    image = torch.rand(2, 3, 8, 8) / 4
    actual = lowlight.enhance(image, GainModel(3), strength=0.25)
    torch.testing.assert_close(actual, 1.5 * image)


@pytest.mark.parametrize("control", [{"exposure": 11}, {"strength": -0.1}, {"strength": np.nan}, {"shadows": 2.5}])
def test_control_out_of_range_raises(control):
    with pytest.raises(InputError, match=f"(?i){next(iter(control))} must be from"):
        adjust(RAMP, **control)


@pytest.mark.parametrize("model", [GainModel(), AutoExposure()])
def test_lock_exposure_keeps_brightness_ratio_of_list(model):
    images = [BRIGHT / 255 / 4, (BRIGHT / 255 / 6).repeat(2, 0)]
    first, second = lowlight.enhance(images, model, lock_exposure=True)
    assert second.shape == images[1].shape
    assert first.mean() / second.mean() == pytest.approx(1.5, rel=0.02)
    assert second.mean() < 0.4 < first.mean()


def test_lock_exposure_applies_mean_tone_to_batch():
    images = torch.tensor([0.1, 0.4])[:, None, None, None].expand(2, 3, 8, 8)
    torch.testing.assert_close(lowlight.enhance(images, GainModel(), lock_exposure=True), 2 * images)
    torch.testing.assert_close(lowlight.enhance(images, GainModel()), torch.full_like(images, 0.4))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_lock_exposure_runs_on_every_architecture(name):
    images = [BRIGHT[:9, :13] // 6, BRIGHT[:20, :5, 0] // 3, np.zeros((1, 1, 4), np.uint16)]
    results = lowlight.enhance(images, build_small_model(name), lock_exposure=True)
    assert [(result.shape, result.dtype) for result in results] == [(image.shape, image.dtype) for image in images]
