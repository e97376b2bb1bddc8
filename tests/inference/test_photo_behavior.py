"""The default weights on difficult lighting. No scene here is in their training or validation data."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from torch.nn import functional as F

import lowlight
from lowlight.data.synthetic import load_sample_image, simulate_low_light
from lowlight.ops.color import rgb_to_grayscale

HEIGHT, WIDTH = 192, 288
ROWS, COLUMNS = torch.meshgrid(torch.arange(HEIGHT), torch.arange(WIDTH), indexing="ij")


@pytest.fixture(params=["astronaut", "chelsea", "coffee", "rocket", "flower"])
def photo(request):
    return F.interpolate(load_sample_image(request.param), (HEIGHT, WIDTH), mode="area")


def test_growing_lamp_changes_the_rest_by_under_a_tenth_without_a_halo(photo):
    dark_image = simulate_low_light(photo, 6)
    expected = lowlight.enhance(dark_image)
    distances = (ROWS - 50.0).hypot(COLUMNS - 210.0)
    previous_ratio = 1
    for radius in 0.5, 1.5, 3, 5, 8, 11, 13.3:  # up to 1% of the frame
        actual = lowlight.enhance(dark_image.masked_fill(distances < radius, 1))
        near_ratio, far_ratio = (
            (actual[..., mask].mean() / expected[..., mask].mean()).item()
            for mask in ((distances > radius + 2) & (distances < radius + 14), distances > 50)
        )
        assert far_ratio == pytest.approx(1, abs=0.1), radius
        assert far_ratio == pytest.approx(previous_ratio, abs=0.04), radius
        assert near_ratio == pytest.approx(far_ratio, abs=0.1), radius
        previous_ratio = far_ratio


@pytest.mark.parametrize("border_width", [1, 12])
def test_white_border_changes_the_interior_by_under_a_tenth(photo, border_width):
    dark_image = simulate_low_light(photo, 6)
    framed = lowlight.enhance(F.pad(dark_image, [border_width] * 4, value=1))
    interior = framed[..., border_width:-border_width, border_width:-border_width]
    assert interior.mean() / lowlight.enhance(dark_image).mean() == pytest.approx(1, abs=0.1)


def test_subject_under_bright_sky_is_lifted_and_sky_keeps_its_gradient(photo):
    sky = torch.tensor([0.75, 0.82, 0.92])[:, None, None] * torch.linspace(0.85, 1, WIDTH)
    outputs = lowlight.enhance(torch.where(ROWS < 80, sky, simulate_low_light(photo, 5)))
    assert outputs[..., 80:, :].mean() > 0.6 * photo[..., 80:, :].mean()
    assert outputs[..., :80, :].max() < 254 / 255
    assert outputs[..., :80, -20:].mean() - outputs[..., :80, :20].mean() > 4 / 255
    torch.testing.assert_close(outputs[..., 76, :], outputs[..., 20, :], atol=3 / 255, rtol=0)  # no halo


@pytest.mark.parametrize("stops", [0, 4, 8])
def test_gray_photo_stays_gray(photo, stops):
    outputs = lowlight.enhance(rgb_to_grayscale(simulate_low_light(photo, stops)).expand(-1, 3, -1, -1))
    assert (outputs.amax(1) - outputs.amin(1)).max() < 0.5 / 255


def test_lit_window_keeps_its_detail_and_stays_neutral(photo):
    image = simulate_low_light(photo, 6)
    is_bright_stripe = COLUMNS[:36, :48] // 4 % 2 == 0
    image[..., 24:60, 192:240] = torch.where(is_bright_stripe, 200, 120) / 255
    window = 255 * lowlight.enhance(image)[0, :, 24:60, 192:240]
    bright_color, dim_color = window[:, is_bright_stripe].mean(1), window[:, ~is_bright_stripe].mean(1)
    assert bright_color.max() < 254
    assert (bright_color - dim_color).min() > 8
    assert max(np.ptp(bright_color.numpy()), np.ptp(dim_color.numpy())) < 1


@pytest.mark.parametrize("grain_size", [1.5, 3])
def test_coarse_grain_is_reduced_and_edge_is_kept(grain_size):
    grain = gaussian_filter(np.random.default_rng(0).standard_normal((HEIGHT, WIDTH, 3)), (grain_size, grain_size, 0))
    levels = np.where(COLUMNS.numpy() < WIDTH // 2, 14, 30)[..., None]
    image = np.rint(levels + 2 * grain / grain.std()).astype(np.uint8)

    def compute_grain_and_edge(pixels):
        """Return the grain's deviation, and the rise over the edge's two pixels, both relative to the whole step."""
        left, right = pixels[:, : WIDTH // 2 - 8], pixels[:, WIDTH // 2 + 8 :]
        step = right.mean() - left.mean()
        rise = pixels[:, WIDTH // 2].mean() - pixels[:, WIDTH // 2 - 1].mean()
        return (left.std((0, 1)).mean() + right.std((0, 1)).mean()) / step, rise / step

    input_grain, _ = compute_grain_and_edge(image)
    output_grain, output_edge = compute_grain_and_edge(lowlight.enhance(image))
    assert output_grain < 0.6 * input_grain
    assert output_edge > 0.7


@pytest.mark.parametrize("level", [20, 40, 128, 200])
def test_featureless_frame_becomes_or_stays_a_midtone(level):
    """A dim wall is brightened to a middle gray, and a well-lit one is left as it is."""
    actual = lowlight.enhance(np.full((HEIGHT, WIDTH, 3), level, np.uint8)).mean()
    assert actual == (pytest.approx(level, abs=5) if level > 100 else pytest.approx(118, abs=35))
