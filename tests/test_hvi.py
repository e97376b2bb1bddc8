"""The HVI color transform."""

import colorsys
import math
from itertools import product

import pytest
import torch

from lowlight.hvi import hvi_to_rgb, rgb_to_hvi


def create_color_samples():
    grays = [(level / 255,) * 3 for level in range(256)]
    corners = list(product((0, 1 / 255, 0.5, 1), repeat=3))
    red_wrap = [(0.8, 0.2, 0.2 + offset) for offset in (1e-7, -1e-7, 1e-4, -1e-4)]
    return torch.cat([torch.tensor(grays + corners + red_wrap), torch.rand(2000, 3)]).T[None, :, :, None]


@pytest.mark.parametrize("k", [0.5, 1, 5, 50])
def test_rgb_to_hvi_matches_paper_formula_on_colorsys_hsv(k):
    rgb = create_color_samples()
    expected = []
    for hue, saturation, value in (colorsys.rgb_to_hsv(*pixel) for pixel in rgb[0, :, :, 0].T.tolist()):
        radius = (math.sin(math.pi * value / 2) + 1e-8) ** (1 / k) * saturation
        expected.append((radius * math.cos(2 * math.pi * hue), radius * math.sin(2 * math.pi * hue), value))
    torch.testing.assert_close(rgb_to_hvi(rgb, k)[0, :, :, 0].T, torch.tensor(expected), atol=1e-5, rtol=0)


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("k", [0.5, 1, 5, 50])
def test_hvi_round_trip_is_exact_with_finite_gradients(k, autocast):
    rgb = create_color_samples().requires_grad_()
    k = torch.tensor(float(k), requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        round_trip = hvi_to_rgb(rgb_to_hvi(rgb, k), k)
    torch.testing.assert_close(round_trip, rgb, atol=2e-6, rtol=0)
    rgb_gradient, k_gradient = torch.autograd.grad((round_trip * torch.randn_like(round_trip)).sum(), [rgb, k])
    assert rgb_gradient.isfinite().all()
    assert k_gradient.isfinite()


def test_hvi_to_rgb_keeps_red_at_hue_wraparound():
    red, green, blue = hvi_to_rgb(torch.tensor([0.5, -1e-7, 0.8])[:, None, None], 5).flatten().tolist()
    assert red == pytest.approx(0.8)
    assert green == pytest.approx(blue, abs=1e-6)
    assert 0.3 < green < 0.5


def test_hvi_to_rgb_clips_out_of_gamut_input_with_finite_gradients():
    hvi = torch.cat([3 * torch.randn(1, 3, 500, 1), torch.zeros(1, 3, 1, 1)], 2).requires_grad_()
    rgb = hvi_to_rgb(hvi, 5)
    assert rgb.min() >= 0
    assert rgb.max() <= 1
    assert torch.autograd.grad(rgb.sum(), hvi)[0].isfinite().all()
