import math

import pytest
import torch
from model_helpers import build_small_model
from torch.nn import functional as F

import lowlight
from lowlight.models.tone_curve import MAX_LOG_GAIN, MAX_LOG_SHADOW_GAIN, apply_tone_curve, match_gain
from lowlight.ops.color import srgb_to_linear

GRAY_RAMP = torch.linspace(0, 1, 256).expand(1, 3, 1, -1)


def sample_tones(count):
    """Return tones from the whole range that the predictor can give."""
    lower_bounds = torch.tensor([0, 0.04, -1, -0.5, -MAX_LOG_SHADOW_GAIN])
    upper_bounds = torch.tensor([MAX_LOG_GAIN, 0.5, 1, 0.5, MAX_LOG_SHADOW_GAIN])
    return torch.lerp(lower_bounds, upper_bounds, torch.rand(count, 5))


def test_zero_tone_is_the_identity():
    images = torch.rand(2, 3, 8, 8)
    torch.testing.assert_close(apply_tone_curve(images, torch.tensor([[0, 0.3, 0, 0, 0]] * 2)), images)


def test_every_curve_rises_strictly_from_black_to_white_and_keeps_gray():
    outputs = apply_tone_curve(GRAY_RAMP.expand(200, -1, -1, -1), sample_tones(200))
    assert outputs.diff().min() > 0
    torch.testing.assert_close(outputs[..., [0, -1]], torch.tensor([0.0, 1]).expand(200, 3, 1, 2), atol=1e-5, rtol=0)
    assert (outputs.amax(1) - outputs.amin(1)).max() < 1e-6


def test_gain_multiplies_the_linear_light_of_shadows():
    shadows = GRAY_RAMP[..., 25:70]
    outputs = apply_tone_curve(shadows, torch.tensor([[math.log(4), 0, 0, 0, 0]]))
    torch.testing.assert_close(srgb_to_linear(outputs), 4 * srgb_to_linear(shadows), rtol=0.2, atol=0)


def test_match_gain_recovers_the_gain_that_made_the_target():
    tones, thumbnails = sample_tones(50), torch.rand(50, 3, 64, 64) / 30
    unknown_gain_tones = tones * torch.tensor([0, 1, 1, 1, 1])
    actual = match_gain(unknown_gain_tones, thumbnails, apply_tone_curve(thumbnails, tones))
    torch.testing.assert_close(actual, tones, atol=0.04, rtol=0)


@pytest.mark.parametrize("name", ["gainnet", "gainnet-curve"])
def test_given_tone_keeps_a_brightness_difference_that_prediction_removes(name):
    model = lowlight.build_model(name).eval()
    image = F.interpolate(torch.rand(1, 3, 8, 8), 64) / 10
    with torch.no_grad():
        tone = model.predict_tone(image)
        locked_ratio = model.forward_with_tone(image / 2, tone).mean() / model.forward_with_tone(image, tone).mean()
        free_ratio = model(image / 2).mean() / model(image).mean()
    assert locked_ratio < free_ratio - 0.1


def test_any_weights_keep_a_gray_image_gray_and_white_white():
    image = (torch.rand(1, 1, 40, 56) / 8).expand(-1, 3, -1, -1).clone()
    image[..., :5, :5] = 1
    outputs = lowlight.enhance(image, build_small_model("gainnet-curve"), precision="float32")
    assert (outputs.amax(1) - outputs.amin(1)).max() < 1e-5
    assert outputs[..., :5, :5].min() > 0.9999
