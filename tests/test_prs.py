"""Pixel-reordering subsampling."""

import pytest
import torch
from torch.nn import functional as F

from lowlight import prs


def test_reorder_matches_tiled_pixel_unshuffle():
    images = torch.rand(2, 1, 6, 10)
    top_left, top_right, bottom_left, bottom_right = F.pixel_unshuffle(images, 2).split(1, 1)
    assert torch.equal(
        prs.reorder(images),
        torch.cat([torch.cat([top_left, top_right], 3), torch.cat([bottom_left, bottom_right], 3)], 2),
    )


@pytest.mark.parametrize("size", [(1, 1), (5, 7), (4, 9)])
def test_reorder_keeps_every_pixel_of_odd_size(size):
    images = torch.rand(1, 3, *size)
    assert torch.equal(prs.reorder(images).flatten().sort().values, images.flatten().sort().values)
