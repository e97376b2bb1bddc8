"""Antialiased resizing by matrix products."""

import pytest
import torch
from torch.nn import functional as F

from lowlight.ops.batch import create_thumbnail
from lowlight.ops.resizing import resize_by_matmul


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(1, 1), (5, 63), (64, 64), (65, 127), (400, 601), (3, 30_000), (13_001, 2)])
def test_resize_by_matmul_matches_interpolate(size, mode):
    images = torch.rand(2, 3, *size)
    expected = F.interpolate(images, (64, 48), mode=mode, antialias=True)
    # Both compute the filter centers in float32, which moves a weight by up to 1e-5.
    torch.testing.assert_close(resize_by_matmul(images, (64, 48), mode), expected, atol=2e-5, rtol=0)


def test_resize_by_matmul_ignores_autocast():
    images = torch.rand(1, 3, 100, 100)
    with torch.autocast("cpu", torch.bfloat16):
        actual = resize_by_matmul(images, (64, 64), "bilinear")
    torch.testing.assert_close(actual, create_thumbnail(images), atol=2e-5, rtol=0)
