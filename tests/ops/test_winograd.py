import random

import pytest
import torch
from torch.nn import functional as F

from lowlight.ops import winograd


@pytest.mark.parametrize("seed", range(12))
def test_output_and_gradient_match_float64_convolution(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(winograd, "CHUNK_VALUES", 0)
    monkeypatch.setattr(winograd, "MIN_CHUNK_TILES", rng.choice([1, 7, 40, 1000]))
    monkeypatch.setattr(winograd, "MIN_CHANNELS", 0)
    layer = winograd.FrozenConv2d(rng.randint(1, 9), rng.randint(1, 9)).requires_grad_(False)
    features = torch.randn(
        rng.randint(1, 5), layer.in_channels, rng.randint(1, 19), rng.randint(1, 19)
    ).requires_grad_()
    actual = layer(features)
    assert "Winograd" in actual.grad_fn.name()
    expected = F.conv2d(features.double(), layer.weight.double(), layer.bias.double(), padding=1).float()
    torch.testing.assert_close(actual, expected, atol=2e-5, rtol=0)
    upstream_gradient = torch.randn_like(actual)
    gradients = [torch.autograd.grad(output, features, upstream_gradient) for output in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=5e-5, rtol=0)
